"""`iofleet agent guard`: whether drives may be overwritten."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import realpath
from pathlib import Path

from iofleet_agent.config import Target
from iofleet_agent.contract.errors import InputError
from iofleet_agent.guard.local_devices import write_refusals
from iofleet_agent.host.inventory import Disk, find_one, list_disks


@dataclass(frozen=True)
class CheckedDrive:
    path: str | None
    serial: str | None
    pci_address: str | None = None
    numa_node: int | None = None
    refusal: str | None = None


def check_drives(
    root: Path, serials: Sequence[str], paths: Sequence[str], *, destroy_existing_data: bool
) -> list[CheckedDrive]:
    """One for each serial and then each path, in their order."""
    disks = list_disks(root)
    drives, targets = [], []
    for serial in serials:
        try:
            disk = find_one(serial, disks)
        except InputError as problem:
            drives.append(CheckedDrive(None, serial, refusal=str(problem)))
        else:
            drives.append(_of(disk.path, disk))
            targets.append(Target(disk.path, True, None, destroy_existing_data, serial))
    by_node = {realpath(disk.path): disk for disk in disks}
    for given in paths:
        path = str(Path(given).absolute())
        drives.append(_of(path, by_node.get(realpath(path))))
        targets.append(Target(path, True, None, destroy_existing_data))
    refusals = write_refusals(targets)
    seen: set[str] = set()
    for number, drive in enumerate(drives):
        if drive.path is not None:
            twice = realpath(drive.path) in seen and f"{drive.path} is named twice; keep one"
            drives[number] = replace(drive, refusal=twice or refusals[drive.path])
            seen.add(realpath(drive.path))
    return drives


def _of(path: str, disk: Disk | None) -> CheckedDrive:
    if disk is None:
        return CheckedDrive(path, None)
    return CheckedDrive(path, disk.serial, disk.facts.pcie_address, disk.facts.numa_node)
