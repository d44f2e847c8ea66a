"""Stored campaigns held to each other."""

import uuid

import psycopg
import pytest
from psycopg.rows import dict_row

from harness.product import paced
from iofleet.engine import comparing
from iofleet.errors import NotFoundError
from tests.support.lab import scratch_worker
from tests.support.result_files import ENDED_AT, fio_result


def nightly(server, rates):
    """The name and the ids of one single run a day."""
    name, ids = uuid.uuid4().hex, []
    for day, iops in enumerate(rates):
        result = fio_result({1_000_000 // iops: 10 * iops}, ended_at=ENDED_AT + 86400 * day)
        answer = server.api.post("imports", content=result, params={"name": name})
        ids.append(answer.raise_for_status().json()["id"])
    return name, ids


def test_a_regression_goes_on_failing(server):
    _, (first, *later) = nightly(server, [10_000, 10_020, 9_990, 10_010, 8_000, 8_010, 8_005])
    outcomes = [server.get(f"comparisons?base={first}&new={new}")["outcome"] for new in later]
    assert outcomes[2:] == ["pass", "fail", "fail", "fail"]


def test_a_name_stands_for_the_newest_that_passed_on_the_same_clusters(server):
    name, (_, good, invalid, elsewhere) = nightly(server, [1000, 1001, 1002, 1003])
    with psycopg.connect(server.database_url, row_factory=dict_row, autocommit=True) as db:
        db.execute("UPDATE campaigns SET clusters = '{lab}' WHERE name = %s", (name,))
        db.execute("UPDATE campaigns SET clusters = '{other}' WHERE id = %s", (elsewhere,))
        db.execute(
            """
            UPDATE steps SET summary = jsonb_set(summary::jsonb, '{verdict}', '"invalid"')
            WHERE campaign_id = %s
            """,
            (invalid,),
        )
        assert comparing.completed_baseline(db, name, ["lab"]).id == good
        assert comparing.completed_baseline(db, elsewhere, ["lab"]).id == elsewhere
        with pytest.raises(NotFoundError, match="has passed on third"):
            comparing.completed_baseline(db, name, ["third"])
    assert server.get(f"comparisons?base={name}&new={invalid}")["base"]["id"] == good


def test_a_run_is_not_held_to_a_namesake_from_elsewhere(lab):
    name, _ = nightly(lab.server, [1000])
    finished = lab.run(paced(), [scratch_worker(lab.directory, "w")], f"--baseline={name}")
    assert f"has passed on {lab.cluster}" in finished.json(2)["error"]
