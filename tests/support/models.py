"""Modelled workers and samples, for tests of the analysis."""

from dataclasses import dataclass

import numpy as np

from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.series import grid_of
from iofleet.analysis.table import COLUMNS, ERRORS, Intervals, Latencies
from iofleet.model.members import Member
from iofleet.specs.parser import Overrides, parse_spec
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Outcome, TargetFacts, WorkerFacts

GIB = 2**30


def spec(text, **overrides):
    return parse_spec(text.encode(), "s.yaml", Overrides(**overrides))


def target(path="/dev/x", **facts):
    usual = {"writable": True, "kind": "block", "size_bytes": GIB, "filled": True, "device": "8:0"}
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


def interval(start_at, end_at, ios, latency_us=100, own_s=None, errors=0):
    own_s = end_at - start_at if own_s is None else own_s
    return Interval(start_at, end_at, own_s, 0, traffic(ios, latency_us), Traffic(), errors)


def steady(start_at, seconds, iops, latency_us=100):
    return [interval(start_at + n, start_at + n + 1, iops, latency_us) for n in range(seconds)]


def worker_run(who, intervals, status="stopped", error=None, group=None):
    outcome = Outcome(who.id, status, error, samples=len(intervals))
    return WorkerRun(who, table(intervals), len(intervals), True, outcome, group)


def grid_over(workers):
    return grid_of((own.span.start_at, own.span.end_at) for own in workers)


Packed = tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Traffic:
    """The I/Os of one direction."""

    ios: int = 0
    bytes: int = 0
    latency_ns: float = 0.0
    histograms: Packed = ()

    @property
    def numbers(self):
        return self.ios, self.bytes, self.latency_ns


@dataclass(frozen=True, slots=True)
class Interval:
    start_at: float
    end_at: float
    own_s: float
    cpu_ms: int
    read: Traffic
    write: Traffic
    errors: int = 0

    @property
    def length_s(self) -> float:
        return self.end_at - self.start_at

    @property
    def ios(self) -> int:
        return self.read.ios + self.write.ios


def table(intervals):
    """As the analysis takes them."""
    if isinstance(intervals, Intervals):
        return intervals
    listed, sides = list(intervals), []
    for way in ("read", "write"):
        own = [(row, h) for row, i in enumerate(listed) for h in getattr(i, way).histograms]
        sides.append(Latencies([h for _, h in own], np.array([row for row, _ in own], np.intp)))
    rows = [
        (i.start_at, i.end_at, i.own_s, i.cpu_ms, *i.read.numbers, *i.write.numbers, i.errors)
        for i in listed
    ]
    numbers = np.array(rows, np.float64).reshape(-1, ERRORS + 1)
    return Intervals(np.pad(numbers, ((0, 0), (0, COLUMNS - ERRORS - 1))), *sides)
