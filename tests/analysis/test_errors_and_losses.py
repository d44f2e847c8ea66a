"""I/O errors and lost workers as a step's results."""

from dataclasses import replace

import pytest

from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.groups import group_results
from iofleet.analysis.series import levels_of
from iofleet.model.spec import Group
from iofleet.model.step import Window
from tests.support.models import interval, member, steady, table, worker_run
from tests.support.queue_model import run_of

WINDOW = Window(2, 22)
PACED = {"rw": "randread", "bs": 4096, "iodepth": 4, "rate_iops": 1000}


def failing(from_s, to_s, errors_per_s=1000):
    def second(at):
        share = max(0, min(to_s, at + 1) - max(from_s, at))
        return interval(at, at + 1, round(1000 * (1 - share)), errors=round(errors_per_s * share))

    return [second(at) for at in range(24)]


def concluded(*runs, failed_hosts):
    return conclude_load(runs, WINDOW, cancelled=False, failed_hosts=failed_hosts)


def test_errors_are_counted_in_the_window_and_are_no_ios():
    runs = [worker_run(member(1), failing(1, 5)), worker_run(member(2), steady(0, 24, 1000))]
    step = concluded(*runs, failed_hosts={})
    assert (step.status, step.summary.errors) == ("completed", 3000)
    assert [worker.errors for worker in step.breakdown.workers] == [3000, 0]
    assert step.summary.measurement.total.iops == 1850
    assert concluded(*runs, failed_hosts=None).summary.errors is None


def test_each_level_has_its_errors_by_the_second():
    workers = [("w1", table(failing(1.5, 3))), ("w2", table(failing(2, 4)))]
    hosts = {"w1": "h", "w2": "h"}
    found = {
        e.name: e.series.errors for e in levels_of(workers, hosts, range(5), count_errors=True)
    }
    assert found["w1"] == [0, 500, 1000, 0, 0]
    assert found[""] == [0, 500, 2000, 1000, 0]
    assert all(each.series.errors == [None] * 5 for each in levels_of(workers, hosts, range(5)))


@pytest.mark.parametrize("paced", [True, False])
def test_a_spell_of_errors_is_a_pause_but_no_backlog(paced):
    options = PACED if paced else {"rw": "randread", "bs": 4096}
    run = run_of(failing(5.3, 9.8, 1000 if paced else 10**5), options, WINDOW)
    summary = concluded(run, failed_hosts={}).summary
    assert summary.longest_pause_s == pytest.approx(4.5, abs=0.01)
    assert summary.visible_pause_s == 2
    if paced:
        assert (summary.rate.delivered_pct, summary.rate.max_lag_s) == (77.5, 0)
        assert summary.measurement.total.due_latency_us["max"] < 200


def gone(seconds, status="lost", group=None, **outcome):
    run = worker_run(member(2, "h2"), steady(0, seconds, 1000), status, "it hung up", group)
    return replace(run, outcome=replace(run.outcome, **outcome))


@pytest.mark.parametrize(("seconds", "iops"), [(7, 250), (2, 0), (23, 1000)])
def test_a_worker_that_a_fault_took_counts_over_the_whole_window(seconds, iops):
    runs = [worker_run(member(), steady(0, 24, 1000), group="g"), gone(seconds, "failed", "g")]
    step = concluded(*runs, failed_hosts={"h2": seconds + 0.5})
    assert (step.status, step.error, step.summary.workers.missing) == ("completed", None, ["w2"])
    assert step.summary.measurement.total.iops == 1000 + iops
    assert step.summary.longest_pause_s is None
    assert (step.breakdown.workers[1].lost, step.breakdown.workers[1].counted_s) == (True, 20)
    groups = group_results([Group("g", {}, 0)], runs, 2, WINDOW)
    assert groups["g"].total.iops == 1000 + iops


@pytest.mark.parametrize(
    ("run", "failed_hosts", "status"),
    [
        (gone(7), {"h2": 10}, "incomplete"),
        (gone(7, samples=0), {"h2": 10}, "completed"),
        (gone(7, samples=0), {"h2": 11}, "incomplete"),
        (gone(7), {"h1": 6}, "incomplete"),
        (gone(7), None, "incomplete"),
        (gone(7, samples=9), {"h2": 6}, "incomplete"),
        (gone(0), {"h2": 0}, "incomplete"),
        (gone(7, "stopped"), {"h2": 6}, "incomplete"),
        (gone(7, "failed", unsound=True), {"h2": 6}, "failed"),
    ],
)
def test_no_other_loss_is_excused(run, failed_hosts, status):
    step = concluded(worker_run(member(), steady(0, 24, 1000)), run, failed_hosts=failed_hosts)
    assert step.status == status
