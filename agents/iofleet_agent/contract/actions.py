"""Commands that a host's owner offers by name. Only names travel; the commands stay on the host."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Optional


@dataclass(frozen=True)
class ActionFacts:
    """An action as its host offers it."""

    name: str
    has_undo: bool
    # For each of its two commands.
    timeout_s: float
    # The hosts whose workers it may take away. Its own, unless its owner names others.
    affects: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ActionOrder:
    """One run of an action. It stays among the orders until its result is settled.

    The agent runs it at most once, and undoes it at the first of: `hold_s` after it began,
    `called_off`, its absence from the orders, the agent's end, and the agent's next start.
    """

    # Random, since an agent's records outlive a database.
    id: str
    name: str
    start_at: float
    # After this time it is refused.
    start_by_at: float
    hold_s: float
    # One that has not begun is refused.
    called_off: bool = False


@dataclass(frozen=True)
class CommandResult:
    start_at: float
    # None while it runs.
    end_at: Optional[float] = None
    # Why it failed, such as "exit code 1" or "it took over 60 s". None if it succeeded.
    error: Optional[str] = None
    # The end of its standard output and error.
    output: str = ""

    @property
    def succeeded(self) -> bool:
        return self.end_at is not None and self.error is None


@dataclass(frozen=True)
class ActionResult:
    """All that is known of an order so far. It is sent again whenever that changes."""

    id: str
    # Rises with each change, so that a late copy replaces nothing.
    revision: int
    # Why it never began, and never will.
    refusal: Optional[str] = None
    do: Optional[CommandResult] = None
    # The last attempt. A `do` that failed is undone too, since it may have got halfway.
    undo: Optional[CommandResult] = None
    # Nothing is left to put back: it was refused, has been undone, or has ended and has no undo.
    settled: bool = False

    @property
    def undo_failed(self) -> bool:
        return self.undo is not None and self.undo.error is not None
