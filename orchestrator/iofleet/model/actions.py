"""A run of a host's action, as a step's hook or fault."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from iofleet_agent.contract.actions import ActionFacts, ActionResult

Role = Literal["before", "fault", "after"]


@dataclass(frozen=True)
class HostActions:
    """What one host offers."""

    host: str
    online: bool
    actions: list[ActionFacts]
    # The kind of back end that its workers file names.
    back_end: str | None = None


@dataclass(frozen=True)
class ActionRun:
    name: str
    host: str
    role: Role
    # The hosts whose workers it may take away.
    affects: list[str]
    # None until its agent has reported on it.
    result: ActionResult | None = None
    # For a fault: when the back end had its redundancy again.
    healed_at: float | None = None

    @property
    def began_at(self) -> float | None:
        return self.result.do.start_at if self.result and self.result.do else None

    @property
    def undone_at(self) -> float | None:
        """When its undo began."""
        return self.result.undo.start_at if self.result and self.result.undo else None


def first_fault_at(actions: Iterable[ActionRun]) -> float | None:
    """None if none of them began."""
    starts = (action.began_at for action in actions if action.role == "fault")
    return min((at for at in starts if at is not None), default=None)
