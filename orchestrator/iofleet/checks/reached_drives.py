"""Did the drives see the load: reads once, and writes once for each copy?"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from iofleet.checks import usage
from iofleet.checks.check_result import BYPASSED, NO_IO, NO_STORAGE, CheckResult, pct, skipped
from iofleet.checks.evidence import HostEvidence
from iofleet.checks.measured_step import MeasuredStep
from iofleet.checks.usage import Rates
from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet.model.step import Window

ENOUGH = 0.9
OTHER_TRAFFIC = 0.05
# Where a load began too soon for other traffic to be seen before it.
TOO_MANY_READS = 1.2
# Of the number of random reads. A deep queue on a small target merges a few of them.
ENOUGH_READS = 0.75
# For the error of the clocks, and the time that fio's snapshots take to arrive.
MARGIN_S = 0.1
# How many workers go round the kernel. Skipped with this figure, the check leaves no doubt.
NO_KERNEL = "spdk_workers"


@dataclass(frozen=True)
class _Direction:
    name: str
    # Of the expected bytes: the best estimate, and the most that it can have been.
    share: float
    at_most: float


def check(step: MeasuredStep) -> CheckResult:
    if not step.driver.kernel_counters:
        detail = "The load goes round the kernel, with its page cache and its drive counters."
        return CheckResult("skipped", detail, {NO_KERNEL: len(step.loads)})
    if why := _why_not(step):
        return skipped(why)
    seen = step.drive_rates or Rates()
    directions = list(_directions(step, seen))
    expected = step.behind(step.drive_copies)
    figures = {f"{each.name}_pct": 100 * each.share for each in directions}
    figures |= {"drive_iops": seen.ios, "expected_iops": expected.ios}
    figures |= {"drive_bytes_per_s": seen.bytes, "expected_bytes_per_s": expected.bytes}
    saw = (
        f"The drives saw {' and '.join(_words(step, each) for each in directions)} "
        f"({wording.iops(seen.ios)} IOPS, for {wording.iops(expected.ios)} expected)."
    )
    if short := [each for each in directions if max(each.share, each.at_most) < ENOUGH]:
        limit = f"not the drives, which saw only {_words(step, short[0])}"
        bypassed = all(each.share < 1 - BYPASSED for each in directions)
        detail = f"{saw} {_advice(step, short[0])}"
        return CheckResult("fail", detail, figures, limit if bypassed else None)

    doubts = []
    if any(each.share < ENOUGH for each in directions):
        doubts.append(
            f"That is under {ENOUGH:.0%}, but the window is too short to tell a cache from a "
            "fluctuating load; raise `duration`."
        )
    elif (reads := _random_reads_seen(step, seen)) < ENOUGH_READS:
        figures["random_reads_pct"] = 100 * reads
        doubts.append(
            f"But they did only {pct(reads)} as many reads as the load made at random, so larger "
            "reads may be hiding a cache; use `direct: true` and larger targets."
        )
    other = _other_traffic(step)
    if other is not None:
        figures["other_traffic_pct"] = 100 * other / expected.bytes
        if other > OTHER_TRAFFIC * expected.bytes:
            doubts.append(
                f"Before the step they already moved {wording.bandwidth(other)}, "
                f"{pct(other / expected.bytes)} of the load; stop that traffic, or let it end."
            )
    elif expected.read_bytes and seen.read_bytes > TOO_MANY_READS * expected.read_bytes:
        doubts.append(
            "That is well over the load, so something else may be reading them; stop it, or see "
            "whether the storage reads more than it is asked for."
        )
    virtual = [drive.name for drive in step.working_drives if drive.facts.virtual]
    if virtual:
        doubts.append(
            f"A virtual disk ({listing(virtual, 3)}) proves only that I/O left the guest; run an "
            "agent where the physical drives are, and name them under `drives`."
        )
    note = ["There was no quiet moment in which to look for other traffic."] * (other is None)
    return CheckResult("warn" if doubts else "pass", " ".join([saw, *doubts, *note]), figures)


def _why_not(step: MeasuredStep) -> str | None:
    if not step.stored:
        return NO_STORAGE
    if not step.stored_rates.bytes:
        return NO_IO
    if step.system.data_reduction:
        return "With `data_reduction`, the drives may rightly see less than the load."
    if step.drives_problem:
        return f"It needs the counters of all the drives: {step.drives_problem}."
    if gaps := [drive.name for drive in step.drives if drive.rates is None]:
        return f"The counters of {listing(gaps, 3)} have a gap in the window; see the agent's log."
    return None


def _agents(step: MeasuredStep) -> list[tuple[HostEvidence, set[str]]]:
    """Each agent, and the drives for which its counters are used."""
    agents = grouped(step.drives, lambda drive: drive.host.name).values()
    return [(own[0].host, {drive.facts.name for drive in own}) for own in agents]


def _directions(step: MeasuredStep, seen: Rates) -> Iterator[_Direction]:
    """Apart, so that amplified writes can't make up for cached reads."""
    load = usage.total(each.rates_over(step.span) for each in step.stored)
    wide = Window(step.outer.start_at - MARGIN_S, step.outer.end_at + MARGIN_S)
    most = [usage.most_bytes(host.samples, drives, wide) for host, drives in _agents(step)]
    if counted := sum(each.rates.read_bytes * each.counted_s for each in step.stored):
        at_most = sum(read for read, _ in most) / counted
        yield _Direction("read", _share(seen.read_bytes, load.read_bytes, at_most), at_most)
    if counted := sum(each.rates.write_bytes * each.counted_s for each in step.stored):
        at_most = sum(written for _, written in most) / (counted * step.drive_copies)
        expected = load.write_bytes * step.drive_copies
        yield _Direction("write", _share(seen.write_bytes, expected, at_most), at_most)


def _random_reads_seen(step: MeasuredStep, seen: Rates) -> float:
    """Read-ahead, large records or another group's large blocks can make up the bytes."""
    asked = sum(load.rates_over(step.span).read_ios for load in step.stored if load.scattered)
    return _share(seen.read_ios, asked, 1.0)


def _share(seen: float, expected: float, otherwise: float) -> float:
    return seen / expected if expected else otherwise


def _words(step: MeasuredStep, direction: _Direction) -> str:
    # 89.6% must not read as the 90% that passes.
    share = direction.share
    shown = pct(math.floor(100 * share) / 100 if ENOUGH - 0.01 < share < ENOUGH else share)
    if direction.name == "read":
        return f"{shown} of the bytes read"
    copies = f" × {step.drive_copies:.3g}" if step.drive_copies != 1 else ""
    return f"{shown} of the bytes written{copies}"


def _advice(step: MeasuredStep, short: _Direction) -> str:
    if not all(load.direct for load in step.stored):
        return "The page cache can serve the rest; set `direct: true`."
    listed = any(drive.facts.listed for drive in step.drives)
    whole = ", and check that `drives` names every drive" if listed else ""
    if short.name == "read":
        return (
            "The rest came from a cache or from unwritten blocks; use larger targets and "
            f"`precondition: fill`{whole}."
        )
    return (
        "The rest stayed in a cache, or was reduced; set `sync: true`, or correct `replicas`, "
        f"`erasure_coding` or `data_reduction` under `system`{whole}."
    )


def _other_traffic(step: MeasuredStep) -> float | None:
    """Bytes per second; None unless every agent saw the quiet moment."""
    quiet = step.evidence.quiet
    if quiet is None:
        return None
    rates = [usage.background(host.samples, drives, quiet) for host, drives in _agents(step)]
    return None if None in rates else sum(rate or 0.0 for rate in rates)
