"""A node's own drives. A pod has no /dev of the node's, but it has its /sys/block."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from iofleet_agent.host.drives import hidden_paths
from iofleet_agent.host.files import names, text
from iofleet_agent.host.inventory import list_disks

# How claims are attached: RBD, NBD, DRBD, Portworx, iSCSI, Fibre Channel and NVMe over fabrics.
_ATTACHED = re.compile(r"/((rbd|nbd|drbd|ublkb|session)\d|pxd|rport-\d|nvme-fabrics/)")


def matching_drives(root: Path, patterns: Sequence[str]) -> list[str]:
    """A pattern fits a local drive's name or model. Only its exact name selects any other device.

    The device of a claim sees every I/O, even if a cache behind it answers, so it must not count.
    """
    chosen = set(patterns) & set(names(root / "sys/block"))
    for disk in list_disks(root):
        known_as = [disk.name, disk.facts.model or disk.name]
        fits = any(fnmatchcase(name, pattern) for name in known_as for pattern in patterns)
        if fits and not _is_attached(root, disk.folder):
            chosen.add(disk.name)
    return [f"/sys/block/{name}" for name in sorted(chosen)]


def _is_attached(root: Path, disk: Path) -> bool:
    return any(
        _ATTACHED.search(str(route).removeprefix(str(root.resolve())))
        or text(route / "device/transport") not in (None, "pcie")
        for route in (disk, *hidden_paths(root, disk))
    )
