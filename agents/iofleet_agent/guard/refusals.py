"""Whether an existing target may be written. No I/O here.

Each check needs the script's word that it ran: silence is a refusal too.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from iofleet_agent.config import Target
from iofleet_agent.contract.messages import Place
from iofleet_agent.guard.layers import beside, descend, layers_of
from iofleet_agent.guard.observations import GUARD_TOOLS, Observations, is_count

# These are recognised by two to four bytes, or by none, so random data sometimes passes for them.
_WEAK_SIGNATURES = frozenset(
    {"atari", "ext2", "ext3", "ext4", "ext4dev", "jbd", "minix", "hfs", "hfsplus", "nilfs2"}
    | {"sysv", "xenix", "sun"}
)
# A sector of fio's data has about 2 zero bytes, and up to 32 more where fio stamps it with its
# time and offset. The headers of those formats have hundreds.
_MOST_ZEROS_IN_NOISE = 63
_BUSY = "Device or resource busy", "Resource busy"
DESTROY = (
    "choose another target, or set destroy_existing_data: true to overwrite it (with --ssh or a "
    "host list, --destroy-existing-data)"
)
# What another worker runs on a shared target.
_OUR_PROGRAMS = re.compile(r"fio.*|dd|wipefs|filefrag|blkdiscard|fallocate")


def write_refusal(
    target: Target, seen: Observations, machine: Observations, foreign_byte: int | None
) -> str | None:
    """The first reason not to write. Only the last kind can be lifted by the workers file.

    `foreign_byte` is where a sample found data that iofleet can't account for.
    """
    reasons = [
        *_lasting_uses(target.path, seen, machine),
        *passing_uses(target, seen, machine),
        *([] if target.shared else _other_loops(target.path, seen, machine)),
        *_obstacles(target.path, seen, machine),
        *(
            []
            if target.destroy_existing_data
            else _existing_data(target.path, seen, machine, foreign_byte)
        ),
    ]
    return reasons[0] if reasons else None


def foreign_data(path: str, at: int) -> str:
    return f"{path} holds data that is not iofleet's (at byte {at:,}); {DESTROY}"


def lacking_tools(path: str, machine: Observations) -> str | None:
    lacking = [tool for tool in GUARD_TOOLS if tool in machine.every("lacks")]
    if not lacking:
        return None
    return (
        f"{path} can't be checked for existing data without {' and '.join(lacking)}; install "
        "util-linux and coreutils on the worker"
    )


def passing_uses(target: Target, seen: Observations, machine: Observations) -> list[str]:
    """Uses that may be udev's, or another worker's check, and gone at the next inspection."""
    path = target.path
    if any(_lasting_uses(path, seen, machine)):
        return []
    neighbours = _neighbours(path, seen, machine)
    uses = [
        f"{subject} is held open by process {pid} ({command}); stop that, or choose another target"
        for node, subject in (neighbours | _family(path, seen)).items()
        for pid, _, command in (each.partition(" ") for each in machine.about("open", node))
        if not (target.shared and _OUR_PROGRAMS.fullmatch(command))
    ]
    uses += [
        f"{neighbours[node]} is in use, says the kernel; release it, or choose another target"
        for node, other in seen.others.items()
        if node in neighbours and (other.text("claim") or "").endswith(_BUSY)
    ]
    if (seen.text("claim") or "").endswith(_BUSY):
        uses.append(
            f"{path} is in use, says the kernel: it or a partition may be mounted in a container, "
            "or belong to a btrfs, ZFS or RAID volume; release it, or choose another target"
        )
    return uses


def _family(path: str, seen: Observations) -> dict[str, str]:
    """The nodes whose use is a use of the target, each as the subject of a sentence."""
    family = {seen.text("node") or "unknown": path}
    for node, relation, name in _relatives(seen):
        if relation == "partition":
            family[node] = f"{path} has a partition, {name}, that"
        elif relation == "disk":
            family[node] = f"{path} is part of {name}, which"
    for node, _, name in (each.partition(" ") for each in seen.every("pass_through")):
        family[node] = f"{path} is also {name}, which"
    return family


def _backings(seen: Observations, machine: Observations) -> dict[str, str]:
    """By node, the names of what backs each loop device beneath the target, and of all below."""
    layers = layers_of(machine)
    found = {}
    for layer, _ in descend(Place(seen.text("node") or "", 0, 0), layers):
        if layer.kind == "loop" or (layer.kind == "partition" and layer.upper in found):
            found[layer.lower] = layer.lower_name
    return found


def _neighbours(path: str, seen: Observations, machine: Observations) -> dict[str, str]:
    """Like `_family`, for what reaches the same bytes by way of a loop device.

    The kernel keeps the users of a disk apart, but not those of a loop device's backing.
    """
    found = {
        node: f"{path} lies on {name}, which" for node, name in _backings(seen, machine).items()
    }
    for loop, other in beside(
        seen.text("node") or "", seen.number("size") or 0, layers_of(machine)
    ):
        found[other.upper] = (
            f"{path} shares bytes of {loop.lower_name} with {other.upper_name}, which"
        )
    return found


def _other_loops(path: str, seen: Observations, machine: Observations) -> Iterator[str]:
    for loop, other in beside(
        seen.text("node") or "", seen.number("size") or 0, layers_of(machine)
    ):
        if other.kind == "loop":
            yield (
                f"{path} shares bytes of {loop.lower_name} with {other.upper_name}; detach that, "
                "or if workers are to write through both, set shared: true on each"
            )


def _relatives(seen: Observations) -> list[list[str]]:
    return [fields for fields in map(str.split, seen.every("relative")) if len(fields) == 3]


def _lasting_uses(path: str, seen: Observations, machine: Observations) -> Iterator[str]:
    other = "or choose another target"
    family, layers = _family(path, seen), layers_of(machine)
    for node, subject in (_neighbours(path, seen, machine) | family).items():
        for point in machine.about("mount", node):
            yield f"{subject} is mounted on {point}; unmount it, {other}"
        if node in machine.every("swap"):
            yield f"{subject} is in use as swap; run swapoff, {other}"
        above = [layer for layer in layers if layer.lower == node]
        volumes = [each.upper_name for each in above if each.kind == "member"]
        for holder in seen.about("holder", node) if node in family else volumes:
            yield f"{subject} is held by {holder} (RAID, LVM or the like); take that down, {other}"
        for loop in (each.upper_name for each in above if each.kind == "loop" and node in family):
            yield f"{subject} backs the loop device {loop}; detach that, {other}"


def _obstacles(path: str, seen: Observations, machine: Observations) -> Iterator[str]:
    """What keeps a check from running, or the write from working."""
    block = seen.text("kind") == "block"
    sight = machine.text("sight")
    if lacking := lacking_tools(path, machine):
        yield lacking
    if block and seen.text("read_only") != "0":
        yield f"{path} is a read-only device; make it writable, or remove writable: true"
    if seen.text("zoned") == "host-managed":
        yield (
            f"{path} is a host-managed zoned device, which takes no random write and no overwrite "
            "without a zone reset; remove writable: true to only read it, or use another device"
        )
    if block and sight == "container":
        yield (
            f"{path} may be open in a process outside this container, which can't be seen; give "
            "the container the host's process ids (--pid=host, or hostPID: true)"
        )
    if block and sight == "denied":
        yield (
            f"{path} may be open in another user's process, which can't be seen; run the worker "
            "as root, with CAP_SYS_PTRACE (with --ssh, add --sudo)"
        )
    if sight not in ("full", "container", "denied") or not seen.text("node"):
        yield f"{path} can't be checked for other users; mount /proc on the worker"
    if seen.text("may_write") != "yes":
        yield f"{path} is not writable for the worker's user; change its permissions or its mount"
    if seen.text("probed") != "yes":
        yield f"{path} can't be checked for existing data; see why `wipefs {path}` fails"
    sampled = block or (seen.text("ours") and not seen.text("untouched"))
    if sampled and not seen.text("sectors_sampled"):
        yield f"{path} can't be checked for existing data; see why `dd if={path}` fails"
    if block and (seen.text("claim") != "free" or not _relatives(seen)):
        why = seen.text("claim") or "no answer"
        yield f"{path} can't be opened exclusively ({why}); run the worker as root"


def _existing_data(
    path: str, seen: Observations, machine: Observations, foreign_byte: int | None
) -> Iterator[str]:
    if real := _signatures(seen):
        yield f"{path} holds data (signature: {real}); {DESTROY}"
    for node, name in _backings(seen, machine).items():
        if real := _signatures(seen.others.get(node, Observations())):
            yield f"{path} is a part of {name}, which holds data (signature: {real}); {DESTROY}"
    partitions = [name for _, relation, name in _relatives(seen) if relation == "partition"]
    if partitions:
        yield f"{path} has partitions ({', '.join(partitions)}); {DESTROY}"
    if seen.text("kind") == "block":
        if foreign_byte is not None:
            yield foreign_data(path, foreign_byte)
    elif seen.text("reused") or foreign_byte is not None:
        yield (
            f"{path} was iofleet's scratch file, but something else has changed it; delete it to "
            f"have it made again, {DESTROY}"
        )
    elif not seen.text("ours"):
        yield f"{path} is an existing file that iofleet didn't make; {DESTROY}"


def _signatures(seen: Observations) -> str:
    kinds = [each.partition(" ") for each in seen.every("signature")]
    return ", ".join(sorted({kind for kind, _, zeros in kinds if not _is_noise(kind, zeros)}))


def _is_noise(kind: str, zeros: str) -> bool:
    return kind in _WEAK_SIGNATURES and is_count(zeros) and int(zeros) <= _MOST_ZEROS_IN_NOISE
