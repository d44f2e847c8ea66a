"""Per-second series on one time grid.

Workers tick at different moments. Each sample is shared between the seconds that it spans, in
proportion, so that their sum has no sawtooth.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.intervals import Interval, pauses_apart
from iofleet_agent.contract.histogram import BUCKETS

Column = list[float | None]
# A histogram for each second.
Counts = NDArray[np.float32]
# For each second: the time covered, reads, writes, bytes and summed latency.
Sums = NDArray[np.float64]
_SUMS = 5


@dataclass(frozen=True)
class Series:
    """Each list has one value for each second of the grid; null where nothing was measured."""

    # How many of the workers were measured in that second. A part of a second counts in part.
    workers: list[float]
    iops: Column
    read_iops: Column
    write_iops: Column
    bytes_per_s: Column
    mean_us: Column
    p50_us: Column
    p99_us: Column


@dataclass(frozen=True)
class Levels:
    grid: range
    cluster: Series
    hosts: dict[str, Series]
    # Without percentiles.
    workers: dict[str, Series]
    # The cluster's, one for each second.
    histograms: list[histograms.Counts] = field(default_factory=list)


def grid_of(workers: Sequence[Sequence[Interval]]) -> range:
    """The whole seconds since the epoch in which any of the workers was measured."""
    measured = [intervals for intervals in workers if intervals]
    if not measured:
        return range(0)
    return range(
        math.floor(min(intervals[0].start_at for intervals in measured)),
        math.ceil(max(intervals[-1].end_at for intervals in measured)),
    )


def series_of(
    workers: Sequence[Sequence[Interval]], grid: range, *, percentiles: bool = True
) -> Series:
    counts = _no_counts(grid) if percentiles else None
    sums = sum((_spread(own, grid, counts) for own in workers), np.zeros((_SUMS, len(grid))))
    return _series(sums, counts)


def levels_of(
    workers: Mapping[str, Sequence[Interval]], hosts: Mapping[str, str], *, undirected: bool = False
) -> Levels:
    """`hosts` names each worker's host. If `undirected`, the reads stand for the writes too."""

    def series(sums: Sums, counts: Counts | None) -> Series:
        whole = _series(sums, counts)
        unknown: Column = [None] * len(grid)
        return replace(whole, read_iops=unknown, write_iops=unknown) if undirected else whole

    grid = grid_of(list(workers.values()))
    all_sums, all_counts = np.zeros((_SUMS, len(grid))), _no_counts(grid)
    by_host: dict[str, Series] = {}
    by_worker: dict[str, Series] = {}
    for host in dict.fromkeys(hosts[name] for name in workers):
        counts = _no_counts(grid)
        sums = {n: _spread(own, grid, counts) for n, own in workers.items() if hosts[n] == host}
        by_worker |= {name: series(own, None) for name, own in sums.items()}
        host_sums = np.sum(list(sums.values()), axis=0)
        by_host[host] = series(host_sums, counts)
        all_sums += host_sums
        all_counts += counts
    # Rounded so that the running total stays whole, which loses no I/O of a thin tail.
    seconds = np.diff(all_counts.cumsum(axis=0, dtype=np.float64).round(), axis=0, prepend=0)
    return Levels(
        grid, series(all_sums, all_counts), by_host, by_worker, list(seconds.astype(np.uint64))
    )


def _no_counts(grid: range) -> Counts:
    return np.zeros((len(grid), BUCKETS), np.float32)


def _shares(interval: Interval, grid: range) -> Iterator[tuple[int, float]]:
    """Each second's index in the grid, and the share of the interval that falls into it."""
    start_at, end_at, length_s = interval.start_at, interval.end_at, interval.length_s
    first = math.floor(start_at)
    last = max(first + 1, math.ceil(end_at))
    for second in range(max(first, grid.start), min(last, grid.stop)):
        overlap = min(end_at, second + 1) - max(start_at, second)
        yield second - grid.start, overlap / length_s if length_s else 1.0


def _spread(intervals: Sequence[Interval], grid: range, counts: Counts | None) -> Sums:
    """One worker's sums for each second. Its histograms are added to `counts`."""
    covered, reads, writes, moved, latency = ([0.0] * len(grid) for _ in range(_SUMS))
    for interval in pauses_apart(intervals, intervals):
        read, write = interval.read, interval.write
        packed = () if counts is None else read.histograms + write.histograms
        parts = [histograms.used_part(each) for each in packed if each]
        for index, share in _shares(interval, grid):
            covered[index] += share * interval.length_s
            reads[index] += share * read.ios
            writes[index] += share * write.ios
            moved[index] += share * (read.bytes + write.bytes)
            latency[index] += share * (read.latency_ns + write.latency_ns)
            if counts is not None:
                for where, used in parts:
                    counts[index, where] += used * np.float32(share)
    return np.array([covered, reads, writes, moved, latency])


def _series(sums: Sums, counts: Counts | None) -> Series:
    covered, reads, writes, moved, latency = sums
    ios = reads + writes

    def column(values: Sums, known: Sums, digits: int = 2) -> Column:
        pairs = zip(values.round(digits).tolist(), known.tolist(), strict=True)
        return [value if there else None for value, there in pairs]

    def percentile(percent: float) -> Column:
        if counts is None:
            return [None] * len(covered)
        return [histograms.percentile_us(row, percent) for row in counts]

    return Series(
        workers=covered.round(3).tolist(),
        iops=column(ios, covered),
        read_iops=column(reads, covered),
        write_iops=column(writes, covered),
        bytes_per_s=column(moved, covered),
        # The progress of spdk_nvme_perf has I/Os, but no latency.
        mean_us=column(latency / np.where(ios, ios, 1) / 1000, ios * latency, 3),
        p50_us=percentile(50),
        p99_us=percentile(99),
    )
