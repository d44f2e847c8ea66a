"""Samples of many assignments as one table, and how it is read from what agents send."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from iofleet.analysis.histograms import Stack, stacked_from
from iofleet.analysis.table import (
    COLUMNS,
    CPU_MS,
    END_AT,
    START_AT,
    Intervals,
    Latencies,
    Numbers,
    Rows,
)
from iofleet_agent.contract import blocks, histogram
from iofleet_agent.contract.blocks import FLOWS

Ids = NDArray[np.int64]
# Rows as `blocks.ROW` lays them out.
SentRows = NDArray[np.void]
ROW = np.dtype(
    [
        ("assignment", ">i8"),
        ("sequence", ">i4"),
        ("ramping", "u1"),
        ("numbers", ">f8", COLUMNS),
        ("lengths", ">u2", len(FLOWS)),
    ]
)


@dataclass(frozen=True)
class Histograms:
    """Packed ones, end to end. Each has a row, and its flow's index in `FLOWS`."""

    rows: Rows
    flows: Rows
    lengths: Rows
    data: bytes

    @classmethod
    def of(cls, rows: Sequence[int], flows: Sequence[int], packed: Sequence[bytes]) -> Histograms:
        index = np.array([rows, flows, list(map(len, packed))], np.intp)
        return cls(index[0], index[1], index[2], b"".join(packed))

    @classmethod
    def sent(cls, rows: SentRows, data: bytes) -> Histograms:
        lengths = rows["lengths"].astype(np.intp)
        where = np.nonzero(lengths)
        return cls(where[0], where[1], lengths[where], data)

    @classmethod
    def chained(cls, parts: Sequence[Histograms], sizes: Sequence[int]) -> Histograms:
        """`sizes` are how many rows each part's table has."""
        if not parts:
            return NO_HISTOGRAMS
        bases = accumulate(sizes, initial=0)
        return cls(
            np.concatenate([part.rows + base for part, base in zip(parts, bases, strict=False)]),
            np.concatenate([part.flows for part in parts]),
            np.concatenate([part.lengths for part in parts]),
            b"".join(part.data for part in parts),
        )

    def packed(self, which: Rows) -> list[bytes]:
        ends, data = self.lengths.cumsum()[which], self.data
        starts = ends - self.lengths[which]
        return [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def stacked(self, which: Rows) -> Iterator[Stack]:
        """Of samples as they were sent."""
        lengths = self.lengths[which]
        return stacked_from(self.data, self.lengths.cumsum()[which] - lengths, lengths)


NO_HISTOGRAMS = Histograms.of([], [], [])


@dataclass(frozen=True)
class Block:
    """A row for each sample, in any order."""

    assignments: Ids
    sequences: Ids
    table: Numbers
    own: Histograms = NO_HISTOGRAMS
    # Those of several samples together, each on the row of the first: see packing.py.
    merged: Histograms = NO_HISTOGRAMS

    @classmethod
    def sent(cls, rows: SentRows, data: bytes) -> Block:
        ids = rows["assignment"].astype(np.int64), rows["sequence"].astype(np.int64)
        return cls(*ids, rows["numbers"].astype(np.float64), Histograms.sent(rows, data))

    def by_assignment(self) -> Iterator[tuple[int, Rows]]:
        """Each one's id, and its rows in the order of their sequence numbers."""
        order = self.assignments.argsort(kind="stable")
        ids = self.assignments[order]
        for first, stop in pairwise([*np.flatnonzero(np.diff(ids, prepend=-1)), len(ids)]):
            rows = order[first:stop]
            yield int(ids[first]), rows[self.sequences[rows].argsort(kind="stable")]

    def intervals(self, rows: Rows, *kinds: Histograms) -> Intervals:
        """Of those rows, with their histograms of the `kinds`."""
        table = self.table.T.take(rows, axis=1).T
        if not kinds:
            return Intervals(table)
        places = np.full(len(self.table), -1)
        places[rows] = np.arange(len(rows))
        packed: list[bytes] = []
        found = []
        for kind in kinds:
            which = np.flatnonzero(places[kind.rows] >= 0)
            packed += kind.packed(which)
            found.append([places[kind.rows[which]], kind.flows[which]])
        owners, flows = np.concatenate(found, axis=1)
        order = owners.argsort(kind="stable")
        each = (order[flows[order] == flow] for flow in range(len(FLOWS)))
        return Intervals(
            table, *(Latencies([packed[i] for i in own.tolist()], owners[own]) for own in each)
        )


def split(block: bytes) -> tuple[SentRows, bytes]:
    """Its rows and its histograms. Raises ValueError if they don't fit together."""
    head = blocks.COUNT.size
    count = int.from_bytes(block[:head], "big")
    if count > blocks.MAX_SAMPLES:
        raise ValueError(f"it has over {blocks.MAX_SAMPLES:,} samples")
    end = head + count * ROW.itemsize
    if len(block) < end:
        raise ValueError("it is cut short")
    rows = np.frombuffer(block, ROW, count, head)
    if rows["lengths"].sum() != len(block) - end:
        raise ValueError("its histograms are not as long as it says")
    return rows, block[end:]


def first_fault(block: Block) -> tuple[int, str] | None:
    """A row that can't be a sample, and why."""
    table, counts = block.table, block.table[:, CPU_MS:]
    unreadable = np.zeros(len(table), np.bool_)
    unreadable[block.own.rows[_malformed(block.own)]] = True
    negative = (counts < 0).any(axis=1) | (block.sequences < 0) | (block.assignments < 0)
    for faulty, reason in (
        (negative | ~np.isfinite(table).all(axis=1), "a number is negative or not finite"),
        ((np.abs(table) >= 2**63).any(axis=1), "a count is out of range"),
        (table[:, END_AT] < table[:, START_AT], "it ends before it starts"),
        (unreadable, "its histogram can't be read"),
    ):
        if faulty.any():
            return int(faulty.argmax()), reason
    return None


def _malformed(histograms: Histograms) -> NDArray[np.bool_]:
    """What `histogram.layout` would refuse."""
    head, lengths = histogram.HEADER.size, histograms.lengths
    starts = lengths.cumsum() - lengths
    data = np.frombuffer(histograms.data, np.uint8)
    low, high, width = (data.take(starts + n, mode="clip").astype(np.intp) for n in range(head))
    counts, rest = np.divmod(lengths - head, np.maximum(width, 1))
    known = (width == 1) | (width == 2) | (width == 4) | (width == 8)
    fits = low + 256 * high + counts <= histogram.BUCKETS
    return np.asarray(~(known & fits & (lengths > head) & (rest == 0)))
