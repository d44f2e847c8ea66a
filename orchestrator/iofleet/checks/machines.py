"""Hosts as machines: agents on one kernel see the same drives, CPUs and NICs, which count once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.checks.evidence import HostEvidence
from iofleet.checks.loads import WorkerLoad
from iofleet.checks.usage import Cpu, Rates, Usage, covers, usage_of
from iofleet.model.grouping import grouped
from iofleet.model.step import Window
from iofleet_agent.contract.hosts import DriveFacts, HostFacts

_TRACE = 0.05


@dataclass(frozen=True)
class MeasuredDrive:
    # The agent whose counters are used for it.
    host: HostEvidence
    machine: str
    facts: DriveFacts
    # None if its counters have a gap.
    rates: Rates | None

    @property
    def name(self) -> str:
        return f"{self.host.name} {self.facts.name}"


def by_agent(drives: Sequence[MeasuredDrive]) -> list[tuple[HostEvidence, set[str]]]:
    """Each agent, and the drives for which its counters are used."""
    agents = grouped(drives, lambda drive: drive.host.name).values()
    return [(own[0].host, {drive.facts.name for drive in own}) for own in agents]


@dataclass(frozen=True)
class Machine:
    name: str
    # None if it sent none.
    facts: HostFacts | None
    # The workers that its agents drive.
    loads: list[WorkerLoad]
    drives: list[MeasuredDrive]
    # Why `drives` may not be all of them.
    problem: str | None
    # What its NICs can carry each way; None unless the speed of each is known.
    network_bytes_per_s: float | None
    # Received and sent.
    nic_bytes_per_s: tuple[float, float] | None
    cpu: Cpu | None
    # The storage software's CPUs and bytes of memory.
    software: tuple[float, float] | None

    @property
    def diskless(self) -> bool:
        return not self.drives and not self.problem

    @property
    def bypasses_nics(self) -> bool:
        """Whether they carried next to none of its load, as with Fibre Channel or a cache."""
        asked = sum(load.rates.bytes for load in self.loads if not load.null)
        return self.nic_bytes_per_s is not None and sum(self.nic_bytes_per_s) < _TRACE * asked

    @property
    def cpus(self) -> int | None:
        return self.cpu.cpus if self.cpu else self.facts.cpus if self.facts else None

    @property
    def memory_bytes(self) -> int | None:
        known = [self.facts.memory_bytes] if self.facts else []
        known += [load.facts.memory_bytes for load in self.loads if self.runs(load)]
        return next(filter(None, known), None)

    def runs(self, load: WorkerLoad) -> bool:
        """Whether the worker's fio is known to be on this very kernel."""
        kernel = self.facts.machine if self.facts else None
        return load.facts.server is None or (kernel is not None and load.facts.machine == kernel)


def machines_of(
    hosts: Sequence[HostEvidence], loads: Sequence[WorkerLoad], span: Window, outer: Window
) -> list[Machine]:
    """Rates are over `span`. A drive has them only if its agent's samples cover `outer`."""
    unheard = {load.host for load in loads} - {host.name for host in hosts}
    hosts = [*hosts, *(HostEvidence(name, None, []) for name in sorted(unheard))]
    kernels = {host.name: (host.facts and host.facts.machine) or host.name for host in hosts}
    agents = grouped(hosts, lambda host: kernels[host.name])
    driven = grouped(loads, lambda load: kernels[load.host])
    return [_machine(own, driven.get(kernel, []), span, outer) for kernel, own in agents.items()]


def _machine(
    hosts: Sequence[HostEvidence], loads: list[WorkerLoad], span: Window, outer: Window
) -> Machine:
    name = hosts[0].name
    usages = {host.name: usage for host in hosts if (usage := usage_of(host.samples, span))}
    facts = [host.facts for host in hosts if host.facts]
    speeds = {nic.name: nic.bits_per_s or 0 for each in facts for nic in each.nics}
    nics = {nic: flow for usage in usages.values() for nic, flow in usage.nics.items()}
    processes = {key: use for usage in usages.values() for key, use in usage.processes.items()}
    return Machine(
        name,
        facts[0] if facts else None,
        loads,
        _drives(name, hosts, usages, outer),
        next(filter(None, map(_problem, hosts)), None),
        sum(speeds.values()) / 8 if speeds and all(speeds.values()) else None,
        _sums(list(nics.values())) if nics and nics.keys() >= speeds.keys() else None,
        next((usage.cpu for usage in usages.values() if usage.cpu), None),
        _sums(list(processes.values())) if processes else None,
    )


def _sums(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return sum(first for first, _ in pairs), sum(second for _, second in pairs)


def _problem(host: HostEvidence) -> str | None:
    if host.facts is None:
        return f"{host.name} sent no counters; check that its agent is online"
    return host.facts.drives_problem and f"{host.name}: {host.facts.drives_problem.rstrip('.')}"


def _drives(
    machine: str, hosts: Sequence[HostEvidence], usages: dict[str, Usage], outer: Window
) -> list[MeasuredDrive]:
    seen: dict[str, list[MeasuredDrive]] = {}
    for host in hosts:
        whole = host.name in usages and covers(host.samples, outer)
        for facts in host.facts.drives if host.facts else []:
            rates = usages[host.name].drives.get(facts.name) if whole else None
            seen.setdefault(facts.name, []).append(MeasuredDrive(host, machine, facts, rates))
    return [
        max(views, key=lambda drive: (drive.rates is not None, drive.facts.listed))
        for views in seen.values()
    ]
