"""The stored forms of a roll-up. Both are little-endian and deflated."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable

import numpy as np

from iofleet.analysis.table import COLUMNS, Intervals

# An interval is ten doubles: start, end, fio's own length, CPU ms, and then I/Os, bytes and summed
# latency for reads and for writes. All first bytes come first, and so on, which deflates better.
_LENGTH = struct.Struct("<H")


def pack_intervals(intervals: Intervals) -> bytes:
    """Without their histograms."""
    table = np.ascontiguousarray(intervals.table, "<f8")
    return zlib.compress(table.view(np.uint8).T.tobytes())


def unpack_intervals(packed: bytes) -> Intervals:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8 * COLUMNS, -1)
    return Intervals(np.ascontiguousarray(planes.T).view("<f8"))


def pack_histograms(histograms: Iterable[bytes]) -> bytes:
    """Packed histograms, each after its length."""
    return zlib.compress(b"".join(_LENGTH.pack(len(each)) + each for each in histograms))


def unpack_histograms(packed: bytes) -> list[bytes]:
    data, at, histograms = zlib.decompress(packed), 0, []
    while at < len(data):
        (length,) = _LENGTH.unpack_from(data, at)
        at += _LENGTH.size + length
        histograms.append(data[at - length : at])
    return histograms
