"""From a job to the command line of one spdk_nvme_perf. No I/O here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.contract.options import MIXED_PATTERNS, job_line
from iofleet_agent.drivers.spdk.settings import Namespace, Spdk, namespace_of, spdk_of

# How many threads, which DPDK calls lcores, SPDK is built for by default. Some builds have more.
_LCORES = 128
_FILL_BLOCK_BYTES = 128 * 1024
_FILL_DEPTH = 32
# perf needs a duration, though a fill ends with its count.
_FILL_LIMIT_S = 30 * 86400
# perf leaves out what is less than a block at a namespace's end. That is at most one part in this.
_FILL_TAIL_PARTS = 10_000


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    namespaces: list[Namespace]
    # As its tables number them.
    cores: list[int]
    block_bytes: int
    warmup_s: int = 0
    duration_s: int = 0


@dataclass(frozen=True)
class Geometry:
    size_bytes: int
    sector_bytes: int

    @property
    def block_bytes(self) -> int:
        """Those of a fill."""
        sectors = self.size_bytes // self.sector_bytes
        per_block = max(1, _FILL_BLOCK_BYTES // self.sector_bytes)
        while sectors % per_block > sectors // _FILL_TAIL_PARTS:
            per_block //= 2
        return per_block * self.sector_bytes

    @property
    def blocks(self) -> int:
        return self.size_bytes // self.block_bytes


def size_command(spdk: Spdk, namespace: Namespace, cpu: int) -> Command:
    """It does no I/O. perf gives a namespace's size only as it refuses blocks under a sector."""
    load = ["-q", "1", "-o", "4", "-w", "read", "-t", "1"]
    return _placed(spdk, load, [namespace], [cpu], block_bytes=4)


def fill_command(
    spdk: Spdk, namespaces: list[Namespace], cpus: Sequence[int], geometry: Geometry
) -> Command:
    """perf writes in order from the first block, and counts `-d` for each namespace."""
    depth = max(1, min(_FILL_DEPTH, geometry.blocks // 2))
    load = ["-q", f"{depth:d}", "-o", f"{geometry.block_bytes:d}", "-w", "write"]
    load += ["-t", f"{_FILL_LIMIT_S:d}", "-d", f"{geometry.blocks:d}"]
    return _placed(spdk, load, namespaces, cpus[:_LCORES], block_bytes=geometry.block_bytes)


def commands_for(worker: Worker, assignment: Assignment) -> list[Command]:
    """Raises InputError unless perf can do exactly what is asked."""
    if not assignment.jobs or assignment.duration_s < 1 or assignment.warmup_s < 0:
        raise InputError("the load has no jobs or no duration; give it both")
    return [_command(worker, spdk_of(worker), job, assignment) for job in assignment.jobs]


def _command(worker: Worker, spdk: Spdk, job: Job, assignment: Assignment) -> Command:
    # The planner states the process's cores, and how many queues they and the drives make.
    load = {k: v for k, v in job.options.items() if k not in ("cpus_allowed", "numjobs")}
    if names := worker.driver.unsupported(load):
        raise InputError(f"spdk_nvme_perf can't do {', '.join(names)}; remove that")
    plain = {name: job_line(name, value).partition("=")[2] for name, value in job.options.items()}
    offered = {target.path: namespace_of(target) for target in worker.targets}
    namespaces = [offered[path] for path in job.targets]
    # Without -r, perf takes every drive that it can find.
    if not namespaces or not {"rw", "bs", "iodepth", "cpus_allowed"} <= set(plain):
        raise InputError("a job lacks targets, rw, bs, iodepth or cpus_allowed; give it all")
    cpus = sorted({int(cpu) for cpu in plain["cpus_allowed"].split(",")})
    arguments = ["-q", plain["iodepth"], "-o", plain["bs"], "-w", plain["rw"]]
    if plain["rw"] in MIXED_PATTERNS:
        arguments += ["-M", plain.get("rwmixread", "50")]
    arguments += ["-t", f"{assignment.duration_s:d}"]
    if assignment.warmup_s:
        arguments += ["-a", f"{assignment.warmup_s:d}"]
    command = _placed(spdk, arguments, namespaces, cpus, block_bytes=int(plain["bs"]))
    return replace(command, warmup_s=assignment.warmup_s, duration_s=assignment.duration_s)


def _placed(
    spdk: Spdk,
    load: Sequence[str],
    namespaces: list[Namespace],
    cpus: Sequence[int],
    *,
    block_bytes: int,
) -> Command:
    choice, cores = _core_choice(cpus)
    arguments = [spdk.path, *load, "-c", choice, "-LL"]
    if spdk.memory_mib:
        arguments += ["-s", f"{spdk.memory_mib:d}"]
    if spdk.no_huge:
        arguments.append("--no-huge")
    for namespace in namespaces:
        if namespace.transport == "pcie":
            arguments += ["-b", namespace.address]
        arguments += ["-r", _transport_id(namespace)]
    return Command(arguments, namespaces, cores, block_bytes)


def _core_choice(cpus: Sequence[int]) -> tuple[str, list[int]]:
    """The value of `-c`, and the lcores that it makes. In a mask, each has its CPU's number."""
    if max(cpus) < _LCORES:
        return hex(sum(1 << cpu for cpu in cpus)), list(cpus)
    # perf has no --lcores of its own, but hands DPDK a value that begins with a dash as it is.
    pairs = ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(cpus))
    return f"--lcores={pairs}", list(range(len(cpus)))


def _transport_id(namespace: Namespace) -> str:
    # perf takes the first "ns:" that it finds, even at the end of a domain in the subsystem's name.
    fields = {"ns": str(namespace.number), **namespace.transport_id}
    return " ".join(f"{key}:{value}" for key, value in fields.items())
