"""What the back ends' readings say about a fault: whether it may begin, and when all had healed.

A reading may show a moment some seconds past, so a clean one counts only for the time up to its
`complete_until_at`.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

from iofleet.checks.back_end import LONGEST_GAP_S, allowed, ongoing
from iofleet.engine.back_end_waits import FRESH_S
from iofleet.model.campaign import Campaign
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet.store import fleet, recordings
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.back_ends import BackEndState

# Longer than any back end's readings lag.
RECENT_S = 30
_LACKING = ("degraded", "recovering")


@dataclass(frozen=True)
class System:
    """One back end, as all the hosts that ask it have heard it."""

    hosts: list[str]
    # Those that were answered, in order.
    states: list[BackEndState]
    # Why the last that failed did.
    problem: str | None = None


def systems_of(db: Connection, campaign_id: str, since_at: float) -> list[System]:
    """With their readings from that time on. One whose hosts have gone silent is among them."""
    news = recordings.back_end_news(db, campaign_id, since_at, silent_too=True)
    systems = []
    for own in grouped(news, lambda each: each.system or each.host).values():
        states = sorted((state for each in own for state in each.states), key=lambda s: s.at)
        problem = next((state.problem for state in reversed(states) if state.problem), None)
        answered = [state for state in states if not state.problem]
        systems.append(System([each.host for each in own], answered, problem))
    return systems


def named_systems(db: Connection, campaign: Campaign, since_at: float) -> list[System]:
    """Also those of a kind that only hosts name which this campaign has never heard from."""
    systems = systems_of(db, campaign.id, since_at)
    heard = {host for system in systems for host in system.hosts}
    naming = [each for each in fleet.actions_of(db, campaign.clusters) if each.back_end]
    kinds = ([each.host for each in own] for own in grouped(naming, lambda h: h.back_end).values())
    return [*systems, *(System(hosts, []) for hosts in kinds if heard.isdisjoint(hosts))]


def unknown(systems: Sequence[System], since_at: float, now_at: float) -> str | None:
    """Why their state after `since_at` is not known, if it isn't."""
    for system in systems:
        whose = f"the back end of {listing(system.hosts, 3)}"
        if not system.states or system.states[-1].at < now_at - FRESH_S:
            why = f" ({system.problem.rstrip('.')})" if system.problem else ""
            return f"{whose} has not answered in the last {FRESH_S} s{why}"
        if _known_until_at(system.states[-1]) < since_at:
            return f"{whose} has yet to show what the action before did"
    return None


def unexpected(systems: Sequence[System], expected: Collection[str]) -> dict[str, str]:
    """The conditions in their newest readings that the test doesn't name, with the evidence."""
    return {
        name: why
        for system in systems
        for state in system.states[-1:]
        for name, why in ongoing(state).items()
        if name not in allowed(expected)
    }


def refusal(
    systems: Sequence[System], expected: Collection[str], since_at: float, now_at: float
) -> str | None:
    """Why no fault may begin. A scrub is no danger."""
    for name, why in unexpected(systems, {*expected, "scrubbing"}).items():
        return f"the back end is {name} ({why}), and a fault could lose data"
    return unknown(systems, since_at, now_at)


def has_healed(systems: Sequence[System], since_at: float, now_at: float) -> bool:
    """Whether all have their redundancy, by readings that can't be from before `since_at`."""
    if unknown(systems, since_at, now_at):
        return False
    for system in systems:
        whole = _whole_at_the_end(system.states)
        # Just after a recovery, the next may be under way and not yet show.
        recovered = len(whole) < len(system.states)
        if not whole or (recovered and _known_until_at(whole[-1]) < whole[0].at):
            return False
    return True


def healed_at(
    systems: Sequence[System], began_at: float, until_at: float = math.inf
) -> float | None:
    """The first reading from which on none was degraded or recovering, up to `until_at`.

    None if none was seen to lose its redundancy, or one was not seen to get it back.
    """
    moments = []
    for system in systems:
        states = [state for state in system.states if began_at < state.at <= until_at]
        whole = _whole_at_the_end(states)
        if not whole or _known_until_at(whole[-1]) < began_at:
            return None
        if lacking := states[: -len(whole)]:
            if whole[0].at - lacking[-1].at > LONGEST_GAP_S:
                return None
            moments.append(whole[0].at)
    return max(moments, default=None)


def lacks_copies(state: BackEndState) -> bool:
    return any(name in state.conditions for name in _LACKING)


def _whole_at_the_end(states: Sequence[BackEndState]) -> list[BackEndState]:
    whole = takewhile(lambda state: not lacks_copies(state), states[::-1])
    return [*whole][::-1]


def _known_until_at(state: BackEndState) -> float:
    return state.complete_until_at or state.at - state.lag_s
