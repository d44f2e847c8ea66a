"""A step's hooks and faults: orders each in its time, and sees that all is put back.

    `before` hooks -> a clean back end -> the load, with its faults -> their undo
        -> the back end heals -> `after` hooks -> the hooks' undo, in reverse

A failure is written to the running step's `error`. From then on, as after a cancel, nothing more
is ordered, and what was is called off.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from iofleet.checks.back_end import allowed
from iofleet.engine import action_timing as timing
from iofleet.engine import back_end_health as health
from iofleet.engine.back_end_waits import FRESH_S, NEWS_S
from iofleet.engine.step_timing import leading
from iofleet.model import wording
from iofleet.model.actions import Role
from iofleet.model.campaign import Campaign
from iofleet.model.plan import START_TIMEOUT_S
from iofleet.model.step import Step
from iofleet.model.summary import Conclusion, StepStatus
from iofleet.store import actions, assignments, fleet, steps
from iofleet.store.actions import ActionState, Order
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.actions import ActionFacts

log = logging.getLogger(__name__)

Wait = Literal["waiting", "hooks", "undoing", "healing"]
# However short `wait_for_clean` is, a back end gets this long to tell of what was just done.
_READING_S = NEWS_S + FRESH_S


@dataclass
class StepActions:
    """For one advance of one step."""

    db: Connection
    campaign: Campaign
    step: Step
    workers: Sequence[AssignmentState]
    now_at: float
    up_since_at: float = 0.0
    # Nothing may be begun on a cluster that the campaign has let go of.
    leased: bool = True
    runs: list[ActionState] = field(init=False)

    def __post_init__(self) -> None:
        self._read()

    @property
    def stops_load(self) -> bool:
        return self._ending() is not None

    def during_load(self) -> None:
        """Also before it. Call it at every advance."""
        late = [r for r in self.runs if not (r.taken or r.closed) and self.now_at > r.start_by_at]
        if late:
            actions.refuse(
                self.db, [r.id for r in late], "its agent did not take the order in time"
            )
            self._read()
        self._note_failure()
        if not self._is_given_up():
            if self._holds_load():
                self._before_load()
            else:
                self._order_faults()
            self._note_failure()
        if self._is_given_up():
            self._call_off()
        gone = timing.taken_away(
            self.step, self._reached(), self.runs, self.now_at, self.up_since_at
        )
        if gone:
            assignments.presume_lost(self.db, [w.id for w in gone], "a fault took its host away")

    def after_load(self) -> bool:
        """Whether the step may close. Call it once every worker has an outcome."""
        if not self._is_given_up():
            if self._faults_left():
                return False
            if not self._healing_is_over():
                if self._awaits_healing():
                    return False
                self._record_healing()
            if not self._run_hooks("after", self.step.plan.after):
                return False
        return not self._call_off()

    def close(self, conclusion: Conclusion) -> Conclusion:
        """Even a load that was measured whole is no result unless its actions ran as planned."""
        actions.close_step(self.db, self.step.id)
        ending = self._ending()
        whole = timing.ran_as_planned(self.step, self.runs)
        if ending is None and conclusion.status == "completed" and not whole:
            ending = "incomplete", "its actions were called off when a worker seemed lost"
        if ending is None:
            return conclusion
        status, error = ending
        detail = "The step's actions did not run as planned. See its error, and run it again."
        checks = [
            replace(check, outcome="fail", detail=detail, waived=None)
            if check.name == "complete" and check.outcome != "fail"
            else check
            for check in conclusion.summary.checks
        ]
        summary = replace(conclusion.summary, checks=checks, verdict="invalid")
        return replace(conclusion, status=status, error=error, summary=summary)

    def measured_step(self) -> Step:
        """As if it had begun with its load, so that a hook's I/O isn't taken for a neighbour's."""
        by = [each.start_by_at for each in self.workers if each.start_by_at]
        return replace(self.step, started_at=min(by) - START_TIMEOUT_S) if by else self.step

    def waiting(self) -> tuple[Wait, str] | None:
        """What it waits for, if not its load. It changes nothing."""
        loaded = all(each.outcome for each in self.workers)
        left = [run for run in self.runs if not self._is_over(run)]
        if undoing := [r for r in left if r.called_off_at or (loaded and r.role == "fault")]:
            return (
                "undoing",
                f"{_named(undoing)} to be {'undone' if undoing[0].has_undo else 'over'}",
            )
        if running := [run for run in left if run.role != "fault" and not timing.is_done(run)]:
            return "hooks", f"{_named(running)} to end"
        if self._is_given_up():
            return None
        if self._holds_load():
            before = self.step.plan.before
            if (turn := timing.next_hook(before, self.runs)) is not None:
                return "hooks", f"{before[turn]} to begin"
            reason = self._unready()
            return ("waiting", reason) if reason else None
        if loaded and not self._healing_is_over() and self._awaits_healing():
            bound = wording.duration(round(self._wait_s()))
            return "healing", f"the back end to heal, for up to {bound}"
        return None

    def _read(self) -> None:
        self.runs = actions.progress_of_step(self.db, self.step.id)

    def _faults(self) -> list[ActionState]:
        return timing.of_role(self.runs, "fault")

    def _is_over(self, run: ActionState) -> bool:
        return timing.is_over(run, self.now_at, self.up_since_at)

    def _wait_s(self) -> float:
        return max(self.campaign.spec.wait_for_clean_s, _READING_S)

    def _reached(self) -> list[AssignmentState]:
        """The workers that a fault may have taken away."""
        hosts = timing.affected_hosts(self.runs)
        ids = {member.id for member in self.campaign.members if member.host in hosts}
        return [each for each in self.workers if each.worker_id in ids]

    def _ending(self) -> tuple[StepStatus, str | None] | None:
        """The step's status and error, where they don't follow from its load."""
        if self.step.error:
            return "failed", self.step.error
        if self.campaign.cancelled_at is not None:
            return "cancelled", None
        if not self.leased or self.step.started_at < self.campaign.queued_at:
            return "incomplete", "its orchestrator was stopped in the midst of it"
        early = timing.undone_early(self.step, self.runs)
        return ("incomplete", early) if early else None

    def _is_given_up(self) -> bool:
        reached = {each.id for each in self._reached()}
        spared = [each for each in self.workers if each.id not in reached]
        unmeasured = self.step.window is None and all(each.outcome for each in self.workers)
        return self.stops_load or unmeasured or timing.is_broken(self.step, spared)

    def _note_failure(self) -> None:
        if not self.step.error and (
            error := timing.failure(self.runs, self.now_at, self.up_since_at)
        ):
            self._fail(error)

    def _fail(self, error: str) -> None:
        self.step = replace(self.step, error=error)
        steps.save_error(self.db, self.step.id, error)
        about = {"campaign": self.campaign.id, "step": self.step.id}
        log.warning("step %s fails: %r", self.step.id, error, extra=about)

    def _call_off(self) -> bool:
        """Has the next ones undone. Whether any is still to be waited for."""
        left = timing.to_call_off(self.runs, self.now_at, self.up_since_at)
        if ids := [run.id for run in left if run.called_off_at is None]:
            actions.call_off(self.db, ids)
            self._read()
        return bool(left)

    def _holds_load(self) -> bool:
        return any(w.start_by_at is None and not w.outcome for w in leading(self.workers))

    def _before_load(self) -> None:
        if self._run_hooks("before", self.step.plan.before) and not self._unready():
            assignments.release(self.db, self.step.id, 0.0, self.now_at + START_TIMEOUT_S)

    def _unready(self) -> str | None:
        """A hook may have set off a recovery, and a fault needs a reading to go by."""
        plan, hooked_at = self.step.plan, timing.last_change_at(self.runs)
        waited_s = self.now_at - max(hooked_at, self.step.started_at, self.up_since_at)
        if not (plan.before or plan.faults) or waited_s >= self._wait_s():
            return None
        systems = health.named_systems(self.db, self.campaign, self.now_at - FRESH_S)
        if waited_s < _READING_S and health.unknown(systems, hooked_at, self.now_at):
            return "a fresh reading of the back end"
        # Without hooks, that was waited for before the step.
        bound_s = self.campaign.spec.wait_for_clean_s if plan.before else 0.0
        if waited_s < bound_s and (names := health.unexpected(systems, plan.conditions)):
            bound = wording.duration(round(bound_s))
            return f"the back end to be {next(iter(names))} no longer, for up to {bound}"
        return None

    def _run_hooks(self, role: Role, names: Sequence[str]) -> bool:
        """Orders the next one, in its turn. Whether all are done."""
        runs = timing.of_role(self.runs, role)
        if (turn := timing.next_hook(names, runs)) is None:
            return timing.hooks_done(names, runs)
        plan, offered = self.step.plan, self._offered()
        longest_s = max((facts.timeout_s for facts in offered.values()), default=0.0)
        hold_s = timing.longest_step_s(plan, self._wait_s(), longest_s)
        # A host that a fault took away may still be on its way back.
        patience_s = max(START_TIMEOUT_S, self._wait_s() if self._faults() else 0.0)
        name = names[turn]
        if not plan.hook_hosts.get(name):
            self._fail(f"no host offers {name}")
        for host in plan.hook_hosts.get(name, []):
            times = self.now_at, self.now_at + patience_s, hold_s
            self._order(role, turn, name, host, offered.get((host, name)), times)
        return False

    def _order_faults(self) -> None:
        for run in self._faults():
            # The back end may have turned since it was ordered.
            if (
                self.now_at < run.start_at
                and not run.result
                and (why := self._unsafe(run.start_at))
            ):
                return self._fail(f"{run.name} on {run.host} was called off: {why}")
        for turn, start_at in timing.due_faults(self.step, self._faults(), self.now_at):
            fault = self.step.plan.faults[turn]
            host = fault.host or ""
            facts = self._offered().get((host, fault.action))
            refusal: str | None
            if self.now_at > start_at + timing.LATE_S:
                refusal = "its time had passed before it could be ordered"
            else:
                refusal = self._unsafe(start_at)
            times = start_at, start_at + timing.LATE_S, fault.for_s or 0.0
            if not self._order("fault", turn, fault.action, host, facts, times, refusal):
                break
        return None

    def _unsafe(self, start_at: float) -> str | None:
        """Why a fault must not begin at that time."""
        if all(each.outcome for each in self.workers):
            return "the load had ended"
        systems = health.named_systems(self.db, self.campaign, self.now_at - FRESH_S)
        begun = [run for run in self._faults() if run.start_at <= self.now_at]
        lasting = [r for r in begun if r.start_at + max(r.hold_s, timing.LEAD_S) > start_at]
        if not lasting:
            since_at = timing.last_change_at(begun)
            return health.refusal(systems, self.step.plan.conditions, since_at, self.now_at)
        # The test means them to overlap, and no reading tells whose doing a condition is.
        gone = timing.affected_hosts(lasting)
        return health.unknown([s for s in systems if set(s.hosts) - gone], 0.0, self.now_at)

    def _offered(self) -> dict[tuple[str, str], ActionFacts]:
        hosts = fleet.actions_of(self.db, self.campaign.clusters)
        return {(each.host, facts.name): facts for each in hosts for facts in each.actions}

    def _order(
        self,
        role: Role,
        turn: int,
        name: str,
        host: str,
        facts: ActionFacts | None,
        times: tuple[float, float, float],
        refusal: str | None = None,
    ) -> bool:
        """Whether it goes to its agent."""
        if facts is None:
            facts, refusal = ActionFacts(name, False, 0.0), "the host no longer offers it"
        elif change := self._change_since_admission(host, facts):
            refusal = f"{change} since the campaign was admitted; submit it again"
        order = Order(
            role=role,
            turn=turn,
            name=name,
            host=host,
            affects=facts.affects,
            has_undo=facts.has_undo,
            timeout_s=facts.timeout_s,
            start_at=times[0],
            start_by_at=times[1],
            hold_s=times[2] if facts.has_undo else 0.0,
        )
        actions.add(self.db, self.campaign.id, self.step.id, order, refusal)
        self._read()
        return refusal is None

    def _change_since_admission(self, host: str, facts: ActionFacts) -> str | None:
        """The consent was given to the action as the plan showed it."""
        shown = self.campaign.spec.admitted_actions.get(host, {}).get(facts.name)
        if shown is None or shown.has_undo != facts.has_undo:
            return "its undo was added or removed"
        return "its `affects` has changed" if set(shown.affects) != set(facts.affects) else None

    def _faults_left(self) -> bool:
        faults = self._faults()
        return len(faults) < len(self.step.plan.faults) or not all(map(self._is_over, faults))

    def _healing_is_over(self) -> bool:
        """What follows it has begun, or there is none to wait for."""
        plan = self.step.plan
        later = any(run.role == "after" or run.called_off_at for run in self.runs)
        return later or not plan.faults or "degraded" in allowed(plan.conditions)

    def _awaits_healing(self) -> bool:
        undone_at = timing.last_change_at(self._faults())
        since_at = max(undone_at, self.step.window.end_at if self.step.window else 0.0)
        if self.now_at >= max(since_at, self.up_since_at) + self._wait_s():
            return False
        systems = health.named_systems(self.db, self.campaign, self.now_at - health.RECENT_S)
        return not health.has_healed(systems, since_at, self.now_at)

    def _record_healing(self) -> None:
        if spans := timing.healing_spans(self._faults()):
            systems = health.named_systems(self.db, self.campaign, min(spans.values())[0])
            for run_id, span in spans.items():
                actions.record_healing(self.db, run_id, health.healed_at(systems, *span))


def _named(runs: Sequence[ActionState]) -> str:
    return wording.some([f"{run.name} on {run.host}" for run in runs], 3)
