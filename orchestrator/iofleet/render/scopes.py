"""What figures speak for, in a buyer's words."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from iofleet.model import wording
from iofleet.model.comparison import Difference, StepComparison
from iofleet.model.grouping import grouped
from iofleet.model.result import StepDocument

VOLUME_ONLY = "volume only"
NAMES = {"drives": "seen on the drives", "volume": VOLUME_ONLY}
MEANINGS = {
    "volume": "what the volume delivered is known, but not what the physical drives did",
    "drives": "the load was followed down to the physical drives",
}


def mark(verdict: str | None, scope: str | None) -> str:
    """What stands beside a verdict. An invalid figure speaks for nothing."""
    return VOLUME_ONLY if scope == "volume" and verdict != "invalid" else ""


def judged(verdict: str | None, scope: str | None) -> str:
    """Such as "valid, volume only"."""
    return ", ".join(filter(None, [verdict, mark(verdict, scope)]))


def sentences(steps: Iterable[StepDocument]) -> list[str]:
    """One for each scope among the steps that count, the narrowest first."""
    counting = [s for s in steps if s.status == "completed" and s.verdict != "invalid"]
    alike = grouped(counting, lambda step: str(step.scope))
    found = []
    for scope, meaning in MEANINGS.items():
        if scope in alike:
            numbers = wording.step_numbers([step.number for step in alike[scope]])
            where = f" ({numbers})" if len(alike) > 1 else ""
            found.append(f"{NAMES[scope].capitalize()}{where}: {meaning}.")
    return found


def differences(steps: Sequence[StepComparison]) -> list[Difference]:
    """Where the two sides of a load speak for different things."""
    labels: dict[tuple[str, str], list[str]] = {}
    for step in steps:
        if step.base_runs and step.new_runs and step.obstacle != "invalid":
            pair = step.base_runs.scope or "", step.new_runs.scope or ""
            labels.setdefault(pair, []).append(step.label)
    return [
        Difference(
            what=f"scope of {wording.some(own, 3)}" if len(labels) > 1 else "scope",
            base=NAMES.get(base),
            new=NAMES.get(new),
        )
        for (base, new), own in labels.items()
        if base != new
    ]
