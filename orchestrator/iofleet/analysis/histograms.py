"""Merging histograms and reading percentiles from them."""

from __future__ import annotations

import base64
import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from iofleet_agent.contract import histogram

Counts = NDArray[np.uint64]
MIDPOINTS_US = np.array([histogram.midpoint_ns(i) for i in range(histogram.BUCKETS)]) / 1000


def empty() -> Counts:
    return np.zeros(histogram.BUCKETS, np.uint64)


def used_part(packed: bytes) -> tuple[slice, NDArray[np.uint64]]:
    """Where a packed histogram's counts belong, and the counts, without a copy."""
    first, width, length = histogram.layout(packed)
    counts = np.frombuffer(packed[histogram.HEADER.size :], f"<u{width}")
    return slice(first, first + length), counts


def add(counts: Counts, packed: bytes) -> None:
    where, used = used_part(packed)
    counts[where] += used


def pack(counts: Counts) -> bytes:
    used = np.flatnonzero(counts)
    return histogram.pack(counts[used[0] : used[-1] + 1].tolist(), used[0]) if used.size else b""


def to_text(counts: Counts) -> str:
    return base64.b64encode(pack(counts)).decode()


def from_text(text: str) -> Counts:
    counts = empty()
    add(counts, base64.b64decode(text))
    return counts


def percentile_us(counts: Counts | NDArray[np.float32], percent: float) -> float | None:
    """The midpoint of the first bucket by which `percent` of the I/Os are counted."""
    whole = counts.dtype.kind == "u"
    cumulative = counts.cumsum(dtype=np.uint64 if whole else np.float64)
    if not cumulative[-1]:
        return None
    if whole:
        # Exact, since 99.9 / 100 × 10,000 is a hair over 9,990 in floating point.
        rank: float = math.ceil(Fraction(str(percent)) * int(cumulative[-1]) / 100)
    else:
        rank = cumulative[-1] * (percent / 100)
    return float(MIDPOINTS_US[np.searchsorted(cumulative, rank)])
