"""Per-second series on one time grid.

Workers tick at different moments. Each sample is shared between the seconds that it spans, in
proportion, so that their sum has no sawtooth.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.intervals import pauses_apart
from iofleet.analysis.table import READ, WRITE, Intervals, Latencies, Numbers, Rows
from iofleet_agent.contract.histogram import BUCKETS

Column = list[float | None]
# A histogram for each second.
Counts = NDArray[np.float32]
# For each second: the time covered, reads, writes, bytes, summed latency and errors.
Sums = NDArray[np.float64]
_SUMS = 6
_BATCH_ROWS = 4096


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
    # I/Os that failed. A step's are null unless it has faults, since the first would fail it.
    errors: Column
    # The furthest that a worker was behind its set rate. Only the cluster's, in a step with faults.
    lag_s: Column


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


def series_of(workers: Sequence[Intervals], grid: range, *, percentiles: bool = True) -> Series:
    counts = _no_counts(grid) if percentiles else None
    sums = np.zeros((_SUMS, len(grid)))
    for batch in _batches(pauses_apart(own, own) for own in workers):
        sums += _spread(batch, grid, counts)
    return _series(sums, counts)


def iops_of_each(workers: Sequence[Intervals], grid: range) -> list[Column]:
    parts = [pauses_apart(own, own) for own in workers]
    whole = Intervals.chained(parts)
    rows, seconds, shares = pieces_of(whole.start_at, whole.end_at, grid)
    owners = np.repeat(np.arange(len(parts)), [len(own) for own in parts])
    cells, size = owners[rows] * len(grid) + seconds, len(parts) * len(grid)
    ios, covered = (np.bincount(cells, v[rows] * shares, size) for v in (whole.ios, whole.length_s))
    iops = column_of(ios.astype(np.float64), covered.astype(np.float64))
    return [iops[first : first + len(grid)] for first in range(0, size, len(grid))]


def levels_of(
    workers: Iterable[tuple[str, Intervals]],
    hosts: Mapping[str, str],
    grid: range,
    *,
    undirected: bool = False,
    count_errors: bool = False,
) -> Iterator[ScopedSeries]:
    """Holds one worker at a time, so those of a host have to come together.

    `hosts` names each worker's host. If `undirected`, the reads stand for the writes too.
    """

    def series(sums: Sums, counts: Counts | None) -> Series:
        whole = _series(sums, counts)
        unknown: Column = [None] * len(grid)
        whole = whole if count_errors else replace(whole, errors=unknown)
        return replace(whole, read_iops=unknown, write_iops=unknown) if undirected else whole

    all_sums, all_counts = np.zeros((_SUMS, len(grid))), _no_counts(grid)
    for host, own in groupby(workers, key=lambda worker: hosts[worker[0]]):
        host_sums, counts = np.zeros_like(all_sums), _no_counts(grid)
        for name, intervals in own:
            sums = _spread(pauses_apart(intervals, intervals), grid, counts)
            host_sums += sums
            yield ScopedSeries("worker", name, series(sums, None))
        yield ScopedSeries("host", host, series(host_sums, counts))
        all_sums += host_sums
        all_counts += counts
    yield ScopedSeries("cluster", "", series(all_sums, all_counts), list(_whole_counts(all_counts)))


def _whole_counts(counts: Counts) -> Iterator[bytes]:
    """Rounded so that the running total stays whole, which loses no I/O of a thin tail."""
    total, given = np.zeros(BUCKETS), np.zeros(BUCKETS)
    for second in counts:
        total += second
        before, given = given, total.round()
        yield histograms.pack((given - before).astype(np.uint64))


def _no_counts(grid: range) -> Counts:
    return np.zeros((len(grid), BUCKETS), np.float32)


def _batches(workers: Iterable[Intervals]) -> Iterator[Intervals]:
    """Many short workers as one table, since each call of NumPy costs as much as many rows."""
    batch: list[Intervals] = []
    rows = 0
    for own in workers:
        batch.append(own)
        rows += len(own)
        if rows >= _BATCH_ROWS:
            yield Intervals.chained(batch)
            batch, rows = [], 0
    if batch:
        yield Intervals.chained(batch)


def pieces_of(start_at: Numbers, end_at: Numbers, grid: range) -> tuple[Rows, Rows, Numbers]:
    """For each part of an interval in one second: its row, that second's index, and its share."""
    first = np.floor(start_at)
    stop = np.minimum(np.maximum(first + 1, np.ceil(end_at)), grid.stop)
    first = np.maximum(first, grid.start)
    spanned = np.maximum(stop - first, 0).astype(np.intp)
    rows = np.repeat(np.arange(len(first)), spanned)
    seconds = first[rows] + np.arange(len(rows)) - (spanned.cumsum() - spanned)[rows]
    start_at, end_at = start_at[rows], end_at[rows]
    overlap_s = np.minimum(end_at, seconds + 1) - np.maximum(start_at, seconds)
    shares = np.divide(
        overlap_s, end_at - start_at, out=np.ones(len(rows)), where=end_at > start_at
    )
    return rows, (seconds - grid.start).astype(np.intp), shares


def _spread(intervals: Intervals, grid: range, counts: Counts | None) -> Sums:
    """The sums for each second. The histograms are added to `counts`."""
    rows, seconds, shares = pieces_of(intervals.start_at, intervals.end_at, grid)
    read, write = intervals.table[:, READ].T, intervals.table[:, WRITE].T
    values = (intervals.length_s, read[0], write[0], read[1] + write[1], read[2] + write[2])
    if counts is not None:
        for latencies in (intervals.read, intervals.write):
            _spread_counts(intervals, latencies, grid, counts)
    sums = (np.bincount(seconds, v[rows] * shares, len(grid)) for v in (*values, intervals.errors))
    return np.array(list(sums), float)


def _spread_counts(intervals: Intervals, latencies: Latencies, grid: range, counts: Counts) -> None:
    # Imported here, since it would add a tenth of a second to every start.
    from scipy.sparse import csr_array

    for which, buckets, matrix in histograms.stacked(latencies.packed):
        owners = latencies.rows[which]
        rows, seconds, shares = pieces_of(
            intervals.start_at[owners], intervals.end_at[owners], grid
        )
        if len(rows):
            first, stop = seconds.min(), seconds.max() + 1
            places, shape = (seconds - first, rows), (stop - first, len(matrix))
            weights = csr_array((shares.astype(np.float32), places), shape)
            counts[first:stop, buckets] += weights @ matrix.astype(np.float32)


def _series(sums: Sums, counts: Counts | None) -> Series:
    covered, reads, writes, moved, latency, errors = sums
    ios = reads + writes
    unknown: Column = [None] * len(covered)
    p50_us, p99_us = (
        (unknown, unknown) if counts is None else histograms.percentiles_by_row(counts, (50, 99))
    )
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
    )


def column_of(values: Numbers, known: Numbers, digits: int = 2) -> Column:
    cells: Column = values.round(digits).tolist()
    for index in np.flatnonzero(known == 0).tolist():
        cells[index] = None
    return cells
