"""Per-second series on one time grid.

Workers tick at different moments. Each sample is shared between the seconds that it spans, in
proportion, so that their sum has no sawtooth.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.intervals import pauses_apart
from iofleet.analysis.second_counts import (
    Percentiles,
    SecondCounts,
    Sheet,
    WholeCounts,
    pieces_of,
)
from iofleet.analysis.table import FLUSH, READ, TRIM, WRITE, Intervals, Numbers, Rows

Column = list[float | None]
# For each second: the time covered, reads, writes, their bytes and summed latency, errors, trims,
# their bytes and summed latency, and flushes.
Sums = NDArray[np.float64]
SUMS = 10
COVERED = 0
# Percentiles are of the first so many flows: reads and writes.
TIMED_FLOWS = 2
# What packing has taken out of a host's samples: sheets, each lot after a time that neither it
# nor a later lot begins before.
Folded = Iterable[tuple[float, Sequence[Sheet]]]
_BATCH_ROWS = 4096


@dataclass(frozen=True)
class Series:
    """Each list has one value for each second of the grid; null where nothing was measured."""

    # How many of the workers were measured in that second. A part of a second counts in part.
    workers: list[float]
    # Reads and writes. Where there are only trims, this, the bytes and the mean are theirs.
    iops: Column
    read_iops: Column
    write_iops: Column
    bytes_per_s: Column
    mean_us: Column
    p50_us: Column
    p99_us: Column
    # I/Os that failed. A step's are null unless it has faults, since the first would fail it.
    errors: Column
    # The furthest that a worker was behind its set rate. Only the cluster's, in a step with faults.
    lag_s: Column
    # Null for a load without them.
    trim_iops: Column
    flush_iops: Column


@dataclass(frozen=True)
class ScopedSeries:
    scope: Literal["cluster", "host", "worker"]
    name: str
    # A worker's has no percentiles.
    series: Series
    # The cluster's, packed, one for each second.
    histograms: list[bytes] | None = None


def grid_of(spans: Iterable[tuple[float, float]]) -> range:
    """The whole seconds since the epoch that any of the spans touches."""
    times = [at for span in spans for at in span]
    return range(math.floor(min(times)), math.ceil(max(times))) if times else range(0)


def series_of(workers: Sequence[Intervals], grid: range) -> Series:
    """Without percentiles."""
    sums = np.zeros((SUMS, len(grid)))
    for batch in _batches(pauses_apart(own, own) for own in workers):
        sums += sums_of(batch, grid)
    return series_from(sums)


def iops_of_each(whole: Intervals, owners: Rows, count: int, grid: range) -> list[Column]:
    """`owners` has, for each row, which of `count` workers it is of."""
    rows, seconds, shares = pieces_of(whole.start_at, whole.end_at, grid)
    cells, table = owners[rows] * len(grid) + seconds, whole.table
    ios, trims, covered = (
        np.bincount(cells, v[rows] * shares, count * len(grid)).astype(float).reshape(count, -1)
        for v in (
            table[:, READ.start] + table[:, WRITE.start],
            table[:, TRIM.start],
            whole.length_s,
        )
    )
    iops = column_of(np.where(ios.any(axis=1, keepdims=True), ios, trims).ravel(), covered.ravel())
    return [iops[first : first + len(grid)] for first in range(0, len(iops), len(grid))]


def levels_of(
    loads: Iterable[tuple[str, Intervals]],
    hosts: Mapping[str, str],
    grid: range,
    *,
    folded: Callable[[str], Folded] = lambda _host: (),
    undirected: bool = False,
    count_errors: bool = False,
) -> Iterator[ScopedSeries]:
    """Holds one load at a time, so those of a worker, and of a host, have to come together.

    Each comes with its worker's name, and `hosts` names that one's host. If `undirected`, the
    reads stand for the writes too.
    """

    def series(sums: Sums, percentiles: Percentiles | None) -> Series:
        whole = series_from(sums, percentiles)
        unknown: Column = [None] * len(grid)
        whole = whole if count_errors else replace(whole, errors=unknown)
        return replace(whole, read_iops=unknown, write_iops=unknown) if undirected else whole

    all_sums, all_counts = np.zeros((SUMS, len(grid))), SecondCounts()
    for host, own in groupby(loads, key=lambda load: hosts[load[0]]):
        host_sums, counts = np.zeros_like(all_sums), SecondCounts()
        for name, parts in groupby(own, key=itemgetter(0)):
            sums = _of_worker((part for _, part in parts), grid, counts)
            host_sums += sums
            yield ScopedSeries("worker", name, series(sums, None))
        percentiles = Percentiles(grid)
        for sheet in _finished(counts, folded(host)):
            percentiles.add(sheet)
            all_counts.add(sheet)
        yield ScopedSeries("host", host, series(host_sums, percentiles))
        all_sums += host_sums
    percentiles, whole = Percentiles(grid), WholeCounts(grid)
    for sheet in all_counts.take():
        percentiles.add(sheet)
        whole.add(sheet)
    yield ScopedSeries("cluster", "", series(all_sums, percentiles), whole.packed)


def _of_worker(loads: Iterable[Intervals], grid: range, counts: SecondCounts) -> Sums:
    """Their histograms are added to `counts`."""
    each = []
    for load in loads:
        own = pauses_apart(load, load)
        each.append(sums_of(own, grid))
        for latencies in own.latencies[:TIMED_FLOWS]:
            for which, buckets, matrix in histograms.stacked(latencies.packed):
                rows = latencies.rows[which]
                counts.spread(own.start_at[rows], own.end_at[rows], buckets.start, matrix, grid)
    sums: Sums = np.sum(each, axis=0)
    sums[COVERED] = np.max([own[COVERED] for own in each], axis=0)
    return sums


def _finished(counts: SecondCounts, folded: Folded) -> Iterator[Sheet]:
    """Each second as soon as nothing more can come for it, so that few are held."""
    for start_at, sheets in folded:
        yield from counts.take(start_at)
        for sheet in sheets:
            counts.add(sheet)
    yield from counts.take()


def _batches(workers: Iterable[Intervals]) -> Iterator[Intervals]:
    """Many short workers as one table, since each call of NumPy costs as much as many rows."""
    batch: list[Numbers] = []
    rows = 0
    for own in workers:
        batch.append(own.table)
        rows += len(own)
        if rows >= _BATCH_ROWS:
            yield Intervals(np.concatenate(batch))
            batch, rows = [], 0
    if batch:
        yield Intervals(np.concatenate(batch))


def sums_of(intervals: Intervals, grid: range) -> Sums:
    """Each interval is spread evenly over its time, be it late or not."""
    rows, seconds, shares = pieces_of(intervals.start_at, intervals.end_at, grid)
    read, write, trim, flush = (intervals.table[:, flow].T for flow in (READ, WRITE, TRIM, FLUSH))
    both = read[0], write[0], read[1] + write[1], read[2] + write[2]
    sums = np.zeros((SUMS, len(grid)))
    columns = intervals.length_s, *both, intervals.errors, *trim, flush[0]
    for own, values in zip(sums, columns, strict=True):
        if values.any():
            own += np.bincount(seconds, values[rows] * shares, len(grid))
    return sums


def series_from(sums: Sums, percentiles: Percentiles | None = None) -> Series:
    covered, reads, writes, moved, latency, errors, trims, trimmed, trim_latency, flushes = sums
    ios = reads + writes
    unknown: Column = [None] * len(covered)
    p50_us, p99_us = unknown, unknown
    if percentiles is not None:
        p50_us, p99_us = (column_of(us, np.nan_to_num(us), None) for us in percentiles.values_us)
    if not ios.any():
        ios, moved, latency = trims, trimmed, trim_latency
    return Series(
        workers=covered.round(3).tolist(),
        iops=column_of(ios, covered),
        read_iops=column_of(reads, covered),
        write_iops=column_of(writes, covered),
        bytes_per_s=column_of(moved, covered),
        # A driver without histograms reports I/Os, but no latency.
        mean_us=column_of(latency / np.where(ios, ios, 1) / 1000, ios * latency, 3),
        p50_us=p50_us,
        p99_us=p99_us,
        errors=column_of(errors, covered),
        lag_s=unknown,
        trim_iops=column_of(trims, covered) if trims.any() else unknown,
        flush_iops=column_of(flushes, covered) if flushes.any() else unknown,
    )


def column_of(values: Numbers, known: Numbers, digits: int | None = 2) -> Column:
    cells: Column = (values if digits is None else values.round(digits)).tolist()
    for index in np.flatnonzero(known == 0).tolist():
        cells[index] = None
    return cells
