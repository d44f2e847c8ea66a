"""From observations to a target's facts. No I/O here."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from iofleet_agent.config import Target
from iofleet_agent.contract.messages import Space, TargetFacts
from iofleet_agent.contract.units import format_size
from iofleet_agent.guard import contents, places
from iofleet_agent.guard.existing_data import first_foreign_byte
from iofleet_agent.guard.observations import (
    INSPECTION_TOOLS,
    Observations,
    WorkerObservations,
    is_count,
    is_plain,
)
from iofleet_agent.guard.refusals import lacking_tools, write_refusal
from iofleet_agent.guard.topology import numa_node

SMALLEST_SECTOR = 512
# By statfs's magic number. Only a write could tell for the others, such as NFS and FUSE.
_PUNCHES_HOLES = {
    "ef53": True,  # ext4
    "58465342": True,  # XFS
    "9123683e": True,  # btrfs
    "f2f52010": True,  # F2FS
    "2fc12fc1": True,  # ZFS
    "1021994": True,  # tmpfs
    "858458f6": False,  # ramfs
    "4d44": False,  # FAT
    "2011bab0": False,  # exFAT
}
_PLACES = {
    "system": "and no file is made under /dev, /proc or /sys; check the device's name",
    "absent": "nor can its directory be found; make or mount that, or check the path",
    "unwritable": "and its directory is not writable for the worker's user; change that",
    "marker": "and something else has the name of its marker (its own, plus .iofleet); move that",
}


def machine_problem(machine: Observations) -> str | None:
    if machine.text("os") != "Linux":
        return f"its targets can be checked only on Linux, not on {machine.text('os') or 'this'}"
    lacking = [tool for tool in INSPECTION_TOOLS if tool in machine.every("lacks")]
    if lacking:
        return f"its targets can't be checked without {', '.join(lacking)}; install coreutils"
    return None


def identities(seen: Observations) -> list[str]:
    """The device's WWIDs and serials, the most telling first."""
    number = seen.text("partition")
    return [f"{name}-part{number}" if number else name for name in seen.every("identity")]


def fingerprint(seen: Observations) -> str:
    """What must stay the same for a fill in the ledger to count."""
    name = seen.text("stamp") or next(iter(identities(seen)), "anonymous")
    return f"{name}, {seen.text('size')} bytes"


def describe(
    target: Target, found: WorkerObservations, filled_bytes: int, expendable: Collection[str] = ()
) -> TargetFacts:
    """`filled_bytes` and `expendable` are what the ledger says of this very target."""
    seen = found.targets[target.path]
    facts = TargetFacts(
        target.path,
        target.writable,
        sector_bytes=seen.number("sector"),
        direct={"yes": True, "no": False}.get(seen.text("direct") or ""),
        numa_node=numa_node(seen),
        discards=_discards(seen),
        device=seen.text("device") or None,
        shared=target.shared,
        space=_space(target, found),
        zoned=None if seen.text("zoned") == "none" else seen.text("zoned"),
        medium=next((m for m in ("memory", "indirect") if m in seen.every("medium")), None),
    )
    kind = seen.text("kind")
    if kind == "missing":
        return replace(
            facts,
            kind="missing",
            size_bytes=target.size_bytes,
            places=places.places(seen, found.machine, target.size_bytes or 0),
            problem=_missing_problem(target, seen) or _space_problem(target, found),
            write_refusal=lacking_tools(target.path, found.machine) if target.writable else None,
        )
    size = seen.number("size")
    if kind not in ("block", "file") or size is None:
        return replace(facts, problem=_unusable(target.path, seen))

    at_stake = min(size, target.size_bytes or size) if kind == "block" else size
    foreign_byte = first_foreign_byte(seen, at_stake, expendable)
    ours = seen.text("ours") is not None and foreign_byte is None
    remade = ours and target.writable and target.size_bytes not in (None, size)
    usable = target.size_bytes if remade else min(size, target.size_bytes or size)
    if ours:
        filled_bytes = size if seen.text("ours") == "filled" and not remade else 0
    unwritten = None
    if kind == "file" and not remade:
        unwritten = contents.unwritten_bytes(seen, usable or 0)
    has_holes = kind == "file" and (seen.number("allocated") or 0) < filled_bytes
    filled = 0 < (usable or 0) <= filled_bytes and contents.holds_data_throughout(seen)
    wrong_drive = _wrong_serial(target, seen)
    refusal = wrong_drive or write_refusal(target, seen, found.machine, foreign_byte)
    no_space = _space_problem(target, found)
    return replace(
        facts,
        kind="block" if kind == "block" else "file",
        size_bytes=usable,
        places=places.places(seen, found.machine, usable or 0),
        identity=next(iter(identities(seen)), None),
        ours=ours,
        filled=filled and not has_holes and not unwritten,
        unwritten_bytes=unwritten,
        sampled_blocks=contents.sampled_blocks(seen),
        blank_blocks=contents.blank_blocks(seen),
        problem=wrong_drive
        or _existing_problem(target, seen, size, remade)
        # Our own files are filled for any campaign. Another's sparse file can be read as it is.
        or (no_space if ours else None),
        write_refusal=(refusal or no_space) if target.writable else None,
    )


def _discards(seen: Observations) -> bool | None:
    most_bytes, magic = seen.number("discard_bytes"), seen.text("file_system_magic")
    if most_bytes is None and magic is None:
        return None
    if seen.text("discarder") is None or seen.text("read_only") == "1":
        return False
    return _PUNCHES_HOLES.get(magic or "") if most_bytes is None else most_bytes > 0


def _unusable(path: str, seen: Observations) -> str:
    if not is_plain(path):
        return f"{path!r} must be an absolute path of letters, digits and _./:+@=-"
    if seen.text("kind") == "dangling":
        return f"{path} is a symbolic link to nothing; attach the drive, or correct the link"
    if seen.text("kind") == "other":
        return f"{path} is a {seen.text('type')}; name a block device or a regular file"
    return f"{path} has no size that can be found; check that it exists and /sys is mounted"


def _missing_problem(target: Target, seen: Observations) -> str | None:
    place = seen.text("place")
    if place in ("system", "absent"):
        why = _PLACES[place]
    elif not target.writable or not target.size_bytes:
        why = "so check the path, or give it a size and writable: true to have it made"
    elif target.path.endswith("/"):
        why = "and ends in a slash; name a file"
    elif target.serial:
        why = "and a file has no serial; check the path, or remove serial:"
    elif place != "free":
        why = _PLACES.get(place or "", "and its directory could not be checked; try again")
    else:
        return _too_small(target.path, target.size_bytes, seen)
    return f"{target.path} does not exist, {why}"


def _existing_problem(target: Target, seen: Observations, size: int, remade: bool) -> str | None:
    if (complaint := seen.text("unreadable")) is not None:
        # The error comes first, and dd's statistics may follow.
        why = complaint.partition(" 0+")[0].rpartition(": ")[2]
        return (
            f"{target.path} can't be read ({why}); repair it, or give the worker's user access "
            "(with --ssh, add --sudo)"
        )
    if not remade and (target.size_bytes or 0) > size:
        return (
            f"{target.path} has {size:,} bytes, fewer than its size: of {target.size_bytes:,}; "
            "lower that or remove it"
        )
    return _too_small(target.path, target.size_bytes or size, seen)


def _too_small(path: str, size: int, seen: Observations) -> str | None:
    if size >= (seen.number("sector") or SMALLEST_SECTOR):
        return None
    return f"{path} has {size} bytes, less than a sector; check the path, or give it a larger size"


def _wrong_serial(target: Target, seen: Observations) -> str | None:
    known = identities(seen)
    if not target.serial or " ".join(target.serial.split()) in [*known, *seen.every("identity")]:
        return None
    has = " or ".join(f'"{name}"' for name in dict.fromkeys(known)) or "no serial or WWID"
    return (
        f'{target.path} should be the drive "{target.serial}", but has {has}; correct the path, '
        "or serial: if this is the right drive"
    )


def _space(target: Target, found: WorkerObservations) -> Space | None:
    seen = found.targets[target.path]
    may_be_filled = (
        seen.text("kind") == "missing" or seen.text("ours") or target.destroy_existing_data
    )
    offered = target.size_bytes or seen.number("size") or 0
    needed = offered - (seen.number("allocated") or 0)
    if image := seen.others.get("image"):
        # Any of the holes in a loop device's file may lie within the offer.
        holes = (image.number("size") or 0) - (image.number("allocated") or 0)
        seen, needed = image, min(offered, holes)
    if not target.writable or not (may_be_filled or image):
        return None
    if seen.text("source") == "rbd-fuse":
        # It reports nothing free, whatever its pool has.
        return None
    counts = [int(each) for each in (seen.text("space") or "").split() if is_count(each)]
    name = places.file_system(seen, found.machine)
    # ramfs and some network file systems report no size at all.
    if needed <= 0 or len(counts) != 3 or not counts[0] or not name:
        return None
    return Space(name, counts[1] * counts[2], needed)


def _space_problem(target: Target, found: WorkerObservations) -> str | None:
    """The worker's files on one file system must fit together."""
    if not (space := _space(target, found)):
        return None
    others = filter(None, (_space(other, found) for other in found.offered))
    needed = sum(each.needed_bytes for each in others if each.file_system == space.file_system)
    if space.holds(needed):
        return None
    return (
        f"{target.path} has no room: the worker's files there need {format_size(needed)} more and "
        f"a little to spare, and {format_size(space.free_bytes)} is free; lower size: or make room"
    )
