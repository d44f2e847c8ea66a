"""How fast earlier campaigns got on, for estimates."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Pass:
    """A fill, scan, purge or read-back that was completed."""

    action: str
    took_s: float
    # Of each worker that took part.
    bytes_each: list[int]
    # By host and path.
    targets: frozenset[tuple[str, str]]
    # The rest of its step, which is mostly the guard's checks before and after.
    around_s: float = 0


@dataclass(frozen=True)
class Pace:
    # The newest first.
    passes: list[Pass] = field(default_factory=list)
    # What a step usually takes beyond its warm-up and duration, until the next one begins.
    between_s: float | None = None
    # From a campaign's start to its first step, while the targets are inspected.
    opening_s: float = 0
