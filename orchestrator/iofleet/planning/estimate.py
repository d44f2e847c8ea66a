"""How long a campaign will take, with its fills, scans, purges and read-backs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

from iofleet.model import wording
from iofleet.model.members import Member
from iofleet.model.pace import Pace, Pass
from iofleet.model.plan import OVERHEAD_S, StepPlan
from iofleet.model.spec import Spec
from iofleet.planning.jobs import targets_covered

_NOUNS = {"fill": "fill", "scan": "scan", "purge": "purge", "verify": "read-back"}
# For each worker, until a cluster has shown its own: from a small replicated pool to an NVMe drive.
_ASSUMED_BYTES_PER_S = (20e6, 1e9)
_ASSUMED_PURGE_BYTES_PER_S = (200e6, 100e9)
# A shorter pass is mostly start and caches, and says nothing of a much larger one.
_TELLING_S = 3
_LATEST_PASSES = 5


@dataclass(frozen=True)
class StepTime:
    shortest_s: float
    longest_s: float
    # What it rests on, if that is not the spec.
    basis: str
    likely_s: float


def time_of(plan: StepPlan, spec: Spec, members: Sequence[Member], pace: Pace) -> StepTime:
    """From its start to the next step's."""
    if plan.action == "load":
        between_s = OVERHEAD_S if pace.between_s is None else pace.between_s
        shortest_s = plan.expected_s - OVERHEAD_S + between_s
        longest_s = max(shortest_s, plan.warmup_s + plan.duration_s + between_s)
        basis = "An automatic warm-up ends once the load is steady." if plan.round_s else ""
        return StepTime(shortest_s, longest_s, basis, shortest_s)
    (shortest_s, longest_s), basis = _pass_time(plan, spec, members, pace)
    likely_s = math.sqrt(shortest_s * longest_s)
    earlier = [each.around_s for each in pace.passes if each.action == plan.action]
    around_s = max(OVERHEAD_S, median_low(earlier[:_LATEST_PASSES] or [0]))
    return StepTime(shortest_s + around_s, longest_s + around_s, basis, likely_s + around_s)


def _pass_time(
    plan: StepPlan, spec: Spec, members: Sequence[Member], pace: Pace
) -> tuple[list[float], str]:
    covered, noun = targets_covered(plan, spec, members), _NOUNS[plan.action]
    if any(target.size_bytes is None for own in covered.values() for target in own):
        return [0, 0], f"The time leaves out a {noun} of targets whose size is not known yet."
    each = [sum(target.size_bytes or 0 for target in own) for own in covered.values()]
    if not any(each):
        return [0, 0], ""
    targets = {(m.host, target.path) for m in members for target in covered.get(m.id, ())}
    if earlier := _nearest(pace, plan.action, targets, sum(each)):
        # The workers may share one limit, or each have their own.
        ratios = sum(each) / sum(earlier.bytes_each), max(each) / max(earlier.bytes_each)
        speed = wording.bandwidth(sum(earlier.bytes_each) / earlier.took_s)
        where = "these targets" if earlier.targets & targets else "other targets of this cluster"
        basis = f"A {noun} is reckoned from an earlier one, which reached {speed} on {where}."
        return sorted(ratio * earlier.took_s for ratio in ratios), basis
    slow, fast = _ASSUMED_PURGE_BYTES_PER_S if plan.action == "purge" else _ASSUMED_BYTES_PER_S
    return [max(each) / fast, max(each) / slow], (
        f"No earlier {noun} shows this cluster's speed, so {wording.bandwidth(slow)} to "
        f"{wording.bandwidth(fast)} is assumed for each worker."
    )


def _nearest(pace: Pace, action: str, targets: set[tuple[str, str]], total: int) -> Pass | None:
    """The newest on any of these targets, or else on others."""
    telling = [
        each
        for each in pace.passes
        if each.action == action and each.took_s > 0
        if each.took_s >= _TELLING_S or 2 * sum(each.bytes_each) >= total
    ]
    return min(telling, key=lambda each: not each.targets & targets, default=None)
