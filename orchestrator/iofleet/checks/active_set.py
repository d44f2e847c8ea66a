"""Could a cache hold the data that the load goes over? Evidence that none did outranks its size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from iofleet.checks.arrival import ENOUGH
from iofleet.checks.check_result import NO_STORAGE, CheckResult, pct, skipped
from iofleet.checks.loads import TargetRange, WorkerLoad, by_group
from iofleet.checks.machines import Machine
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model.members import listing
from iofleet_agent.contract.messages import WORLD_WIDE, Place, TargetFacts
from iofleet_agent.contract.units import format_size

TIMES_CACHE = 2


def check(step: MeasuredStep) -> CheckResult:
    if not step.stored:
        return skipped(NO_STORAGE)
    if step.evidence.plan.self_timed:
        return skipped("This engine goes over whole namespaces, and doesn't say how large.")
    active = _active_bytes(step.stored)
    past_memory = _past_memory(step)
    memory = 0 if past_memory else sum(map(_memory_bytes, step.machines))
    cache = _cache_bytes(step)
    unknown = [m.name for m in step.machines if not m.memory_bytes and not past_memory]
    figures: dict[str, float] = {"active_bytes": active, "cache_bytes": cache}
    spans = f"The load spans {format_size(active)}"
    if capacity := step.system.capacity_bytes:
        figures["capacity_pct"] = 100 * active / capacity
        spans += f" ({pct(active / capacity)} of the capacity)"
    if twins := _one_volume(step):
        detail = (
            f"{twins}, so they are one volume and not two. Give each its own, or say "
            f"`shared: true` in both offers. {spans}."
        )
        return CheckResult("warn", detail, figures)
    if past_memory and not cache:
        drives = step.physical and step.cache_ruled_out
        why = "the drives were seen to serve it" if drives else "it went past the page cache"
        return CheckResult("pass", f"{spans}, and {why}.", figures)
    needed = TIMES_CACHE * (memory + cache)
    if unknown and active >= needed:
        detail = f"{spans}, but the RAM of {listing(unknown, 3)} is not known; check the agents."
        return CheckResult("skipped", detail, figures)

    times = active / (memory + cache)
    figures |= {"memory_bytes": memory, "times_cache": times}
    held = [f"{format_size(n)} of {what}" for n, what in ((memory, "RAM"), (cache, "cache")) if n]
    ratio = f"{int(10 * times) / 10:,.1f} times" if times >= 1 else f"{pct(times)} of"
    detail = f"{spans}, {ratio} the {' and '.join(held)}."
    skews = {str(load.options.get("random_distribution", "random")) for load in step.stored}
    if skews := skews - {"random"}:
        detail += f" With {listing(sorted(skews))}, most I/O goes to a smaller part."
    if active < needed:
        advice = (
            f"A cache could hold much of it; use targets of {format_size(needed)} or more in all."
        )
        return CheckResult("warn", f"{detail} {advice}", figures)
    if (served := _cacheable(step, memory + cache)) > 1 / TIMES_CACHE:
        advice = (
            f"But a cache could serve {pct(served)} of the I/Os; give the busiest group larger "
            "targets."
        )
        return CheckResult("warn", f"{detail} {advice}", figures)
    return CheckResult("pass", detail, figures)


def _past_memory(step: MeasuredStep) -> bool:
    """Whether the RAM of the workers' hosts can't have answered."""
    if step.arrival and not step.arrival.whole:
        return False
    indirect = any(target.medium for target in step.targets)
    if step.cache_ruled_out and (step.physical or not indirect):
        return True
    if indirect or not all(load.direct for load in step.stored):
        return False
    # ZFS, NFS and FUSE may cache direct I/O too, and have no device.
    if step.raw or all(not (target.device or "0:").startswith("0:") for target in step.targets):
        return True
    received, sent = np.sum([m.nic_bytes_per_s or (0, 0) for m in step.machines if m.loads], axis=0)
    unsynced = sum(load.rates.write_bytes for load in step.stored if not load.synced)
    return bool(received >= ENOUGH * step.stored_rates.read_bytes and sent >= ENOUGH * unsynced)


def _cache_bytes(step: MeasuredStep) -> int:
    """The drives' counters rule a cache out, unless the faster of them may be that cache."""
    if not (step.physical and step.cache_ruled_out):
        return step.system.cache_bytes or 0
    tiers = len({drive.facts.model for drive in step.drives}) > 1
    return (step.evidence.system.cache_bytes or 0) if tiers else 0


def _one_volume(step: MeasuredStep) -> str | None:
    """Two workers that load the same bytes, though their owner doesn't say so."""
    seen: dict[str, list[tuple[WorkerLoad, TargetFacts, Place]]] = {}
    for load in step.stored:
        for target in {extent.target.path: extent.target for extent in load.extents()}.values():
            for place in target.places if not target.shared else ():
                for other, theirs, where in seen.get(place.name, ()):
                    exact = place.exact and where.exact
                    if other.name != load.name and exact and place.overlaps(where):
                        return (
                            f"{other.name} {theirs.path} and {load.name} {target.path} are the "
                            "same bytes"
                        )
                seen.setdefault(place.name, []).append((load, target, place))
    return None


def _memory_bytes(machine: Machine) -> int:
    """A guest's RAM is part of its host's, but a fio server may be on a larger machine."""
    apart = {e.kernel: e.facts.memory_bytes or 0 for e in machine.loads if not machine.runs(e)}
    return max(machine.memory_bytes or 0, sum(apart.values()))


def _cacheable(step: MeasuredStep, free_bytes: int) -> float:
    """The share of the I/Os that a cache would serve if it kept the busiest groups' data."""
    groups = [
        (sum(load.rates.ios for load in loads), max(_active_bytes(loads), 1))
        for loads in by_group(step.stored).values()
    ]
    served = 0.0
    for iops, active in sorted(groups, key=lambda group: -group[0] / group[1]):
        kept = min(active, free_bytes)
        served, free_bytes = served + iops * kept / active, free_bytes - kept
    return served / (step.stored_rates.ios or 1)


def _active_bytes(loads: Sequence[WorkerLoad]) -> int:
    ranges: dict[tuple[object, ...], list[tuple[int, int]]] = {}
    # By a place's name: the key of its ranges, and how far its offsets are from theirs.
    known: dict[str, tuple[tuple[object, ...], int]] = {}
    for load in loads:
        for extent in load.extents():
            places = [place for place in extent.target.places if place.exact]
            met = [
                (known[p.name][0], known[p.name][1] + p.start) for p in places if p.name in known
            ]
            key, base = (
                met[0] if met else ((places[0].name,) if places else _identity(load, extent), 0)
            )
            known |= {place.name: (key, base - place.start) for place in places}
            ranges.setdefault(key, []).append((base + extent.start, base + extent.end))
    active = 0
    for parts in ranges.values():
        reached = min(parts)[0]
        for start, end in sorted(parts):
            active += max(end - max(start, reached), 0)
            reached = max(reached, end)
    return active


def _identity(load: WorkerLoad, extent: TargetRange) -> tuple[object, ...]:
    """For a target without places, such as an imported one or one that the kernel doesn't see."""
    target = extent.target
    if target.kind != "block":
        return load.kernel, target.device, target.path
    if (target.identity or "").startswith(WORLD_WIDE):
        return (target.identity,)
    return load.kernel, target.device or target.path
