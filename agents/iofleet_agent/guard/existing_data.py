"""Whether the sectors that were sampled on a target hold somebody's data. No I/O here."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection

from iofleet_agent.guard.observations import Observations, is_count
from iofleet_agent.guard.sectors import SECTOR, Judge, with_margins


def unexplained(seen: Observations, offered_bytes: int) -> dict[str, int]:
    """The offsets of the sampled sectors that are neither blank nor fio's, by a digest of each."""
    found = {}
    for offset, sectors in _samples(seen):
        sector = sectors[:SECTOR]
        ours = len(sector) == SECTOR and Judge().passes(*with_margins(sectors))
        if offset < offered_bytes and not _is_blank(sector) and not ours:
            found[hashlib.sha256(f"{offset} ".encode() + sector).hexdigest()[:16]] = offset
    return found


def first_foreign_byte(
    seen: Observations, offered_bytes: int, expendable: Collection[str]
) -> int | None:
    found = unexplained(seen, offered_bytes)
    return min((at for digest, at in found.items() if digest not in expendable), default=None)


def has_no_blank_sample(seen: Observations) -> bool:
    samples = _samples(seen)
    return bool(samples) and not any(_is_blank(sectors[:SECTOR]) for _, sectors in samples)


def was_written_since(before: str, now: str) -> bool:
    """Each is what the kernel's count belongs to and the count, or empty if it is unknown."""
    if not before or not now:
        return False
    (old_start, _, old_count), (start, _, count) = before.rpartition(" "), now.rpartition(" ")
    return count != (old_count if start == old_start else "0")


def _samples(seen: Observations) -> list[tuple[int, bytes]]:
    """Each one's offset and bytes. A garbled one stands for a first sector that can't be read."""
    samples = []
    for each in seen.values.get("sector_at", []):
        offset, _, text = each.partition(" ")
        try:
            sectors = base64.b64decode(text.replace(" ", ""), validate=True)
        except ValueError:
            sectors = b""
        samples.append((int(offset), sectors) if is_count(offset) else (0, b""))
    return samples


def _is_blank(sector: bytes) -> bool:
    """A discarded sector reads as zeros or as ones. One that can't be read is empty."""
    return set(sector) in ({0}, {255})
