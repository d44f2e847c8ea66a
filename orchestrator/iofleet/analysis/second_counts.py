"""A latency histogram for each second. Samples are shared out, so counts are shares of I/Os."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis import histograms
from iofleet.analysis.table import Numbers, Rows
from iofleet_agent.contract.histogram import BUCKETS

# Each page of so many seconds holds only the buckets that it uses: about a quarter of them.
_PAGE_S = 64


@dataclass(frozen=True)
class Sheet:
    """A row for each of some seconds since the epoch, in rising order, from a bucket on."""

    seconds: Rows
    low: int
    counts: NDArray[np.float32]

    @property
    def high(self) -> int:
        return int(self.low + self.counts.shape[1])

    def percentiles_us(self, percent: float) -> Numbers:
        """NaN for a second without I/O."""
        cumulative = self.counts.cumsum(axis=1, dtype=np.float64)
        ios = cumulative[:, -1:]
        buckets = self.low + (cumulative >= ios * (percent / 100)).argmax(axis=1)
        return np.where(ios[:, 0] > 0, histograms.MIDPOINTS_US[buckets], np.nan)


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


class SecondCounts:
    def __init__(self) -> None:
        self._pages: dict[int, Sheet] = {}

    def spread(
        self, start_at: Numbers, end_at: Numbers, low: int, matrix: histograms.Counts, grid: range
    ) -> None:
        """Shares each row of the matrix between the seconds of the grid that its time spans."""
        # Imported here, since it would add a tenth of a second to every start.
        from scipy.sparse import csc_array

        rows, seconds, shares = pieces_of(start_at, end_at, grid)
        if len(rows) and matrix.size:
            used, places = np.unique(seconds, return_inverse=True)
            firsts = rows.searchsorted(np.arange(len(matrix) + 1))
            shape = len(used), len(matrix)
            weights = csc_array((shares.astype(np.float32), places, firsts), shape)
            self.add(Sheet(grid.start + used, low, weights @ matrix.astype(np.float32)))

    def add(self, sheet: Sheet) -> None:
        numbers = sheet.seconds // _PAGE_S
        for first, stop in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(numbers)]):
            page = self._page(int(numbers[first]), sheet.low, sheet.high)
            buckets = slice(sheet.low - page.low, sheet.high - page.low)
            page.counts[sheet.seconds[first:stop] % _PAGE_S, buckets] += sheet.counts[first:stop]

    def take(self, before_at: float = math.inf) -> Iterator[Sheet]:
        """Removes and gives, in order, the pages that end by that time."""
        for number in sorted(n for n in self._pages if (n + 1) * _PAGE_S <= before_at):
            page = self._pages.pop(number)
            if len(used := np.flatnonzero(page.counts.any(axis=1))):
                yield Sheet(page.seconds[used], page.low, page.counts[used])

    def _page(self, number: int, low: int, high: int) -> Sheet:
        old = self._pages.get(number)
        if old is not None:
            if old.low <= low and high <= old.high:
                return old
            low, high = min(low, old.low), max(high, old.high)
        seconds = number * _PAGE_S + np.arange(_PAGE_S)
        page = Sheet(seconds, low, np.zeros((_PAGE_S, high - low), np.float32))
        if old is not None:
            page.counts[:, old.low - low : old.high - low] = old.counts
        self._pages[number] = page
        return page


class Percentiles:
    """The p50 and p99 of each second of a grid, from sheets that have no second in common."""

    def __init__(self, grid: range, sheets: Sequence[Sheet] = ()) -> None:
        self._grid = grid
        self.values_us = np.full((2, len(grid)), np.nan)
        for sheet in sheets:
            self.add(sheet)

    def add(self, sheet: Sheet) -> None:
        places = sheet.seconds - self._grid.start
        within = (places >= 0) & (places < len(self._grid))
        for values_us, percent in zip(self.values_us, (50, 99), strict=True):
            values_us[places[within]] = sheet.percentiles_us(percent)[within]


class WholeCounts:
    """Packs each second, rounded so that the running total stays whole and loses no thin tail."""

    def __init__(self, grid: range) -> None:
        self._grid = grid
        self._total = np.zeros(BUCKETS)
        self.packed = [b""] * len(grid)

    def add(self, sheet: Sheet) -> None:
        """In order of time."""
        total = self._total[sheet.low : sheet.high]
        running = np.vstack([total, sheet.counts]).cumsum(axis=0)
        total[:] = running[-1]
        whole = np.diff(running.round(), axis=0).astype(np.uint64)
        for second, counts in zip(sheet.seconds.tolist(), whole, strict=True):
            if second in self._grid:
                self.packed[second - self._grid.start] = histograms.pack(counts, sheet.low)
