"""The estimate of latency from the due time, against an exact simulation of the queue."""

from dataclasses import replace

import numpy as np
import pytest

from iofleet.analysis import repeats
from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.events import impacts
from iofleet.analysis.expectations import measured, meets
from iofleet.analysis.intervals import counted
from iofleet.checks import judge
from iofleet.checks.evidence import Evidence, WorkerEvidence
from iofleet.checks.waivers import Waivers
from iofleet.model.campaign import Event
from iofleet.model.figures import due_differs
from iofleet.model.plan import Level, StepPlan
from iofleet.model.spec import Bound, Search, System
from iofleet.model.step import Window
from iofleet.planning.search_steps import strain
from iofleet_agent.contract.messages import Job
from tests.support.evidence import named
from tests.support.models import Interval, Traffic, interval, member, steady, traffic
from tests.support.queue_model import Disk, run_of, simulate

WINDOW = Window(2, 32)
DISKS = {
    "fast": (Disk(), 4),
    "capped": (Disk(iops=400), 4),
    "distant": (Disk(iops=3000, latency_s=0.008), 8),
    "depth-1": (Disk(latency_s=0.001), 1),
}
STALLS = {
    0.2: tuple((3.3 + 2.13 * n, 0.2) for n in range(12)),
    0.8: tuple((3.3 + 4.1 * n, 0.8) for n in range(6)),
    3: ((10.2, 3),),
    15: ((4.2, 15),),
}
READS = {"rw": "randread", "bs": 4096, "iodepth": 4}
processes = pytest.mark.parametrize("poisson", [False, True], ids=["linear", "poisson"])


def judged(*runs, level=None):
    workers = []
    for run in runs:
        own = counted(run.intervals, WINDOW)
        with_jobs = replace(run, jobs=[Job(["/dev/x"], READS)])
        workers.append(WorkerEvidence.of(with_jobs, own, run.tallies(own)))
    plan = StepPlan("k", "measure", "t", 1, {}, level=level)
    conclusion = conclude_load(runs, WINDOW, cancelled=False)
    return judge(Evidence(plan, conclusion, WINDOW, workers, [], System(), None), Waivers()).summary


def bound(metric, limit):
    return Bound("", "total", metric, "<=", limit)


def assert_near(summary, true_us):
    due = summary.measurement.total.due_latency_us
    true = [true_us.mean(), *np.percentile(true_us, [99, 99.9, 100])]
    assert [due[name] for name in ("mean", "p99", "p99.9", "max")] == pytest.approx(true, rel=0.25)


@processes
@pytest.mark.parametrize("stall_s", STALLS)
@pytest.mark.parametrize(("disk", "depth"), DISKS.values(), ids=DISKS)
def test_stalls_are_timed_from_when_each_io_was_due(disk, depth, stall_s, poisson):
    disk = replace(disk, stalls=STALLS[stall_s])
    run, true_us = simulate(disk, 200, window=WINDOW, depth=depth, poisson=poisson)
    summary = judged(run)
    assert_near(summary, true_us)
    assert summary.measurement.total.latency_us["p99"] < 30_000
    assert summary.longest_pause_s == pytest.approx(stall_s, rel=0.1)
    assert summary.rate.max_lag_s == pytest.approx(stall_s, rel=0.25)
    assert meets(summary, bound("p99", 50_000)) is False
    assert named(summary, "rate").outcome == ("warn" if stall_s > 0.25 else "pass")


@processes
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("rate", "jobs"), [(3, 1), (50, 3), (400, 1)])
def test_a_calm_runs_two_latencies_agree(rate, jobs, seed, poisson):
    summary = judged(
        simulate(Disk(), rate, window=WINDOW, jobs=jobs, poisson=poisson, seed=seed)[0]
    )
    total = summary.measurement.total
    assert total.due_latency_us == pytest.approx(total.latency_us)
    assert (summary.rate.asked_iops, summary.rate.max_lag_s) == (rate * jobs, 0)
    assert named(summary, "rate").outcome == "pass"
    assert summary.limit.startswith("Likely limit: the rate that was asked for")
    assert summary.longest_pause_s is None


@processes
@pytest.mark.parametrize(
    ("disk", "depth"), [(Disk(iops=200), 4), (Disk(flush_s=0.0049), 1)], ids=["cap", "flush"]
)
def test_a_missed_rate_is_named_and_its_backlog_is_timed(disk, depth, poisson):
    run, true_us = simulate(disk, 400, window=WINDOW, depth=depth, poisson=poisson)
    summary = judged(run)
    assert_near(summary, true_us)
    assert summary.rate.delivered_pct == pytest.approx(50, abs=1)
    assert named(summary, "rate").outcome == "warn"
    assert named(summary, "rate").detail.startswith("Asked 400, got ")
    assert "asked 400, got" in summary.limit
    assert meets(summary, bound("mean", 30_000)) is False
    assert named(judged(run, level=Level(4, 400)), "rate").outcome == "skipped"


@processes
@pytest.mark.parametrize(
    "disk",
    [Disk(stalls=((4.2, 25),)), Disk(stalls=((10.2, 3),), flush_s=0.001)],
    ids=["beyond the last bucket", "in a flush"],
)
def test_a_stall_that_no_latency_holds_is_found_from_the_counts(disk, poisson):
    run, true_us = simulate(disk, 200, window=WINDOW, depth=1, poisson=poisson)
    summary = judged(run)
    assert_near(summary, true_us)
    assert summary.longest_pause_s == pytest.approx(disk.stalls[0][1], rel=0.1)


@pytest.mark.parametrize("rate", [100, 250, 400])
def test_a_poisson_load_queues_on_a_calm_disk_too(rate):
    disk = Disk(iops=500, latency_s=1e-6)
    run, true_us = simulate(disk, rate, window=WINDOW, depth=1, poisson=True)
    due = judged(run).measurement.total.due_latency_us
    true = true_us.mean(), np.percentile(true_us, 99)
    assert (due["mean"], due["p99"]) == pytest.approx(true, rel=0.25)


def test_due_histograms_merge_over_workers_and_repeats():
    stalled, slow_us = simulate(Disk(stalls=STALLS[3]), 100, window=WINDOW, jobs=2)
    calm, fast_us = simulate(Disk(), 600, window=WINDOW)
    both_us = np.append(slow_us, fast_us)
    summary = judged(stalled, replace(calm, member=member(2)))
    assert_near(summary, both_us)
    assert measured(summary, bound("p98.5", 0)) == pytest.approx(
        np.percentile(both_us, 98.5), rel=0.1
    )
    pooled = repeats.pooled([judged(stalled), judged(calm)]).total.due_latency_us
    assert pooled == pytest.approx(summary.measurement.total.due_latency_us)


def test_a_worker_without_a_rate_adds_its_own_latency_and_alone_has_no_other():
    free = replace(run_of(steady(0, 35, 200, latency_us=900), READS, WINDOW), member=member(2))
    alone = judged(free)
    assert (alone.rate, alone.measurement.total.due_latency_us) == (None, None)
    total = judged(simulate(Disk(), 200, window=WINDOW)[0], free).measurement.total
    assert total.due_latency_us == pytest.approx(total.latency_us)


def test_snapshots_that_were_slow_to_arrive_are_no_stall():
    bunch = [interval(12, 15, 200, own_s=1)] + [interval(15, 15, 200, own_s=1)] * 2
    samples = steady(0, 12, 200) + bunch + steady(15, 20, 200)
    summary = judged(run_of(samples, READS | {"rate_iops": 200}, WINDOW))
    assert (summary.longest_pause_s, summary.rate.max_lag_s) == (None, 0)
    assert named(summary, "rate").outcome == "pass"


def test_a_pause_within_a_second_shows_when_a_whole_queue_waited():
    def pause_s(slow_ios, usual_us=100):
        fast, slow = traffic(400, usual_us), traffic(slow_ios, 600_000)
        both = Traffic(400 + slow_ios, 0, 0.0, fast.histograms + slow.histograms)
        samples = steady(0, 35, 1000, usual_us)
        samples[9] = Interval(9, 10, 1, 0, both, Traffic())
        return judged(run_of(samples, READS, WINDOW)).longest_pause_s

    assert pause_s(4) == pytest.approx(0.6, rel=0.01)
    assert pause_s(3) is None
    assert pause_s(4, usual_us=500_000) is None


def test_a_pause_that_was_not_seen_meets_only_a_bound_that_would_have_shown_it():
    plain = judged(run_of(steady(0, 35, 200), READS, WINDOW))
    flushed = judged(run_of(steady(0, 35, 200), READS | {"rw": "write", "fsync": 1}, WINDOW))
    assert [meets(plain, bound("longest_pause", s)) for s in (0.01, 0.5, 5)] == [None, True, True]
    assert [meets(flushed, bound("longest_pause", s)) for s in (0.5, 5)] == [None, True]


@pytest.mark.parametrize("options", [{}, {"rate_iops": 200}], ids=["flat out", "at a rate"])
def test_a_stall_that_outlasts_the_window_is_a_result(options):
    samples = [*steady(0, 22, 200), Interval(22, 45, 23, 0, Traffic(), Traffic())]
    run = run_of(samples, READS | options, WINDOW)
    summary = judged(replace(run, outcome=replace(run.outcome, stalled=True)))
    assert (summary.measurement.total.ios, summary.verdict) == (20 * 200, "suspect")
    assert summary.longest_pause_s == pytest.approx(23)
    assert "the storage of w1 stalled for 23.0 s" in named(summary, "complete").detail
    assert meets(summary, bound("longest_pause", 5)) is False
    assert meets(summary, bound("longest_pause", 60)) is None
    assert meets(summary, bound("p99", 50_000)) is (False if options else None)


def stalled_from(second, options):
    samples = [*steady(0, second, 200), Interval(second, 45, 45 - second, 0, Traffic(), Traffic())]
    run = run_of(samples, READS | options, WINDOW)
    return replace(run, outcome=replace(run.outcome, stalled=True))


@pytest.mark.parametrize(("rw", "ways"), [("randread", ["read"]), ("randwrite", ["write"])])
def test_a_stall_over_the_whole_window_is_timed_though_no_io_completed(rw, ways):
    dead = stalled_from(1, {"rw": rw, "rate_iops": 200})
    alone = judged(dead)
    assert alone.measurement.total.ios == 0
    assert [way for way in ("read", "write") if getattr(alone.measurement, way)] == ways
    assert_near(alone, np.linspace(0, 44e6, 1000))
    assert meets(alone, bound("p99", 50_000)) is False
    assert due_differs(alone.measurement.total, "p99")
    assert "A stall of 44.0 s caused that" in named(alone, "rate").detail

    calm, fast_us = simulate(Disk(), 200, window=WINDOW)
    both_us = np.append(fast_us, np.linspace(0, 44e6, 44 * 200))
    assert_near(judged(dead, replace(calm, member=member(2))), both_us)
    pooled = repeats.pooled([alone, judged(calm)]).total.due_latency_us
    assert pooled["mean"] == pytest.approx(both_us.mean(), rel=0.1)


def test_a_load_that_ended_stalled_is_within_no_latency_limit():
    wanted = Search([bound("p99", 50_000)], 5, 64)
    assert strain(judged(run_of(steady(0, 35, 200), READS, WINDOW)), wanted) < 1
    assert strain(judged(stalled_from(31, {})), wanted) > 1


def test_a_short_pause_that_was_seen_does_not_rule_out_a_longer_one_in_a_flush():
    disk = Disk(stalls=((10.2, 0.2),))
    seen = judged(simulate(disk, 200, window=WINDOW)[0])
    flushed = replace(seen, visible_pause_s=1.5)
    assert meets(seen, bound("longest_pause", 0.5)) is True
    assert [meets(flushed, bound("longest_pause", s)) for s in (0.1, 0.5, 5)] == [False, None, True]


def test_a_rate_just_beyond_the_disk_is_not_called_a_stall():
    found = named(judged(simulate(Disk(iops=400), 406, window=WINDOW)[0]), "rate")
    assert found.outcome == "warn"
    assert found.detail.startswith("Asked 406, got 400 IOPS, but w1 fell behind")


@processes
@pytest.mark.parametrize("stall_s", [1.4, 2.2, 8])
@pytest.mark.parametrize("at", [10.05, 10.4, 10.8])
def test_catching_up_does_not_fill_in_the_dip_of_a_stall(at, stall_s, poisson):
    run, _ = simulate(Disk(stalls=((at, stall_s),)), 200, window=WINDOW, poisson=poisson)
    (impact,) = impacts([Event(at=at, text="failover")], [run], WINDOW)
    # A shorter stall may lie across two seconds of the series.
    assert impact.dip_pct > (90 if stall_s > 2 else 40)
    assert impact.recovery_s == pytest.approx(stall_s, abs=1)


@processes
@pytest.mark.parametrize("at", [20.05, 20.4, 20.8])
def test_an_event_does_not_take_the_pause_of_the_next(at, poisson):
    run, _ = simulate(Disk(stalls=((10, 0.6), (at, 4))), 200, window=WINDOW, poisson=poisson)
    events = [Event(at=10, text="stop"), Event(at=at, text="start")]
    found = impacts(events, [run], WINDOW)
    assert [each.longest_pause_s for each in found] == pytest.approx([0.6, 4], rel=0.1)
