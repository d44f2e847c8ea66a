"""One sentence on what most likely limited a step. The strongest evidence comes first."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet.checks import generator_cpu
from iofleet.checks.check_result import CheckResult, pct
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording


def likely_limit(step: MeasuredStep, found: Mapping[str, CheckResult]) -> str:
    if not step.rates.ios:
        return "The limit is unknown: no I/O completed."
    failed = [each.limit for each in found.values() if each.outcome == "fail"]
    # Shares of links and ratings suppose that all of the load got there.
    arrived = all(found[name].outcome != "fail" for name in ("reached_drives", "prefilled"))
    candidates = [
        found["rate"].limit if found["rate"].outcome == "pass" else None,
        None if step.stored else "fio itself, since the null engine touches no storage",
        *failed,
        found["generator_cpu"].limit,
        found["ceilings"].limit if arrived else None,
        _pinned_cores(step),
        _storage_cpu(step),
        found["balance"].limit,
        _depth(step, found["littles_law"]),
        found["rate"].limit,
    ]
    if limit := next(filter(None, candidates), None):
        return f"Likely limit: {limit}."
    return "The limit is unknown: nothing that was measured or declared shows one."


def _pinned_cores(step: MeasuredStep) -> str | None:
    share, words, _ = max(generator_cpu.fio_shares(step))
    full = step.sweeps_cores and not step.polls and share >= generator_cpu.BUSY
    return f"the cores that the load was given; {words}" if full else None


def _storage_cpu(step: MeasuredStep) -> str | None:
    """Storage software that polls always fills its own cores, so only a full host is evidence."""
    for machine in step.machines:
        if machine.cpu and machine.cpu.busy >= generator_cpu.BUSY and not machine.loads:
            busy = f"{machine.name} was {pct(machine.cpu.busy)} busy"
            if machine.software:
                share = pct(machine.software[0] / machine.cpu.cpus)
                return f"a storage host's CPU; {busy}, {share} in the storage software"
            if machine.drives:
                return f"a storage host's CPU; {busy}"
    return None


def _depth(step: MeasuredStep, littles_law: CheckResult) -> str | None:
    targets = sum(len(job.targets) for load in step.loads for job in load.worker.jobs)
    depth = sum(load.depth for load in step.loads)
    if littles_law.outcome != "pass" or depth > targets or any(e.rate_limited for e in step.loads):
        return None
    mean_us = 1e6 * sum(load.in_flight for load in step.loads) / step.rates.ios
    return (
        "the depth; with at most one I/O in flight for each target, IOPS follow from the latency "
        f"of {wording.latency(mean_us)}"
    )
