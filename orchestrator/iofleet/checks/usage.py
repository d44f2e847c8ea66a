"""What one agent's counters show over a span of time."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iofleet.analysis.host_counters import Counters
from iofleet.analysis.table import Numbers
from iofleet.model.step import Window

# An agent's clock is corrected as it runs, so neighbouring samples may not meet exactly.
_SEAM_S = 0.05
# With fewer, the last writes of the step before could be the median.
_QUIET_TICKS = 3


@dataclass(frozen=True, slots=True)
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
    rows = ((each.read_ios, each.read_bytes, each.write_ios, each.write_bytes) for each in rates)
    return Rates(*map(sum, zip(*rows, strict=True)))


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


def _touching(samples: Sequence[Counters], span: Window) -> list[Counters]:
    return [s for s in samples if s.end_at > span.start_at and s.start_at < span.end_at]


def covers(samples: Sequence[Counters], span: Window) -> bool:
    reached_at = span.start_at
    touching = _touching(samples, span)
    for sample in touching:
        if sample.start_at > reached_at + _SEAM_S:
            return False
        reached_at = sample.end_at
    return bool(touching) and reached_at >= span.end_at - _SEAM_S


def _ticks(sample: Counters) -> tuple[Numbers, Numbers, Numbers]:
    """Their starts, their ends, and for each a row of the bytes read and written."""
    table = sample.tick_table
    return np.append(sample.start_at, table[:, 0])[:-1], table[:, 0], table[:, 1:]


def _tick_shares(sample: Counters, span: Window) -> tuple[Numbers, Numbers]:
    """The share of each that falls into the span, and its bytes."""
    start_at, end_at, moved = _ticks(sample)
    times = zip(start_at.tolist(), end_at.tolist(), strict=True)
    return np.array([share_within(*each, span) for each in times]), moved


def _drive_shares(sample: Counters, share: float, span: Window) -> tuple[float, float]:
    """The shares of its reads and of its writes that fall into the span."""
    if share == 1.0:
        return share, share
    shares, moved = _tick_shares(sample, span)
    (reads, writes), (read, written) = (shares @ moved).tolist(), moved.sum(axis=0).tolist()
    return reads / read if read else share, writes / written if written else share


def usage_of(samples: Sequence[Counters], span: Window) -> Usage | None:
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
        for name in _in_all(s.layout.drives for s, _ in parts)
    }
    ports = [(s.nics, share) for s, share in parts]
    nics = {
        name: (
            sum(flow[name].received_bytes * share for flow, share in ports) / seconds,
            sum(flow[name].sent_bytes * share for flow, share in ports) / seconds,
        )
        for name in _in_all(flow for flow, _ in ports)
    }
    processes = {}
    for name in {name for s, _ in parts for name in s.layout.processes}:
        uses = [(s.processes[name], s, share) for s, share in parts if name in s.layout.processes]
        if any(use.count for use, _, _ in uses):
            cpus = sum(use.cpu_ms * share for use, _, share in uses) / 1000 / seconds
            memory = [use.memory_bytes for use, _, _ in uses]
            lengths_s = [max(s.end_at - s.start_at, _SEAM_S) for _, s, _ in uses]
            processes[name] = (cpus, statistics.fmean(memory, lengths_s))
    return Usage(drives, nics, _cpu(parts), processes)


def _in_all(names: Iterable[Collection[str]]) -> set[str]:
    first, *rest = names
    return set(first).intersection(*rest)


def _cpu(parts: Sequence[tuple[Counters, float]]) -> Cpu | None:
    timed = [(s, share * (s.end_at - s.start_at)) for s, share in parts if s.busy_pct]
    whole = sum(100 * len(s.busy_pct) * seconds for s, seconds in timed)
    if not whole:
        return None
    stolen = np.zeros(max(len(s.steal_pct) for s, _ in timed))
    for sample, seconds in timed:
        stolen[: len(sample.steal_pct)] += np.fromiter(sample.steal_pct, float) / 100 * seconds
    return Cpu(
        len(timed[0][0].busy_pct),
        sum(sum(s.busy_pct) * seconds for s, seconds in timed) / whole,
        sum(sum(s.steal_pct) * seconds for s, seconds in timed) / whole,
        float(stolen.max(initial=0)) / sum(seconds for _, seconds in timed),
    )


def most_bytes(
    samples: Sequence[Counters], drives: Collection[str], span: Window
) -> tuple[float, float]:
    """The most that the drives can have read and written: a tick that touches counts in full."""
    read = written = 0.0
    for sample in _touching(samples, span):
        _, reads, _, writes = sample.moved_by(drives)
        if sample.packed_ticks and share_within(sample.start_at, sample.end_at, span) < 1:
            shares, moved = _tick_shares(sample, span)
            reads, writes = np.minimum((reads, writes), moved[shares > 0].sum(axis=0)).tolist()
        read, written = read + reads, written + writes
    return read, written


def bytes_between(samples: Sequence[Counters], drives: Collection[str], edges: Numbers) -> Numbers:
    """A row of what the drives read, and one of what they wrote, from each edge to the next."""
    touching = _touching(samples, Window(edges[0], edges[-1]))
    ticks = [np.array([[touching[0].start_at, 0, 0]])]
    for sample in touching:
        if sample.packed_ticks:
            ticks.append(sample.tick_table * (1, *_parts(sample, drives)))
        else:
            ticks.append(np.array([[sample.end_at, *sample.moved_by(drives)[1::2]]]))
    at, *moved = np.concatenate(ticks).T
    return np.array([np.diff(np.interp(edges, at, way.cumsum())) for way in moved])


def _parts(sample: Counters, drives: Collection[str]) -> tuple[float, float]:
    """Ticks are of all of a host's drives. These are the parts of the reads and of the writes."""
    own, whole = sample.moved_by(drives), sample.moved_by(sample.layout.drives)
    return own[1] / (whole[1] or 1), own[3] / (whole[3] or 1)


def background_writes(samples: Sequence[Counters], drives: Collection[str], quiet: Window) -> float:
    """The bytes per second of the median tick; 0 if too few ticks lie in `quiet`."""
    rates: list[float] = []
    for sample in _touching(samples, quiet):
        start_at, end_at, moved = _ticks(sample)
        within = (quiet.start_at <= start_at) & (start_at < end_at) & (end_at <= quiet.end_at)
        written = _parts(sample, drives)[1] * moved[within, 1]
        rates += (written / (end_at - start_at)[within]).tolist()
    return statistics.median_low(rates) if len(rates) >= _QUIET_TICKS else 0.0
