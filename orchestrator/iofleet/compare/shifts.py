"""The change points of one load over many campaigns, among the runs that can be compared."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from iofleet.compare.change_points import Step, steps_in
from iofleet.compare.subjects import Subject, unlikeness


@dataclass(frozen=True)
class Run:
    campaign_id: str
    subject: Subject
    # None for a figure that was not measured, or can't be believed.
    figures: dict[str, float | None]


@dataclass(frozen=True)
class Shift:
    before: Run
    after: Run
    # By figure, for those that moved between these two.
    steps: dict[str, Step]


def shifts_in(runs: Sequence[Run]) -> list[Shift]:
    """The oldest first, in the answer as in `runs`."""
    found: dict[tuple[str, str], Shift] = {}
    for metric in runs[0].figures:
        for stretch in _stretches(runs, metric):
            for step in steps_in([run.figures[metric] or 0.0 for run in stretch]):
                before, after = stretch[step.index - 1], stretch[step.index]
                key = before.campaign_id, after.campaign_id
                found.setdefault(key, Shift(before, after, {})).steps[metric] = step
    order = [run.campaign_id for run in runs]
    return sorted(found.values(), key=lambda shift: order.index(shift.after.campaign_id))


def _stretches(runs: Sequence[Run], metric: str) -> Iterator[list[Run]]:
    """A figure that moves because the fleet or its own meaning changed has not shifted."""
    stretch: list[Run] = []
    for run in (run for run in runs if run.figures[metric]):
        if stretch and not _alike(stretch[-1].subject, run.subject, metric):
            yield stretch
            stretch = []
        stretch.append(run)
    yield stretch


def _alike(old: Subject, new: Subject, metric: str) -> bool:
    return (
        unlikeness(old, new) is None
        and old.from_due(metric, None) == new.from_due(metric, None)
        and (not metric.startswith("p") or old.percentiles_of == new.percentiles_of)
    )
