"""One load of one worker: what it was asked to do, and what it did."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from iofleet.analysis.figures import Tally
from iofleet.checks.evidence import WorkerEvidence
from iofleet.checks.usage import Rates
from iofleet.model.grouping import grouped
from iofleet.model.step import Window
from iofleet.planning.rates import asked_iops
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.contract.options import Value, block_sizes, directions

PAGE_BYTES = 4096


@dataclass(frozen=True)
class TargetRange:
    """The bytes of a target that one job section goes over."""

    target: TargetFacts
    start: int
    end: int

    def overlaps(self, other: TargetRange) -> bool:
        """Both are of one worker."""
        same = self.target.path == other.target.path
        return same and self.start < other.end and other.start < self.end


class WorkerLoad:
    def __init__(self, worker: WorkerEvidence) -> None:
        self.worker = worker
        self.name: str = worker.member.name
        self.group = worker.group
        self.host: str = worker.member.host
        self.facts: WorkerFacts = worker.member.facts
        # The same for workers that share CPUs and paths.
        self.kernel = self.facts.machine or (self.name if self.facts.server else self.host)
        # Its jobs differ only in their number, depth, size and CPUs.
        self.options: dict[str, Value] = worker.jobs[0].options if worker.jobs else {}
        # What stands for it: its reads and writes, or else its trims.
        self.total: Tally = worker.tallies.trim if self.only_trims else worker.tallies.total
        self.null = self.options.get("ioengine") == "null"
        self.direct = bool(self.options.get("direct", True))
        self.rate_limited = bool(asked_iops(self.options) or self.options.get("thinktime"))
        read, write, mix = worker.tallies.read, worker.tallies.write, worker.tallies.undirected
        # Checks weigh the two differently, so an undivided mix is shared out as it was asked for.
        reads = int(self.options.get("rwmixread", 50)) / 100
        self.rates = Rates(
            read.iops + reads * mix.iops,
            read.bytes_per_s + reads * mix.bytes_per_s,
            write.iops + (1 - reads) * mix.iops,
            write.bytes_per_s + (1 - reads) * mix.bytes_per_s,
        )
        shapes = [
            (int(job.options.get("numjobs", 1)), int(job.options.get("iodepth", 1)))
            for job in worker.jobs
        ]
        self.jobs = sum(jobs for jobs, _ in shapes)
        self.depth = sum(jobs * depth for jobs, depth in shapes)
        self.counted_s = worker.counted_s
        self.busy_cpus = worker.cpu_s / self.counted_s if self.counted_s else 0.0

    @property
    def label(self) -> str:
        """Tells it from the other loads of its worker."""
        return f"{self.name} ({self.group})" if self.group else self.name

    @property
    def only_trims(self) -> bool:
        return directions(self.options) == ["trim"]

    @property
    def polls(self) -> bool:
        """Whether it keeps its CPUs busy however little there is to do."""
        return self.facts.driver.polls or any(
            self.options.get(name) for name in ("hipri", "sqthread_poll")
        )

    @property
    def scattered(self) -> bool:
        """Whether its I/Os are too far apart to be merged."""
        options = self.options
        return (
            str(options.get("rw")).startswith("rand")
            and ":" not in str(options.get("rw"))
            and options.get("percentage_random", 100) == 100
            and options.get("random_distribution", "random") == "random"
        )

    @property
    def flushes_every(self) -> int | None:
        """How many writes go between two calls of fsync or fdatasync."""
        counts = [int(self.options.get(name, 0)) for name in ("fsync", "fdatasync")]
        return min(filter(None, counts), default=None) if self.rates.write_ios else None

    @property
    def untimed_flushes(self) -> bool:
        return bool(self.flushes_every) and not self.worker.tallies.flush.ios

    @property
    def writes_part_pages(self) -> bool:
        """The page cache then sends whole ones, and each again when more of it is written."""
        if self.direct or "write" not in directions(self.options):
            return False
        return any(size % PAGE_BYTES for size in block_sizes(self.options, "write"))

    @property
    def synced(self) -> bool:
        return bool(self.options.get("sync")) or self.flushes_every == 1

    @property
    def pinned(self) -> set[str]:
        """Its CPUs; empty unless every job is pinned."""
        lists = [str(job.options.get("cpus_allowed", "")) for job in self.worker.jobs]
        return {cpu for each in lists for cpu in each.split(",")} if all(lists) else set()

    @property
    def in_flight(self) -> float:
        """IOPS × mean latency. Trims and flushes take a place in the queue too."""
        if driver_of(self.options).self_timed:
            return self.total.iops * self.total.latency_ns / 1e9 / max(self.total.ios, 1)
        own = self.worker.tallies
        latency_ns = own.total.latency_ns + own.trim.latency_ns + own.flush.latency_ns
        return latency_ns / 1e9 / self.counted_s if self.counted_s else 0.0

    def extents(self) -> Iterator[TargetRange]:
        targets = {target.path: target for target in self.facts.targets}
        for job in self.worker.jobs:
            options, start = job.options, int(job.options.get("offset", 0))
            later = (int(options.get("numjobs", 1)) - 1) * int(options.get("offset_increment", 0))
            for path in job.targets:
                target = targets.get(path) or TargetFacts(path, writable=False)
                length = int(options.get("size", (target.size_bytes or start) - start))
                yield TargetRange(target, start, start + later + length)

    def rates_over(self, span: Window) -> Rates:
        return Rates(*self.worker.throughput.rates_over(span))


def by_group(loads: Iterable[WorkerLoad]) -> dict[str | None, list[WorkerLoad]]:
    return grouped(loads, lambda load: load.group)


def workers_of(loads: Iterable[WorkerLoad]) -> list[str]:
    """Their names. A worker may run several of the loads."""
    return list(dict.fromkeys(load.name for load in loads))
