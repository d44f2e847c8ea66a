"""Discards ranges of targets, a short round at a time. The caller has settled that it may."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment, Outcome, TargetFacts
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.observations import Observations
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR
from iofleet_agent.rounds import Round, Rounds, run_rounds

# A discard can't be interrupted, so a piece must be short even on slow storage.
PIECE_BYTES = 2**30
ROUND_S = 1


def run_purge(
    worker: Worker,
    assignment: Assignment,
    states: Sequence[TargetState],
    hooks: Hooks,
    discard: Round | None = None,
) -> Outcome:
    job = Rounds("purge", True, PIECE_BYTES, ROUND_S, _offered_end, _complaint, discard)
    return run_rounds(job, worker, assignment, states, hooks)


def _complaint(state: TargetState, seen: Observations, advanced: bool) -> str | None:
    if advanced and not seen.text("complaint"):
        return None
    why = seen.text("complaint") or "no reason was given"
    return f"{state.facts.path} could not be discarded ({why}); check it, or do without the purge"


def purge_refusal(facts: TargetFacts) -> str | None:
    if facts.discards is not False:
        return None
    needs = "a file system that can punch holes, and util-linux's fallocate"
    if facts.kind == "block":
        needs = "a device that takes discards (see lsblk --discard), and blkdiscard"
    return f"{facts.path} can't be purged, which needs {needs}; do without the purge"


def _offered_end(state: TargetState) -> int:
    facts = state.facts
    end = min(facts.size_bytes or 0, state.whole_bytes)
    return end - end % (facts.sector_bytes or SMALLEST_SECTOR) if facts.kind == "block" else end
