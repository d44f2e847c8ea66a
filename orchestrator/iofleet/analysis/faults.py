"""What each of a step's faults did to the load, from the moment that its agent ran it."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from iofleet.analysis import figures
from iofleet.analysis.conclusion import WorkerRun
from iofleet.analysis.disturbance import dip_of, disturbances
from iofleet.analysis.events import BASELINE_S, PAUSE_START_ERROR_S, RECOVERED_FOR_S
from iofleet.analysis.intervals import pauses_apart, touching
from iofleet.analysis.pauses import longest_of
from iofleet.model.actions import ActionRun
from iofleet.model.step import Window
from iofleet.model.summary import Impact, Period
from iofleet_agent.contract.back_ends import BackEndState

# The baseline reaches back into the warm-up only to be this long, and is no use if it is shorter
# than the least.
_ENOUGH_S, _LEAST_S = 10, 2
# The sample that a fault begins in is shared with up to this much of the time before it.
_SAMPLE_S = 1
# A worker's last samples may go down with its host.
_UNSENT_S = 4
_UNHEALED = ("degraded", "recovering")


@dataclass(frozen=True)
class FaultTimes:
    action: ActionRun
    # From its start until the window ends, or a fault begins that it doesn't overlap with.
    span: Window
    # When its last command had ended.
    over_at: float


def times_of(actions: Iterable[ActionRun], window: Window) -> list[FaultTimes]:
    """Of the faults that began, in order of time."""
    begun = [(a.began_at, a) for a in actions if a.role == "fault" and a.began_at is not None]
    found = []
    for at, action in sorted(begun, key=lambda pair: pair[0]):
        over_at = _over_at(action)
        later = (other for other, _ in begun if other >= over_at + RECOVERED_FOR_S)
        found.append(FaultTimes(action, Window(at, min([window.end_at, *later])), over_at))
    return found


def _over_at(action: ActionRun) -> float:
    result = action.result
    last = result and result.settled and (result.undo or result.do)
    return last.end_at if last and last.end_at is not None else math.inf


def fault_impacts(
    faults: Sequence[FaultTimes],
    runs: Sequence[WorkerRun],
    lost: Collection[str],
    warmed_at: float,
    readings: Sequence[BackEndState] = (),
) -> list[Impact]:
    """Without their periods. `runs` are those that count, with the `lost` ones that a fault took.

    All are held to the load before the first, since a later one may begin on a damaged system.
    """
    calm = _calm(runs, warmed_at, faults[0].span.start_at) if faults and runs else None
    culprits = {r.member.name: _culprit(r, faults) for r in runs if r.member.name in lost}
    found = []
    for fault in faults:
        action, span = fault.action, fault.span
        impact = Impact(
            action.name,
            round(span.start_at - warmed_at, 3),
            host=action.host,
            undone_s=_since(span, action.undone_at),
            healed_s=_since(span, action.healed_at),
            unhealed_s=_since(span, _last_unhealed_at(fault, faults, readings)),
            lost_workers=[name for name, culprit in culprits.items() if culprit is fault],
        )
        gone = {name for name, by in culprits.items() if by.span.end_at <= span.start_at}
        own = [run for run in runs if run.member.name not in gone]
        if own:
            pauses = Window(span.start_at, span.end_at - PAUSE_START_ERROR_S)
            impact = replace(
                impact,
                longest_pause_s=longest_of(run.longest_pause_s(pauses) for run in own),
                errors=int(sum(touching(run.intervals, span).errors.sum() for run in own)),
            )
        if own and calm and span.length_s >= 1:
            taken = {name for name, by in culprits.items() if by.span.start_at < span.end_at}
            survivors = [run for run in own if run.member.name not in taken]
            impact = _measured(impact, own, survivors, calm, span)
        found.append(impact)
    return found


def _since(span: Window, at: float | None) -> float | None:
    return None if at is None else round(max(0.0, at - span.start_at), 3)


def _last_unhealed_at(
    fault: FaultTimes, faults: Sequence[FaultTimes], readings: Sequence[BackEndState]
) -> float | None:
    """What a later fault did to the back end is not this one's."""
    if fault.action.healed_at is not None:
        return None
    seen = (r.at for r in readings if any(name in r.conditions for name in _UNHEALED))
    starts = (each.span.start_at for each in faults if each is not fault)
    until_at = min((at for at in starts if at >= fault.span.end_at), default=math.inf)
    return max((at for at in seen if fault.span.start_at < at <= until_at), default=None)


def _calm(runs: Sequence[WorkerRun], warmed_at: float, fault_at: float) -> Window | None:
    loaded_at, end_at = max(run.intervals.span.start_at for run in runs), fault_at - _SAMPLE_S
    start_at = max(loaded_at, end_at - BASELINE_S, min(warmed_at, end_at - _ENOUGH_S))
    seconds = math.floor(round(end_at - start_at, 3))
    return Window(end_at - seconds, end_at) if seconds >= _LEAST_S else None


def _culprit(run: WorkerRun, faults: Sequence[FaultTimes]) -> FaultTimes:
    """The last fault on its host that began before it fell silent."""
    own = [each for each in faults if run.member.host in each.action.affects]
    silent_at = run.intervals.span.end_at + _UNSENT_S
    return next((each for each in reversed(own) if each.span.start_at <= silent_at), own[0])


def _measured(
    impact: Impact,
    runs: Sequence[WorkerRun],
    survivors: Sequence[WorkerRun],
    calm: Window,
    span: Window,
) -> Impact:
    dip = dip_of(runs, calm, span)
    if not dip.baseline_iops:
        return impact
    disturbed = disturbances(survivors, calm, span) if survivors else [(0.0, span.length_s)]
    back_s = disturbed[-1][1] if disturbed else 0.0
    return replace(
        impact,
        **vars(dip),
        dip_pct=max(0.0, 100 * (1 - dip.lowest_iops / dip.baseline_iops)),
        recovery_s=back_s if round(span.length_s - back_s, 1) >= RECOVERED_FOR_S else None,
        disturbed_s=disturbed,
    )


def _during(fault: FaultTimes, impact: Impact) -> Window:
    start_at, back_s = fault.span.start_at, impact.recovery_s
    back_at = math.inf if back_s is None else start_at + max(back_s, _SAMPLE_S)
    return Window(start_at, min(max(fault.over_at, back_at), fault.span.end_at))


def period_edges(faults: Sequence[FaultTimes], impacts: Sequence[Impact]) -> list[float]:
    return [at for during in map(_during, faults, impacts) for at in vars(during).values()]


def with_periods(
    faults: Sequence[FaultTimes],
    impacts: Sequence[Impact],
    runs: Sequence[WorkerRun],
    warmed_at: float,
    window: Window,
) -> list[Impact]:
    """The runs' histograms must not have been merged across the window's or the `period_edges`."""
    before = _period(runs, Window(window.start_at, faults[0].span.start_at), warmed_at)
    return [
        replace(
            impact,
            before=before,
            during=_period(runs, during, warmed_at, edges_too=True),
            after=_period(runs, Window(during.end_at, fault.span.end_at), warmed_at),
        )
        for fault, impact, during in zip(
            faults, impacts, map(_during, faults, impacts), strict=True
        )
    ]


def _period(
    runs: Sequence[WorkerRun], span: Window, warmed_at: float, *, edges_too: bool = False
) -> Period | None:
    """A sample that crosses an edge may hold the fault's slow I/Os, so it is the fault's."""
    parts = []
    for run in runs if span.length_s > 0 else ():
        own = touching(run.intervals, span)
        if not edges_too:
            own = own.where((own.start_at >= span.start_at) & (own.end_at <= span.end_at))
        if own:
            parts.append(run.tallies(own))
    if not parts:
        return None
    total = figures.merge(parts).main.figures()
    return Period(
        round(span.start_at - warmed_at, 3),
        round(span.end_at - warmed_at, 3),
        sum(_ios_in(run, span) for run in runs) / span.length_s if edges_too else total.iops,
        # A self-timed driver's samples have I/Os, but no latency.
        {name: us or None for name, us in total.latency_us.items()},
        total.due_latency_us,
    )


def _ios_in(run: WorkerRun, span: Window) -> float:
    """A sample that crosses an edge counts in part."""
    own = touching(pauses_apart(run.intervals, run.intervals), span)
    inside_s = np.minimum(own.end_at, span.end_at) - np.maximum(own.start_at, span.start_at)
    return float((own.ios * inside_s / np.maximum(own.length_s, 1e-9)).sum())
