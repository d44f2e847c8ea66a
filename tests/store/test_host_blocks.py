"""Hosts' samples are packed by the minute, and nothing that reads them may notice."""

import contextlib
import dataclasses

import psycopg
import pytest
from psycopg.rows import dict_row

from harness.product import Server, measured
from harness.replay import replayed
from harness.simulated_fleet import simulated_fleet
from iofleet.checks.usage import usage_of
from iofleet.errors import InputError
from iofleet.model.step import Window
from iofleet.store import host_samples

pytestmark = pytest.mark.xdist_group("host_blocks")
SECONDS = 240
EVERYTHING = Window(0, 4e9)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    test = {"name": "mix", "rw": "randrw", "rate_iops": 500}
    spec = {"warmup": "5s", "duration": f"{SECONDS}s", "tests": [test], "allow_writes": True}
    with contextlib.closing(Server(tmp_path_factory.mktemp("blocks"))) as server:
        token = server.token("agent")
        with simulated_fleet(server.url, token, "lab", hosts=2, workers=2, drives=3) as fleet:
            with replayed(server, fleet, spec, SECONDS) as campaign_id:
                pass
            campaign = server.result(campaign_id)
        yield server, campaign


@pytest.fixture
def db(finished):
    """With its recordings running again, until the test's end."""
    with (
        psycopg.connect(finished[0].database_url, row_factory=dict_row) as db,
        db.transaction(force_rollback=True),
    ):
        db.execute("UPDATE recordings SET stopped_at = NULL")
        yield db


def samples_of(db, campaign, *coarse):
    return host_samples.of_campaign(db, campaign["id"], 0, *coarse)[0][2]


def test_a_long_step_is_judged_on_its_blocks(finished):
    (step,) = measured(finished[1])
    assert step["total"]["iops"] == pytest.approx(4 * 500)
    assert step["derived"]["drive_iops"] == pytest.approx(4 * 500, rel=0.02)
    assert {c["name"]: c["outcome"] for c in step["checks"]}["reached_drives"] == "pass"


def test_a_sum_gives_the_same_usage_as_its_seconds(finished, db):
    each, summed = samples_of(db, finished[1]), samples_of(db, finished[1], EVERYTHING)
    assert len(each) > SECONDS > 3 * len(summed)
    span = Window(each[0].start_at, each[-1].end_at)
    exact, quick = usage_of(each, span), usage_of(summed, span)
    assert vars(quick.cpu) == pytest.approx(vars(exact.cpu))
    assert len(exact.drives) == 3
    assert (quick.drives, quick.nics) == (exact.drives, exact.nics)


def test_no_sum_reaches_from_one_span_into_the_next(finished, db):
    each = samples_of(db, finished[1])
    first, second = (Window(each[a].start_at, each[b].end_at) for a, b in ((3, 99), (100, -3)))
    summed = samples_of(db, finished[1], first, second)
    assert len(summed) < 20
    assert (summed[:3], summed[-2:]) == (each[:3], each[-2:])
    for span in (first, second):
        assert usage_of(summed, span).drives == usage_of(each, span).drives


def test_a_sample_that_is_sent_again_after_its_packing_counts_once(finished, db):
    before = samples_of(db, finished[1])
    host_samples.add(db, before)
    assert samples_of(db, finished[1]) == before


def test_a_block_with_a_gap_is_not_summed(finished, db):
    last = samples_of(db, finished[1])[-1]
    host_samples.pack(db, last.recording)
    later = [
        dataclasses.replace(last, start_at=last.end_at + n, end_at=last.end_at + n + 1)
        for n in (0, 1, 3)
    ]
    host_samples.add(db, later)
    host_samples.pack(db, last.recording)
    assert samples_of(db, finished[1], EVERYTHING)[-3:] == later


def test_packing_passes_over_the_rows_that_it_deleted_before(finished, db):
    """They stay in the index for as long as an older transaction is open, such as a backup's."""
    last = samples_of(db, finished[1])[-1]
    entries_read = "SELECT pg_stat_get_xact_tuples_returned('host_samples_pkey'::regclass) AS n"
    db.execute("SET LOCAL enable_seqscan = off")
    for minute in range(10):
        starts = [last.end_at + 60 * minute + second for second in range(60)]
        host_samples.add(db, [dataclasses.replace(last, start_at=s, end_at=s + 1) for s in starts])
        before = db.execute(entries_read).fetchone()["n"]
        host_samples.pack(db, last.recording)
    assert db.execute(entries_read).fetchone()["n"] - before <= 2 * 60
    assert not db.execute("SELECT FROM host_samples").rowcount


def test_a_sample_that_no_block_can_hold_stops_nothing(finished, db):
    last = samples_of(db, finished[1])[-1]
    with pytest.raises(InputError, match="not finite"):
        host_samples.add(db, [dataclasses.replace(last, end_at=float("nan"))])
    odd = dataclasses.replace(last, end_at=last.end_at + 1, available_memory_bytes=2**70)
    host_samples.add(db, [odd])
    host_samples.pack(db, last.recording)
    assert samples_of(db, finished[1])[-1] == odd
