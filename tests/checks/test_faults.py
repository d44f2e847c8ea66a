"""The checks of a step with faults. Its window is from 102 s to 127 s."""

from dataclasses import replace

import pytest

from iofleet.analysis import figures
from iofleet.analysis.conclusion import conclude_load, hosts_failed_by
from iofleet.analysis.intervals import counted
from iofleet.analysis.table import ERRORS
from iofleet.checks import judge
from iofleet.checks.evidence import WorkerEvidence
from iofleet.checks.waivers import Waivers
from iofleet.model.actions import ActionRun
from iofleet_agent.contract.actions import ActionResult, CommandResult
from tests.checks.test_back_end import GONE, REBUILD, during, told
from tests.support.evidence import named
from tests.support.models import worker_run

FAULT_AT = 114
CLUSTER = {"hosts": 3, "seconds": 25, "iops": 1000}


def stalled(from_at, to_at):
    return lambda tenth: 0 if from_at <= 100 + tenth / 10 < to_at else 1


def judged(found, *, at=FAULT_AT, role="fault", ends=None):
    """The fault takes h3. `ends` has, by host, when its agent and its worker fell silent."""
    ends = ends or {}
    result = ActionResult("id", 1, do=CommandResult(at, at + 0.1))
    actions = [ActionRun("power-off", "h1", role, ["h3"], result)]
    runs, workers = [], []
    for worker in found.workers:
        host = worker.member.host
        own = worker.intervals.where(worker.intervals.end_at <= ends.get(host, 999))
        run = worker_run(worker.member, own, "lost" if host in ends else "stopped")
        runs.append(replace(run, stalls=worker.stalls, jobs=worker.jobs))
        part = counted(own, found.window)
        workers.append(WorkerEvidence.of(runs[-1], part, figures.of_worker(part)))
    hosts = [
        replace(host, samples=[s for s in host.samples if s.end_at <= ends.get(host.name, 999)])
        for host in found.hosts
    ]
    step = conclude_load(runs, found.window, cancelled=False, failed_hosts=hosts_failed_by(actions))
    found = replace(found, conclusion=step, workers=workers, hosts=hosts, actions=actions)
    return judge(found, Waivers()).summary


def doubts(summary):
    return {check.name for check in summary.checks if check.notable}


def recovery(tenth):
    return (50e6, 50e6) if 102 + tenth / 10 >= FAULT_AT else (0, 0)


AFTERMATHS = {
    "stall": ({"pace": stalled(FAULT_AT, 120)}, {"complete", "steady", "littles_law"}),
    "paced": ({"pace": stalled(FAULT_AT, 120), "options": {"rate_iops": 1000}}, {"rate"}),
    "recovery": (
        {"reading": during(REBUILD, FAULT_AT), "foreign": recovery},
        {"back_end", "reached_drives"},
    ),
    "no-answer": ({"reading": lambda at: GONE if at > FAULT_AT else {}}, {"back_end"}),
}


@pytest.mark.parametrize(("model", "otherwise"), AFTERMATHS.values(), ids=AFTERMATHS)
def test_what_follows_a_fault_is_no_doubt(model, otherwise):
    found = told(**CLUSTER | model)
    summary = judged(found)
    assert (doubts(summary), summary.scope) == (set(), "drives")
    assert doubts(judged(found, role="before")) >= otherwise


def test_only_the_failed_host_may_fall_silent():
    summary = judged(told(**CLUSTER), ends={"h3": FAULT_AT})
    assert (doubts(summary), summary.workers.missing) == (set(), ["w3"])
    assert "w3 went missing with the fault" in named(summary, "complete").detail
    assert judged(told(**CLUSTER), ends={"h2": FAULT_AT}).verdict == "invalid"
    assert judged(told(**CLUSTER), ends={"h3": FAULT_AT - 5}).verdict == "invalid"


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ({"seen": (0.3, 1)}, "reached_drives"),
        ({"reading": during(REBUILD, 105, 108)}, "back_end"),
        ({"pace": stalled(105, 109)}, "complete"),
        ({"pace": lambda tenth: 1 - tenth / 400}, "steady"),
        ({"speeds": [0.2]}, "balance"),
        ({"options": {"rate_iops": 2000}}, "rate"),
    ],
)
def test_what_came_before_it_is_caught(model, name):
    assert name in doubts(judged(told(**CLUSTER | model)))


@pytest.mark.parametrize(("second", "verdict"), [(6, "invalid"), (16, "valid")])
def test_errors_are_a_result_only_from_the_fault_on(second, verdict):
    found = told(**CLUSTER)
    found.workers[0].intervals.table[second, ERRORS] = 3
    summary = judged(found)
    assert (summary.errors, summary.verdict) == (3, verdict)


def test_a_fault_at_the_windows_start_leaves_nothing_to_judge():
    summary = judged(told(**CLUSTER), at=102)
    assert summary.verdict == "suspect"
    assert "raise the fault's `at`" in named(summary, "reached_drives").detail
