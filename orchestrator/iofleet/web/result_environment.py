"""What a campaign ran on, in words. Hosts that are alike are described once. No I/O."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from iofleet.analysis.back_end_series import back_ends_of, copies_of
from iofleet.model import wording
from iofleet.model.result import Environment, HostEnvironment, WorkerEnvironment
from iofleet.model.spec import System
from iofleet_agent.contract.back_ends import BackEndFacts
from iofleet_agent.contract.hosts import DriveFacts, HostFacts, NicFacts, Smart
from iofleet_agent.contract.units import format_size

Facts = tuple[tuple[str, str], ...]
_WRITE_CACHES: dict[bool | None, str] = {True: "volatile", False: "none or protected"}


@dataclass(frozen=True)
class Listing:
    """A table without the columns that are empty throughout."""

    headings: list[str]
    rows: list[list[str]]


@dataclass(frozen=True)
class EnvironmentView:
    version: str
    hosts: int
    # The names of the hosts that share each description.
    kinds: dict[Facts, list[str]]
    # Each storage system's description, and the hosts that ask such a one.
    back_ends: dict[Facts, list[str]]
    declared: Facts
    drives: Listing
    workers: Listing


def view_of(environment: Environment) -> EnvironmentView:
    kinds: dict[Facts, list[str]] = {}
    for host in sorted(environment.hosts, key=lambda host: host.name):
        if host.facts:
            kinds.setdefault(_host(host.facts), []).append(host.name)
    back_ends: dict[Facts, list[str]] = {}
    for back_end in back_ends_of((host.name, host.facts) for host in environment.hosts):
        back_ends.setdefault(_back_end(back_end.facts), []).extend(back_end.hosts)
    return EnvironmentView(
        environment.iofleet_version,
        len({worker.host for worker in environment.workers}),
        kinds,
        back_ends,
        _declared(environment.declared),
        _listing(
            _drive(host, drive)
            for host in environment.hosts
            for drive in (host.facts.drives if host.facts else [])
        ),
        _listing(map(_worker, environment.workers)),
    )


def _known(facts: dict[str, object]) -> Facts:
    unknown = (None, "", wording.NOTHING)
    return tuple((name, str(value)) for name, value in facts.items() if value not in unknown)


def _listing(described: Iterable[Facts]) -> Listing:
    rows = [dict(facts) for facts in described]
    headings = list(dict.fromkeys(name for row in rows for name in row))
    return Listing(
        headings, [[row.get(name, wording.NOTHING) for name in headings] for row in rows]
    )


def _size(size_bytes: int | None) -> str | None:
    return None if size_bytes is None else format_size(size_bytes)


def _switch(on: bool | None) -> str | None:
    return None if on is None else "on" if on else "off"


def _tally(names: Iterable[str]) -> str:
    return "; ".join(f"{number} × {name}" for name, number in Counter(names).items())


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _nic(nic: NicFacts) -> str:
    speed = f"{nic.bits_per_s / 1e9:g} Gbit/s" if nic.bits_per_s else None
    return _joined(speed, nic.driver, f"MTU {nic.mtu}" if nic.mtu else None) or nic.name


def _host(facts: HostFacts) -> Facts:
    counts = {"thread": facts.cpus, "socket": facts.sockets, "NUMA node": facts.numa_nodes}
    return _known(
        {
            "Machine": _joined(facts.product, "virtual" if facts.virtual else None),
            "BIOS": facts.bios,
            "CPU": facts.cpu_model,
            "CPUs": _joined(*(wording.count(n, noun) for noun, n in counts.items() if n)),
            "Microcode": facts.microcode,
            "Hyper-threading": _switch(facts.smt),
            "Turbo": _switch(facts.turbo),
            "Governor": facts.governor,
            "Memory": _size(facts.memory_bytes),
            "System": facts.os,
            "Kernel": facts.kernel,
            "Drives": _tally(
                _joined(d.model or ("virtual disk" if d.virtual else "drive"), _size(d.size_bytes))
                for d in facts.drives
            ),
            "Drives not seen": facts.drives_problem,
            "Network": _tally(map(_nic, facts.nics)),
            "Ports not seen": facts.nics_problem,
            "Storage software": _joined(*facts.processes),
        }
    )


def _back_end(facts: BackEndFacts) -> Facts:
    described: dict[str, object] = {
        "Kind": facts.kind,
        "Version": facts.version,
        "Pools": "; ".join(_joined(pool.name, copies_of(pool)) for pool in facts.pools),
        "Cache": _size(facts.cache_bytes),
        "Not asked": facts.problem,
    }
    return _known(described) + _known(dict(sorted(facts.settings.items())))


def _drive(host: HostEnvironment, drive: DriveFacts) -> Facts:
    before, after = drive.smart or Smart(), host.smart_after.get(drive.name, Smart())

    def change(name: str, unit: str = "") -> str:
        values = (getattr(smart, name) for smart in (before, after))
        return " → ".join(dict.fromkeys(f"{v:,}{unit}" for v in values if v is not None))

    return _known(
        {
            "Host": host.name,
            "Drive": drive.name,
            "Model": drive.model,
            "Firmware": drive.firmware,
            "Size": _size(drive.size_bytes),
            "Sector": drive.sector_bytes,
            "Write cache": _WRITE_CACHES.get(drive.volatile_cache),
            "Scheduler": drive.scheduler,
            "PCIe": drive.pcie_link,
            "NUMA node": drive.numa_node,
            "Temperature": change("temperature_c", " °C"),
            "Wear": change("percentage_used", "%"),
            "Media errors": change("media_errors"),
            "Throttled": change("throttled_s", " s"),
        }
    )


def _worker(worker: WorkerEnvironment) -> Facts:
    return _known(
        {
            "Worker": worker.name,
            "Host": worker.host,
            "fio": worker.fio_version,
            "Server": worker.server,
            "CPUs": worker.cpus,
            "Memory": _size(worker.memory_bytes),
            "Labels": _joined(*(f"{name}={value}" for name, value in worker.labels.items())),
            "Targets": "; ".join(_joined(t.path, _size(t.size_bytes)) for t in worker.targets),
        }
    )


def _declared(system: System) -> Facts:
    return _known(
        {
            "Replicas": system.replicas,
            "Erasure coding": "+".join(map(str, system.erasure_coding or ())),
            "Data reduction": "yes" if system.data_reduction else None,
            "Cache": _size(system.cache_bytes),
            "Capacity": _size(system.capacity_bytes),
            "Rated IOPS of a drive": wording.iops(system.drive_iops),
            "Rated write IOPS of a drive": wording.iops(system.drive_write_iops),
            "Rated IOPS of a controller": wording.iops(system.controller_iops),
            "Controllers": system.controllers,
            "Price": f"{system.price:,.0f} {system.currency}".strip() if system.price else None,
        }
    )
