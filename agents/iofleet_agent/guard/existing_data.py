"""Whether the sectors that were sampled on a target hold somebody's data. No I/O here."""

from __future__ import annotations

import base64
import hashlib
import struct
from collections.abc import Collection

from iofleet_agent.guard.observations import Observations

_WORD = 2**64
# fio's random data is a sequence of 64-bit words, each computed from the one before: by the first
# factor up to 3.30, and by the second since. From 3.32, most words are small multiples of another.
_OLD_FACTOR, _FACTOR = 0x9E37FFFFFFFC0001, 0x61C8864680B583EB
# Small numbers in a table are often multiples of each other too.
_LEAST_DISTINCT_BYTES = 6
_SECTOR = 512
# The random bytes in a sector with a buffer_compress_percentage of 99, 98, 97 and 96.
_SHORT_HEADS = (5, 10, 15, 20)


def unexplained(seen: Observations, offered_bytes: int) -> dict[str, int]:
    """The offsets of the sampled sectors that are neither blank nor fio's, by a digest of each."""
    found = {}
    for each in seen.every("sector_at"):
        offset, _, text = each.partition(" ")
        sectors = base64.b64decode(text)
        sector = sectors[:_SECTOR]
        ours = _is_from_fio(sector) or _is_most_compressible(sectors)
        if int(offset) < offered_bytes and not _is_blank(sector) and not ours:
            found[hashlib.sha256(f"{offset} ".encode() + sector).hexdigest()[:16]] = int(offset)
    return found


def first_foreign_byte(
    seen: Observations, offered_bytes: int, expendable: Collection[str]
) -> int | None:
    found = unexplained(seen, offered_bytes)
    return min((at for digest, at in found.items() if digest not in expendable), default=None)


def has_no_blank_sample(seen: Observations) -> bool:
    texts = [each.partition(" ")[2] for each in seen.every("sector_at")]
    return bool(texts) and not any(_is_blank(base64.b64decode(text)[:_SECTOR]) for text in texts)


def was_written_since(before: str, now: str) -> bool:
    """Each is what the kernel's count belongs to and the count, or empty if it is unknown."""
    if not before or not now:
        return False
    (old_start, _, old_count), (start, _, count) = before.rpartition(" "), now.rpartition(" ")
    return count != (old_count if start == old_start else "0")


def _is_blank(sector: bytes) -> bool:
    """A discarded sector reads as zeros or as ones. One that can't be read is empty."""
    return set(sector) in ({0}, {255})


def _is_from_fio(sector: bytes) -> bool:
    # Blocks of an odd size shift the words.
    for shift in range(min(8, len(sector))):
        words = struct.unpack_from(f"<{(len(sector) - shift) // 8}Q", sector, shift)
        for first, second, third in zip(words, words[1:], words[2:]):
            follows = (
                (second, third) == (2 * first % _WORD, 3 * first % _WORD)
                or second == first * _FACTOR % _WORD
                or second == first * _OLD_FACTOR % _WORD >> 3
            )
            if follows and len(set(first.to_bytes(8, "little"))) >= _LEAST_DISTINCT_BYTES:
                return True
    return False


def _is_most_compressible(sectors: bytes) -> bool:
    """Four sectors that each begin with as many random bytes, too few for fio's formula to show."""
    parts = [sectors[at : at + _SECTOR].rstrip(b"\0") for at in range(0, 4 * _SECTOR, _SECTOR)]
    length, heads = max(map(len, parts)), b"".join(parts)
    # A random byte may be zero too.
    alike = length in _SHORT_HEADS and min(map(len, parts)) >= length - 2
    return alike and not heads.isascii() and len(set(heads)) > 0.6 * len(heads)
