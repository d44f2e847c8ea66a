"""From observations to whether a target was ever written. No I/O here."""

from __future__ import annotations

from iofleet_agent.guard.observations import Observations, is_count

# ext4, XFS and tmpfs, by statfs's magic number. These don't compress, and a file's allocated size
# includes what is still in the page cache.
_ALLOCATE_ALL_DATA = frozenset({"ef53", "58465342", "1021994"})


def sampled_blocks(seen: Observations) -> int:
    return sum(each != "unreadable" for each in seen.every("sample"))


def blank_blocks(seen: Observations) -> int:
    return seen.every("sample").count("zeros")


def holds_data_throughout(seen: Observations) -> bool:
    return seen.text("sampled") == "yes" and set(seen.every("sample")) <= {"data"}


def unwritten_bytes(seen: Observations, offered_bytes: int) -> int | None:
    """0 only if all was proven written. Without a whole map, it is the least that there can be."""
    least = 0
    mapped = [int(each) for each in (seen.text("map") or "").split() if is_count(each)]
    if len(mapped) == 2:
        followed, least = mapped
        if followed == offered_bytes:
            return least
    allocated = seen.number("allocated")
    if allocated is not None and seen.text("file_system_magic") in _ALLOCATE_ALL_DATA:
        least = max(least, offered_bytes - allocated)
    return least or None
