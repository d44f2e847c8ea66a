"""A mixed load's results by group, and by phase as one group after another joins in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.analysis import figures
from iofleet.analysis.conclusion import WorkerRun, packed, packed_due
from iofleet.analysis.intervals import counted
from iofleet.analysis.stalls import longest_of
from iofleet.model.spec import Group
from iofleet.model.step import Window
from iofleet.model.summary import GroupResult, Phase


@dataclass(frozen=True)
class _Stretch:
    running: list[str]
    window: Window


def group_results(
    groups: Sequence[Group], runs: Sequence[WorkerRun], warmed_at: float, window: Window
) -> dict[str, GroupResult]:
    """`runs` are those that count. A group's own figures are the window's, in which all ran."""
    earlier = _earlier_stretches(groups, runs, warmed_at)
    results = {}
    for group in groups:
        own = [run for run in runs if run.group == group.name]
        names = [run.member.name for run in own]
        if not own:
            results[group.name] = GroupResult(workers=names, start_s=group.start_s)
            continue
        parts = [(run, counted(run.intervals, window)) for run in own]
        whole = figures.merge(run.tallies(part) for run, part in parts)
        phases = [
            _phase(stretch, warmed_at, _before_the_next(own, stretch.window))
            for stretch in earlier
            if group.name in stretch.running
        ]
        phases.append(_phase(_Stretch([g.name for g in groups], window), warmed_at, whole))
        results[group.name] = GroupResult(
            **vars(whole.measurement()),
            workers=names,
            start_s=group.start_s,
            longest_pause_s=longest_of(run.longest_pause_s(part.span) for run, part in parts),
            phases=phases,
            histograms=packed(whole),
            due_histograms=packed_due(whole),
        )
    return results


def _earlier_stretches(
    groups: Sequence[Group], runs: Sequence[WorkerRun], warmed_at: float
) -> list[_Stretch]:
    """Each lasts from when the last of its workers began until the first of any other did."""
    stretches = []
    for start_s in sorted({group.start_s for group in groups})[:-1]:
        running = [group.name for group in groups if group.start_s <= start_s]
        begun = [run.intervals.span.start_at for run in runs if run.group in running]
        others = [run.intervals.span.start_at for run in runs if run.group not in running]
        if others and max([warmed_at, *begun]) < min(others):
            stretches.append(_Stretch(running, Window(max([warmed_at, *begun]), min(others))))
    return stretches


def _before_the_next(runs: Sequence[WorkerRun], window: Window) -> figures.Tallies | None:
    """An interval that reaches into the next phase would bring that phase's latencies with it."""
    parts = [counted(run.intervals, window) for run in runs]
    inside = [own.where(own.end_at <= window.end_at) for own in parts]
    return figures.merge(map(WorkerRun.tallies, runs, inside)) if all(inside) else None


def _phase(stretch: _Stretch, warmed_at: float, tallies: figures.Tallies | None) -> Phase:
    return Phase(
        **(vars(tallies.measurement()) if tallies else {}),
        running=stretch.running,
        from_s=round(stretch.window.start_at - warmed_at, 3),
        to_s=round(stretch.window.end_at - warmed_at, 3),
    )
