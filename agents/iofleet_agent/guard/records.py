"""The record of iofleet's own writes, by which a later inspection tells them from anyone else's."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Outcome
from iofleet_agent.guard.existing_data import unexplained
from iofleet_agent.guard.inspection import TargetState
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.guard.observations import Change, change_scratch_files, sample_devices

# How long an outcome waits for the record of its writes.
_PATIENCE_S = 5.0


def is_scratch(state: TargetState) -> bool:
    return state.facts.kind == "missing" or state.facts.ours


def give_up_data(worker: Worker, states: Sequence[TargetState], ledger: Ledger) -> None:
    """Before a write that was cleared. What it leaves of a device's data needs no new consent."""
    for each in states:
        if each.facts.kind == "block":
            ledger.update(worker.name, each.facts.path, expendable=each.unexplained)


def note_writes(
    worker: Worker, states: Sequence[TargetState], outcome: Outcome, ledger: Ledger
) -> None:
    """After a write. If this fails, the next inspection judges the targets by their data alone."""

    def attempt() -> None:
        with contextlib.suppress(IofleetError):
            _note(worker, states, ledger)

    if states and not (outcome.may_still_run or outcome.stalled or outcome.status == "lost"):
        thread = threading.Thread(target=attempt, name="guard", daemon=True)
        thread.start()
        thread.join(_PATIENCE_S)


def _note(worker: Worker, states: Sequence[TargetState], ledger: Ledger) -> None:
    # Another worker may still be writing to a shared file.
    files = [each.facts for each in states if is_scratch(each) and not each.facts.shared]
    change_scratch_files(worker, [Change("end_write", facts.path, 0) for facts in files])
    devices = [each for each in states if each.facts.kind == "block"]
    sizes = {each.facts.path: each.facts.size_bytes or 0 for each in devices}
    for each, seen in zip(devices, sample_devices(worker, sizes)):
        if seen.text("sectors_sampled") == each.instance:
            left = tuple(unexplained(seen, sizes[each.facts.path]))
            ledger.update(worker.name, each.facts.path, expendable=left)
