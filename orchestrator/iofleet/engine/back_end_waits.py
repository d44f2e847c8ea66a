"""What a campaign waits for from its back ends: a clean state before a step, and news after it."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.checks.back_end import allowed, ongoing
from iofleet.engine import inspection
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.grouping import grouped
from iofleet.model.plan import StepPlan
from iofleet.model.spec import Spec
from iofleet.store import recordings
from iofleet.store.database.pool import Connection
from iofleet.store.recordings import BackEndNews, LastCheck
from iofleet_agent.contract.back_ends import LABEL, BackEndState

# Agents read at least every 5 s. An older reading is of a back end that has become slow.
FRESH_S = 8
# Once in a campaign, from when the hosts began to record.
FIRST_READING_S = 5
# Ceph's monitors hear of a placement group up to 7 s late.
NEWS_S = 12
# A condition that held for this much of a step's load has outlasted the wait before it.
_THROUGHOUT_PCT = 99


def conditions_of(spec: Spec, plan: StepPlan) -> list[str]:
    return next((test.conditions for test in spec.tests if test.name == plan.test), [])


def before_step(db: Connection, campaign: Campaign, plan: StepPlan, now_at: float) -> str | None:
    """Why the step should not begin yet. A step that only prepares is not judged."""
    if plan.kind == "prepare":
        return None
    if not (news := recordings.back_end_news(db, campaign.id, now_at - FRESH_S)):
        return None
    last = recordings.last_back_end_check(db, campaign.id, campaign.queued_at)
    began_at = max(campaign.started_at or now_at, campaign.queued_at)
    named = any(LABEL in member.labels for member in campaign.members)
    if named and any(_is_starting(each, began_at, last, now_at) for each in news):
        return "the back end is being asked"
    first_at = min((each.first_at for each in news if each.first_at), default=0.0)
    bound_s = campaign.spec.wait_for_clean_s
    if now_at >= max(began_at, first_at, last.idle_since_at or 0.0) + bound_s:
        return None
    expected = allowed(conditions_of(campaign.spec, plan))
    for state in _latest(news):
        for name, why in ongoing(state).items():
            if name not in expected and not _is_lasting(name, state, last, bound_s):
                # The CLI logs each new reason, so it holds no figure that changes.
                evidence = f" ({why})" if name == "unhealthy" else ""
                return (
                    f"the back end is {name}{evidence}; the next step begins once that is over, "
                    f"or after {wording.duration(round(bound_s))}"
                )
    return None


def after_load(
    db: Connection, campaign: Campaign, end_at: float, stopped_at: float, now_at: float
) -> bool:
    """Whether a back end that answers has yet to tell of the window up to `end_at`."""
    if now_at > stopped_at + NEWS_S:
        return False
    news = recordings.back_end_news(db, campaign.id, min(end_at, now_at - FRESH_S))
    answering = [each for each in news if any(s.at > now_at - FRESH_S for s in _latest([each]))]
    loaded = {member.host for member in campaign.members}
    for hosts in grouped(answering, lambda each: each.system).values():
        # Those with a load ask again as soon as it is worth it; others only in their own time.
        for host in [each for each in hosts if each.host in loaded] or hosts[:1]:
            if not any((state.complete_until_at or 0.0) >= end_at for state in host.states):
                return True
    return False


def _latest(news: Sequence[BackEndNews]) -> list[BackEndState]:
    """The newest reading of each system that answers."""
    heard = [each for each in news if each.states and not each.states[-1].problem]
    systems = grouped(heard, lambda each: each.system).values()
    return [max((each.states[-1] for each in own), key=lambda state: state.at) for own in systems]


def _is_starting(host: BackEndNews, began_at: float, last: LastCheck, now_at: float) -> bool:
    if host.first_at is None:
        # A recording begins after the inspection.
        return last.idle_since_at is None and now_at < began_at + inspection.TIMEOUT_S
    return not host.states and now_at < host.first_at + FIRST_READING_S


def _is_lasting(name: str, state: BackEndState, last: LastCheck, bound_s: float) -> bool:
    """Whether it was waited for in vain, and shows no sign of ending within another wait."""
    if name in allowed(last.expected) or last.figures.get(f"{name}_pct", 0) < _THROUGHOUT_PCT:
        return False
    figures = state.figures
    left = figures.get("degraded_objects", 0) + figures.get("misplaced_objects", 0)
    ending = 0 < left <= figures.get("recovery_objects_per_s", 0) * bound_s
    return not (ending and name in allowed(["recovering"]))
