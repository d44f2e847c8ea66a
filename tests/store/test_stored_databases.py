"""What users stored with an earlier release has to open whole."""

import contextlib
import gzip
import json
from pathlib import Path

import psycopg
import pytest

from harness.product import Command, Server
from tests.support.stored import assert_kept

STORED = sorted((Path(__file__).parents[1] / "data/databases").glob("*.dump"))


def rows_of(server, view):
    with psycopg.connect(server.database_url, options="-c TimeZone=UTC") as db:
        query = f'SELECT to_json(v) FROM {view} v ORDER BY v::text COLLATE "C"'
        return [row for (row,) in db.execute(query)]


def test_some_are_stored():
    assert STORED


@pytest.mark.parametrize("dump", STORED, ids=lambda path: path.stem)
def test_every_route_answers_as_it_did(dump, tmp_path):
    restored = Command(tmp_path, ["restore", dump, f"--data-dir={tmp_path / 'data'}"]).finish()
    assert restored.code == 0, restored.stderr
    answers = json.loads(gzip.decompress(dump.with_suffix(".json.gz").read_bytes()))
    with contextlib.closing(Server(tmp_path)) as server:
        for source, answer in answers.items():
            read = rows_of if source.startswith("reporting.") else Server.get
            assert_kept(read(server, source), answer, source)
