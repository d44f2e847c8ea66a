"""What one agent's counters show over a span of time."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iofleet.analysis.table import Numbers
from iofleet.model.step import Window
from iofleet_agent.contract.hosts import DriveTick, HostSample

# An agent's clock is corrected as it runs, so neighbouring samples may not meet exactly.
_SEAM_S = 0.05
# With fewer, the last writes of the step before could be the median.
_QUIET_TICKS = 3


@dataclass(frozen=True)
class Rates:
    """Each is per second."""

    read_ios: float = 0.0
    read_bytes: float = 0.0
    write_ios: float = 0.0
    write_bytes: float = 0.0

    @property
    def ios(self) -> float:
        return self.read_ios + self.write_ios

    @property
    def bytes(self) -> float:
        return self.read_bytes + self.write_bytes


def total(rates: Iterable[Rates]) -> Rates:
    return Rates(*map(sum, zip(*(vars(each).values() for each in rates), strict=True)))


@dataclass(frozen=True)
class Cpu:
    cpus: int
    # Shares of all of them.
    busy: float
    steal: float
    # Of the one that lost the most.
    most_steal: float


@dataclass(frozen=True)
class Usage:
    """A drive or NIC that any sample lacks is left out."""

    drives: dict[str, Rates]
    # Bytes per second, received and sent.
    nics: dict[str, tuple[float, float]]
    cpu: Cpu | None
    # CPUs kept busy, and bytes of memory.
    processes: dict[str, tuple[float, float]]


def share_within(start_at: float, end_at: float, span: Window) -> float:
    if start_at >= span.start_at and end_at <= span.end_at:
        return 1.0
    overlap = min(end_at, span.end_at) - max(start_at, span.start_at)
    return overlap / (end_at - start_at) if overlap > 0 else 0.0


def _touching(samples: Sequence[HostSample], span: Window) -> list[HostSample]:
    return [s for s in samples if s.end_at > span.start_at and s.start_at < span.end_at]


def covers(samples: Sequence[HostSample], span: Window) -> bool:
    reached_at = span.start_at
    touching = _touching(samples, span)
    for sample in touching:
        if sample.start_at > reached_at + _SEAM_S:
            return False
        reached_at = sample.end_at
    return bool(touching) and reached_at >= span.end_at - _SEAM_S


def _ticks(sample: HostSample) -> Iterable[tuple[float, DriveTick]]:
    """Each with its start."""
    return zip([sample.start_at, *(t.end_at for t in sample.ticks)], sample.ticks, strict=False)


def _drive_shares(sample: HostSample, share: float, span: Window) -> tuple[float, float]:
    """The shares of its reads and of its writes that fall into the span."""
    if share == 1.0:
        return share, share
    ticks = [(share_within(at, tick.end_at, span), tick) for at, tick in _ticks(sample)]
    read, written = sum(t.read_bytes for _, t in ticks), sum(t.write_bytes for _, t in ticks)
    return (
        sum(part * t.read_bytes for part, t in ticks) / read if read else share,
        sum(part * t.write_bytes for part, t in ticks) / written if written else share,
    )


def usage_of(samples: Sequence[HostSample], span: Window) -> Usage | None:
    """None if the samples have a gap in the span."""
    if not covers(samples, span):
        return None
    seconds = span.end_at - span.start_at
    parts = [(s, share_within(s.start_at, s.end_at, span)) for s in _touching(samples, span)]
    flows = [(s.drives, *_drive_shares(s, share, span)) for s, share in parts]
    drives = {
        name: Rates(
            sum(flow[name].read_ios * reads for flow, reads, _ in flows) / seconds,
            sum(flow[name].read_bytes * reads for flow, reads, _ in flows) / seconds,
            sum(flow[name].write_ios * writes for flow, _, writes in flows) / seconds,
            sum(flow[name].write_bytes * writes for flow, _, writes in flows) / seconds,
        )
        for name in _in_all(s.drives for s, _ in parts)
    }
    nics = {
        name: (
            sum(s.nics[name].received_bytes * share for s, share in parts) / seconds,
            sum(s.nics[name].sent_bytes * share for s, share in parts) / seconds,
        )
        for name in _in_all(s.nics for s, _ in parts)
    }
    processes = {}
    for name in {name for s, _ in parts for name in s.processes}:
        uses = [(s.processes[name], s, share) for s, share in parts if name in s.processes]
        if any(use.count for use, _, _ in uses):
            cpus = sum(use.cpu_ms * share for use, _, share in uses) / 1000 / seconds
            memory = [use.memory_bytes for use, _, _ in uses]
            lengths_s = [max(s.end_at - s.start_at, _SEAM_S) for _, s, _ in uses]
            processes[name] = (cpus, statistics.fmean(memory, lengths_s))
    return Usage(drives, nics, _cpu(parts), processes)


def _in_all(names: Iterable[Collection[str]]) -> set[str]:
    first, *rest = names
    return set(first).intersection(*rest)


def _cpu(parts: Sequence[tuple[HostSample, float]]) -> Cpu | None:
    timed = [(s, share * (s.end_at - s.start_at)) for s, share in parts if s.busy_pct]
    whole = sum(100 * len(s.busy_pct) * seconds for s, seconds in timed)
    if not whole:
        return None
    stolen: dict[int, float] = {}
    for sample, seconds in timed:
        for cpu, steal_pct in enumerate(sample.steal_pct):
            stolen[cpu] = stolen.get(cpu, 0.0) + steal_pct / 100 * seconds
    return Cpu(
        len(timed[0][0].busy_pct),
        sum(sum(s.busy_pct) * seconds for s, seconds in timed) / whole,
        sum(sum(s.steal_pct) * seconds for s, seconds in timed) / whole,
        max(stolen.values(), default=0.0) / sum(seconds for _, seconds in timed),
    )


def most_bytes(
    samples: Sequence[HostSample], drives: Collection[str], span: Window
) -> tuple[int, int]:
    """The most that the drives can have read and written: a tick that touches counts in full."""
    read = written = 0
    for sample in _touching(samples, span):
        flows = [flow for name, flow in sample.drives.items() if name in drives]
        reads, writes = sum(f.read_bytes for f in flows), sum(f.write_bytes for f in flows)
        if sample.ticks and share_within(sample.start_at, sample.end_at, span) < 1:
            ticks = [t for at, t in _ticks(sample) if share_within(at, t.end_at, span)]
            reads = min(reads, sum(tick.read_bytes for tick in ticks))
            writes = min(writes, sum(tick.write_bytes for tick in ticks))
        read, written = read + reads, written + writes
    return read, written


def bytes_between(
    samples: Sequence[HostSample], drives: Collection[str], edges: Numbers
) -> Numbers:
    """A row of what the drives read, and one of what they wrote, from each edge to the next."""
    touching = _touching(samples, Window(edges[0], edges[-1]))
    ticks = [(touching[0].start_at, 0.0, 0.0)]
    for sample in touching:
        read, written = _parts(sample, drives)
        flows = sample.drives.values()
        whole = DriveTick(
            sample.end_at, sum(f.read_bytes for f in flows), sum(f.write_bytes for f in flows)
        )
        ticks += [
            (tick.end_at, read * tick.read_bytes, written * tick.write_bytes)
            for tick in sample.ticks or [whole]
        ]
    at, *moved = np.array(ticks).T
    return np.array([np.diff(np.interp(edges, at, way.cumsum())) for way in moved])


def _parts(sample: HostSample, drives: Collection[str]) -> tuple[float, float]:
    """Ticks are of all of a host's drives. These are the parts of the reads and of the writes."""
    flows = sample.drives.values()
    own = [flow for name, flow in sample.drives.items() if name in drives]
    return (
        sum(f.read_bytes for f in own) / (sum(f.read_bytes for f in flows) or 1),
        sum(f.write_bytes for f in own) / (sum(f.write_bytes for f in flows) or 1),
    )


def background_writes(
    samples: Sequence[HostSample], drives: Collection[str], quiet: Window
) -> float:
    """The bytes per second of the median tick; 0 if too few ticks lie in `quiet`."""
    rates = [
        _parts(sample, drives)[1] * tick.write_bytes / (tick.end_at - at)
        for sample in _touching(samples, quiet)
        for at, tick in _ticks(sample)
        if quiet.start_at <= at < tick.end_at <= quiet.end_at
    ]
    return statistics.median_low(rates) if len(rates) >= _QUIET_TICKS else 0.0
