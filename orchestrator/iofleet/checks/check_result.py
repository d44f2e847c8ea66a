"""What a check found, and the words that checks share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from iofleet.model.summary import Check

NO_STORAGE = "The null engine touches no storage."
NO_IO = "No I/O completed in the window."
# Where a tenth of the load reaches the drives, they may still be what holds it back.
BYPASSED = 0.9


@dataclass(frozen=True)
class CheckResult:
    outcome: Literal["pass", "warn", "fail", "skipped"]
    detail: str
    figures: dict[str, float] = field(default_factory=dict)
    # What it shows to have limited the step, as a phrase that follows "Likely limit:".
    limit: str | None = None
    at_fault: Sequence[str] = ()

    def named(self, name: str) -> Check:
        figures = {key: round(float(value), 3) for key, value in self.figures.items()}
        return Check(
            name,
            self.outcome,
            self.detail,
            figures=figures,
            at_fault=list(dict.fromkeys(self.at_fault)),
        )


def skipped(why: str) -> CheckResult:
    return CheckResult("skipped", why)


def pct(share: float) -> str:
    return f"{share:.1%}" if 0.0005 <= share < 0.0095 else f"{share:,.0%}"


def and_others(alike: Sequence[object], noun: str) -> str:
    """For a sentence that names only the first of `alike`."""
    more = len(alike) - 1
    return f" (and {more:,} more {noun}{'s' if more > 1 else ''})" if more else ""
