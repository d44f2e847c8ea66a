"""Which of a step's actions are due, which are over, and which went wrong. No I/O."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from iofleet.engine.holds import undo_problem
from iofleet.engine.step_timing import SILENCE_S
from iofleet.model import wording
from iofleet.model.actions import Role
from iofleet.model.plan import GRACE_S, START_TIMEOUT_S, StepPlan
from iofleet.model.step import Step
from iofleet.store.actions import ActionState
from iofleet.store.assignments import AssignmentState
from iofleet.store.fleet import OFFLINE_AFTER_S

# A fault is ordered this long ahead, so that its agent times it. Any earlier, and the reading
# that allowed it would be old by then.
LEAD_S = 3
# A fault that can't begin within this of its time is refused.
LATE_S = 5
# An agent's clock and its timers are far better than this.
_EARLY_S = 1


def began_at(run: ActionState) -> float | None:
    return run.result.do.start_at if run.result and run.result.do else None


def last_change_at(runs: Iterable[ActionState]) -> float:
    """When the last of their commands ended, or should have if that is not known."""

    def ended_at(run: ActionState) -> float:
        lasts = run.role == "fault" and run.has_undo
        last = run.result and (run.result.undo if lasts else run.result.do)
        return (last and last.end_at) or run.start_at + (run.hold_s if lasts else 0.0)

    return max(map(ended_at, runs), default=0.0)


def is_done(run: ActionState) -> bool:
    """Its `do` has succeeded."""
    return bool(run.result and run.result.do and run.result.do.succeeded)


def of_role(runs: Iterable[ActionState], role: Role) -> list[ActionState]:
    return [run for run in runs if run.role == role]


def next_hook(names: Sequence[str], runs: Sequence[ActionState]) -> int | None:
    """Its turn, once those before it are done on all their hosts. `runs` are of one role."""
    turn = max((run.turn + 1 for run in runs), default=0)
    return turn if turn < len(names) and all(map(is_done, runs)) else None


def hooks_done(names: Sequence[str], runs: Sequence[ActionState]) -> bool:
    return all(map(is_done, runs)) and next_hook(names, runs) is None


def due_faults(step: Step, faults: Sequence[ActionState], now_at: float) -> list[tuple[int, float]]:
    """The turn and the time of each that is to be ordered now, the earliest first."""
    if step.window is None:
        return []
    ordered, start_at = {run.turn for run in faults}, step.window.start_at
    times = [(turn, start_at + fault.at_s) for turn, fault in enumerate(step.plan.faults)]
    due = [(turn, at) for turn, at in times if turn not in ordered and now_at >= at - LEAD_S]
    return sorted(due, key=lambda pair: pair[1])


def longest_step_s(plan: StepPlan, wait_s: float, timeout_s: float) -> float:
    """After this long an agent undoes a hook unasked. No step that goes well takes as long."""
    commands = 2 * (len(plan.before) + len(plan.after)) + 2
    waits_s = (2 + len(plan.after)) * wait_s + 3 * SILENCE_S
    return plan.runtime_s + waits_s + commands * (START_TIMEOUT_S + timeout_s)


def is_overdue(run: ActionState, now_at: float, up_since_at: float) -> bool:
    """Whether its agent should have been heard by now. It may not know of a call-off."""
    start_at = began_at(run) or run.start_by_at
    due_at = start_at + run.timeout_s
    if run.has_undo and (run.role == "fault" or is_done(run)):
        undo_at = start_at + run.hold_s
        if run.role != "fault":
            undo_at = min(undo_at, run.called_off_at or math.inf)
        due_at = max(undo_at, start_at if is_done(run) else due_at) + run.timeout_s
    if run.result and run.result.undo:
        # An agent tries more than once.
        due_at = max(due_at, run.result.undo.start_at + run.timeout_s)
    return now_at > max(due_at, up_since_at) + SILENCE_S


def is_over(run: ActionState, now_at: float, up_since_at: float) -> bool:
    """Waiting for it any longer is of no use."""
    undo_failed = run.result is not None and run.result.undo_failed
    return run.closed or undo_failed or is_overdue(run, now_at, up_since_at)


def to_call_off(
    runs: Sequence[ActionState], now_at: float, up_since_at: float
) -> list[ActionState]:
    """Of those that are not over, the last to begin: all faults at once, and hooks in reverse."""
    left = [run for run in runs if not is_over(run, now_at, up_since_at)]
    if not left:
        return []
    last = left[-1]
    return [r for r in of_role(left, last.role) if last.role == "fault" or r.turn == last.turn]


def failure(runs: Sequence[ActionState], now_at: float, up_since_at: float) -> str | None:
    """Why the step fails, if it does."""
    for run in runs:
        result, what = run.result, f"{run.name} on {run.host}"
        if run.called_off_at is None and result and result.refusal:
            return f"{what} was refused: {result.refusal}"
        if run.called_off_at is None and result and result.do and result.do.error:
            return f"{what} failed: {result.do.error}"
        if run.called_off_at is None and result and result.settled and not is_done(run):
            return f"{what} ended without a result; see its agent's log"
        if run.closed or not is_over(run, now_at, up_since_at):
            continue
        if run.has_undo:
            return undo_problem(run.name, run.host, result)
        # A fault such as a reboot may take its own agent away for good.
        if not (run.role == "fault" and began_at(run) and run.host in run.affects):
            return f"{what} was not seen to end: its agent is silent"
    return None


def undone_early(step: Step, runs: Sequence[ActionState]) -> str | None:
    """An agent that stops undoes everything, so the load didn't meet what the test describes."""
    for run in runs:
        if not (run.result and run.result.do and run.result.undo) or run.role == "after":
            continue
        start_at, undo_at = run.result.do.start_at, run.result.undo.start_at
        needed_until = step.window.end_at if step.window else math.inf
        if run.role == "fault":
            needed_until = min(run.start_at, start_at) + run.hold_s
        if undo_at < min(needed_until, run.called_off_at or math.inf) - _EARLY_S:
            return (
                f"{run.name} on {run.host} was undone early, after "
                f"{wording.duration(undo_at - start_at)}; see if its agent was restarted"
            )
    return None


def healing_spans(faults: Sequence[ActionState]) -> dict[str, tuple[float, float]]:
    """By id, from each one's start until that of the next which overlaps none before it."""
    starts = {run.id: at for run in faults if (at := began_at(run))}
    apart = [
        at
        for at in starts.values()
        if at > last_change_at(run for run in faults if starts.get(run.id, math.inf) < at)
    ]
    return {
        run_id: (at, min((later for later in apart if later > at), default=math.inf))
        for run_id, at in starts.items()
    }


def ran_as_planned(step: Step, runs: Sequence[ActionState]) -> bool:
    """Every fault had its time, and no hook was taken back under load."""
    faults = [run for run in of_role(runs, "fault") if began_at(run) and not run.called_off_at]
    end_at = step.window.end_at if step.window else math.inf
    kept = all((run.called_off_at or math.inf) >= end_at for run in of_role(runs, "before"))
    return kept and len(faults) == len(step.plan.faults)


def affected_hosts(runs: Sequence[ActionState]) -> set[str]:
    """Those whose workers may be gone. A fault can silence its agent before that has reported."""
    faults = (
        run for run in of_role(runs, "fault") if began_at(run) or (run.taken and not run.result)
    )
    return {host for run in faults for host in run.affects}


def is_broken(step: Step, spared: Sequence[AssignmentState]) -> bool:
    """Whether a worker that no fault could reach has dropped out, so the step can't complete."""
    end_at = step.window.end_at if step.window else math.inf
    return any(
        each.outcome.status in ("failed", "refused")
        or (each.outcome.status == "lost" and (each.last_at or 0.0) < end_at)
        for each in spared
        if each.outcome
    )


def taken_away(
    step: Step,
    affected: Sequence[AssignmentState],
    runs: Sequence[ActionState],
    now_at: float,
    up_since_at: float,
) -> list[AssignmentState]:
    """Of the workers that a fault could reach, those to give up without the usual long wait.

    An agent that was only cut off gets a moment after the undo to hand in what it has spooled.
    """
    undone_at = max((run.start_at + run.hold_s for run in of_role(runs, "fault")), default=0.0)
    if step.stopped_at is None or now_at < max(undone_at + GRACE_S, up_since_at + OFFLINE_AFTER_S):
        return []
    silent_at = now_at - OFFLINE_AFTER_S
    return [each for each in affected if not each.outcome and each.host_seen_at < silent_at]
