"""Merges a host's histograms ahead of closing, wherever that can change no figure.

A window needs only the sum of a worker's histograms, a series only that of a host's second, and
the search for stalls only each sample's slow I/Os. So a sample keeps its slow I/Os, and the rest
goes into those two sums. A sample that is late or of a bunch keeps all: where its I/Os belong in
time depends on the whole run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.block import Block, Histograms
from iofleet.analysis.intervals import regular, stretches
from iofleet.analysis.second_counts import SecondCounts, Sheet
from iofleet.analysis.series import TIMED_FLOWS, grid_of
from iofleet.analysis.table import Intervals, Rows
from iofleet_agent.contract import histogram
from iofleet_agent.contract.blocks import FLOWS


def merged(block: Block, edges: Sequence[float], slow_bucket: int) -> tuple[Block, list[Sheet]]:
    """The block with merged histograms, and their counts for each second.

    Latencies stay exact for any window that begins and ends at one of the sorted `edges`.
    """
    whole, own = Intervals(block.table), block.own
    plain = regular(whole)[own.rows]
    kept, which = np.flatnonzero(~plain), np.flatnonzero(plain)
    kept_packed = own.packed(kept)
    kept_which = kept.tolist()
    # Those of one flow of one assignment, between the same two edges, come together.
    owners = np.unique(block.assignments, return_inverse=True)[1]
    stretch = stretches(whole, edges)
    keys = (owners * (stretch.max() + 1) + stretch)[own.rows] * len(FLOWS) + own.flows
    which = which[keys[which].argsort(kind="stable")]
    grid = grid_of([(whole.start_at.min(), whole.end_at.max())])
    sums: dict[int, histograms.Counts] = defaultdict(histograms.empty)
    seconds = SecondCounts()
    for places, buckets, matrix in own.stacked(which):
        entries, cut = which[places], max(0, slow_bucket - buckets.start)
        slow = entries[matrix[:, cut:].any(axis=1)]
        kept_which += slow.tolist()
        kept_packed += [_from_bucket(each, slow_bucket) for each in own.packed(slow)]
        fast = matrix[:, :cut]
        for first, stop in _runs(keys[entries]):
            counts = sums[int(keys[entries[first]])][buckets.start :]
            counts[: fast.shape[1]] += histograms.summed(fast[first:stop])
        timed = own.flows[entries] < TIMED_FLOWS
        rows = own.rows[entries[timed]]
        seconds.spread(whole.start_at[rows], whole.end_at[rows], buckets.start, fast[timed], grid)
    filled = [key for key, counts in sums.items() if counts.any()]
    firsts = which[keys[which].searchsorted(filled)]
    return replace(
        block,
        own=_at(own, np.array(kept_which, np.intp), kept_packed),
        merged=_at(own, firsts, [histograms.pack(sums[key]) for key in filled]),
    ), list(seconds.take())


def _runs(keys: Rows) -> list[tuple[int, int]]:
    return list(pairwise([0, *(np.flatnonzero(np.diff(keys)) + 1).tolist(), len(keys)]))


def _at(old: Histograms, which: Rows, packed: Sequence[bytes]) -> Histograms:
    return Histograms.of(old.rows[which].tolist(), old.flows[which].tolist(), packed)


def _from_bucket(packed: bytes, bucket: int) -> bytes:
    first, width = histogram.HEADER.unpack_from(packed)
    if first >= bucket:
        return packed
    rest = packed[histogram.HEADER.size + (bucket - first) * width :]
    return histogram.HEADER.pack(bucket, width) + rest
