"""Merging histograms and reading percentiles from them."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from iofleet_agent.contract import histogram

Counts = NDArray[np.uint64]
# Histograms as the rows of a matrix: their indices, its buckets, and the matrix.
Stack = tuple[NDArray[np.intp], slice, Counts]
# fio's buckets end at 17 s. A wait from the due time can last as long as a step: up to 13 days.
LONG_BUCKETS = histogram.BUCKETS + 16 * 64
LONG_MIDPOINTS_US = np.array([histogram.midpoint_ns(i) for i in range(LONG_BUCKETS)]) / 1000
MIDPOINTS_US = LONG_MIDPOINTS_US[: histogram.BUCKETS]
# Where each bucket begins, and the last one ends.
EDGES_US = (
    np.array([i if i < 128 else (64 + i % 64) << (i // 64 - 1) for i in range(LONG_BUCKETS + 1)])
    / 1000
)
# As Python's floats, which the percentiles of thousands of workers then share.
_SHARED_US = LONG_MIDPOINTS_US.astype(object)
# Bounds the memory that stacking takes.
_STACKED = 2048
_WORTH_STACKING = 32
_HEADER = np.dtype([("first", "<u2"), ("width", "u1")])


def empty() -> Counts:
    return np.zeros(histogram.BUCKETS, np.uint64)


def lengthened(counts: Counts) -> Counts:
    return np.pad(counts, (0, LONG_BUCKETS - len(counts)))


def buckets_of(latencies_us: NDArray[np.float64]) -> NDArray[np.intp]:
    return np.digitize(latencies_us, EDGES_US[1:-1])


def add(counts: Counts, packed: bytes) -> None:
    first, width, length = histogram.layout(packed, LONG_BUCKETS)
    counts[first : first + length] += np.frombuffer(packed[histogram.HEADER.size :], f"<u{width}")


def reaching(packed: Sequence[bytes], bucket: int) -> list[int]:
    """The indices of those that have an I/O in that bucket or a later one."""
    layouts = enumerate(map(histogram.layout, packed))
    return [index for index, (first, _, length) in layouts if first + length > bucket]


def stacked(packed: Sequence[bytes]) -> Iterator[Stack]:
    """The histograms as rows of a few matrices."""
    skip = histogram.HEADER.size
    for base in range(0, len(packed), _STACKED):
        part = packed[base : base + _STACKED]
        sizes = np.fromiter(map(len, part), np.intp, len(part))
        filled = np.flatnonzero(sizes)
        heads = np.frombuffer(b"".join([each[:skip] for each in part]), _HEADER)
        for width in np.unique(heads["width"]).tolist():
            alike = heads["width"] == width
            rows, firsts = filled[alike], heads["first"][alike].astype(np.intp)
            lengths = sizes[rows] - skip
            low, high = int(firsts.min()), int((firsts + lengths // width).max())
            starts = (np.arange(len(rows)) * (high - low) + firsts - low) * width
            cells = memoryview(bytearray(len(rows) * (high - low) * width))
            for row, start, stop in zip(
                rows.tolist(), starts.tolist(), (starts + lengths).tolist(), strict=True
            ):
                cells[start:stop] = part[row][skip:]
            matrix = np.frombuffer(cells, f"<u{width}").reshape(len(rows), -1)
            yield base + rows, slice(low, high), matrix


def stacked_from(data: bytes, starts: NDArray[np.intp], sizes: NDArray[np.intp]) -> Iterator[Stack]:
    """As `stacked`, of the non-empty ones at these places in `data`, without a loop over them."""
    skip, margin = histogram.HEADER.size, bytes(8 * histogram.BUCKETS)
    padded = np.frombuffer(b"".join([margin, data, margin]), np.uint8)
    for base in range(0, len(starts), _STACKED):
        ats, lengths = starts[base : base + _STACKED] + len(margin), sizes[base : base + _STACKED]
        heads = padded[ats[:, None] + np.arange(skip)].view(_HEADER)[:, 0]
        for width in np.unique(heads["width"]).tolist():
            rows = np.flatnonzero(heads["width"] == width)
            firsts = heads["first"][rows].astype(np.intp)
            stops = firsts + (lengths[rows] - skip) // width
            low, high = int(firsts.min()), int(stops.max())
            # Each row is cut out with its neighbours' bytes around it, which are then cleared.
            windows = sliding_window_view(padded, (high - low) * width)
            matrix = windows[ats[rows] + skip - (firsts - low) * width].view(f"<u{width}")
            buckets = np.arange(low, high, dtype=np.int16)
            begun = buckets >= firsts.astype(np.int16)[:, None]
            matrix *= begun & (buckets < stops.astype(np.int16)[:, None])
            yield base + rows, slice(low, high), matrix


def merged(packed: Sequence[bytes]) -> Counts:
    counts = empty()
    if len(packed) < _WORTH_STACKING:
        for each in filter(None, packed):
            add(counts, each)
        return counts
    for _, where, matrix in stacked(packed):
        counts[where] += summed(matrix)
    return counts


def wide_enough(matrix: Counts) -> type[np.uint32 | np.uint64]:
    """For the sum of a stack's row or column. Narrow sums are twice as fast."""
    return np.uint32 if matrix.itemsize < 4 else np.uint64


def summed(matrix: Counts) -> Counts:
    return np.asarray(matrix.sum(axis=0, dtype=wide_enough(matrix)))


def pack(counts: Counts, first: int = 0) -> bytes:
    used = (counts != 0).nonzero()[0]
    if not used.size:
        return b""
    body = counts[used[0] : used[-1] + 1]
    width = np.min_scalar_type(body.max()).itemsize
    return histogram.HEADER.pack(first + used[0], width) + body.astype(f"<u{width}").tobytes()


def to_text(counts: Counts) -> str:
    return base64.b64encode(pack(counts)).decode()


def from_text(text: str) -> Counts:
    return merged([base64.b64decode(text)])


def from_texts(texts: Iterable[str]) -> Counts:
    """Their sum, with room for waits from the due time."""
    counts = lengthened(empty())
    for text in texts:
        add(counts, base64.b64decode(text))
    return counts


def of_direction(texts: Mapping[str, str], direction: str) -> Counts:
    """Of a result's histograms, that of one direction or of the total."""
    ways = texts.keys() - {"flush", "trim"} if direction == "total" else {direction}
    return from_texts(text for name, text in texts.items() if name in ways)


def percentile_us(counts: Counts, percent: float) -> float | None:
    """The midpoint of the first bucket by which `percent` of the I/Os are counted."""
    return percentiles_us(counts, [percent])[0]


def percentiles_us(
    counts: Counts, percents: Sequence[float], buckets_us: NDArray[Any] = _SHARED_US
) -> list[float | None]:
    """`buckets_us` is the latency that each bucket stands for, where they are not fio's."""
    cumulative = counts.cumsum(dtype=np.uint64)
    ios = int(cumulative[-1])
    if not ios:
        return [None] * len(percents)
    ranks = [-(-ios * share.numerator // share.denominator) for share in map(_share, percents)]
    return list(buckets_us[cumulative.searchsorted(np.array(ranks, np.uint64))].tolist())


@cache
def _share(percent: float) -> Fraction:
    """Exact, since 99.9 / 100 × 10,000 is a hair over 9,990 in floating point."""
    return Fraction(str(percent)) / 100
