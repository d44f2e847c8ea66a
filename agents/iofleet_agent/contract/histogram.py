"""fio's latency histogram: 1,856 buckets of nanoseconds, 64 to each doubling.

Packed form: u16 first bucket, u8 bytes per count (1, 2, 4 or 8), then the counts up to the last
bucket in use, little-endian. An empty histogram packs to no bytes.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from itertools import compress

BUCKETS = 1856
HEADER = struct.Struct("<HB")
_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}


def bucket_of(latency_ns: int) -> int:
    if latency_ns < 128:
        return latency_ns
    shift = latency_ns.bit_length() - 7
    return min(((shift + 1) << 6) + ((latency_ns >> shift) & 63), BUCKETS - 1)


def midpoint_ns(bucket: int) -> int:
    if bucket < 128:
        return bucket
    return (129 + 2 * (bucket % 64)) << (bucket // 64 - 2)


def pack(counts: Sequence[int], first: int = 0) -> bytes:
    """Pack the counts of consecutive buckets, of which the first is bucket `first`."""
    low = next(compress(range(len(counts)), counts), None)
    if low is None:
        return b""
    high = next(compress(range(len(counts), 0, -1), reversed(counts)))
    used = counts[low:high]
    top = max(used)
    width = next(width for width in _CODES if top < 256**width)
    return HEADER.pack(first + low, width) + struct.pack(f"<{len(used)}{_CODES[width]}", *used)


def layout(packed: bytes, buckets: int = BUCKETS) -> tuple[int, int, int]:
    """The first bucket, bytes per count and number of counts. Raises ValueError if malformed."""
    if not packed:
        return 0, 1, 0
    if len(packed) > HEADER.size:
        first, width = HEADER.unpack_from(packed)
        if width in _CODES:
            length, rest = divmod(len(packed) - HEADER.size, width)
            if not rest and first + length <= buckets:
                return first, width, length
    raise ValueError("not a packed histogram")


def unpack(packed: bytes) -> list[int]:
    first, width, length = layout(packed)
    counts = [0] * BUCKETS
    if length:
        used = struct.unpack_from(f"<{length}{_CODES[width]}", packed, HEADER.size)
        counts[first : first + length] = used
    return counts
