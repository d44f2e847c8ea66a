"""The guard for this machine's own devices, outside any campaign. It leaves nothing behind."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from iofleet_agent.config import Target, Worker
from iofleet_agent.guard.inspector import examine
from iofleet_agent.guard.ledger import Entry, Ledger

# One visit has a time limit, and a host may have hundreds of drives.
_AT_ONCE = 16


class _NoLedger(Ledger):
    def entry(self, worker: str, path: str) -> Entry:
        return Entry()

    def update(self, worker: str, path: str, **fields: Any) -> None:
        pass


def vet(targets: Sequence[Target]) -> dict[str, str | None]:
    """By path, why a campaign could not write to it. Raises IofleetError if there's no telling."""
    refusals: dict[str, str | None] = {}
    for start in range(0, len(targets), _AT_ONCE):
        some = tuple(targets[start : start + _AT_ONCE])
        found = examine(Worker("local", some), some, _NoLedger(Path()), thorough=False)
        for target in some:
            facts = found[target.path].facts
            refusal = facts.write_refusal or facts.problem
            if not target.writable:
                refusal = f"{target.path} is not offered as writable"
            elif facts.kind != "block":
                refusal = f"{target.path} is not a block device; check the path"
            refusals[target.path] = refusals.get(target.path) or refusal
    return refusals
