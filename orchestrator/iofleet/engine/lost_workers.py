"""What follows a step in which a fault took workers away.

Its read-back gives them a moment to come back, and then goes on without them. Any other step needs
the whole fleet, since its figures would otherwise stand beside those of a larger one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from iofleet.engine import inspection
from iofleet.errors import RefusedError
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.members import Member, listing
from iofleet.model.plan import GRACE_S, History, StepPlan
from iofleet.planning import preflight
from iofleet.planning.jobs import targets_covered
from iofleet.store import assignments, campaigns, leases, steps
from iofleet.store.database.pool import Connection

# A job that was lost with its host counts as running for up to 75 s after the window.
RETURN_S = 90
_BUSY = "its job was not seen to end"


@dataclass(frozen=True)
class Lost:
    members: list[Member]
    step_number: int
    since_at: float


def of_last_step(db: Connection, campaign: Campaign, history: History) -> Lost | None:
    loads = [each for each in history.values() if each.plan.kind != "prepare"]
    if not loads or not loads[-1].plan.faults or loads[-1].before_resuming:
        return None
    step = steps.completed_step(db, campaign.id, loads[-1].plan.key)
    missing = set(step.summary.workers.missing if step.summary else ())
    members = [member for member in campaign.members if member.name in missing]
    return Lost(members, step.number, step.finished_at or 0.0) if members else None


def patience_s(campaign: Campaign, plan: StepPlan) -> float:
    wait_s = campaign.spec.wait_for_clean_s
    return min(RETURN_S, max(wait_s, GRACE_S)) if plan.action == "verify" else max(RETURN_S, wait_s)


def reason(campaign: Campaign, lost: Lost, plan: StepPlan) -> str:
    names = listing((member.name for member in lost.members), 3)
    bound = wording.duration(round(patience_s(campaign, plan)))
    return f"a fault took {names} away; the next step waits up to {bound} for their return"


def members_for(
    db: Connection, campaign: Campaign, lost: Lost, plan: StepPlan, now_at: float
) -> list[Member] | None:
    """Those that the step is to run on. None while it waits."""
    if not assignments.has_inspection(db, campaign.id):
        inspection.begin(db, lost.members, now_at, campaign.id)
    if assignments.awaits_inspections(db, campaign.id):
        return None
    busy = leases.workers_that_may_run(db, campaign.id)
    unanswered = assignments.unanswered_inspections(db, campaign.id)
    assignments.forget_inspection(db, campaign.id)
    found = zip(lost.members, inspection.conclude(db, lost.members, unanswered), strict=True)
    absent = {old.name: why for old, new in found if (why := _absence(old, new, old.id in busy))}
    if not absent:
        return campaign.members
    if now_at < lost.since_at + patience_s(campaign, plan):
        return None
    if plan.action != "verify" and set(absent.values()) == {_BUSY}:
        return None
    whys = listing((f"{name}: {why}" for name, why in absent.items()), 3, "; ")
    if plan.action != "verify":
        raise RefusedError(
            f"the workers that a fault took away in step {lost.step_number} have not come back "
            f"({whys}); bring them back, and then `iofleet resume {campaign.id}`"
        )
    note = f"The data of step {lost.step_number} was not read back on every worker ({whys})."
    campaigns.save_spec(db, campaign.id, campaign.spec, [*campaign.notes, note])
    present = [member for member in campaign.members if member.name not in absent]
    return _without_shared(present) if busy else present


def unread_targets(campaign: Campaign, plan: StepPlan, present: Sequence[Member]) -> int:
    if plan.action != "verify":
        return 0
    owed, read = (targets_covered(plan, campaign.spec, own) for own in (campaign.members, present))
    return sum(map(len, owed.values())) - sum(map(len, read.values()))


def _absence(old: Member, new: Member, busy: bool) -> str | None:
    problems = (new.facts.problem, *(target.problem for target in new.facts.targets))
    if problem := next(filter(None, problems), None):
        return problem
    try:
        # A disk may come back under another's name.
        preflight.check_unchanged([old], [new])
    except RefusedError:
        return "a target has another size or serial than before"
    return _BUSY if busy else None


def _without_shared(members: Sequence[Member]) -> list[Member]:
    """A lost job may still write there, and a block that is read meanwhile would seem damaged."""
    return [
        replace(m, facts=replace(m.facts, targets=[t for t in m.facts.targets if not t.shared]))
        for m in members
    ]
