"""Reads all of a device before the first write to it, for data that the samples would miss."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment, Outcome
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.guard.existing_data import first_foreign_byte
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.observations import Observations
from iofleet_agent.guard.refusals import DESTROY, foreign_data
from iofleet_agent.rounds import Rounds, run_rounds

# Short enough for a round to end within its time-out at a few MB/s.
PIECE_BYTES = 64 * 2**20
ROUND_S = 2


def run_scan(
    worker: Worker, assignment: Assignment, states: Sequence[TargetState], hooks: Hooks
) -> Outcome:
    job = Rounds("scan", False, PIECE_BYTES, ROUND_S, _offered_end, _complaint)
    return run_rounds(job, worker, assignment, states, hooks)


def _offered_end(state: TargetState) -> int:
    return state.facts.size_bytes or 0


def _complaint(state: TargetState, seen: Observations, advanced: bool) -> str | None:
    path = state.facts.path
    # The guard has just accounted for the sectors that it sampled.
    if (at := first_foreign_byte(seen, _offered_end(state), state.unexplained)) is not None:
        return foreign_data(path, at)
    if (at := seen.number("unjudged")) is not None:
        return (
            f"{path} holds data (at byte {at:,}), and telling whether it is fio's needs perl or "
            f"python3 on the worker; install one of them, or {DESTROY}"
        )
    if advanced and not seen.text("complaint"):
        return None
    why = seen.text("complaint") or "no reason was given"
    return f"{path} can't be checked for existing data ({why}); {DESTROY}"
