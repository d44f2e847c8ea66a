"""When a running step's window opens, when its load stops, and when it is given up. No I/O."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.campaigns.store import Step
from iofleet.fleet.assignments import Progress
from iofleet.planning.steps import GRACE_S, START_TIMEOUT_S

# How long an agent may be silent before its workers count as lost.
SILENCE_S = 60
# A cancelled campaign waits less. Its lease still outlives whatever may be running.
CANCEL_WAIT_S = 5


def _unended(progress: Sequence[Progress]) -> list[Progress]:
    return [each for each in progress if each.outcome is None]


def loaded_at(progress: Sequence[Progress]) -> float | None:
    """When the last worker came under load. None while one may still begin, or if none did."""
    if any(each.first_at is None for each in _unended(progress)):
        return None
    return max((each.first_at for each in progress if each.first_at is not None), default=None)


def should_stop_load(step: Step, progress: Sequence[Progress], now_at: float) -> bool:
    """The load stays on until every worker has passed the window's end, or is long overdue."""
    if any(each.outcome and each.outcome.status == "refused" for each in progress):
        return True
    if step.window is None:
        return loaded_at(progress) is None and now_at > step.started_at + START_TIMEOUT_S
    end_at = step.window.end_at
    passed = all((each.last_at or 0) >= end_at for each in _unended(progress))
    return passed or now_at > end_at + GRACE_S


def should_stop_fill(progress: Sequence[Progress], now_at: float, awake_at: float) -> bool:
    """`awake_at` is since when this orchestrator could have heard from an agent."""
    if any(each.outcome and each.outcome.status != "finished" for each in progress):
        return True
    return any(now_at > max(each.host_seen_at, awake_at) + SILENCE_S for each in _unended(progress))


def should_give_up(step: Step, now_at: float, awake_at: float, *, cancelled: bool) -> bool:
    if step.stopped_at is None:
        return False
    # A fill was stopped after its silence; a load only GRACE_S after its planned end.
    short = cancelled or step.plan.kind == "prepare"
    wait_s = CANCEL_WAIT_S if short else SILENCE_S - GRACE_S
    return now_at > max(step.stopped_at, awake_at) + wait_s
