"""A worker's intervals as one table, since an hour of a cluster's is too many for objects."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import overload

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Rows = NDArray[np.intp]
# The columns. A roll-up stores them in this order.
START_AT, END_AT, OWN_S, CPU_MS = range(4)
# Each is the I/Os, their bytes and their summed latency.
READ, WRITE = slice(4, 7), slice(7, 10)
COLUMNS = 10

Packed = tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Traffic:
    """The I/Os of one direction."""

    ios: int = 0
    bytes: int = 0
    latency_ns: float = 0.0
    histograms: Packed = ()


@dataclass(frozen=True, slots=True)
class Interval:
    start_at: float
    end_at: float
    own_s: float
    cpu_ms: int
    read: Traffic
    write: Traffic

    @property
    def length_s(self) -> float:
        return self.end_at - self.start_at

    @property
    def ios(self) -> int:
        return self.read.ios + self.write.ios


@dataclass(frozen=True)
class Latencies:
    """One direction's packed histograms, and in rising order the row that each belongs to."""

    packed: Sequence[bytes]
    rows: Rows

    @classmethod
    def of(cls, rows: Sequence[Packed]) -> Latencies:
        owners = np.repeat(np.arange(len(rows)), [len(own) for own in rows])
        return cls([each for own in rows for each in own], owners)

    def moved(self, places: Rows) -> Latencies:
        """`places` has each row's new number, or -1 if it is dropped."""
        rows = places[self.rows]
        kept = np.flatnonzero(rows >= 0)
        if len(kept) == len(rows):
            return Latencies(self.packed, rows)
        return Latencies([self.packed[index] for index in kept.tolist()], rows[kept])

    def of_row(self, row: int) -> Packed:
        first, stop = self.rows.searchsorted([row, row + 1])
        return tuple(self.packed[first:stop])


_NONE = Latencies((), np.zeros(0, np.intp))


@dataclass(frozen=True, eq=False)
class Intervals(Sequence[Interval]):
    table: Numbers
    read: Latencies = _NONE
    write: Latencies = _NONE

    @classmethod
    def of(cls, intervals: Iterable[Interval]) -> Intervals:
        if isinstance(intervals, Intervals):
            return intervals
        listed = list(intervals)
        rows = [
            (i.start_at, i.end_at, i.own_s, i.cpu_ms, *_numbers(i.read), *_numbers(i.write))
            for i in listed
        ]
        return cls(
            np.array(rows, np.float64).reshape(-1, COLUMNS),
            Latencies.of([i.read.histograms for i in listed]),
            Latencies.of([i.write.histograms for i in listed]),
        )

    @classmethod
    def chained(cls, parts: Sequence[Intervals]) -> Intervals:
        bases = list(accumulate(map(len, parts), initial=0))
        read, write = (
            Latencies(
                [each for own in way for each in own.packed],
                np.concatenate([own.rows + base for own, base in zip(way, bases, strict=False)]),
            )
            for way in ([part.read for part in parts], [part.write for part in parts])
        )
        return cls(np.concatenate([part.table for part in parts]), read, write)

    @property
    def start_at(self) -> Numbers:
        return self.table[:, START_AT]

    @property
    def end_at(self) -> Numbers:
        return self.table[:, END_AT]

    @property
    def length_s(self) -> Numbers:
        return self.end_at - self.start_at

    @property
    def ios(self) -> Numbers:
        return self.table[:, READ.start] + self.table[:, WRITE.start]

    @property
    def whole_s(self) -> float:
        return float(self.length_s.sum())

    def where(self, chosen: NDArray[np.bool_]) -> Intervals:
        rows = np.flatnonzero(chosen)
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        # One stretch of rows needs no copy.
        unbroken = len(rows) and rows[-1] - rows[0] + 1 == len(rows)
        table = self.table[rows[0] : rows[-1] + 1] if unbroken else self.table[rows]
        return self.rearranged(table, places)

    def rearranged(self, table: Numbers, places: Rows) -> Intervals:
        """Another table, into whose rows `places` puts the histograms of each of these."""
        return Intervals(table, self.read.moved(places), self.write.moved(places))

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, index: int) -> Interval: ...
    @overload
    def __getitem__(self, index: slice) -> Intervals: ...
    def __getitem__(self, index: int | slice) -> Interval | Intervals:
        if isinstance(index, slice):
            chosen = np.zeros(len(self), np.bool_)
            chosen[index] = True
            return self.where(chosen)
        row, index = self.table[index].tolist(), index % len(self)
        read, write = (
            Traffic(int(ios), int(moved), latency_ns, latencies.of_row(index))
            for (ios, moved, latency_ns), latencies in (
                (row[READ], self.read),
                (row[WRITE], self.write),
            )
        )
        return Interval(row[START_AT], row[END_AT], row[OWN_S], int(row[CPU_MS]), read, write)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def _numbers(traffic: Traffic) -> tuple[float, float, float]:
    return traffic.ios, traffic.bytes, traffic.latency_ns
