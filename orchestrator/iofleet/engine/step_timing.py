"""When a running step's window opens, when its load stops, and when it is given up. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.analysis import steadiness
from iofleet.model.plan import GRACE_S
from iofleet.model.step import Step
from iofleet.store.assignments import AssignmentState

# How long an agent may be silent before its workers count as lost.
SILENCE_S = 60
# A cancelled campaign waits less. Its lease still outlives whatever may be running.
CANCEL_WAIT_S = 5
# A load that times itself is left to end, print its tables and let go of its drives.
_REPORTING_S = 30


def _unended(progress: Sequence[AssignmentState]) -> list[AssignmentState]:
    return [each for each in progress if each.outcome is None]


def leading(progress: Sequence[AssignmentState]) -> list[AssignmentState]:
    """Those that run from the first, and so through the warm-up."""
    return [each for each in progress if not each.delay_s]


def loaded_at(progress: Sequence[AssignmentState]) -> float | None:
    """When the last worker came under load. None while one may still begin, or if none did."""
    if any(each.first_at is None for each in _unended(progress)):
        return None
    return max((each.first_at for each in progress if each.first_at is not None), default=None)


def reported_until(progress: Sequence[AssignmentState]) -> float:
    """Up to when every worker that is still running has reported."""
    reached = [each.last_at or 0.0 for each in _unended(progress)]
    return min(reached) if reached else max(each.last_at or 0.0 for each in progress)


def warmed_at(step: Step, since_at: float, now_at: float) -> float | None:
    """When the warm-up that began at `since_at` ends, if that is known yet."""
    plan = step.plan
    if plan.round_s is None:
        return since_at + plan.warmup_s
    if steadiness.judge(step.rounds).steady:
        return since_at + len(step.rounds) * plan.round_s
    no_more_rounds = (len(step.rounds) + 1) * plan.round_s > plan.warmup_s
    # The rounds stop coming if a worker does.
    if no_more_rounds or now_at > since_at + plan.warmup_s + plan.window_s:
        return since_at + plan.warmup_s
    return None


def due_to_join(
    step: Step, progress: Sequence[AssignmentState], now_at: float
) -> list[AssignmentState]:
    if step.warmed_at is None:
        return []
    held = [each for each in _unended(progress) if each.start_by_at is None]
    return [each for each in held if now_at >= step.warmed_at + each.delay_s]


def window_start_at(step: Step, progress: Sequence[AssignmentState]) -> float | None:
    """The end of the warm-up or, in a mixed load, when the last group has joined."""
    all_loaded_at = loaded_at(progress)
    if step.warmed_at is None or all_loaded_at is None:
        return None
    return max(step.warmed_at + step.plan.last_start_s, all_loaded_at)


def should_stop_load(step: Step, progress: Sequence[AssignmentState], now_at: float) -> bool:
    """The load stays on until every worker has passed the window's end, or is long overdue."""
    if any(each.outcome and each.outcome.status == "refused" for each in progress):
        return True
    if step.window is None:
        begin_by = [each.start_by_at for each in _unended(progress) if each.first_at is None]
        return not _unended(leading(progress)) or any(at and now_at > at for at in begin_by)
    end_at = step.window.end_at
    if step.plan.self_timed:
        return now_at > end_at + _REPORTING_S
    return reported_until(progress) >= end_at or now_at > end_at + GRACE_S


def should_stop_fill(
    progress: Sequence[AssignmentState], now_at: float, up_since_at: float
) -> bool:
    """`up_since_at` is since when this orchestrator could have heard from an agent."""
    if any(each.outcome and each.outcome.status != "finished" for each in progress):
        return True
    return any(
        now_at > max(each.host_seen_at, up_since_at) + SILENCE_S
        or (not each.taken and now_at > (each.start_by_at or now_at))
        for each in _unended(progress)
    )


def should_give_up(step: Step, now_at: float, up_since_at: float, *, cancelled: bool) -> bool:
    if step.stopped_at is None:
        return False
    # A fill was stopped after its silence; a load only GRACE_S after its planned end.
    short = cancelled or step.plan.action != "load"
    wait_s = CANCEL_WAIT_S if short else SILENCE_S - GRACE_S
    return now_at > max(step.stopped_at, up_since_at) + wait_s
