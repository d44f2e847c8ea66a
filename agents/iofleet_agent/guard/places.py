"""Names for a target's bytes that other workers would give them too. No I/O here."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from iofleet_agent.contract.messages import WORLD_WIDE, Place
from iofleet_agent.guard.layers import descend, layers_of
from iofleet_agent.guard.observations import Observations

# NFS, CephFS, SMB (twice), Lustre, GPFS, BeeGFS, GFS2, OCFS2, 9p and FUSE, by statfs's magic.
_SEEN_FROM_MANY_MACHINES = frozenset(
    {"6969", "c36400", "ff534d42", "fe534d42", "bd00bd0", "47504653", "19830326", "1161970"}
    | {"7461636f", "1021997", "65735546"}
)
# SERVER:/EXPORT or //SERVER/SHARE. Each machine has a loopback server of its own.
_EXPORT = re.compile(r"(?!(//)?(localhost|127\.|\[::1\]))([^/]+:/|//)")
# multipath names a volume by the WWID of its paths, with a digit for the WWID's type.
_MULTIPATH = {"mpath-3": "naa.", "mpath-2": "eui.", "mpath-eui.": "eui.", "mpath-uuid.": "uuid."}


def places(seen: Observations, machine: Observations, size: int) -> list[Place]:
    """Of the first `size` bytes of a target."""
    node = seen.text("node") or seen.text("future_node")
    if not node:
        return []
    own = Place(node, 0, size)
    beneath = list(descend(own, layers_of(machine)))
    boot = machine.text("boot_id")
    found = [own, *(place for _, place in beneath)]
    # Only the lowest count: a loop device's number soon stands for another file.
    uppers = {layer.upper for layer, _ in beneath if layer.kind != "member"}
    local = [replace(p, name=f"{boot}/{p.name}") for p in found if boot and p.name not in uppers]
    on_disk = beneath[0][1] if beneath and beneath[0][0].kind == "partition" else own
    return [*_across_machines(seen, own, on_disk), *local]


def file_system(seen: Observations, machine: Observations) -> str | None:
    source = seen.text("source") or ""
    if _EXPORT.match(source):
        return source
    # The subvolumes of btrfs have numbers of their own, but one device and one free space.
    name = source if source.startswith("/dev/") else seen.text("file_system")
    return name and f"{machine.text('boot_id')}/{name}"


def _across_machines(seen: Observations, own: Place, on_disk: Place) -> Iterator[Place]:
    identity = next(iter(seen.every("identity")), "")
    for prefix, kind in _MULTIPATH.items():
        if identity.startswith(prefix):
            identity = kind + identity.removeprefix(prefix)
    if identity.startswith(WORLD_WIDE):
        yield replace(on_disk, name=identity)
    elif identity and seen.text("beginning"):
        # Many VMs give their disks the same serial, so the data must be the same too.
        yield replace(on_disk, name=f"{identity}/{seen.text('beginning')}")
    source = seen.text("source") or ""
    if _EXPORT.match(source):
        yield replace(own, name=posixpath.normpath(f"{source}/{seen.text('within')}"))
    # A server may go by several names, and a cluster file system by none.
    if seen.text("file_system_magic") in _SEEN_FROM_MANY_MACHINES and seen.text("modified"):
        yield replace(own, name=f"{own.name.rpartition(':')[2]}/{seen.text('modified')}")
