"""One sentence on what most likely limited a step. The strongest evidence comes first."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet.checks import generator_cpu, plateaus
from iofleet.checks.arrival import mean_latency_s
from iofleet.checks.check_result import CheckResult, and_others, pct
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.result import Environment


def likely_limit(step: MeasuredStep, found: Mapping[str, CheckResult]) -> str:
    if not step.iops:
        return "The limit is unknown: no I/O completed."
    failed = [each.limit for each in found.values() if each.outcome == "fail"]
    # Shares of links and ratings suppose that all of the load got there.
    arrived = all(found[name].outcome != "fail" for name in ("reached_drives", "prefilled"))
    free = not any(load.rate_limited for load in step.loads)
    missed = found["rate"].limit if found["rate"].outcome != "pass" else None
    full = free and found["littles_law"].outcome == "pass"
    candidates = [
        None if missed else found["rate"].limit,
        None if step.stored else "fio itself, since the null engine touches no storage",
        *failed,
        found["back_end"].limit,
        found["reached_drives"].limit,
        _storage_software(step),
        found["generator_cpu"].limit,
        found["ceilings"].limit if arrived else None,
        _pinned_cores(step),
        _storage_host(step),
        found["balance"].limit,
        missed,
        plateaus.burst_ended(step) if arrived else None,
        plateaus.cap(step) if arrived and free else None,
        _depth(step) if full and not step.queued else None,
        _storage(step) if full and arrived and found["generator_cpu"].outcome == "pass" else None,
    ]
    if limit := next(filter(None, candidates), None):
        return f"Likely limit: {limit}."
    return "The limit is unknown: nothing that was measured or declared shows one."


def throttling(environment: Environment) -> str | None:
    """SMART is read only before and after a campaign, so this can't tell which steps it met."""
    hot = [
        (after.throttled_s - drive.smart.throttled_s, f"{drive.name} on {host.name}")
        for host in environment.hosts
        for drive in (host.facts.drives if host.facts else ())
        if drive.smart and drive.smart.throttled_s is not None
        if (after := host.smart_after.get(drive.name))
        if after.throttled_s and after.throttled_s > drive.smart.throttled_s
    ]
    if not hot:
        return None
    seconds, drive_name = max(hot)
    return (
        f"Heat may have limited it: {drive_name}{and_others(hot, 'drive')} throttled itself for "
        f"{wording.duration(seconds)} of the campaign."
    )


def _pinned_cores(step: MeasuredStep) -> str | None:
    share, words, _ = max(generator_cpu.fio_shares(step))
    full = step.sweeps_cores and not step.polls and share >= generator_cpu.BUSY
    return f"the cores that the load was given; {words}" if full else None


def _storage_software(step: MeasuredStep) -> str | None:
    """Storage software that polls always fills its own cores, so only a full host is evidence."""
    for machine in step.machines:
        cpu, software = machine.cpu, machine.software
        if cpu and software and cpu.busy >= generator_cpu.BUSY:
            share = software[0] / cpu.cpus
            if share > cpu.busy / 2:
                busy = f"{machine.name} was {pct(cpu.busy)} busy"
                return f"the storage software's CPU; {busy}, {pct(share)} in the storage software"
    return None


def _storage_host(step: MeasuredStep) -> str | None:
    for machine in step.machines:
        busy = machine.cpu.busy if machine.cpu else 0.0
        if (
            busy >= generator_cpu.BUSY
            and not machine.loads
            and (machine.drives or machine.software)
        ):
            return f"a storage host's CPU; {machine.name} was {pct(busy)} busy"
    return None


def _depth(step: MeasuredStep) -> str:
    return (
        "the depth; with at most one I/O in flight for each target, IOPS follow from the latency "
        f"of {wording.latency(1e6 * mean_latency_s(step.loads))}"
    )


def _storage(step: MeasuredStep) -> str:
    depth = sum(load.depth for load in step.loads)
    return (
        f"the storage, at this depth; fio kept {depth:,} I/Os waiting on it, with CPU to spare. "
        "A sweep of `iodepth` shows whether it can do more"
    )
