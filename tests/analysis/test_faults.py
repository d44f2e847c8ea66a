"""A fault's figures, held to simulations whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest

from iofleet.analysis.events import impacts
from iofleet.analysis.faults import fault_impacts, period_edges, times_of, with_periods
from iofleet.model.actions import ActionRun
from iofleet.model.campaign import Event
from iofleet.model.step import Window
from iofleet_agent.contract.actions import ActionResult
from iofleet_agent.contract.back_ends import BackEndState
from tests.support.faults import fault, throttled
from tests.support.models import interval, member, steady, worker_run
from tests.support.queue_model import Disk, simulate

WINDOW = Window(2, 50)
AT = 15.3


def felt(runs, *actions, lost=(), readings=()):
    return fault_impacts(times_of(actions, WINDOW), runs, lost, WINDOW.start_at, readings)


def closed(disk, rate, action, **options):
    """In two passes over the samples, as a step is closed."""
    times = times_of([action], WINDOW)
    found = felt([simulate(disk, rate, window=WINDOW, **options)[0]], action)
    run, _ = simulate(disk, rate, window=WINDOW, edges=period_edges(times, found), **options)
    return with_periods(times, found, [run], WINDOW.start_at, WINDOW)[0]


def on_a_cap(seed, share_at, *actions, noise=0.0):
    samples = throttled(np.random.default_rng(seed), 52, share_at, noise=noise)
    return felt([worker_run(member(), samples)], *actions)


def worker(number, *parts, host="h1", group=None):
    """Each part is its length, its IOPS and, if given, their latency."""
    samples = []
    for part in parts:
        samples += steady(len(samples), *part)
    return worker_run(member(number, host), samples, group=group)


@pytest.mark.parametrize("rate", [None, 100])
@pytest.mark.parametrize("stall_s", [0.8, 3, 12])
def test_a_stall_gives_its_pause_and_ends_with_its_backlog(stall_s, rate):
    disk = Disk(iops=200, stalls=((AT, stall_s),))
    found = closed(disk, rate, fault(AT, stall_s))
    assert found.longest_pause_s == pytest.approx(stall_s, abs=0.3)
    assert found.undone_s == pytest.approx(stall_s)
    assert found.dip_pct == 100 or (stall_s < 1 and found.dip_pct > 25)
    # At half of the disk's speed, catching up takes as long as the stall did.
    back_s = stall_s * (2 if rate else 1)
    assert back_s - 0.1 <= found.recovery_s <= back_s + 2
    assert len(found.disturbed_s) == 1


def test_the_periods_keep_the_stall_to_themselves():
    found = closed(Disk(iops=200, stalls=((AT, 5),)), 100, fault(AT, 5))
    before, during, after = found.before, found.during, found.after
    assert (before.from_s, before.to_s, after.to_s) == (0, during.from_s, 48)
    assert during.to_s == after.from_s == pytest.approx(found.offset_s + found.recovery_s)
    for calm in (before, after):
        assert calm.iops == pytest.approx(100, rel=0.01)
        assert calm.latency_us["max"] < 25_000
        assert calm.due_latency_us["p99"] < 25_000
    assert during.iops == pytest.approx(100, rel=0.03)
    assert during.latency_us["max"] == pytest.approx(5e6, rel=0.02)
    assert during.latency_us["p95"] < 25_000
    assert during.due_latency_us["p99"] == pytest.approx(5e6, rel=0.05)
    assert during.due_latency_us["mean"] == pytest.approx(2.5e6, rel=0.2)


def test_a_slow_catch_up_is_no_recovery_though_the_iops_are_above_the_baseline():
    # It falls 8 x 60 I/Os behind, and makes up 40 a second.
    found = closed(Disk(iops=200, slowdowns=((AT, 8, 100),)), 160, fault(AT, 8))
    assert found.dip_pct == pytest.approx(37.5, abs=2)
    assert 20 <= found.recovery_s <= 22


def test_a_rate_that_was_never_met_does_not_keep_it_from_recovering():
    found = closed(Disk(iops=100, slowdowns=((AT, 8, 50),)), 150, fault(AT, 8))
    assert found.dip_pct == pytest.approx(50, abs=2)
    assert 8 <= found.recovery_s <= 10
    assert found.during.iops == pytest.approx(50, rel=0.2)


@pytest.mark.parametrize(("rate", "poisson"), [(None, False), (100, False), (50, True)])
def test_a_fault_that_does_nothing_to_a_queue(rate, poisson):
    for seed in range(3):
        found = closed(Disk(iops=200), rate, fault(AT, 10), poisson=poisson, seed=seed)
        assert (found.recovery_s, found.disturbed_s, found.longest_pause_s) == (0, [], None)
        assert found.dip_pct < (10 if poisson else 1)
        assert found.during.to_s - found.during.from_s == pytest.approx(10.05)


@pytest.mark.parametrize("for_s", [4, 15])
@pytest.mark.parametrize("jolt", [0, 1, 4])
def test_half_the_cap_is_a_dip_of_half_despite_slices_and_a_gap_or_burst(for_s, jolt):
    def share_at(at):
        return jolt * 0.5 if AT <= at < AT + 0.2 else 0.5 if AT <= at < AT + for_s else 1

    for seed in range(30):
        (found,) = on_a_cap(seed, share_at, fault(AT, for_s))
        assert found.dip_pct == pytest.approx(50, abs=5), seed
        assert for_s <= found.recovery_s <= for_s + 2, seed


@pytest.mark.parametrize(("noise", "most_pct"), [(0, 2), (0.05, 5), (0.15, 12)])
def test_noise_is_neither_a_dip_nor_a_disturbance(noise, most_pct):
    found = [on_a_cap(seed, lambda at: 1, fault(AT, 10), noise=noise)[0] for seed in range(100)]
    assert sum(each.recovery_s == 0 for each in found) >= (100 if noise < 0.1 else 95)
    assert np.percentile([each.dip_pct for each in found], 90) < most_pct


def test_noise_does_not_hide_a_dip():
    def share_at(at):
        return 0.5 if AT <= at < AT + 15 else 1

    found = [on_a_cap(seed, share_at, fault(AT, 15), noise=0.15)[0] for seed in range(100)]
    assert np.median([each.dip_pct for each in found]) == pytest.approx(50, abs=5)
    assert sum(15 <= (each.recovery_s or 0) <= 18 for each in found) >= 90


def test_a_second_dip_at_the_undo_is_not_hidden():
    run = worker(1, (15, 1000), (4, 100), (18, 1000), (3, 700), (12, 1000))
    (found,) = felt([run], fault(15, 20))
    assert (found.disturbed_s, found.recovery_s) == ([(0, 4), (22, 25)], 25)
    assert found.dip_pct == pytest.approx(90)


def test_latency_has_to_be_back_too_but_one_slow_second_is_no_disturbance():
    slow = worker(
        1, (15, 1000, 500), (9, 1000, 1500), (16, 1000, 500), (1, 1000, 2000), (11, 1000, 500)
    )
    (found,) = felt([slow], fault(15, 5))
    assert (found.dip_pct, found.recovery_s) == (0, 9)


def test_a_load_that_is_not_back_for_three_seconds_has_not_recovered():
    (found,) = felt([worker(1, (15, 1000), (33, 500), (4, 1000))], fault(15, 5))
    assert (found.recovery_s, found.disturbed_s) == (None, [(0, 33)])


def test_one_stalled_worker_or_one_small_group_is_not_lost_in_the_sum():
    many = [worker(number, (52, 1000), group="bulk") for number in range(30)]
    stuck = [*steady(0, 15, 1000), interval(15, 22, 0), *steady(22, 30, 1000)]
    (found,) = felt([*many, worker_run(member(30), stuck, group="bulk")], fault(15, 5))
    assert (found.recovery_s, found.longest_pause_s) == (7, 7)
    small = worker(31, (15, 100), (6, 50), (31, 100), group="database")
    assert felt([*many, small], fault(15, 5))[0].recovery_s == 6


def test_errors_are_counted_and_put_off_the_recovery():
    samples = [interval(at, at + 1, 1000, errors=3 * (15 <= at < 21)) for at in range(52)]
    (found,) = felt([worker_run(member(), samples)], fault(15, 5))
    assert (found.errors, found.recovery_s) == (18, 6)


def test_lost_workers_count_in_the_dip_and_not_in_the_recovery():
    runs = [worker(1, (15, 1000)), worker(2, (15, 1000), (4, 500), (33, 1000), host="h2")]
    first, second = felt(runs, fault(15, 5), fault(35, 5, host="h2"), lost=["w1"])
    assert (first.lost_workers, first.dip_pct, first.recovery_s) == (["w1"], 75, 4)
    assert (second.lost_workers, second.dip_pct, second.recovery_s) == ([], 0, 0)
    (alone,) = felt(runs[:1], fault(15, 5), lost=["w1"])
    assert (alone.dip_pct, alone.recovery_s) == (100, None)


def test_a_later_fault_is_held_to_the_load_before_the_first():
    run = worker(1, (10, 1000), (22, 600), (5, 300), (15, 1000))
    first, second = felt([run], fault(10, 5), fault(32, 5))
    assert (first.dip_pct, first.recovery_s) == (40, None)
    assert (second.dip_pct, second.recovery_s) == (70, 5)
    outer, inner = felt([run], fault(10, 27), fault(32, 2))
    assert (outer.recovery_s, inner.recovery_s) == (27, 5)


def test_a_fault_ends_the_time_of_a_posted_event():
    run = worker(1, (30, 1000), (5, 0), (17, 1000))
    (posted,) = impacts([Event(10, "a note")], [run], WINDOW, [30])
    assert (posted.dip_pct, posted.is_fault) == (0, False)


def test_what_can_not_be_told_is_null():
    run = worker(1, (52, 1000))
    (early,) = felt([run], fault(2.5, 5))
    assert (early.dip_pct, early.recovery_s, early.disturbed_s, early.errors) == (None, None, [], 0)
    (unmeasured,) = felt([], fault(15, 5))
    assert (unmeasured.undone_s, unmeasured.errors, unmeasured.recovery_s) == (5, None, None)
    refused = ActionRun("stop", "h1", "fault", ["h1"], ActionResult("id", 1, "no", settled=True))
    assert felt([run], refused, replace(fault(15), role="before")) == []


def test_healing_is_timed_from_the_fault_and_so_is_its_absence():
    run = worker(1, (52, 1000))
    readings = [BackEndState(80, {"degraded": "x"}), BackEndState(90, problem="no answer")]
    (healed,) = felt([run], fault(15, 5, healed_at=85), readings=readings)
    (unhealed,) = felt([run], fault(15, 5), readings=readings)
    assert (healed.healed_s, healed.unhealed_s) == (70, None)
    assert (unhealed.healed_s, unhealed.unhealed_s) == (None, 65)
    harmless, second = felt([run], fault(15, 5), fault(35, 5), readings=readings)
    assert (harmless.unhealed_s, second.unhealed_s) == (None, 45)
