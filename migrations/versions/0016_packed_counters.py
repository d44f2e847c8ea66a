"""Hosts' samples in their packed form, with the views' figures beside each."""

import json
import logging
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import psycopg
from alembic import op

from iofleet.store.host_blocks import Row, block_of, row_of
from iofleet_agent.contract import counters

revision = "0016"
down_revision = "0015"

log = logging.getLogger(__name__)


def upgrade() -> None:
    scripts = op.get_context().script
    assert scripts is not None
    blocks, back_ends = (scripts.get_revision(each).module for each in ("0010", "0012"))
    db = op.get_bind().connection.driver_connection
    assert isinstance(db, psycopg.Connection)
    db.execute(f"""
        ALTER TABLE host_samples RENAME TO json_host_samples;
        ALTER INDEX host_samples_pkey RENAME TO json_host_samples_pkey;
        CREATE TABLE host_samples (
            recording_id  bigint NOT NULL,
            start_at      float8 NOT NULL,
            end_at        float8 NOT NULL,
            body          bytea NOT NULL,
            back_end      json,
            {", ".join(f"{name} {kind}" for name, kind in blocks.FIGURES.items())},
            PRIMARY KEY (recording_id, end_at),
            CONSTRAINT host_samples_recording_id_fkey
                FOREIGN KEY (recording_id) REFERENCES recordings ON DELETE CASCADE
        ) WITH (toast_tuple_target = 8160);
        -- For each reading, the end of the sample that brought it.
        ALTER TABLE host_blocks ADD back_end_ends_at float8[];
        CREATE OR REPLACE VIEW reporting.host_counters AS
        SELECT r.campaign_id, coalesce(h.name, r.host_name) AS host, to_timestamp(end_at) AS time,
               {blocks.NAMES}
        FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id
             JOIN host_samples s ON s.recording_id = r.id
        UNION ALL {blocks.BLOCKS}
    """)
    head, _, _ = back_ends.READINGS.partition("SELECT reporting._readable(body)")
    db.execute(f"""
        {head.replace("CREATE VIEW", "CREATE OR REPLACE VIEW")}
        SELECT reporting._readable(back_end) FROM host_samples
        WHERE recording_id = r.id AND back_end IS NOT NULL) stored,
        jsonb_array_elements(stored.readings) v
    """)
    _convert_rows(db, len(blocks.FIGURES))
    _convert_blocks(db)
    db.execute("DROP TABLE json_host_samples")


def _convert_rows(db: psycopg.Connection[Any], figures: int) -> None:
    values = ", ".join(["%s"] * (5 + figures))
    with db.cursor("rows") as old:
        old.execute("SELECT recording_id, body::text FROM json_host_samples")
        while found := old.fetchmany(1000):
            rows = [row.values for recording, body in found for row in _rows(recording, [body])]
            insert = f"INSERT INTO host_samples VALUES ({values}) ON CONFLICT DO NOTHING"
            db.cursor().executemany(insert, rows)


def _convert_blocks(db: psycopg.Connection[Any]) -> None:
    block = "recording_id = %(id)s AND end_at = %(key)s"
    change = f"""
        UPDATE host_blocks SET bodies = %(bodies)b, stretch = %(stretch)b,
            back_end = %(back_end)s::json, back_end_ends_at = %(back_end_ends_at)s::float8[]
        WHERE {block}
    """
    with db.cursor("blocks", binary=True) as old:
        for recording, end_at, bodies in old.execute(
            "SELECT recording_id, end_at, bodies FROM host_blocks"
        ):
            key = {"id": recording, "key": end_at}
            rows = [row.values for row in _rows(recording, zlib.decompress(bodies).split(b"\n"))]
            if rows:
                db.execute(change, key | block_of([r[3] for r in rows], [r[4] for r in rows]))
            else:
                db.execute(f"DELETE FROM host_blocks WHERE {block}", key)


def _rows(recording: int, bodies: Iterable[str | bytes]) -> Iterator[Row]:
    """No agent writes a sample that can't be packed, and one must not bar the whole upgrade."""
    for body in bodies:
        try:
            ((_, packed, readings),) = counters.split(counters.pack_json(json.loads(body)))
            yield row_of(recording, packed, readings)
        except ValueError as problem:
            log.warning("recording %d: a host's sample is dropped: %s", recording, problem)
