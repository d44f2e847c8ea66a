"""`iofleet agent stack`: the way from the storage stack that a host has to the one asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from iofleet_agent.config import Target
from iofleet_agent.contract.errors import InputError
from iofleet_agent.guard.local_devices import unexplained_offsets
from iofleet_agent.host.inventory import Disk, find_one, list_disks
from iofleet_agent.setup import scanning, sectors, volume
from iofleet_agent.setup.plan import (
    HostChange,
    SetupPlan,
    is_installed,
    read_record,
    require_confirmation,
    require_overwritable,
)
from iofleet_agent.setup.volume import Volume
from iofleet_agent.state_folder import write_record

KINDS = ("raw", "raid0", "xfs", "none")
RECORD = "var/lib/iofleet/stack.json"


@dataclass(frozen=True)
class StackRequest:
    kind: str
    serials: Sequence[str]
    confirmed: Sequence[str]
    destroy_existing_data: bool
    sector_bytes: int | None
    chunk_kib: int
    file_bytes: int


@dataclass(frozen=True)
class _StackRecord:
    """Of an array, from before it is made. A raw stack leaves nothing to take down."""

    kind: str
    serials: list[str]
    chunk_kib: int
    uuid: str
    finished: bool = False


def plan_stack(root: Path, request: StackRequest) -> SetupPlan:
    disks = list_disks(root)
    chosen = _choose(request, disks)
    record: _StackRecord | None = read_record(root / RECORD, lambda fields: _StackRecord(**fields))
    earlier = record.serials if record else []
    require_confirmation([*chosen, *earlier], request.confirmed, "iofleet_stack_destroy_data_on")
    old = Volume()
    if record:
        present = [disk for disk in disks if {disk.serial, disk.wwid} & set(earlier)]
        old = volume.find(root, record.uuid, present)
    drives = list(chosen.values())
    unformatted = [d for d in drives if request.sector_bytes not in (None, d.facts.sector_bytes)]
    keep = record is not None and not unformatted and _stands(record, old, request, drives)
    check = partial(_check, root, request, chosen, old, keep=keep)
    check()
    if record and keep:
        return SetupPlan(report=_workers(request, chosen, record.uuid))
    if missing := _missing_packages(request, old, formats=bool(unformatted)):
        return SetupPlan(missing_packages=missing)

    unread = [d for d in drives if d not in old.members and not request.destroy_existing_data]
    changes = scanning.scan_first(root, unread, "iofleet_stack_destroy_existing_data", check)
    if record:
        what = f"take down the {record.kind} stack on {', '.join(earlier)}"
        changes.append(HostChange(what, partial(_take_down, root, old)))
    for serial, disk in chosen.items():
        if disk not in old.members and (
            volume.signatures(disk.path) or unexplained_offsets(disk.path)
        ):
            changes.append(
                HostChange(f"wipe the signatures of {serial}", partial(volume.blank, disk.path))
            )
        if request.sector_bytes and disk in unformatted:
            index = sectors.choose_format(disk, request.sector_bytes, drives, disks)
            what = f"format {serial} with {request.sector_bytes}-byte sectors"
            changes.append(
                HostChange(what, partial(_format, serial, disk, index, request.sector_bytes))
            )
    changes += scanning.record_raw(root, drives if request.kind == "raw" else [], disks)
    new = _StackRecord(request.kind, list(chosen), request.chunk_kib, str(uuid4()))
    if request.kind in ("raid0", "xfs"):
        what = f"make the {request.kind} stack on {', '.join(chosen)}"
        changes.append(HostChange(what, partial(_build, root, new, drives)))
    return SetupPlan(changes, report=_workers(request, chosen, new.uuid))


def _choose(request: StackRequest, disks: Sequence[Disk]) -> dict[str, Disk]:
    if request.kind == "none":
        return {}
    if not request.serials:
        raise InputError(
            "a stack needs drives; list their serials in iofleet_stack_drives (--serial)"
        )
    chosen = {serial: find_one(serial, disks) for serial in request.serials}
    if len({disk.name for disk in chosen.values()}) < len(request.serials):
        raise InputError(f"a drive is named twice among {', '.join(request.serials)}; keep one")
    return chosen


def _stands(
    record: _StackRecord, old: Volume, request: StackRequest, drives: Sequence[Disk]
) -> bool:
    return (
        record.finished
        and (record.kind, record.chunk_kib) == (request.kind, request.chunk_kib)
        and {disk.name for disk in old.members} == {disk.name for disk in drives}
        and (old.mounted if record.kind == "xfs" else old.running)
    )


def _check(
    root: Path, request: StackRequest, chosen: dict[str, Disk], old: Volume, *, keep: bool
) -> None:
    """Puts all that would be written through the guard, which overlooks only our own use."""
    destroy = request.destroy_existing_data
    targets = [Target(disk.path, True, destroy_existing_data=True) for disk in old.members]
    targets += [
        Target(disk.path, True, destroy_existing_data=destroy, serial=serial)
        for serial, disk in chosen.items()
        if disk not in old.members
    ]
    own_uses = {disk.path: old.array for disk in old.members if old.array}
    if old.running:
        targets.append(Target(old.node, True, destroy_existing_data=destroy or old.has_our_xfs))
    if old.mounted:
        own_uses[old.node] = volume.MOUNT_POINT
    require_overwritable(targets, own_uses)
    volume.require_idle(root, old)
    if not keep and not destroy and (files := volume.foreign_files(old)):
        raise InputError(
            f"iofleet didn't make {', '.join(files[:3])}; move that away, or set "
            "iofleet_stack_destroy_existing_data (--destroy-existing-data)"
        )
    if request.kind == "xfs" and not old.mounted and volume.mounted_devices(root):
        raise InputError(f"something else is mounted on {volume.MOUNT_POINT}; unmount it")


def _missing_packages(request: StackRequest, old: Volume, *, formats: bool) -> list[str]:
    needs = (
        ("mdadm", "mdadm", request.kind in ("raid0", "xfs") or old.array),
        ("xfsprogs", "mkfs.xfs", request.kind == "xfs"),
        ("nvme-cli", "nvme", formats),
    )
    return [package for package, program, needed in needs if needed and not is_installed(program)]


def _take_down(root: Path, old: Volume) -> None:
    volume.take_down(root, old)
    scanning.release(root, old.members)
    (root / RECORD).unlink()


def _format(serial: str, disk: Disk, index: int, sector_bytes: int) -> None:
    # Formats take minutes, and nvme-cli doesn't open the drive exclusively.
    require_overwritable([Target(disk.path, True, destroy_existing_data=True, serial=serial)])
    sectors.format_namespace(disk, index, sector_bytes)


def _build(root: Path, record: _StackRecord, drives: Sequence[Disk]) -> None:
    write_record(root / RECORD, asdict(record))
    volume.make_array(record.uuid, drives, record.chunk_kib)
    if record.kind == "xfs":
        volume.make_file_system(root, record.uuid)
    write_record(root / RECORD, asdict(replace(record, finished=True)))


def _workers(request: StackRequest, chosen: dict[str, Disk], uuid: str) -> dict[str, Any]:
    by_kind: dict[str, list[dict[str, Any]]] = {
        "none": [],
        "raw": [{"path": disk.path, "serial": serial} for serial, disk in chosen.items()],
        "raid0": [{"path": volume.array_path(uuid)}],
        "xfs": [
            {"path": f"{volume.FILES}/{number}.dat", "size": request.file_bytes}
            for number in range(1, len(chosen) + 1)
        ],
    }
    # The drives were scanned or their data given up, and a scan would find what is left of it.
    targets = [target | {"writable": True, "scan": False} for target in by_kind[request.kind]]
    worker = {"name": "stack", "labels": {"stack": request.kind}, "targets": targets}
    return {"workers": [worker] if targets else []}
