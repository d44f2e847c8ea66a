"""Chooses the drives whose counters stand for the host, so that no I/O is counted twice."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from iofleet_agent.back_ends.kind import Discovery
from iofleet_agent.contract.back_ends import BackEndFacts
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.host.files import names, text

MAX_REASONS = 3

_FIX = (
    "list the drives that serve the I/O under `drives:` in the host's workers file, "
    "or write `drives: []` if it has none"
)
# Memory, or a volume that doesn't say what it lies on.
_NO_DRIVE = re.compile(r"(zram|ram|nullb|zd|dm-|md)\d+")


@dataclass(frozen=True)
class CountedDrive:
    # Its folder in sysfs. It may be a partition.
    folder: Path
    # The files whose sum is its I/O; none if the kernel doesn't count it.
    counters: tuple[str, ...]
    listed: bool

    @property
    def name(self) -> str:
        return self.folder.name


@dataclass(frozen=True)
class DriveChoice:
    drives: tuple[CountedDrive, ...]
    problem: str | None


def block_number(path: str) -> str | None:
    """MAJOR:MINOR, if the path leads to a block device. It is not opened."""
    # A container has a drive's folder there, but not its node.
    if Path(path).parent == Path("/sys/block"):
        return text(Path(path, "dev"))
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return _as_number(status.st_rdev) if stat.S_ISBLK(status.st_mode) else None


def choose_drives(
    root: Path,
    listed: Sequence[str] | None,
    workers: Sequence[WorkerFacts],
    number_of: Callable[[str], str | None] = block_number,
) -> DriveChoice:
    if listed is None:
        found, reasons = _behind_targets(root, workers)
        problems = [f"{_some(reasons)}; {_FIX}"] if reasons else []
    else:
        behind = {path: _behind(root, number_of(path)) for path in listed}
        found = [folder for folders in behind.values() for folder in folders]
        gone = [f"{path} is not a block device now" for path in behind if not behind[path]]
        problems = [f"{_some(gone)}; correct `drives:` in the host's workers file"] if gone else []
    drives = tuple(
        CountedDrive(folder, _counters(root, folder), listed is not None)
        for folder in sorted(set(found), key=lambda folder: folder.name)
        if folder == disk_of(folder) or disk_of(folder) not in found
    )
    if uncounted := [drive.name for drive in drives if not drive.counters]:
        problems.append(
            f"the kernel doesn't count the I/O of {_some(uncounted)}; write 1 to queue/iostats in "
            "its disk's folder of /sys/block, or list the whole disk under `drives:`"
        )
    return DriveChoice(drives, ". ".join(problems) or None)


def choose_with_back_end(
    root: Path, listed: Sequence[str] | None, workers: Sequence[WorkerFacts], found: Discovery
) -> tuple[DriveChoice, BackEndFacts]:
    """The back end's devices count as listed, unless the owner lists some. With what is watched."""
    if listed is not None or found.devices is None:
        choice = choose_drives(root, listed, workers)
    else:
        numbers = [number for devices in found.devices.values() for number in devices]
        choice = choose_drives(root, numbers, workers, lambda number: number)
        if found.facts.id is None:
            choice = replace(choice, problem=f"its back end can't name them: {found.facts.problem}")
        elif lost := [store for store, devices in found.devices.items() if not devices]:
            choice = replace(choice, problem=f"no drive can be found behind {_some(lost)}; {_FIX}")
    counted = {drive.folder for drive in choice.drives}
    watched = []
    for store, devices in (found.devices or {}).items():
        folders = [folder for number in devices for folder in _behind(root, number)]
        # Where none can be found, the owner's list is all there is to go by.
        if all({f, disk_of(f)} & counted for f in folders) if folders else listed:
            watched.append(store)
    return choice, replace(found.facts, watched=watched)


def runs_here(root: Path, worker: WorkerFacts) -> bool:
    """Whether its fio is known to be on this kernel."""
    if worker.server is None:
        return True
    machine = text(root / "proc/sys/kernel/random/boot_id")
    return machine is not None and worker.machine == machine


def disk_of(folder: Path) -> Path:
    return folder.parent if text(folder / "partition") else folder


def hidden_paths(root: Path, disk: Path) -> list[Path]:
    """Those of an NVMe multipath head: nvme0n1 has nvme0c0n1, nvme0c1n1 and so on."""
    head = re.fullmatch(r"(nvme\d+)(n\d+)", disk.name)
    if head is None:
        return []
    block, pattern = root / "sys/block", rf"{head[1]}c\d+{head[2]}"
    return [(block / name).resolve() for name in names(block) if re.fullmatch(pattern, name)]


def _behind_targets(root: Path, workers: Sequence[WorkerFacts]) -> tuple[list[Path], list[str]]:
    found: list[Path] = []
    reasons = [] if workers else ["the host has no workers whose targets would show its drives"]
    for worker in workers:
        if not runs_here(root, worker):
            where = "runs on another kernel" if worker.machine else "may run on another kernel"
            reasons.append(f"the worker {worker.name} {where}")
            continue
        for target in worker.targets:
            folders = _behind(root, device_of(worker, target))
            real = [folder for folder in folders if not _NO_DRIVE.fullmatch(disk_of(folder).name)]
            if not real or real != folders:
                reasons.append(f"no drive can be found behind {target.path} of {worker.name}")
            found += real
    return found, reasons


def device_of(worker: WorkerFacts, target: TargetFacts) -> str | None:
    if target.device is None and target.kind == "missing" and worker.server is None:
        for folder in Path(os.path.realpath(target.path)).parents:
            try:
                return _as_number(folder.stat().st_dev)
            except FileNotFoundError:
                continue
            except OSError:
                break
    return target.device


def _as_number(device: int) -> str:
    return f"{os.major(device)}:{os.minor(device)}"


def _behind(root: Path, device: str | None) -> list[Path]:
    if device is None or text(root / "sys/dev/block" / device / "dev") is None:
        return []
    return _leaves((root / "sys/dev/block" / device).resolve())


def _leaves(folder: Path) -> list[Path]:
    disk = disk_of(folder)
    # Some kernels show a multipath head's paths as its slaves.
    slaves = [] if disk.name.startswith("nvme") else names(disk / "slaves")
    below = [leaf for name in slaves for leaf in _leaves((disk / "slaves" / name).resolve())]
    return below or [folder]


def _counters(root: Path, folder: Path) -> tuple[str, ...]:
    disk = disk_of(folder)
    if _is_counted(disk):
        return (str(folder / "stat"),)
    # On older kernels a multipath head counts nothing, and its paths know no partitions.
    paths = hidden_paths(root, disk) if folder == disk else []
    return tuple(str(path / "stat") for path in paths) if all(map(_is_counted, paths)) else ()


def _is_counted(disk: Path) -> bool:
    return text(disk / "queue/iostats") != "0"


def _some(reasons: Sequence[str]) -> str:
    more = len(reasons) - MAX_REASONS
    return ", ".join(reasons[:MAX_REASONS]) + (f" (and {more} more)" if more > 0 else "")
