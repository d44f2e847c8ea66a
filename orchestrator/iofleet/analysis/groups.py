"""A mixed load's results by group, and by phase as one group after another joins in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from iofleet.analysis.conclusion import WorkerRun, packed, packed_due
from iofleet.analysis.figures import Tallies, merge
from iofleet.analysis.intervals import counted
from iofleet.analysis.pauses import longest_of
from iofleet.model.spec import Group
from iofleet.model.step import Window
from iofleet.model.summary import GroupResult, Phase


def group_results(
    groups: Sequence[Group], runs: Sequence[WorkerRun], warmed_at: float, window: Window
) -> dict[str, GroupResult]:
    """`runs` are those that count. A group's own figures are the window's, in which all ran."""
    earlier = list(_earlier_phases(groups, runs, warmed_at))
    results = {}
    for group in groups:
        own = [run for run in runs if run.group == group.name]
        names = list(dict.fromkeys(run.member.name for run in own))
        if not own:
            results[group.name] = GroupResult(workers=names, start_s=group.start_s)
            continue
        parts = [(run, part) for run in own if (part := counted(run.intervals, window))]
        whole = merge(
            run.tallies(part).thinned(1 / (1 + run.absent_s(window) / run.seconds_of(part)))
            for run, part in parts
        )
        phases = [
            _phase(running, span, warmed_at, _before_the_next(own, span))
            for running, span in earlier
            if group.name in running
        ]
        phases.append(_phase([g.name for g in groups], window, warmed_at, whole))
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


def _earlier_phases(
    groups: Sequence[Group], runs: Sequence[WorkerRun], warmed_at: float
) -> Iterator[tuple[list[str], Window]]:
    """Each lasts from when the last of its workers began until the first of any other did."""
    for start_s in sorted({group.start_s for group in groups})[:-1]:
        running = [group.name for group in groups if group.start_s <= start_s]
        begun = [run.intervals.span.start_at for run in runs if run.group in running]
        others = [run.intervals.span.start_at for run in runs if run.group not in running]
        if others and max([warmed_at, *begun]) < min(others):
            yield running, Window(max([warmed_at, *begun]), min(others))


def _before_the_next(runs: Sequence[WorkerRun], window: Window) -> Tallies | None:
    """An interval that reaches into the next phase would bring that phase's latencies with it."""
    parts = [counted(run.intervals, window) for run in runs]
    inside = [own.where(own.end_at <= window.end_at) for own in parts]
    return merge(map(WorkerRun.tallies, runs, inside)) if all(inside) else None


def _phase(running: list[str], span: Window, warmed_at: float, tallies: Tallies | None) -> Phase:
    return Phase(
        **(vars(tallies.measurement()) if tallies else {}),
        running=running,
        from_s=round(span.start_at - warmed_at, 3),
        to_s=round(span.end_at - warmed_at, 3),
    )
