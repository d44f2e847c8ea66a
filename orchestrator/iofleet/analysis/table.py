"""A worker's intervals as one table, since an hour of a cluster's is too many for objects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from iofleet.model.step import Window

Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]
# The columns. A roll-up stores those before ERRORS, in this order.
START_AT, END_AT, OWN_S, CPU_MS = range(4)
# Each is the I/Os, their bytes and their summed latency.
READ, WRITE = slice(4, 7), slice(7, 10)
# I/Os that failed. They are in neither direction.
ERRORS = 10
TRIM, FLUSH = slice(11, 14), slice(14, 17)
COLUMNS = 17
FLOW_COLUMNS = (READ, WRITE, TRIM, FLUSH)


@dataclass(frozen=True)
class Latencies:
    """One direction's packed histograms, and in rising order the row that each belongs to."""

    packed: Sequence[bytes]
    rows: Rows

    def moved(self, places: Rows) -> Latencies:
        """`places` has each row's new number, or -1 if it is dropped."""
        if not self.packed:
            return self
        rows = places[self.rows]
        kept = np.flatnonzero(rows >= 0)
        if len(kept) == len(rows):
            return Latencies(self.packed, rows)
        return Latencies([self.packed[index] for index in kept.tolist()], rows[kept])

    def part(self, first: int, stop: int) -> Latencies:
        """Those of that stretch of rows."""
        if not self.packed:
            return self
        low, high = self.rows.searchsorted((first, stop)).tolist()
        return Latencies(self.packed[low:high], self.rows[low:high] - first)


_NONE = Latencies((), np.zeros(0, np.intp))


@dataclass(frozen=True, eq=False)
class Intervals:
    table: Numbers = field(default_factory=lambda: np.zeros((0, COLUMNS)))
    read: Latencies = _NONE
    write: Latencies = _NONE
    trim: Latencies = _NONE
    flush: Latencies = _NONE

    @property
    def latencies(self) -> tuple[Latencies, ...]:
        return self.read, self.write, self.trim, self.flush

    @property
    def start_at(self) -> Numbers:
        return self.table[:, START_AT]

    @property
    def end_at(self) -> Numbers:
        return self.table[:, END_AT]

    @property
    def span(self) -> Window:
        """From the start of the first to the end of the last."""
        return Window(self.table.item(0, START_AT), self.table.item(-1, END_AT))

    @property
    def length_s(self) -> Numbers:
        return self.end_at - self.start_at

    @property
    def ios(self) -> Numbers:
        """Its reads and writes or, if it has none, its trims."""
        ios = self.table[:, READ.start] + self.table[:, WRITE.start]
        return ios if ios.any() else ios + self.table[:, TRIM.start]

    @property
    def errors(self) -> Numbers:
        return self.table[:, ERRORS]

    @property
    def ended(self) -> Numbers:
        """With those that failed, which have had their turn in a rate limit's schedule too."""
        return self.ios + self.errors

    @property
    def whole_s(self) -> float:
        return float(self.length_s.sum())

    def where(self, chosen: NDArray[np.bool_]) -> Intervals:
        (rows,) = chosen.nonzero()
        if len(rows) == len(self):
            return self
        first, stop = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
        # One stretch of rows needs no copy.
        if stop - first == len(rows):
            parts = (each.part(first, stop) for each in self.latencies)
            return Intervals(self.table[first:stop], *parts)
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        return self.rearranged(self.table[rows], places)

    def rearranged(self, table: Numbers, places: Rows) -> Intervals:
        """Another table, into whose rows `places` puts the histograms of each of these."""
        return Intervals(table, *(each.moved(places) for each in self.latencies))

    def __len__(self) -> int:
        return len(self.table)
