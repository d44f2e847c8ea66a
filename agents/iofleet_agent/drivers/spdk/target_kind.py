"""SPDK's targets. The kernel has no device for them, so little can be seen."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.messages import Assignment, TargetFacts, WorkerFacts
from iofleet_agent.contract.options import writes
from iofleet_agent.contract.spdk_options import SPDK_PERF
from iofleet_agent.drivers.base import Extent
from iofleet_agent.drivers.spdk.settings import (
    Namespace,
    Spdk,
    namespace_of,
    read_spdk,
    read_target,
    spdk_of,
)
from iofleet_agent.guard import fio_probe
from iofleet_agent.guard.consents import refuse
from iofleet_agent.guard.inspection import TargetState, machine_facts
from iofleet_agent.guard.ledger import LedgerError
from iofleet_agent.guard.observations import observe
from iofleet_agent.host.files import text
from iofleet_agent.targets.kind import TargetKind

# In the data folder: the serial of each drive that the tuning playbook bound, by PCI address.
SERIALS_FILE = "vfio.json"
PCI_DEVICES = Path("/sys/bus/pci/devices")
_USER_DRIVERS = ("vfio-pci", "uio_pci_generic", "igb_uio")
_NVME_CLASS = "0x010802"


class SpdkKind(TargetKind):
    read_settings = staticmethod(read_spdk)
    read = staticmethod(read_target)

    @staticmethod
    def identify(worker: Worker, target: Target) -> tuple[Hashable, str]:
        # A PCIe controller belongs to one process, and perf's tables don't tell ports apart.
        namespace = namespace_of(target)
        if namespace.transport == "pcie":
            return namespace.address, f"the drive {namespace.address}"
        return (namespace.address, namespace.nqn, namespace.number), f"the target {target.path}"

    def reachable(self, worker: Worker) -> bool:
        return _installation_problem(spdk_of(worker)) is None

    def inspect(self, worker: Worker, targets: Sequence[Target]) -> WorkerFacts:
        """It doesn't start SPDK: attaching to a controller resets it."""
        spdk = spdk_of(worker)
        version = None if spdk.engine == SPDK_PERF else fio_probe.probe_fio(worker)[0]
        facts = machine_facts(worker, observe(worker, [], thorough=True).machine)
        return replace(
            facts,
            targets=[self._state(worker, target).facts for target in targets],
            fio_version=version,
            cpus=len(facts.cores) or None,
            engines=[spdk.engine],
            problem=_installation_problem(spdk),
        )

    def guard(
        self, worker: Worker, targets: Sequence[Target], *, thorough: bool
    ) -> list[TargetState]:
        refuse([_installation_problem(spdk_of(worker))])
        return [self._state(worker, target) for target in targets]

    def check_load(self, worker: Worker, assignment: Assignment, targets: Sequence[Target]) -> None:
        """Readers are examined too: SPDK resets the controller that it attaches to."""
        problems = [each.facts.problem for each in self.guard(worker, targets, thorough=False)]
        refuse([*_job_refusals(worker, assignment), *problems])

    def extents(self, worker: Worker, states: Sequence[TargetState]) -> list[Extent]:
        """Sectors of an unknown size are taken to be of 4 KiB, which suits smaller ones too."""
        return [
            Extent(each.facts.path, each.whole_bytes, each.facts.sector_bytes or 4096, direct=True)
            for each in states
        ]

    def _state(self, worker: Worker, target: Target) -> TargetState:
        """With its owner's word for its size."""
        spdk, facts = spdk_of(worker), _describe(target, self.data_dir)
        # perf goes over the whole namespace, of which a plugin may have filled only a part.
        fingerprint = f"{facts.identity or target.path}, {spdk.engine}"
        if spdk.json_config:
            # That file says what a bdev's name stands for.
            fingerprint = hashlib.sha256((text(Path(spdk.json_config)) or "").encode()).hexdigest()
        try:
            entry = self.ledger.entry(worker.name, target.path)
            enough = entry.filled_bytes >= (target.size_bytes or 1)
            facts = replace(facts, filled=enough and entry.fingerprint == fingerprint)
        except LedgerError as problem:
            facts = replace(facts, write_refusal=facts.write_refusal or str(problem))
        return TargetState(facts, target.size_bytes or 0, fingerprint)


def _job_refusals(worker: Worker, assignment: Assignment) -> Iterator[str]:
    engine = worker.driver.engine
    for job in assignment.jobs:
        if job.options.get("ioengine") != engine:
            yield f"this worker runs only ioengine {engine}; leave ioengine out"
        elif engine != SPDK_PERF:
            if names := worker.driver.unsupported(job.options):
                yield f"SPDK's fio plugins can't do {', '.join(names)}; remove that"
            if writes(job.options) and "size" not in job.options:
                yield f"a load that writes to {', '.join(job.targets)} needs a size; give it one"


def _installation_problem(spdk: Spdk) -> str | None:
    needs = {spdk.path: os.X_OK if spdk.engine == SPDK_PERF else os.R_OK}
    if spdk.json_config:
        needs[spdk.json_config] = os.R_OK
    for path, access in needs.items():
        if not (Path(path).is_file() and os.access(path, access)):
            use = "run" if access == os.X_OK else "read"
            return f"the agent can't {use} {path}; correct `spdk` in the host's workers file"
    return None


def _describe(target: Target, data_dir: Path) -> TargetFacts:
    namespace = namespace_of(target)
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
