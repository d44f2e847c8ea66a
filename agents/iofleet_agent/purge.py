"""Discards ranges of targets, a short round at a time. The caller has settled that it may."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import FILL_CHUNK_S, Assignment, Flow, Outcome, Sample
from iofleet_agent.drivers.run import Status
from iofleet_agent.drivers.supervisor import TICK_S
from iofleet_agent.guard.observations import Discard, discard_some

# A discard can't be interrupted, so a piece must be short even on slow storage.
PIECE_BYTES = 2**30
# No piece is begun later than this into a round.
ROUND_S = 1
_SHORTEST_S = 1e-6


def run_purge(
    worker: Worker,
    assignment: Assignment,
    ranges: Sequence[Discard],
    *,
    now: Callable[[], float],
    emit: Callable[[Sample], None],
    stop: threading.Event,
    in_touch: Callable[[], bool],
) -> Outcome:
    """Out of touch, it waits for FILL_CHUNK_S, then gives up. Each round is one sample."""
    samples = 0

    def outcome(status: Status, error: str | None = None) -> Outcome:
        return Outcome(assignment.id, status, error, samples, may_still_run=status == "lost")

    while ranges := [each for each in ranges if each.start < each.end]:
        give_up_at = now() + FILL_CHUNK_S
        while not in_touch() and not stop.wait(TICK_S):
            if now() > give_up_at:
                return outcome(
                    "failed" if samples else "refused",
                    "the agent lost touch with the orchestrator and gave up the purge; check the "
                    "network, and run the campaign again",
                )
        if stop.is_set():
            return outcome("stopped")
        start_at = now()
        # The deadline is for the first round. Being in touch vouches for the others.
        if not samples and start_at > assignment.start_by_at:
            return outcome(
                "refused",
                "the purge could not be started before the step's start_timeout; check that the "
                "agent and the worker are reachable and not overloaded",
            )
        try:
            reached, complaints = discard_some(worker, ranges, PIECE_BYTES, ROUND_S)
        except IofleetError as problem:
            return outcome("lost", f"the end of a discard was not seen: {problem}")
        if done := [end - each.start for each, end in zip(ranges, reached) if end > each.start]:
            took_s = max(now() - start_at, _SHORTEST_S)
            pieces = sum(-(-length // PIECE_BYTES) for length in done)
            flow = Flow(pieces, sum(done), 0, "")
            emit(Sample(assignment.id, samples, start_at, start_at + took_s, took_s, 0, None, flow))
            samples += 1
        if complaints:
            return outcome("failed", ". ".join(complaints))
        ranges = [replace(each, start=end) for each, end in zip(ranges, reached)]
    return outcome("finished")
