"""This machine's drives, by the names that outlast a reboot. No drive is opened."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from iofleet_agent.config import PATH_PATTERN
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.hosts import DriveFacts
from iofleet_agent.host.drive_facts import describe_drive
from iofleet_agent.host.drives import CountedDrive
from iofleet_agent.host.files import names, number, text

_NO_DRIVE = re.compile(r"(sr|fd)\d+|nvme\d+c\d+n\d+")
_BY_NUMBER = re.compile(r"wwn-|nvme-(eui|nvme|uuid)\.|scsi-[0-9]")


@dataclass(frozen=True)
class Disk:
    """A whole drive, or one namespace of an NVMe drive."""

    path: str
    # Its folder in sysfs.
    folder: Path
    serial: str | None
    wwid: str | None
    facts: DriveFacts

    @property
    def name(self) -> str:
        return self.folder.name


def list_disks(root: Path) -> list[Disk]:
    links: dict[Path, list[Path]] = {}
    for name in names(root / "dev/disk/by-id"):
        link = root / "dev/disk/by-id" / name
        if re.fullmatch(PATH_PATTERN, name):
            links.setdefault(link.resolve(), []).append(link)
    disks = []
    for name in sorted(names(root / "sys/block"), key=lambda name: (len(name), name)):
        folder, node = (root / "sys/block" / name).resolve(), root / "dev" / name
        if _NO_DRIVE.fullmatch(name) or not (folder / "device").exists():
            continue
        if number(folder / "size"):
            facts = describe_drive(root, CountedDrive(folder, (), listed=False), None)
            wwid = text(folder / "wwid") or text(folder / "device/wwid")
            path = min(links.get(node.resolve(), [node]), key=_preference)
            disks.append(Disk(str(path), folder, _tidy(facts.serial), _tidy(wwid), facts))
    return [_unmistakable(disk, disks, links) for disk in disks]


def siblings(disk: Disk, disks: Sequence[Disk]) -> list[Disk]:
    """It and the other namespaces of its drive, which share its serial."""
    return [each for each in disks if each == disk or (disk.serial and each.serial == disk.serial)]


def identity(disk: Disk, disks: Sequence[Disk]) -> str | None:
    """What a target's `serial` should be."""
    return disk.serial if disk.serial and len(siblings(disk, disks)) == 1 else disk.wwid


def find_all(serial: str, disks: Sequence[Disk]) -> list[Disk]:
    wanted = _tidy(serial)
    found = [disk for disk in disks if wanted and wanted in (disk.serial, disk.wwid)]
    if not found:
        raise InputError(
            f'no drive has the serial or WWID "{serial}"; `iofleet agent discover` lists them'
        )
    return found


def find_one(serial: str, disks: Sequence[Disk]) -> Disk:
    found = find_all(serial, disks)
    if len(found) > 1:
        choices = ", ".join(f"{disk.name} ({disk.wwid or 'no WWID'})" for disk in found)
        raise InputError(f'"{serial}" is ambiguous: it fits {choices}; name one by its WWID')
    return found[0]


def _unmistakable(disk: Disk, disks: Sequence[Disk], links: dict[Path, list[Path]]) -> Disk:
    """A link by model and serial may lead to any namespace of a drive that has several."""
    if len(siblings(disk, disks)) == 1:
        return disk
    every = links.get(Path(disk.path).resolve(), [])
    path = next((str(link) for link in every if _BY_NUMBER.match(link.name)), disk.path)
    return replace(disk, path=path)


def _preference(link: Path) -> tuple[bool, int]:
    return bool(_BY_NUMBER.match(link.name)), len(link.name)


def _tidy(name: str | None) -> str | None:
    """As the guard compares it."""
    return " ".join("".join(c if c.isprintable() else " " for c in name or "").split()) or None
