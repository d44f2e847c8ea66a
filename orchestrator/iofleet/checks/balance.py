"""Is a worker, host or drive an outlier among equally loaded peers? Who owns the latency tail?"""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from iofleet.analysis import histograms
from iofleet.checks.check_result import CheckResult, pct, skipped
from iofleet.checks.loads import WorkerLoad
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet_agent.contract.options import direction_iops

# Of the median of the others.
SLOW = 0.5
FAST = 2.0
# A host's figure is a mean over its workers, which chance moves less.
SLOW_HOST = 2 / 3
# Counts below this differ by chance.
FEWEST_IOS = 100
# From here on, one I/O a second more makes no outlier.
ROUGH_RATE = 10
# An owner of the tail has most of it, three times its due, and twice the others' p99.
TAIL_SHARE = 0.5
TAIL_TIMES_DUE = 3
TAIL_TIMES_P99 = 2


@dataclass(frozen=True)
class _Outlier:
    words: str
    figures: dict[str, float]
    names: list[str]
    slow: bool = False


def check(step: MeasuredStep) -> CheckResult:
    groups = _peers(step)
    peers = [
        loads
        for loads in groups
        if len(loads) > 1 and max(load.total.ios for load in loads) >= FEWEST_IOS
    ]
    drives = _drives(step, alike=len(groups) == 1)
    if not peers and not drives:
        return skipped(
            "It needs two workers with the same load or three drives of one model, and "
            f"{FEWEST_IOS} I/Os on each."
        )
    found = [outlier for loads in peers for outlier in _among_workers(loads)]
    found += [outlier for iops in drives for outlier in _outliers(iops, "drive", SLOW)]
    figures: dict[str, float] = {}
    parts = []
    for noun, sets in (("worker", [_iops(loads) for loads in peers]), ("drive", drives)):
        if ratios := [ratio for iops in sets for ratio in _ratios(iops).values()]:
            figures[f"slowest_{noun}_pct"] = 100 * min(ratios)
            counted = step.load_noun if noun == "worker" else noun
            parts.append(f"the slowest of {len(ratios):,} {counted}s did {pct(min(ratios))}")
    if not found:
        return CheckResult("pass", f"Of the IOPS of its peers, {' and '.join(parts)}.", figures)
    for outlier in reversed(found):
        figures |= outlier.figures
    evidence = "; ".join(outlier.words for outlier in found[:3])
    detail = f"Uneven: {evidence}. Compare its drives, path and limits with those of its peers."
    slow = next((outlier.words for outlier in found if outlier.slow), None)
    names = [name for outlier in found for name in outlier.names]
    return CheckResult("warn", detail, figures, slow and f"in part, a straggler; {slow}", names)


def _peers(step: MeasuredStep) -> list[list[WorkerLoad]]:
    peers: dict[tuple[object, ...], list[WorkerLoad]] = {}
    for load in step.loads:
        # A group's rates differ only by the rounding of `total_iops`.
        rate = min(sum(direction_iops(load.options).values()), ROUGH_RATE)
        peers.setdefault((load.worker.group, load.jobs, load.depth, rate), []).append(load)
    return list(peers.values())


def _iops(loads: Sequence[WorkerLoad]) -> dict[str, float]:
    return {load.name: load.total.iops for load in loads}


def _among_workers(loads: Sequence[WorkerLoad]) -> Iterator[_Outlier]:
    hosts = grouped(loads, lambda load: f"host {load.worker.member.node}")
    # Workers on a crowded host are slower for a reason.
    sizes = {len(own) for own in hosts.values()}
    if len(hosts) > 1 and len(sizes) == 1 and sizes != {1}:
        iops = {name: sum(_iops(own).values()) for name, own in hosts.items()}
        yield from _outliers(iops, "host", SLOW_HOST)
    yield from _outliers(_iops(loads), "worker", SLOW)
    yield from _tail({load.name: [load] for load in loads}) or _tail(hosts)


def _drives(step: MeasuredStep, *, alike: bool) -> list[dict[str, float]]:
    """IOPS by name, for each set of drives that should be equally loaded."""
    lanes = {
        (len(job.targets), job.options.get("numjobs"), job.options.get("iodepth"))
        for load in step.loads
        for job in load.worker.jobs
    }
    # A mirror reads whichever of its drives it likes, and a slow one holds the others back.
    arrays = step.back_ends == {"md"}
    if arrays or not step.stored or not (step.distributed or (alike and len(lanes) == 1)):
        return []
    due = {} if step.distributed else _targets_per_drive(step)
    if due is None:
        return []
    models: dict[tuple[object, ...], dict[str, float]] = {}
    # A back end says itself which are down, and has drives that serve other pools.
    for drive in step.drives if step.distributed and not step.back_ends else step.working_drives:
        if drive.facts.model and drive.rates:
            model = drive.facts.model, drive.facts.size_bytes, due.get(drive.machine)
            models.setdefault(model, {})[drive.name] = drive.rates.ios
    return [
        iops
        for iops in models.values()
        if len(iops) > 2 and statistics.median(iops.values()) * step.span.length_s >= FEWEST_IOS
    ]


def _targets_per_drive(step: MeasuredStep) -> dict[str, float] | None:
    """By machine; None if some of a machine's devices hold more targets than others."""
    working = Counter(drive.machine for drive in step.working_drives)
    due = {}
    for machine in step.machines:
        targets = [(load, extent.target) for load in machine.loads for extent in load.extents()]
        devices = Counter(target.device for load, target in targets if machine.runs(load))
        if len(set(devices.values())) > 1:
            return None
        due[machine.name] = len(targets) / max(working[machine.name], 1)
    return due


def _ratios(iops: Mapping[str, float]) -> dict[str, float]:
    """Each one's IOPS over the median of the others; over their mean if most did nothing."""
    values = np.array(list(iops.values()))
    ordered, others = np.sort(values), len(values) - 1
    # Where one is taken out of the order, those above it move down a place.
    low, high = (
        np.where(values > ordered[middle], ordered[middle], ordered[middle + 1])
        for middle in ((others - 1) // 2, others // 2)
    )
    usual = np.where(high > 0, (low + high) / 2, (values.sum() - values) / others)
    return {name: iops[name] / own for name, own in zip(iops, usual.tolist(), strict=True) if own}


def _outliers(iops: Mapping[str, float], noun: str, least: float) -> Iterator[_Outlier]:
    ratios = sorted((ratio, name) for name, ratio in _ratios(iops).items())
    slow = [each for each in ratios if each[0] < least]
    fast = [each for each in reversed(ratios) if each[0] > FAST]
    if odd := slow or fast:
        ratio, name = odd[0]
        words = f"{name} did {wording.iops(iops[name])} IOPS, {pct(ratio)} of its peers' median"
        if odd[1:]:
            words += f" (also {listing((other for _, other in odd[1:]), 3)})"
        names = [each for _, each in odd]
        yield _Outlier(words, {f"outlier_{noun}_pct": 100 * ratio}, names, slow=bool(slow))


def _counts(loads: Iterable[WorkerLoad]) -> histograms.Counts:
    return histograms.merged([load.worker.histogram for load in loads])


def _tail(owners: Mapping[str, Sequence[WorkerLoad]]) -> list[_Outlier]:
    whole = _counts(load for loads in owners.values() for load in loads)
    p99_us = histograms.percentile_us(whole, 99)
    if p99_us is None:
        return []
    above = p99_us < histograms.MIDPOINTS_US
    # Where one owner has over 1% of the I/Os in one slow bucket, the p99 is that bucket.
    if int(whole[above].sum()) < FEWEST_IOS:
        above = p99_us <= histograms.MIDPOINTS_US
    tail = int(whole[above].sum())
    name = max(owners, key=lambda each: int(_counts(owners[each])[above].sum()))
    own = _counts(owners[name])
    share, due = int(own[above].sum()) / tail, int(own.sum()) / int(whole.sum())
    own_us = histograms.percentile_us(own, 99) or 0.0
    others_us = histograms.percentile_us(whole - own, 99)
    # Among two or three peers, three times one's due would be more than all.
    enough = max(TAIL_SHARE, min(TAIL_TIMES_DUE * due, 0.9))
    if tail < FEWEST_IOS or share < enough or not others_us or own_us < TAIL_TIMES_P99 * others_us:
        return []
    words = (
        f"{name} has {pct(share)} of the slowest 1% of I/Os, with a p99 of "
        f"{wording.latency(own_us)} against {wording.latency(others_us)}"
    )
    return [_Outlier(words, {"tail_pct": 100 * share}, [name])]
