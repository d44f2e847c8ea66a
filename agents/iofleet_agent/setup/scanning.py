"""Reads drives in full before they are given up, and remembers those that need no second read."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.guard.local_devices import device_states
from iofleet_agent.guard.refusals import DESTROY
from iofleet_agent.host.files import text
from iofleet_agent.host.inventory import Disk
from iofleet_agent.scan import run_scan
from iofleet_agent.setup.plan import HostChange, read_record
from iofleet_agent.state_folder import write_record

# The drives of a raw stack. Those of an array carry its UUID.
RAW = "var/lib/iofleet/raw-drives.json"
# The drives that have left a stack, each with the kernel's count of writes, which a reboot resets.
RELEASED = "run/iofleet-released-drives.json"


def scan_first(
    root: Path, disks: Sequence[Disk], variable: str, check_again: Callable[[], object]
) -> list[HostChange]:
    """The scan that must come before all other changes, unless these drives are still iofleet's."""
    raw, released = _raw(root), _released(root)
    paths = [
        disk.path
        for disk in disks
        if _name(disk) not in raw and released.get(_name(disk), "") != _writes(disk)
    ]
    what = f"scan {', '.join(paths)} for data"
    return [HostChange(what, partial(_scan, paths, variable, check_again))] if paths else []


def record_raw(root: Path, chosen: Sequence[Disk], disks: Sequence[Disk]) -> list[HostChange]:
    """Makes `chosen` the raw stack's drives. `disks` are all of the host's."""
    before, names = _raw(root), sorted(map(_name, chosen))
    if before == names:
        return []

    def record() -> None:
        release(root, [disk for disk in disks if _name(disk) in before and disk not in chosen])
        if names:
            write_record(root / RAW, names)
        else:
            (root / RAW).unlink()

    return [HostChange("record the raw drives" if names else "release the raw drives", record)]


def release(root: Path, disks: Sequence[Disk]) -> None:
    """What a stack leaves on its drives is nobody's data, until something writes to them."""
    if counts := {_name(disk): count for disk in disks if (count := _writes(disk))}:
        write_record(root / RELEASED, _released(root) | counts)


def _scan(paths: Sequence[str], variable: str, check_again: Callable[[], object]) -> None:
    outcome = run_scan(
        Worker("local", ()),
        Assignment(0, "local", "scan", start_by_at=float("inf")),
        device_states(paths),
        Hooks(time.monotonic, lambda sample: None, threading.Event()),
    )
    if outcome.status != "finished":
        advice = f"choose another drive, or set {variable} (--destroy-existing-data)"
        raise InputError((outcome.error or "the scan broke off").replace(DESTROY, advice))
    # It may have taken hours, and nothing held the drives meanwhile.
    check_again()


def _name(disk: Disk) -> str:
    return f"{disk.serial} {disk.wwid}"


def _writes(disk: Disk) -> str | None:
    """Changes when the drive is written or attached anew. None if the kernel doesn't count."""
    counts = (text(disk.folder / "stat") or "").split()
    if len(counts) < 7 or text(disk.folder / "queue/iostats") != "1":
        return None
    return f"{disk.name} {text(disk.folder / 'diskseq')} {counts[6]}"


def _raw(root: Path) -> list[str]:
    return read_record(root / RAW, sorted) or []


def _released(root: Path) -> dict[str, str]:
    return read_record(root / RELEASED, dict) or {}
