"""Discards ranges of targets, a short round at a time. The caller has settled that it may."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import (
    FILL_CHUNK_S,
    Assignment,
    Flow,
    Outcome,
    Sample,
    TargetFacts,
)
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.drivers.run import Status
from iofleet_agent.drivers.supervisor import TICK_S
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.observations import call_for_each
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR

# A discard can't be interrupted, so a piece must be short even on slow storage.
PIECE_BYTES = 2**30
# No piece is begun later than this into a round.
ROUND_S = 1
_SHORTEST_S = 1e-6


def run_purge(
    worker: Worker, assignment: Assignment, states: Sequence[TargetState], hooks: Hooks
) -> Outcome:
    """Out of touch, it waits for FILL_CHUNK_S, then gives up. Each round is one sample."""
    samples = 0
    reached = {each.facts.path: 0 for each in states}

    def outcome(status: Status, error: str | None = None) -> Outcome:
        return Outcome(assignment.id, status, error, samples, may_still_run=status == "lost")

    while states := [each for each in states if reached[each.facts.path] < _offered_end(each)]:
        give_up_at = hooks.now() + FILL_CHUNK_S
        while not hooks.in_touch() and not hooks.stop.wait(TICK_S):
            if hooks.now() > give_up_at:
                return outcome(
                    "failed" if samples else "refused",
                    "the agent lost touch with the orchestrator and gave up the purge; check the "
                    "network, and run the campaign again",
                )
        if hooks.stop.is_set():
            return outcome("stopped")
        start_at = hooks.now()
        # The deadline is for the first round. Being in touch vouches for the others.
        if not samples and start_at > assignment.start_by_at:
            return outcome(
                "refused",
                "the purge could not be started before the step's start_timeout; check that the "
                "agent and the worker are reachable and not overloaded",
            )
        calls = {
            s.facts.path: (s.instance, reached[s.facts.path], _offered_end(s), PIECE_BYTES, ROUND_S)
            for s in states
        }
        try:
            answers = call_for_each(worker, "purge.sh", "discard", calls)
        except IofleetError as problem:
            return outcome("lost", f"the end of a discard was not seen: {problem}")
        done, complaints = [], []
        for path, seen in zip(calls, answers):
            done.append((seen.number("reached") or reached[path]) - reached[path])
            reached[path] += done[-1]
            if seen.text("complaint") or not done[-1]:
                why = seen.text("complaint") or "no reason was given"
                complaints.append(
                    f"{path} could not be discarded ({why}); check it, or do without the purge"
                )
        if any(done):
            took_s = max(hooks.now() - start_at, _SHORTEST_S)
            pieces = sum(-(-length // PIECE_BYTES) for length in done)
            flow = Flow(pieces, sum(done), 0, "")
            hooks.emit(
                Sample(assignment.id, samples, start_at, start_at + took_s, took_s, 0, None, flow)
            )
            samples += 1
        if complaints:
            return outcome("failed", ". ".join(complaints))
    return outcome("finished")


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
