"""Modelled workers and samples, for tests of the analysis."""

from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.series import grid_of
from iofleet.analysis.table import Interval, Traffic
from iofleet.model.members import Member
from iofleet.specs.parser import Overrides, parse_spec
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Outcome, TargetFacts, WorkerFacts

GIB = 2**30


def spec(text, **overrides):
    return parse_spec(text.encode(), "s.yaml", Overrides(**overrides))


def target(path="/dev/x", **facts):
    usual = {"writable": True, "kind": "block", "size_bytes": GIB, "filled": True}
    return TargetFacts(path, **usual | facts)


def member(number=1, host="h1", targets=None, labels=None, **facts):
    name = f"w{number}"
    facts = {"server": None} | facts
    worker = WorkerFacts(name, labels=labels or {}, targets=targets or [target()], **facts)
    return Member(number, name, host, "lab", worker)


def traffic(ios, latency_us=100, block=4096):
    latency_ns = round(latency_us * 1000)
    packed = histogram.pack([ios], histogram.bucket_of(latency_ns))
    return Traffic(ios, ios * block, float(ios * latency_ns), (packed,))


def interval(start_at, end_at, ios, latency_us=100, own_s=None):
    own_s = end_at - start_at if own_s is None else own_s
    return Interval(start_at, end_at, own_s, 0, traffic(ios, latency_us), Traffic())


def steady(start_at, seconds, iops, latency_us=100):
    return [interval(start_at + n, start_at + n + 1, iops, latency_us) for n in range(seconds)]


def worker_run(who, intervals, status="stopped", error=None, group=None):
    outcome = Outcome(who.id, status, error, samples=len(intervals))
    return WorkerRun(who, intervals, len(intervals), True, outcome, group)


def grid_over(workers):
    return grid_of((own[0].start_at, own[-1].end_at) for own in workers)
