"""`iofleet agent tune`: sets what is asked for, and puts back whatever no longer is."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

from iofleet_agent.config import Target
from iofleet_agent.contract.errors import InputError
from iofleet_agent.host.drives import hidden_paths
from iofleet_agent.host.files import chosen, text
from iofleet_agent.host.inventory import Disk, find_all, list_disks
from iofleet_agent.setup import scanning, vfio
from iofleet_agent.setup.plan import (
    HostChange,
    SetupError,
    SetupPlan,
    read_record,
    require_confirmation,
    require_overwritable,
)
from iofleet_agent.state_folder import write_record

# A reboot undoes all tuning and may renumber PCI addresses, so the records must not outlast it.
RECORD = "run/iofleet-tuning/record.json"
BOUND = "run/iofleet-tuning/vfio.json"
BOUND_LINK = "var/lib/iofleet/vfio.json"
HUGE_PAGES = "sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"


@dataclass(frozen=True)
class TuningRequest:
    governor: str | None = None
    scheduler: str | None = None
    scheduler_serials: Sequence[str] = ()
    huge_pages: int = 0
    vfio_serials: Sequence[str] = ()
    confirmed: Sequence[str] = ()
    destroy_existing_data: bool = False


@dataclass
class _TuningRecord:
    # By file of sysfs, its value before the first change.
    earlier: dict[str, str] = field(default_factory=dict)
    # Serials by PCI address.
    bound: dict[str, str] = field(default_factory=dict)


def plan_tuning(root: Path, request: TuningRequest) -> SetupPlan:
    record = read_record(root / RECORD, lambda fields: _TuningRecord(**fields)) or _TuningRecord()
    disks = list_disks(root)
    wanted = _governors(root, request) | _schedulers(root, request, disks)
    if request.huge_pages:
        file = root / HUGE_PAGES
        if not file.exists():
            raise InputError("this kernel has no huge pages of 2 MiB; leave them out")
        # Those that were there may be meant for virtual machines.
        before = int(record.earlier.get(str(file)) or chosen(file) or 0)
        wanted[file] = str(max(request.huge_pages, before))
    changes = [
        HostChange(f"put {file} back to {value}", partial(_restore, root, record, Path(file)))
        for file, value in record.earlier.items()
        if Path(file) not in wanted
    ]
    changes += [
        HostChange(f"set {file} to {value}", partial(_set, root, record, file, value))
        for file, value in wanted.items()
        if chosen(file) != value
    ]
    scan, bindings = _bindings(root, request, record, disks)
    notes = []
    if request.governor and not _policies(root):
        notes.append("the governor was not set: this machine doesn't control its CPUs' frequency")
    return SetupPlan([*scan, *changes, *bindings], report={"notes": notes})


def _policies(root: Path) -> list[Path]:
    """Those of offline CPUs can't be read."""
    files = root.glob("sys/devices/system/cpu/cpufreq/policy*/scaling_governor")
    return sorted(file for file in files if text(file))


def _governors(root: Path, request: TuningRequest) -> dict[Path, str]:
    if not request.governor:
        return {}
    for file in _policies(root):
        _require_offered(
            "governor", request.governor, file.with_name("scaling_available_governors")
        )
    return dict.fromkeys(_policies(root), request.governor)


def _schedulers(root: Path, request: TuningRequest, disks: Sequence[Disk]) -> dict[Path, str]:
    if not request.scheduler:
        return {}
    if not request.scheduler_serials:
        raise InputError(
            "a scheduler needs drives; list their serials in iofleet_tune_scheduler_drives "
            "(--scheduler-serial)"
        )
    if both := sorted(set(request.scheduler_serials) & set(request.vfio_serials)):
        raise InputError(f"{both[0]} can't have a scheduler under vfio-pci; choose one of the two")
    files = [
        route / "queue/scheduler"
        for serial in request.scheduler_serials
        for disk in find_all(serial, disks)
        for route in hidden_paths(root, disk.folder) or [disk.folder]
    ]
    for file in files:
        _require_offered("scheduler", request.scheduler, file)
    return dict.fromkeys(files, request.scheduler)


def _require_offered(what: str, value: str, file: Path) -> None:
    offered = re.findall(r"[\w-]+", text(file) or "")
    if value not in offered:
        raise InputError(f'{file} has no {what} "{value}"; use {" or ".join(offered) or "none"}')


def _bindings(
    root: Path, request: TuningRequest, record: _TuningRecord, disks: Sequence[Disk]
) -> tuple[list[HostChange], list[HostChange]]:
    """The scan, which comes before any change, and the changes of driver."""
    require_confirmation(request.vfio_serials, request.confirmed, "iofleet_tune_destroy_data_on")
    changes, kept, targets, unread = [], set(), [], []
    for address, serial in record.bound.items():
        if serial in request.vfio_serials and vfio.driver_of(root, address) == vfio.DRIVER:
            kept.add(serial)
        else:
            vfio.require_idle(root, address, serial)
            what = f"give {serial} at {address} back to the kernel"
            changes.append(HostChange(what, partial(_release, root, record, address)))
    for serial in dict.fromkeys(request.vfio_serials):
        if serial not in kept:
            address, namespaces = vfio.controller(root, serial, disks)
            destroy = request.destroy_existing_data
            targets += [Target(disk.path, True, None, destroy, serial) for disk in namespaces]
            unread += [disk for disk in namespaces if not destroy]
            what = f"bind {serial} at {address} to {vfio.DRIVER}"
            changes.append(HostChange(what, partial(_bind, root, record, address, serial)))
    check = partial(require_overwritable, targets)
    check()
    return scanning.scan_first(root, unread, "iofleet_tune_destroy_existing_data", check), changes


def _set(root: Path, record: _TuningRecord, file: Path, value: str) -> None:
    record.earlier.setdefault(str(file), chosen(file) or "")
    _save(root, record)
    file.write_text(value)
    if chosen(file) != value:
        raise SetupError(f"{file} is {chosen(file)}, not {value}; ask for less, or reboot first")


def _restore(root: Path, record: _TuningRecord, file: Path) -> None:
    if file.exists():
        file.write_text(record.earlier[str(file)])
    del record.earlier[str(file)]
    _save(root, record)


def _bind(root: Path, record: _TuningRecord, address: str, serial: str) -> None:
    record.bound[address] = serial
    _save(root, record)
    try:
        vfio.bind(root, address)
    except (SetupError, OSError):
        _release(root, record, address)
        raise


def _release(root: Path, record: _TuningRecord, address: str) -> None:
    # If the kernel has it again, it may be mounted by now.
    if (root / "sys/bus/pci/devices" / address).exists() and vfio.driver_of(
        root, address
    ) != "nvme":
        vfio.release(root, address, record.bound[address])
    del record.bound[address]
    _save(root, record)


def _save(root: Path, record: _TuningRecord) -> None:
    write_record(root / RECORD, asdict(record))
    link = root / BOUND_LINK
    link.unlink(missing_ok=True)
    if record.bound:
        write_record(root / BOUND, record.bound)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(root / BOUND)
        return
    (root / BOUND).unlink(missing_ok=True)
    if not record.earlier:
        (root / RECORD).unlink()
        (root / RECORD).parent.rmdir()
