"""Did the drives see the load, and nothing else?"""

from __future__ import annotations

import math

from iofleet.checks import back_end, other_traffic
from iofleet.checks.arrival import ENOUGH, ENOUGH_READS, LONGEST_IO, Arrival, Share
from iofleet.checks.check_result import (
    BYPASSED,
    NO_IO,
    NO_STORAGE,
    CheckResult,
    and_others,
    pct,
    skipped,
)
from iofleet.checks.loads import workers_of
from iofleet.checks.machines import MeasuredDrive
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.members import listing

# With this many random I/Os for each, chance leaves no drive of a cluster idle.
FEWEST_IOS = 100
# Skipped with one of these figures, the check leaves no doubt. Each is a number of workers: those
# that go round the kernel, and those of which only the volume is measured.
NO_KERNEL, VOLUME_ONLY = "spdk_workers", "volume_workers"
# The back end's conditions that bring traffic of their own.
_MOVE_DATA = {"recovering", "scrubbing"}
_VOLUME = "The figures are those of the volume, with any cache behind it"


def check(step: MeasuredStep) -> CheckResult:
    if not step.driver.kernel_counters:
        detail = "The load goes round the kernel, with its page cache and its drive counters."
        return CheckResult("skipped", detail, {NO_KERNEL: len(step.loads)})
    if not step.stored:
        return skipped(NO_STORAGE)
    if in_memory := [target.path for target in step.targets if target.medium == "memory"]:
        where = f"{in_memory[0]}{and_others(in_memory, 'target')} lies in memory"
        detail = f"{where}, so no storage was measured. Use a target on a drive."
        return CheckResult("fail", detail, limit=f"not a drive, since {where}")
    if all(load.only_trims for load in step.stored):
        detail = f"Trims move no data, so the drives' counts can't show them. {_VOLUME}."
        return CheckResult("skipped", detail, {VOLUME_ONLY: len(workers_of(step.stored))})
    if not step.stored_rates.bytes:
        return skipped(NO_IO)
    return _unseen(step) if step.arrival is None else _seen(step, step.arrival)


def _unseen(step: MeasuredStep) -> CheckResult:
    """It is a doubt where evidence was promised and is missing, or the page cache is in the way."""
    if step.system.data_reduction:
        why, promised = (
            "With `data_reduction`, the drives may rightly see less than the load",
            False,
        )
    elif step.drives_problem:
        why = f"The drives were not seen: {step.drives_problem}"
        promised = any(machine.facts is None for machine in step.machines) or (
            step.listed and not back_end.unwatched(step.evidence)
        )
    else:
        gaps = listing([drive.name for drive in step.drives if drive.rates is None], 3)
        why, promised = (
            f"The counters of {gaps} have a gap in the window; see the agent's log",
            True,
        )
    if any(load.rates.read_ios and not load.direct for load in step.stored):
        return skipped(f"The page cache may have served the reads; set `direct: true`. {why}.")
    if promised:
        return skipped(f"{why}.")
    return CheckResult("skipped", f"{why}. {_VOLUME}.", {VOLUME_ONLY: len(workers_of(step.stored))})


def _seen(step: MeasuredStep, arrival: Arrival) -> CheckResult:
    seen, expected = arrival.seen, step.behind(step.drive_copies)
    figures = {f"{share.direction}_pct": 100 * share.estimate for share in arrival.shares}
    figures |= {"drive_iops": seen.ios, "expected_iops": expected.ios}
    figures |= {"drive_bytes_per_s": seen.bytes, "expected_bytes_per_s": expected.bytes}
    saw = (
        f"The drives saw {' and '.join(_words(step, share) for share in arrival.shares)} "
        f"({wording.iops(seen.ios)} IOPS, for {wording.iops(expected.ios)} expected)."
    )
    idle = [drive.name for drive in _idle_drives(step)]
    if idle and step.working_drives and step.listed:
        saw += f" {listing(idle, 3)} stayed idle."
    if short := [share for share in arrival.shares if share.surely_short]:
        limit = f"not the drives, which saw only {_words(step, short[0])}"
        bypassed = all(share.estimate < 1 - BYPASSED for share in arrival.shares)
        detail = f"{saw} {_advice(step, short[0])}"
        return CheckResult("fail", detail, figures, limit if bypassed else None)
    other = other_traffic.find(step, arrival)
    if other:
        figures["other_traffic_pct"] = 100 * other.share
    if other and _MOVE_DATA.intersection(step.evidence.plan.conditions):
        saw += f" {other.words}, as the test's conditions allow."
    elif other:
        detail = f"{other.words}; stop it, or let it end. {saw}"
        limit = f"other traffic on the drives, which came to {pct(other.share)} of the load"
        return CheckResult("warn", detail, figures, limit)
    if not all(share.enough for share in arrival.shares):
        slow = arrival.shares[0].in_flight > LONGEST_IO
        why = "for I/Os that take so long" if slow else "to tell a cache from a fluctuating load"
        doubt = f"That is under {ENOUGH:.0%}, but the window is too short {why}; raise `duration`."
        return CheckResult("warn", f"{saw} {doubt}", figures)
    if arrival.random_reads < ENOUGH_READS:
        figures["random_reads_pct"] = 100 * arrival.random_reads
        doubt = (
            f"But they did only {pct(arrival.random_reads)} as many reads as the load made at "
            "random, so larger reads may be hiding a cache; use `direct: true` and larger targets."
        )
        return CheckResult("warn", f"{saw} {doubt}", figures)
    if _drive_is_missing(step):
        doubt = "Its peers did not, so it may be down; mend the storage, or correct `drives`."
        return CheckResult("warn", f"{saw} {doubt}", figures)
    if step.scope == "volume":
        saw += (
            " A virtual disk, a loop device or FUSE shows only that the I/O reached it. "
            f"{_VOLUME}; to see further, run an agent where the drives are, and name them under "
            "`drives`."
        )
    return CheckResult("pass", saw, figures)


def _drive_is_missing(step: MeasuredStep) -> bool:
    """A back end says so itself, and knows of the drives that belong to other pools."""
    spread = step.distributed or (not step.plain and step.stored_rates.write_ios)
    ios = sum(load.total.ios for load in step.stored if load.scattered)
    if step.back_ends or not spread or not step.listed or ios < FEWEST_IOS * len(step.drives):
        return False
    # Copies that nobody declared show as more bytes written than asked for.
    if not step.distributed and step.arrival and step.arrival.shares[-1].estimate < 2 * ENOUGH:
        return False
    models = {drive.facts.model for drive in step.working_drives}
    return any(drive.facts.model in models for drive in _idle_drives(step))


def _idle_drives(step: MeasuredStep) -> list[MeasuredDrive]:
    working = {drive.name for drive in step.working_drives}
    return [drive for drive in step.drives if drive.name not in working]


def _words(step: MeasuredStep, share: Share) -> str:
    # 89.6% must not read as the 90% that passes.
    part = share.estimate
    shown = pct(math.floor(100 * part) / 100 if ENOUGH - 0.01 < part < ENOUGH else part)
    if share.direction == "read":
        return f"{shown} of the bytes read"
    copies = f" × {step.drive_copies:.3g}" if step.drive_copies != 1 else ""
    return f"{shown} of the bytes written{copies}"


def _advice(step: MeasuredStep, short: Share) -> str:
    """Only what is not set already."""
    if not all(load.direct for load in step.stored):
        return "The page cache can serve the rest; set `direct: true`."
    whole = ", and check that `drives` names every drive" if step.listed else ""
    if short.direction == "read" and any(target.unwritten_bytes for target in step.targets):
        return "The rest came from blocks that were never written; use `precondition: fill`."
    if short.direction == "read" and all(target.filled for target in step.targets):
        return f"The rest came from a cache; use larger targets{whole}."
    if short.direction == "read":
        return (
            "The rest came from a cache or from unwritten blocks; use larger targets and "
            f"`precondition: fill`{whole}."
        )
    declare = f"correct `replicas`, `erasure_coding` or `data_reduction` under `system`{whole}"
    if all(load.synced for load in step.stored if load.rates.write_ios):
        return (
            f"The writes were synced, so there are fewer copies, or they were reduced; {declare}."
        )
    return f"The rest stayed in a cache, or was reduced; set `sync: true`, or {declare}."
