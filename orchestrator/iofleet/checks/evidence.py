"""All that is known about one step when it is judged."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from iofleet.analysis import histograms
from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.due import Pace, pace_of
from iofleet.analysis.figures import Tallies
from iofleet.analysis.host_counters import Counters
from iofleet.analysis.stalls import Stalls
from iofleet.analysis.table import CPU_MS, Intervals
from iofleet.analysis.throughput import Throughput
from iofleet.model.actions import ActionRun
from iofleet.model.members import Member
from iofleet.model.plan import StepPlan
from iofleet.model.spec import System
from iofleet.model.step import Window
from iofleet.model.summary import Conclusion
from iofleet_agent.contract.hosts import HostFacts
from iofleet_agent.contract.messages import Job

_NO_INTERVALS = Intervals()


@dataclass(frozen=True, slots=True)
class WorkerEvidence:
    """Of one assignment. A worker that runs several loads at once has one for each."""

    member: Member
    # In a mixed load.
    group: str | None
    jobs: list[Job]
    # Of all of its intervals.
    throughput: Throughput
    # Those that the window counts: their span, their length together, and fio's CPU time in them.
    counted: Window
    counted_s: float
    cpu_s: float
    # Their latencies are in `histogram`, packed: unpacked, they take 45 KB for each worker.
    tallies: Tallies
    histogram: bytes
    pace: Pace | None
    # Only a step with faults is sure to have these two.
    intervals: Intervals
    stalls: Stalls | None

    @classmethod
    def of(cls, run: WorkerRun, counted: Intervals, tallies: Tallies) -> WorkerEvidence:
        """`tallies` are of the `counted` intervals."""
        return cls(
            run.member,
            run.group,
            run.jobs,
            Throughput.of(run.intervals),
            counted.span,
            counted.whole_s,
            float(counted.table[:, CPU_MS].sum()) / 1000,
            tallies.without_counts(),
            histograms.pack(tallies.total.counts),
            pace_of(run.stalls, counted.span),
            run.intervals,
            run.stalls,
        )

    def reduced(self, most_joined: int) -> WorkerEvidence:
        """To what the checks need of a step without faults."""
        edges = self.counted.start_at, self.counted.end_at
        coarse = self.throughput.coarsened(edges, most_joined)
        return replace(self, throughput=coarse, intervals=_NO_INTERVALS, stalls=None)


@dataclass(frozen=True)
class HostEvidence:
    """A host of the campaign's clusters, whether or not it had a worker in the step."""

    name: str
    # None if its agent is offline, or sent nothing.
    facts: HostFacts | None
    # In order, from the start of `Evidence.quiet` to the step's end. Some may be missing.
    # Except near the edges of the counted time, one stands for many seconds.
    samples: list[Counters]


@dataclass(frozen=True)
class Evidence:
    plan: StepPlan
    conclusion: Conclusion
    window: Window
    # Those that were measured through the whole window, or until a fault took them: at least one.
    workers: list[WorkerEvidence]
    hosts: list[HostEvidence]
    system: System
    # Up to five seconds before its first I/O, in which no load of ours ran. It is often under a
    # second long, and a first step has none. Before a write, the guard reads a little in it.
    quiet: Window | None
    actions: list[ActionRun] = field(default_factory=list)
