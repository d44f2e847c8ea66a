"""Was fio itself, or the CPU of the machine that it ran on, the limit?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iofleet.checks.check_result import CheckResult, and_others, pct, skipped
from iofleet.checks.loads import WorkerLoad, workers_of
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.grouping import grouped

BUSY = 0.9
STEAL = 0.1
# Only a CPU with work to do loses time, so idle ones thin out the mean.
STEAL_OF_ONE = 0.25


def check(step: MeasuredStep) -> CheckResult:
    if step.sweeps_cores:
        return skipped("With `cores` set, the CPU is meant to be the limit.")
    if step.polls:
        return skipped("A polling engine keeps its CPUs busy at any load; sweep `cores` instead.")
    hosts = [(m.name, m.cpu) for m in step.machines if m.loads and m.cpu]
    if not hosts and not any(load.busy_cpus for load in step.loads):
        return skipped("Neither fio nor the hosts reported any CPU time.")
    share, used, fix = max(fio_shares(step))
    figures = {"fio_pct": 100 * share}
    if hosts:
        figures["host_busy_pct"] = 100 * max(cpu.busy for _, cpu in hosts)
        figures["host_steal_pct"] = 100 * max(cpu.steal for _, cpu in hosts)

    def warning(
        evidence: str, advice: str, names: list[str], limit: str = "the load generator's CPU"
    ) -> CheckResult:
        detail = f"The CPU may have been the limit: {evidence}. {advice}."
        return CheckResult("warn", detail, figures, f"{limit}; {evidence}", names)

    if share >= BUSY:
        return warning(
            used, fix, [e.label for e in step.loads if e.busy_cpus / _own_cpus(e) >= BUSY]
        )
    if robbed := sorted((-cpu.steal, name) for name, cpu in hosts if cpu.steal >= STEAL):
        return warning(
            f"the hypervisor took {pct(-robbed[0][0])} of the CPU time of {robbed[0][1]}"
            f"{and_others(robbed, 'host')}",
            "Give it dedicated CPUs",
            [name for _, name in robbed],
        )
    hosts.sort(key=lambda host: -host[1].busy)
    if full := [(name, cpu) for name, cpu in hosts if cpu.busy + cpu.steal >= BUSY]:
        name, cpu = full[0]
        busy = f"{name}{and_others(full, 'host')} was {pct(cpu.busy + cpu.steal)} busy"
        return warning(
            busy,
            "Spread the load over more hosts",
            [each for each, _ in full],
            "the CPU of the workers' hosts",
        )
    most, name = max(((cpu.most_steal, name) for name, cpu in hosts), default=(0.0, ""))
    if most >= STEAL_OF_ONE:
        evidence = f"the hypervisor took {pct(most)} of the time of a CPU of {name}"
        return warning(
            evidence,
            "Give it dedicated CPUs",
            [each for each, cpu in hosts if cpu.most_steal >= STEAL_OF_ONE],
        )
    busiest = f"; the busiest host was {pct(hosts[0][1].busy)} busy" if hosts else ""
    return CheckResult("pass", f"At most, {used}{busiest}.", figures)


def fio_shares(step: MeasuredStep) -> Iterator[tuple[float, str, str]]:
    """Of each allowance of CPU: the share that fio used, that in words, and how to raise it."""
    for load in step.loads:
        jobs, cpus = max(load.jobs, 1), _own_cpus(load)
        more_jobs = cpus == jobs and load.facts.cpus != jobs
        fix = (
            "Raise `numjobs`, or add workers" if more_jobs else "Give it more CPUs, or add workers"
        )
        share = load.busy_cpus / cpus
        words = f"fio on {load.label} used {pct(share)} of the {_cpus(cpus)} that its jobs can use"
        yield share, words, fix
    for loads in grouped(step.loads, lambda load: load.kernel).values():
        cpus = max(load.facts.cpus or 0 for load in loads)
        cpus = len({core.cpu for load in loads for core in load.facts.cores}) or cpus
        if len(loads) > 1 and cpus:
            share = sum(load.busy_cpus for load in loads) / cpus
            yield share, _together(loads, share, cpus), "Spread the workers over more machines"
        for pinned, own in grouped(loads, lambda load: frozenset(load.pinned)).items():
            if pinned and len(own) > 1:
                share = sum(load.busy_cpus for load in own) / len(pinned)
                yield share, _together(own, share, len(pinned)), "Pin them to different CPUs"


def _own_cpus(load: WorkerLoad) -> int:
    """A job is one thread."""
    jobs = max(load.jobs, 1)
    return min(jobs, len(load.pinned) or load.facts.cpus or jobs)


def _together(loads: Sequence[WorkerLoad], share: float, cpus: int) -> str:
    names = workers_of(loads)
    who = "they" if names[1:] else "its loads"
    workers = f"{names[0]}{and_others(names, 'worker')}"
    return f"fio on {workers} used {pct(share)} of the {_cpus(cpus)} that {who} share"


def _cpus(number: int) -> str:
    return wording.count(number, "CPU")
