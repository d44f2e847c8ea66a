"""Per-second series on one time grid.

Workers tick at different moments. Each sample is shared between the seconds that it spans, in
proportion, so that their sum has no sawtooth.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.intervals import Interval, pauses_apart
from iofleet_agent.contract.histogram import BUCKETS

Column = list[float | None]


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


def grid_of(workers: Sequence[Sequence[Interval]]) -> range:
    """The whole seconds since the epoch in which any of the workers was measured."""
    measured = [intervals for intervals in workers if intervals]
    if not measured:
        return range(0)
    return range(
        math.floor(min(intervals[0].start_at for intervals in measured)),
        math.ceil(max(intervals[-1].end_at for intervals in measured)),
    )


def _shares(interval: Interval, grid: range) -> Iterator[tuple[int, float]]:
    """Each second's index in the grid, and the share of the interval that falls into it."""
    first = math.floor(interval.start_at)
    last = max(first + 1, math.ceil(interval.end_at))
    for second in range(max(first, grid.start), min(last, grid.stop)):
        overlap = min(interval.end_at, second + 1) - max(interval.start_at, second)
        yield second - grid.start, overlap / interval.length_s if interval.length_s else 1.0


def series_of(
    workers: Sequence[Sequence[Interval]], grid: range, *, percentiles: bool = True
) -> Series:
    covered, reads, writes, moved, latency = ([0.0] * len(grid) for _ in range(5))
    counts = np.zeros((len(grid) if percentiles else 0, BUCKETS), np.float32)
    for intervals in workers:
        for interval in pauses_apart(intervals, intervals):
            read, write = interval.read, interval.write
            packed = read.histograms + write.histograms if percentiles else ()
            parts = [histograms.used_part(each) for each in packed if each]
            for index, share in _shares(interval, grid):
                covered[index] += share * interval.length_s
                reads[index] += share * read.ios
                writes[index] += share * write.ios
                moved[index] += share * (read.bytes + write.bytes)
                latency[index] += share * (read.latency_ns + write.latency_ns)
                for where, used in parts:
                    counts[index, where] += used * np.float32(share)

    def column(values: Sequence[float]) -> Column:
        return [
            round(v, 2) if seconds else None for v, seconds in zip(values, covered, strict=True)
        ]

    def percentile(percent: float) -> Column:
        if not percentiles:
            return [None] * len(grid)
        return [histograms.percentile_us(row, percent) for row in counts]

    ios = [read + write for read, write in zip(reads, writes, strict=True)]
    return Series(
        workers=[round(seconds, 3) for seconds in covered],
        iops=column(ios),
        read_iops=column(reads),
        write_iops=column(writes),
        bytes_per_s=column(moved),
        mean_us=[
            round(ns / n / 1000, 3) if n else None for ns, n in zip(latency, ios, strict=True)
        ],
        p50_us=percentile(50),
        p99_us=percentile(99),
    )
