"""How much a load moved, and when: all that the checks need of its intervals, in little memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from iofleet.analysis.intervals import FEW_IOS
from iofleet.analysis.table import END_AT, READ, START_AT, TRIM, WRITE, Intervals, Numbers
from iofleet.model.step import Window

# Intervals are joined only if each is within this share of their mean rate, and none is so many
# from an edge.
_LEVEL, _NEAR = 0.25, 2
_IOS, _BYTES = range(2)


@dataclass(frozen=True, eq=False, slots=True)
class Throughput:
    """The last axis of each array is that of the intervals."""

    # Their starts, and their ends.
    times: Numbers
    # For reads and for writes: the I/Os, and their bytes.
    moved: Numbers
    trims: Numbers | None

    @classmethod
    def of(cls, intervals: Intervals) -> Throughput:
        """It copies nothing."""
        columns = intervals.table.T
        flows, trims = columns[READ.start : WRITE.stop].reshape(2, 3, -1), columns[TRIM.start]
        return cls(columns[START_AT : END_AT + 1], flows[:, :2], trims if trims.any() else None)

    @property
    def span(self) -> Window:
        return Window(self.times.item(0, 0), self.times.item(1, -1))

    @property
    def length_s(self) -> Numbers:
        return np.asarray(self.times[1] - self.times[0])

    @property
    def ios(self) -> Numbers:
        """Its reads and writes or, if it has none, its trims."""
        ios: Numbers = self.moved[0, _IOS] + self.moved[1, _IOS]
        return ios if self.trims is None or ios.any() else self.trims

    def rates_over(self, span: Window) -> list[float]:
        """Reads, their bytes, writes and theirs. An interval counts by its share of the span."""
        start_at, end_at = self.times
        overlap_s = np.minimum(end_at, span.end_at) - np.maximum(start_at, span.start_at)
        # One without a length counts in full, if it lies within.
        shares = ((end_at > span.start_at) & (start_at < span.end_at)).astype(np.float64)
        np.divide(overlap_s, self.length_s, out=shares, where=overlap_s > 0)
        moved = np.einsum("ijk,k", self.moved, shares).ravel()
        return list((moved / (span.end_at - span.start_at)).tolist())

    def coarsened(self, edges: Sequence[float], most: int) -> Throughput:
        """A copy, with up to `most` intervals at a time joined where the load was level."""
        if most < 2:
            trims = None if self.trims is None else self.trims.copy()
            return Throughput(self.times.copy(), self.moved.copy(), trims)
        (start_at, end_at), length_s = self.times, self.length_s
        begins = np.zeros(len(start_at), np.bool_)
        begins[::most] = True
        for near in [0, len(start_at), *start_at.searchsorted(edges).tolist()]:
            begins[max(0, near - _NEAR) : near + _NEAR + 1] = True
        firsts, lot = np.flatnonzero(begins), begins.cumsum() - 1
        share = length_s / np.maximum(np.add.reduceat(length_s, firsts), 1e-9)[lot]
        ios = self.moved[:, _IOS]
        ios = ios if self.trims is None else np.vstack([ios, self.trims])
        level = np.add.reduceat(ios, firsts, axis=1).take(lot, axis=1) * share
        off = (np.abs(ios - level) > _LEVEL * level + FEW_IOS).any(axis=0)
        firsts = np.flatnonzero(begins | np.logical_or.reduceat(off, firsts)[lot])
        # The last one's is -1.
        lasts = np.concatenate([firsts[1:], firsts[:1]]) - 1
        return Throughput(
            np.array([start_at[firsts], end_at[lasts]]),
            np.add.reduceat(self.moved, firsts, axis=2),
            None if self.trims is None else np.add.reduceat(self.trims, firsts),
        )


def ios_between(loads: Iterable[Throughput], edges: Numbers) -> Numbers:
    """What they did together from each edge to the next."""
    return _between(((own.times, own.ios) for own in loads), edges)


def bytes_between(loads: Sequence[Throughput], edges: Numbers) -> Numbers:
    """A row of what they read, and one of what they wrote."""
    return np.array(
        [_between(((own.times, own.moved[way, _BYTES]) for own in loads), edges) for way in (0, 1)]
    )


def _between(loads: Iterable[tuple[Numbers, Numbers]], edges: Numbers) -> Numbers:
    together = np.zeros_like(edges[1:])
    for times, counts in loads:
        ends_at = np.concatenate([times[0, :1], times[1]])
        reached = np.interp(edges, ends_at, np.concatenate([[0], counts.cumsum()]))
        together += reached[1:] - reached[:-1]
    return together
