"""From a job to the command line of one spdk_nvme_perf. No I/O here."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet_agent.config import Namespace, Spdk, Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.contract.options import MIXED_PATTERNS, job_line
from iofleet_agent.contract.spdk_options import unsupported


@dataclass(frozen=True)
class Command:
    arguments: list[str]
    namespaces: list[Namespace]
    cpus: list[int]
    block_bytes: int
    warmup_s: int
    duration_s: int


def commands_for(worker: Worker, assignment: Assignment) -> list[Command]:
    """Raises InputError unless perf can do exactly what is asked."""
    if not assignment.jobs or assignment.duration_s < 1 or assignment.warmup_s < 0:
        raise InputError("the load has no jobs or no duration; give it both")
    assert worker.spdk is not None
    return [_command(worker, worker.spdk, job, assignment) for job in assignment.jobs]


def _command(worker: Worker, spdk: Spdk, job: Job, assignment: Assignment) -> Command:
    # The planner states the process's cores, and how many queues they and the drives make.
    load = {k: v for k, v in job.options.items() if k not in ("cpus_allowed", "numjobs")}
    if names := list(unsupported(spdk.engine, load)):
        raise InputError(f"spdk_nvme_perf can't do {', '.join(names)}; remove that")
    plain = {name: job_line(name, value).partition("=")[2] for name, value in job.options.items()}
    offered = {target.path: target.namespace for target in worker.targets if target.namespace}
    namespaces = [offered[path] for path in job.targets]
    # Without -r, perf takes every drive that it can find.
    if not namespaces or not {"rw", "bs", "iodepth", "cpus_allowed"} <= set(plain):
        raise InputError("a job lacks targets, rw, bs, iodepth or cpus_allowed; give it all")
    cpus = sorted({int(cpu) for cpu in plain["cpus_allowed"].split(",")})
    arguments = [spdk.path, "-q", plain["iodepth"], "-o", plain["bs"], "-w", plain["rw"]]
    if plain["rw"] in MIXED_PATTERNS:
        arguments += ["-M", plain.get("rwmixread", "50")]
    arguments += ["-t", f"{assignment.duration_s:d}"]
    if assignment.warmup_s:
        arguments += ["-a", f"{assignment.warmup_s:d}"]
    arguments += ["-c", hex(sum(1 << cpu for cpu in cpus)), "-LL"]
    if spdk.memory_mib:
        arguments += ["-s", f"{spdk.memory_mib:d}"]
    if spdk.no_huge:
        arguments.append("--no-huge")
    for namespace in namespaces:
        if namespace.transport == "pcie":
            arguments += ["-b", namespace.address]
        arguments += ["-r", _transport_id(namespace)]
    return Command(
        arguments, namespaces, cpus, int(plain["bs"]), assignment.warmup_s, assignment.duration_s
    )


def _transport_id(namespace: Namespace) -> str:
    # perf takes the first "ns:" that it finds, even at the end of a domain in the subsystem's name.
    fields = {"ns": str(namespace.number), **namespace.transport_id}
    return " ".join(f"{key}:{value}" for key, value in fields.items())
