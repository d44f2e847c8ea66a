"""What a spec comes to on SPDK workers, and what their totals come to."""

import json
from dataclasses import replace

import pytest

from iofleet.analysis.conclusion import WorkerRun, conclude_load
from iofleet.checks import complete
from iofleet.errors import RefusedError
from iofleet.model.members import Member
from iofleet.model.plan import StepPlan
from iofleet.model.step import Window
from iofleet.planning import preflight
from iofleet.planning.fitting import fit
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.steps import remaining_steps
from iofleet.specs import presets
from iofleet.specs.parser import parse_spec
from iofleet_agent.contract.messages import (
    Core,
    Flow,
    Outcome,
    ProcessTotals,
    TargetFacts,
    WorkerFacts,
)
from tests.support.models import Interval, Traffic, table


def server(nodes=(0,), engine="spdk_perf", number=1, filled=True):
    """Two sockets of eight cores, with a drive on each of `nodes`."""
    size_bytes = None if engine == "spdk_perf" else 2**30
    targets = [
        TargetFacts(f"d{n}", True, "spdk", size_bytes, filled=filled, numa_node=node)
        for n, node in enumerate(nodes)
    ]
    cores = [Core(cpu, cpu // 8, False) for cpu in range(16)]
    facts = WorkerFacts(f"w{number}", None, {}, targets, cpus=16, cores=cores, spdk=engine)
    return Member(number, facts.name, f"h{number}", "lab", facts)


def planned(source, members):
    spec = parse_spec(source, "spec.yaml")
    preflight.check_workers(spec, members)
    spec, _ = fit(spec, members)
    preflight.check_fleet(spec, members)
    return [(plan, work_for(plan, spec, members)) for plan in remaining_steps(spec, members, {})]


def one_test(spec=None, **test):
    tests = [{"rw": "randread", **test}]
    return json.dumps({"allow_writes": True, "tests": tests, **(spec or {})}).encode()


@pytest.mark.parametrize("engine", ["spdk_perf", "spdk", "spdk_bdev"])
def test_the_cores_preset_keeps_every_drive_at_its_depth(engine):
    members = [server([0] * 12 + [1] * 12, engine)]
    steps = planned(presets.source("cores"), members)
    assert len(steps) == 2 * 7 * 3
    for plan, work in steps:
        shape = shape_of(work, members)
        assert plan.params["ioengine"] == engine
        assert (shape.targets, shape.in_flight, shape.cores) == (24, 3072, plan.params["cores"])


@pytest.mark.parametrize(
    ("nodes", "options", "processes"),
    [
        ([0, 1, 0, 1], {"cores": 4}, [("d0 d2", "0,1", 2), ("d1 d3", "8,9", 2)]),
        ([0, 1, 0, 1], {"cores": 1}, [("d0 d2 d1 d3", "0", 4)]),
        ([1, 1], {}, [("d0 d1", "8,9", 2)]),
        ([1], {"cores": 9}, [("d0", "0,8,9,10,11,12,13,14,15", 9)]),
        ([None, None], {"cores": 2}, [("d0", "0", 1), ("d1", "8", 1)]),
    ],
)
def test_each_numa_node_gets_a_process_with_its_own_drives(nodes, options, processes):
    ((_, work),) = planned(one_test(**options), [server(nodes)])
    jobs = work[0].assignment.jobs
    found = [(" ".join(j.targets), j.options["cpus_allowed"], j.options["numjobs"]) for j in jobs]
    assert found == processes


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (one_test(warmup="auto"), "warmup: auto"),
        (one_test(duration="2.5s"), "whole seconds"),
        (one_test(rate_iops=100), "rate_iops"),
        (one_test(total_iops=100), "total_iops"),
        (one_test(concurrency=8), "concurrency"),
        (one_test(numjobs=[1, 2]), "numjobs"),
        (one_test(size="1MiB", offset="1MiB"), "size, offset"),
        (one_test(rw="write", sync=True), "sync"),
        (one_test(direct=False), "direct"),
        (one_test(verify=True), "verify"),
        (one_test(latency_limit={"p99": "1ms"}), "latency_limit"),
        (one_test(rw="randrw", expect={"read.p99": "<= 1ms"}), "the reads of a mix"),
        (one_test(groups={"a": {"worker_count": 1}, "b": {"bs": "8k"}}), "groups"),
        (one_test(ioengine="libaio"), "not libaio"),
        (one_test({"precondition": "snia"}), "precondition: snia"),
    ],
)
def test_what_perf_cannot_do_is_refused_by_name(source, words):
    with pytest.raises(RefusedError, match=words):
        planned(source, [server(), server(number=2)])


@pytest.mark.parametrize("engine", ["spdk_perf", "spdk", "spdk_bdev"])
@pytest.mark.parametrize(
    ("spec", "filled", "actions"),
    [
        ({}, False, ["fill", "load"]),
        ({}, True, ["load"]),
        ({"allow_writes": False}, False, ["load"]),
        ({"precondition": "fill"}, True, ["fill", "load"]),
    ],
)
def test_targets_are_filled_once_and_only_with_consent(engine, spec, filled, actions):
    steps = planned(one_test(spec), [server(engine=engine, filled=filled)])
    assert [work[0].assignment.action for _, work in steps] == actions


def test_an_engine_needs_its_own_kind_of_worker():
    with pytest.raises(RefusedError, match="needs workers with `spdk`"):
        planned(one_test(ioengine="spdk"), [server(engine=None)])
    with pytest.raises(RefusedError, match="w2 uses the kernel"):
        planned(one_test(), [server(), server(engine=None, number=2)])


def run_of(number, start_at):
    progress = [
        Interval(start_at + n, start_at + n + 1, 1, 0, Traffic(7), Traffic()) for n in range(10)
    ]
    totals = [ProcessTotals(start_at, 10.0, Flow(1000, 4096_000, 10**9, ""))]
    outcome = Outcome(number, "finished", samples=10, totals=totals)
    return WorkerRun(server(number=number), table(progress), 10, True, outcome)


def concluded(runs):
    plan = StepPlan("key", "measure", "mixed", 1, {"rw": "randrw"})
    return conclude_load(runs, Window(100, 110), cancelled=False, timed=plan)


@pytest.mark.parametrize(("skew_s", "outcome"), [(0.25, "pass"), (1, "warn"), (6, "fail")])
def test_rates_add_up_and_the_skew_of_their_windows_is_judged(skew_s, outcome):
    conclusion = concluded([run_of(1, 100 - skew_s), run_of(2, 100)])
    found = conclusion.summary.measurement
    assert (found.total.iops, found.read, found.write) == (200, None, None)
    assert conclusion.summary.start_skew_s == skew_s
    assert complete.of_conclusion(conclusion).outcome == outcome


def test_progress_alone_makes_no_figures():
    stopped = replace(run_of(1, 100), outcome=Outcome(1, "stopped", samples=10))
    conclusion = concluded([stopped])
    assert (conclusion.status, conclusion.summary.measurement.total) == ("incomplete", None)
