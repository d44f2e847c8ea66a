import pytest

from iofleet.analysis import repeats, steadiness
from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.events import impacts
from iofleet.analysis.groups import group_results
from iofleet.analysis.marks import Marks, Reading, linear_pct, marks_of
from iofleet.model.campaign import Event
from iofleet.model.spec import Group
from iofleet.model.step import Window
from tests.support.models import interval, member, steady, worker_run

# IOPS that Tobias Oberstein measured on 16 NVMe drives in 2017, at these numbers of jobs.
JOBS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]
# fmt: off
RAW_READ = [8411, 15924, 35120, 68215, 137012, 258000, 525756, 943872,
            1762100, 2381700, 2776800, 3426700, 3889900, 4326500, 4597700]
RAID_READ = [8125, 16227, 32514, 68252, 131004, 257886, 517045, 955146,
             1712600, 1815100, 1857200, 1474800, 1456200, 1451500, 1442700]
XFS_WRITE = [76467, 144884, 271683, 502248, 896512, 1363100, 1151900, 1148800,
             168484, 32908, 33842, 27680, 27985, 29054, 28090]
# fmt: on


@pytest.mark.parametrize(
    ("iops", "marks", "linear"),
    [
        (RAW_READ, Marks(knee=768, peak=2048, collapse=None), 26.7),
        (RAID_READ, Marks(knee=256, peak=512, collapse=None), 8.7),
        (XFS_WRITE, Marks(knee=32, peak=32, collapse=256), 0.0),
    ],
)
def test_the_published_scaling_curves_get_their_published_marks(iops, marks, linear):
    readings = [Reading(n, rate, n / rate * 1e6) for n, rate in zip(JOBS, iops, strict=True)]
    assert marks_of(readings) == marks
    assert round(linear_pct(readings[-1], readings[0]), 1) == linear


def test_repeats_give_the_mean_rate_the_pooled_latency_and_students_interval():
    runs = [steady(0, 12, 900, 100), steady(0, 12, 1000, 100), steady(0, 12, 1100, 400)]
    summaries = [
        conclude_load([worker_run(member(), run)], Window(1, 11), cancelled=False).summary
        for run in runs
    ]
    total = repeats.pooled(summaries).total
    assert total.iops == pytest.approx(1000)
    assert total.latency_us["mean"] == pytest.approx((1900 * 100 + 1100 * 400) / 3000)
    assert total.latency_us["p50"] == pytest.approx(100, rel=0.01)
    assert repeats.interval_95([900, 1000, 1100]) == pytest.approx((751.6, 1248.4), abs=0.1)
    assert repeats.interval_95([900]) is None


@pytest.mark.parametrize(
    ("rounds", "expected"),
    [
        ([500, 100, 109, 91, 109, 100], True),
        ([100, 111, 89, 111, 100], False),
        ([106, 103, 100, 97, 94], False),
        ([104, 102, 100, 98, 96], True),
        ([100, 100, 100, 100], False),
        ([0, 0, 0, 0, 0], False),
    ],
)
def test_steady_means_a_small_range_and_a_small_drift_over_five_rounds(rounds, expected):
    assert steadiness.judge(rounds).steady == expected


def test_an_event_gets_its_dip_pause_and_recovery():
    stalled = [
        *steady(0, 20, 1000),
        interval(20, 25, 1000),
        *steady(25, 4, 500),
        *steady(29, 11, 1000),
    ]
    workers = [worker_run(member(), own) for own in (stalled, steady(0, 40, 1000))]
    window = Window(5, 38)
    (impact,) = impacts([Event(20.5, "node 3 off")], workers, window)
    assert (impact.offset_s, impact.baseline_iops, impact.dip_pct) == (15.5, 2000, 50)
    assert (impact.longest_pause_s, impact.recovery_s) == (4, 8.5)

    harmless, cut_short, early = impacts(
        [Event(10, "a"), Event(20.5, "b"), Event(27, "c")], workers, window
    )
    assert (harmless.dip_pct, harmless.longest_pause_s, harmless.recovery_s) == (0, None, 0)
    assert cut_short.recovery_s is None
    assert early.longest_pause_s is None
    joining = [worker_run(member(), own) for own in (stalled, steady(35, 5, 9000))]
    (before_joining,) = impacts([Event(20.5, "x")], joining, window)
    assert (before_joining.dip_pct, before_joining.recovery_s) == (100, 8.5)
    assert impacts([Event(0.2, "at the start")], workers, window)[0].dip_pct is None


def test_a_victims_latency_before_holds_nothing_of_the_time_with_its_neighbour():
    victim = steady(0, 10, 100, latency_us=200) + steady(10, 12, 100, latency_us=5000)
    runs = [
        worker_run(member(1), victim, group="victim"),
        worker_run(member(2), steady(10.4, 11, 50), group="noise"),
    ]
    groups = [Group("victim", {}, 0), Group("noise", {}, 8)]
    results = group_results(groups, runs, 2, Window(10.4, 20.4))
    alone, together = results["victim"].phases
    assert (alone.running, alone.total.latency_us["max"]) == (
        ["victim"],
        pytest.approx(200, rel=0.01),
    )
    assert together.total.latency_us["mean"] == results["victim"].total.latency_us["mean"] == 5000
    assert [phase.running for phase in results["noise"].phases] == [["victim", "noise"]]
