"""The guard for SPDK's targets. The kernel has no device for them, so little can be seen."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path

from iofleet_agent.config import Namespace, Spdk, Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.contract.spdk_options import SPDK_PERF
from iofleet_agent.guard import fio_probe, topology
from iofleet_agent.guard.inspection import TargetState, unexamined
from iofleet_agent.guard.ledger import Ledger, LedgerError
from iofleet_agent.guard.observations import observe
from iofleet_agent.host.files import text

# In the data folder: the serial of each drive that the tuning playbook bound, by PCI address.
SERIALS_FILE = "vfio.json"
PCI_DEVICES = Path("/sys/bus/pci/devices")
_USER_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio")
_NVME_CLASS = "0x010802"


def installation_problem(spdk: Spdk) -> str | None:
    needs = {spdk.path: os.X_OK if spdk.engine == SPDK_PERF else os.R_OK}
    if spdk.json_config:
        needs[spdk.json_config] = os.R_OK
    for path, access in needs.items():
        if not (Path(path).is_file() and os.access(path, access)):
            use = "run" if access == os.X_OK else "read"
            return f"the agent can't {use} {path}; correct `spdk` in the host's workers file"
    return None


def inspect_worker(worker: Worker, spdk: Spdk, ledger: Ledger, data_dir: Path) -> WorkerFacts:
    """It doesn't start SPDK: attaching to a controller resets it."""
    facts = replace(unexamined(worker), spdk=spdk.engine)
    try:
        if spdk.engine != SPDK_PERF:
            facts = replace(facts, fio_version=fio_probe.probe_fio(worker).fio_version)
        machine = observe(worker, [], thorough=True).machine
    except IofleetError as problem:
        return replace(facts, problem=str(problem))
    cores, memory_kib = topology.cores(machine), machine.number("memory_kib")
    return replace(
        facts,
        targets=[_with_record(worker, spdk, each, ledger, data_dir) for each in worker.targets],
        cpus=len(cores) or None,
        memory_bytes=memory_kib and memory_kib * 1024,
        engines=[spdk.engine],
        problem=installation_problem(spdk),
        cores=cores,
        machine=machine.text("boot_id") or None,
    )


def describe(target: Target, data_dir: Path) -> TargetFacts:
    namespace = target.namespace
    assert namespace is not None
    facts = TargetFacts(
        target.path,
        target.writable,
        "spdk",
        size_bytes=target.size_bytes,
        sector_bytes=namespace.sector_bytes,
        numa_node=namespace.numa_node,
    )
    if target.writable and not target.destroy_existing_data:
        facts = replace(facts, write_refusal=f"{target.path} needs destroy_existing_data: true")
    if namespace.transport != "pcie":
        return facts
    if target.writable and target.serial is None:
        unpinned = f"{target.path} may be another drive after a reboot; add its serial to write"
        facts = replace(facts, write_refusal=facts.write_refusal or unpinned)
    serial = _recorded_serial(namespace.address, data_dir)
    node = text(PCI_DEVICES / namespace.address / "numa_node") or ""
    return replace(
        facts,
        identity=serial,
        numa_node=int(node) if node.isdecimal() else None,
        problem=_binding_problem(namespace) or _serial_problem(target, serial, data_dir),
    )


def fingerprint(spdk: Spdk, target: Target, data_dir: Path) -> str:
    """What must stay the same, beside its name, for a fill in the ledger to count."""
    if spdk.json_config:
        # That file says what a bdev's name stands for.
        return hashlib.sha256((text(Path(spdk.json_config)) or "").encode()).hexdigest()
    # perf goes over the whole namespace, of which a plugin may have filled only a part.
    return f"{describe(target, data_dir).identity or target.path}, {spdk.engine}"


def _with_record(
    worker: Worker, spdk: Spdk, target: Target, ledger: Ledger, data_dir: Path
) -> TargetFacts:
    facts = describe(target, data_dir)
    try:
        entry = ledger.entry(worker.name, target.path)
    except LedgerError as problem:
        return replace(facts, write_refusal=facts.write_refusal or str(problem))
    same = entry.fingerprint == fingerprint(spdk, target, data_dir)
    return replace(facts, filled=same and entry.filled_bytes >= (target.size_bytes or 1))


def as_stated(target: Target, data_dir: Path) -> TargetState:
    """With its owner's word for its size."""
    return TargetState(describe(target, data_dir), target.size_bytes or 0, "", "")


def _binding_problem(namespace: Namespace) -> str | None:
    address, folder = namespace.address, PCI_DEVICES / namespace.address
    if text(folder / "class") != _NVME_CLASS:
        return f"there is no NVMe drive at {address}; see `lspci -D`, and correct the workers file"
    driver = (folder / "driver").resolve().name if (folder / "driver").exists() else None
    if driver in _USER_DRIVERS:
        return None
    state = f"is held by the kernel's {driver} driver" if driver else "has no driver"
    return (
        f"the drive at {address} {state}, and the agent never rebinds one; if nothing uses it, "
        "bind it to vfio-pci with the tuning playbook"
    )


def _recorded_serial(address: str, data_dir: Path) -> str | None:
    try:
        serials = json.loads((data_dir / SERIALS_FILE).read_bytes())
    except (OSError, ValueError):
        return None
    serial = serials.get(address) if isinstance(serials, dict) else None
    return serial.strip() if isinstance(serial, str) else None


def _serial_problem(target: Target, recorded: str | None, data_dir: Path) -> str | None:
    if target.serial in (None, recorded):
        return None
    if recorded is None:
        return (
            f"the serial of {target.path} can't be checked, as {data_dir / SERIALS_FILE} doesn't "
            "give it; bind the drive with the tuning playbook, which writes that file"
        )
    return (
        f'{target.path} is the drive "{recorded}", not "{target.serial}"; correct its address or '
        "its serial in the workers file"
    )
