"""What each assignment has done so far, kept up as its samples arrive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.block import Block
from iofleet.analysis.table import END_AT, READ, START_AT, TRIM, WRITE, Numbers, Rows
from iofleet_agent.contract.histogram import BUCKETS as FIO_BUCKETS
from iofleet_agent.contract.histogram import bucket_of

# The first of the contract's FLOWS. Flushes are no I/Os, and would spoil a sum over directions.
DIRECTIONS = ("read", "write", "trim")
# One of fio's buckets begins at each power of two, so no count is split or estimated.
EDGES_NS = tuple(2**power for power in range(14, 33))
_FIRST_BUCKETS = [0, *map(bucket_of, EDGES_NS)]
_COARSE = np.searchsorted(_FIRST_BUCKETS, np.arange(FIO_BUCKETS), "right") - 1

# The sums have a row for each direction, and these columns. The last bucket has no upper edge.
IOS, BYTES, LATENCY_NS = range(3)
BUCKETS = slice(3, None)
# More than one, since a late sample is followed by a very short one.
RATE_SAMPLES = 3
_PACE_SAMPLES = 9
_FLOWS = (READ, WRITE, TRIM)
_RECENT = [START_AT, END_AT, *(flow.start + n for flow in _FLOWS for n in (IOS, BYTES))]
TOTALS = np.dtype(
    [
        ("sums", "<f8", (len(DIRECTIONS), 3 + len(_FIRST_BUCKETS))),
        # Of the newest samples, each at the remainder of its sequence number.
        ("recent", "<f8", (RATE_SAMPLES, len(_RECENT))),
        ("lengths_s", "<f8", _PACE_SAMPLES),
    ]
)


@dataclass(slots=True)
class Received:
    """Which of an assignment's samples have come. An agent sends them in order, as a rule."""

    next_sequence: int = 0
    # The first and the stop of each run of earlier numbers that have not.
    gaps: list[int] = field(default_factory=list)

    def take(self, sequence: int) -> bool:
        """Whether it is new."""
        if sequence >= self.next_sequence:
            if sequence > self.next_sequence:
                self.gaps += [self.next_sequence, sequence]
            self.next_sequence = sequence + 1
            return True
        for at in range(0, len(self.gaps), 2):
            first, stop = self.gaps[at : at + 2]
            if first <= sequence < stop:
                before, after = [first, sequence], [sequence + 1, stop]
                self.gaps[at : at + 2] = before * (first < sequence) + after * (sequence + 1 < stop)
                return True
        return False


@dataclass(frozen=True)
class RunningTotals:
    """Of some assignments. Sums that began before they were kept this way are NaN."""

    ids: list[int]
    received: list[Received]
    rows: np.ndarray[tuple[int, ...], np.dtype[np.void]]

    @property
    def sums(self) -> Numbers:
        return self.rows["sums"]

    def add(self, block: Block, owners: Rows, stacks: Sequence[histograms.Stack]) -> None:
        """`owners` has each row's place in `ids`, and `stacks` are of the block's histograms."""
        sums, table = self.sums, block.table
        for way, flow in enumerate(_FLOWS):
            for place, values in enumerate(table[:, flow].T):
                sums[:, way, place] += np.bincount(owners, values, len(sums))
        for which, buckets, matrix in stacks:
            coarse, cuts = np.unique(_COARSE[buckets], return_index=True)
            flows = block.own.flows[which]
            counted = flows < len(DIRECTIONS)
            counts = np.add.reduceat(matrix, cuts, axis=1, dtype=histograms.wide_enough(matrix))
            cells = (owners[block.own.rows[which]] * len(DIRECTIONS) + flows) * sums.shape[2]
            cells = cells[counted, None] + BUCKETS.start + coarse
            added = np.bincount(cells.ravel(), counts[counted].ravel().astype(float), sums.size)
            sums += added.reshape(sums.shape)
        age = np.array([each.next_sequence for each in self.received])[owners] - block.sequences
        for name, values in (
            ("recent", table[:, _RECENT]),
            ("lengths_s", table[:, END_AT] - table[:, START_AT]),
        ):
            slots = self.rows[name].shape[1]
            new = age <= slots
            self.rows[name][owners[new], block.sequences[new] % slots] = values[new]

    def rates(self) -> Numbers:
        """Each one's I/Os and bytes a second in each direction, over its newest samples, or NaN."""
        recent = self.rows["recent"]
        starts, ends = recent[:, :, 0], recent[:, :, 1]
        span_s = ends.max(axis=1) - np.where(ends > 0, starts, np.inf).min(axis=1)
        rates = recent[:, :, 2:].sum(axis=1) / np.where(span_s > 0, span_s, np.nan)[:, None]
        return np.asarray(rates.reshape(len(recent), len(DIRECTIONS), 2))

    def usual_lengths_s(self) -> Numbers:
        """The median length of each one's newest samples."""
        lengths_s = np.sort(self.rows["lengths_s"], axis=1)
        known = np.maximum((lengths_s > 0).sum(axis=1), 1)
        return np.asarray(lengths_s[np.arange(len(known)), (known - 1) // 2 - known])
