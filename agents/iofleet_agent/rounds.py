"""Goes over targets with a shell script, a short round at a time, so that it can be stopped."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import FILL_CHUNK_S, Assignment, Flow, Outcome, Sample
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.drivers.run import Status
from iofleet_agent.drivers.supervisor import TICK_S
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.observations import Observations, call_for_each

_SHORTEST_S = 1e-6
# By path it is given the instance, a start, an end, `piece_bytes` and `round_s`. For each it says
# what it "reached", and any "complaint".
Round = Callable[[Worker, Mapping[str, Sequence[object]]], list[Observations]]


@dataclass(frozen=True)
class Rounds:
    """NAME.sh has a function NAME, which does one round on one target and says what it reached."""

    name: str
    writes: bool
    piece_bytes: int
    # No piece is begun later than this into a round.
    round_s: int
    end: Callable[[TargetState], int]
    # Why it can't go on, from what a round said and whether it got any further.
    complaint: Callable[[TargetState, Observations, bool], str | None]
    # In place of the script.
    call: Round | None = None


def run_rounds(
    job: Rounds, worker: Worker, assignment: Assignment, states: Sequence[TargetState], hooks: Hooks
) -> Outcome:
    """Out of touch, it waits for FILL_CHUNK_S, then gives up. Each round is one sample."""
    samples = 0
    reached = {each.facts.path: 0 for each in states}

    def outcome(status: Status, error: str | None = None) -> Outcome:
        return Outcome(assignment.id, status, error, samples, may_still_run=status == "lost")

    while states := [each for each in states if reached[each.facts.path] < job.end(each)]:
        give_up_at = hooks.now() + FILL_CHUNK_S
        while not hooks.in_touch() and not hooks.stop.wait(TICK_S):
            if hooks.now() > give_up_at:
                return outcome(
                    "failed" if samples else "refused",
                    f"the agent lost touch with the orchestrator and gave up the {job.name}; "
                    "check the network, and run the campaign again",
                )
        if hooks.stop.is_set():
            return outcome("stopped")
        start_at = hooks.now()
        # The deadline is for the first round. Being in touch vouches for the others.
        if not samples and start_at > assignment.start_by_at:
            return outcome(
                "refused",
                f"the {job.name} could not be started before the step's start_timeout; check that "
                "the agent and the worker are reachable and not overloaded",
            )
        limits = job.piece_bytes, job.round_s
        calls = {
            s.facts.path: (s.instance, reached[s.facts.path], job.end(s), *limits) for s in states
        }
        try:
            if job.call:
                answers = job.call(worker, calls)
            else:
                answers = call_for_each(worker, f"{job.name}.sh", job.name, calls)
        except IofleetError as problem:
            piece = "discard" if job.writes else "read"
            return outcome("lost", f"the end of a {piece} was not seen: {problem}")
        done, complaints = [], []
        for each, path, seen in zip(states, calls, answers):
            done.append((seen.number("reached") or reached[path]) - reached[path])
            reached[path] += done[-1]
            if complaint := job.complaint(each, seen, done[-1] > 0):
                complaints.append(complaint)
        if any(done):
            took_s = max(hooks.now() - start_at, _SHORTEST_S)
            flow = Flow(sum(-(-length // job.piece_bytes) for length in done), sum(done), 0, "")
            flows = (None, flow) if job.writes else (flow, None)
            hooks.emit(
                Sample(assignment.id, samples, start_at, start_at + took_s, took_s, 0, *flows)
            )
            samples += 1
        if complaints:
            return outcome("failed" if job.writes else "refused", ". ".join(complaints))
    return outcome("finished")
