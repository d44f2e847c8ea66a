"""Hosts' samples are packed by the minute, and nothing that reads them may notice."""

import contextlib

import psycopg
import pytest
from psycopg.rows import dict_row

from harness.product import measured
from harness.replay import replayed
from harness.simulated_fleet import simulated_fleet
from iofleet.checks.usage import usage_of
from iofleet.model.step import Window
from iofleet.store import host_samples, recordings
from iofleet.store.database.pool import now
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.hosts import DriveFlow, HostSample, NicFlow
from tests.support.counters import as_counters, rows

pytestmark = pytest.mark.xdist_group("host_blocks")
SECONDS = 240
EVERYTHING = Window(0, 4e9)


@pytest.fixture(scope="module")
def finished(template, tmp_path_factory):
    test = {"name": "mix", "rw": "randrw", "rate_iops": 500}
    spec = {"warmup": "5s", "duration": f"{SECONDS}s", "tests": [test], "allow_writes": True}
    with contextlib.closing(template.serve(tmp_path_factory.mktemp("blocks"))) as server:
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
    assert len(each) > SECONDS > len(summed) == 1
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


@pytest.fixture
def fresh(finished, db):
    """Makes samples for the first host's recording, which is emptied. Their time 0 is long past."""
    db.execute("DELETE FROM host_samples; DELETE FROM host_blocks")
    first = "SELECT r.id FROM recordings r JOIN hosts h ON h.id = host_id ORDER BY name"
    recording, origin_at = db.execute(first).fetchone()["id"], now(db) // 1 - 1000

    def sample(second, *readings):
        at, drives = (
            origin_at + second,
            {"a": DriveFlow(1, 4096, 2, 512), "b": DriveFlow(3, 9, 0, 0)},
        )
        rest = {"n": NicFlow(7, 8)}, [10, 30], [0, 4], 2**40, {}, list(readings)
        return HostSample(recording, second, at, at + 1, drives, [], *rest)

    return sample


def test_a_sample_that_is_sent_again_counts_once(finished, db, fresh):
    sent = [fresh(second) for second in range(100)]
    for _ in range(2):
        host_samples.add(db, rows(*sent, sent[-1]))
        host_samples.add(db, rows(sent[-1]))
        assert samples_of(db, finished[1]) == [*map(as_counters_read, sent)]
        host_samples.pack(db, [sent[0].recording])


def as_counters_read(sample):
    own = as_counters(sample)
    own.back_end = own.back_end or ()
    return own


def test_no_sum_hides_a_gap(finished, db, fresh):
    host_samples.add(db, rows(*map(fresh, (0, 1, 3))))
    host_samples.pack(db, [fresh(0).recording])
    summed = samples_of(db, finished[1], EVERYTHING)
    assert [each.end_at - each.start_at for each in summed] == [2, 1]


def test_rows_and_blocks_give_the_same_figures_and_readings(finished, db, fresh):
    readings = [BackEndState(n, {"degraded": "\0"}) for n in range(3)]
    sent = [fresh(0, readings[0]), fresh(1), fresh(2, *readings[1:])]
    host_samples.insert(db, rows(*sent))
    db.execute("""UPDATE recordings SET before = '{"back_end": {"kind": "md"}}'""")
    for _ in range(2):
        found = db.execute("SELECT * FROM reporting.host_counters").fetchall()
        figures = [20, 30, 2, 2**40, 4, 2, 4105, 512, 7, 8]
        assert [[*row.values()][3:] for row in found] == [figures] * 3
        assert db.execute("SELECT FROM reporting.back_end_readings").rowcount == 3
        assert samples_of(db, finished[1]) == [*map(as_counters_read, sent)]
        news = recordings.back_end_news(db, finished[1]["id"], sent[0].end_at, silent_too=True)[0]
        assert (news.first_at, news.states) == (sent[0].start_at, readings[1:])
        host_samples.pack(db, [sent[0].recording])


def test_a_sample_dated_in_the_future_swallows_none_that_follow(finished, db, fresh, caplog):
    host_samples.add(db, rows(fresh(0), fresh(10**6)))
    host_samples.pack(db, [fresh(0).recording])
    host_samples.add(db, rows(fresh(1)))
    assert samples_of(db, finished[1]) == [as_counters_read(fresh(n)) for n in (0, 1)]
    assert "dated in the future" in caplog.text


def test_packing_passes_over_the_rows_that_it_deleted_before(db, fresh):
    """They stay in the index for as long as an older transaction is open, such as a backup's."""
    entries_read = "SELECT pg_stat_get_xact_tuples_returned('host_samples_pkey'::regclass) AS n"
    db.execute("SET LOCAL enable_seqscan = off")
    for minute in range(10):
        before = db.execute(entries_read).fetchone()["n"]
        host_samples.add(db, rows(*map(fresh, range(60 * minute, 60 * minute + 60))))
    # Packing reads each row to sum it and to delete it, and the rest is the planner's.
    assert db.execute(entries_read).fetchone()["n"] - before <= 4 * 60
    assert not db.execute("SELECT FROM host_samples").rowcount
