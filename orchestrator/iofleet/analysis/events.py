"""What an event did to the load: the depth of the dip, the longest pause, the time to recover."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.pauses import longest_of
from iofleet.analysis.series import series_of
from iofleet.model.campaign import Event
from iofleet.model.step import Window
from iofleet.model.summary import Impact

BASELINE_S = 30
RECOVERED_PCT = 90
RECOVERED_FOR_S = 3
# A pause that seems to begin this long before the next event belongs to that one.
PAUSE_START_ERROR_S = 0.25


def impacts(
    events: Sequence[Event],
    runs: Sequence[WorkerRun],
    span: Window,
    faults_at: Sequence[float] = (),
) -> list[Impact]:
    """Of posted events. `span` is from the end of the warm-up to the end of the window."""
    begun = [(run, run.intervals.span.start_at) for run in runs if run.intervals]
    # A later event or fault, or a group that joins, is a change of its own.
    changes = [at for _, at in begun] + [event.at for event in events] + list(faults_at)
    found = []
    for event in events:
        running = [run for run, at in begun if at <= event.at]
        until_at = min([span.end_at, *(at for at in changes if at > event.at)])
        loaded_at = max((at for _, at in begun if at <= event.at), default=event.at)
        found.append(_impact(event, running, Window(loaded_at, until_at), span.start_at))
    return found


def _impact(event: Event, runs: Sequence[WorkerRun], span: Window, warmed_at: float) -> Impact:
    second, offset_s = math.floor(event.at), round(event.at - warmed_at, 3)
    grid = range(max(math.ceil(span.start_at), second - BASELINE_S), math.floor(span.end_at))
    if not grid.start < second < grid.stop:
        return Impact(event.text, offset_s)
    series = series_of([run.intervals for run in runs], grid)
    iops = [value or 0.0 for value in series.iops]
    baseline, after = statistics.median(iops[: second - grid.start]), iops[second - grid.start :]
    own_span = Window(event.at, span.end_at - PAUSE_START_ERROR_S)
    pause_s = longest_of(run.longest_pause_s(own_span) for run in runs)
    recovered = _recovered(after, baseline * RECOVERED_PCT / 100)
    return Impact(
        event.text,
        offset_s,
        baseline,
        min(after),
        max(0.0, 100 * (1 - min(after) / baseline)) if baseline else None,
        pause_s,
        None if recovered is None else round(max(0.0, second + recovered - event.at), 3),
    )


def _recovered(iops: Sequence[float], enough: float) -> int | None:
    """The first second, from the deepest one on, that begins a run of good ones."""
    if min(iops) >= enough:
        return 0
    for index in range(iops.index(min(iops)), len(iops) - RECOVERED_FOR_S + 1):
        if min(iops[index : index + RECOVERED_FOR_S]) >= enough:
            return index
    return None
