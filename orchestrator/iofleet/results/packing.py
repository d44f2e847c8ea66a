"""The stored forms of a roll-up. Both are little-endian and deflated."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

from iofleet.analysis.intervals import Interval, Traffic

# An interval is ten doubles: start, end, fio's own length, CPU ms, and then I/Os, bytes and summed
# latency for reads and for writes. All first bytes come first, and so on, which deflates better.
_FIELDS = 10
_LENGTH = struct.Struct("<H")


def pack_intervals(intervals: Sequence[Interval]) -> bytes:
    """Without their histograms."""
    rows = [
        (i.start_at, i.end_at, i.own_s, i.cpu_ms, *_numbers(i.read), *_numbers(i.write))
        for i in intervals
    ]
    table = np.array(rows, "<f8").reshape(-1, _FIELDS)
    return zlib.compress(table.view(np.uint8).T.tobytes())


def unpack_intervals(packed: bytes) -> list[Interval]:
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(8 * _FIELDS, -1)
    return [
        Interval(row[0], row[1], row[2], int(row[3]), _traffic(*row[4:7]), _traffic(*row[7:]))
        for row in np.ascontiguousarray(planes.T).view("<f8").tolist()
    ]


def _numbers(traffic: Traffic) -> tuple[float, float, float]:
    return traffic.ios, traffic.bytes, traffic.latency_ns


def _traffic(ios: float, moved: float, latency_ns: float) -> Traffic:
    return Traffic(int(ios), int(moved), latency_ns)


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
