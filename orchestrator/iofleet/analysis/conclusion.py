"""What a step comes to: its status, its figures, and who is missing from them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from iofleet.analysis import due, figures, histograms
from iofleet.analysis.intervals import LATE_S, counted
from iofleet.analysis.pauses import longest_of, longest_pause_s
from iofleet.analysis.stalls import Stalls
from iofleet.analysis.table import Intervals
from iofleet.model.actions import ActionRun
from iofleet.model.figures import Rate
from iofleet.model.members import Member, listing
from iofleet.model.plan import StepPlan
from iofleet.model.step import Window
from iofleet.model.summary import (
    Attendance,
    Breakdown,
    Conclusion,
    HostResult,
    Summary,
    WorkerResult,
)
from iofleet_agent.contract.messages import Job, Outcome

_CUT_SHORT = "it was stopped before the step's end"
# An agent that dies with its host takes the samples that it had not yet sent with it.
UNHEARD_S = LATE_S + 2


@dataclass(frozen=True)
class WorkerRun:
    """All that one assignment handed in. A worker has one for each load that it runs at once."""

    member: Member
    intervals: Intervals
    # How many samples are stored, and whether their sequence numbers have no gap.
    stored: int
    contiguous: bool
    outcome: Outcome
    group: str | None = None
    # Its group's turn never came.
    held: bool = False
    stalls: Stalls | None = None
    jobs: list[Job] = field(default_factory=list)

    def seconds_of(self, counted: Intervals) -> float:
        """The time in which their I/Os were done."""
        misdated_s = self.stalls.misdated_s(counted.span) if self.stalls and counted else 0.0
        return counted.whole_s - misdated_s

    def tallies(self, counted: Intervals) -> figures.Tallies:
        own = figures.of_worker(counted, self.seconds_of(counted))
        return due.with_due(own, self.stalls, counted.span) if self.stalls else own

    def absent_s(self, window: Window) -> float:
        """The rest of the window after its last sample."""
        return min(max(window.end_at - self.intervals.span.end_at, 0.0), window.length_s)

    def longest_pause_s(self, span: Window) -> float | None:
        return longest_pause_s(self.intervals, self.stalls, span)


# Is given a run that counts, those of its intervals that do, and what it did in them.
Counted = Callable[[WorkerRun, Intervals, figures.Tallies], None]


def conclude_fill(runs: Sequence[WorkerRun], *, cancelled: bool) -> Conclusion:
    """A fill has no figures: it never counts as a result."""
    results = [
        _result(run, None if run.outcome.status == "finished" else _fault(run) or _CUT_SHORT)
        for run in runs
    ]
    failed = {run.member.name for run in runs if _failed(run)}
    return _conclusion(failed, results, cancelled, Summary(Attendance.of(results)), [])


def _measure(
    run: WorkerRun, window: Window, timed: StepPlan | None
) -> tuple[Intervals, figures.Tallies]:
    """The intervals that count, and what the worker did."""
    if timed is None:
        intervals = counted(run.intervals, window)
        return intervals, figures.of_worker(intervals, run.seconds_of(intervals))
    # Its figures are in its outcome. Its intervals show its progress, one for each second.
    own = run.intervals.where(np.arange(len(run.intervals)) >= round(timed.warmup_s))
    return own or run.intervals, figures.of_processes(run.outcome.totals, timed.params["rw"])


def hosts_failed_by(actions: Iterable[ActionRun]) -> dict[str, float]:
    """For each host whose workers a fault may have taken away, when the first such fault began."""
    since: dict[str, float] = {}
    for action in actions:
        if action.role == "fault" and action.began_at is not None:
            for host in action.affects:
                since[host] = min(action.began_at, since.get(host, action.began_at))
    return since


@dataclass(frozen=True)
class _Part:
    """What the step's summary needs of a run that counts, beside its tallies."""

    worker: str
    counted_s: float
    longest_pause_s: float | None
    # The shortest pause that can't have gone unseen.
    visible_s: float
    errors: int
    ends_stalled: bool
    # With a rate limit: the IOPS that were asked for and delivered, and the longest lag.
    paced: tuple[float, float, float] | None


def conclude_load(
    runs: Iterable[WorkerRun],
    window: Window | None,
    *,
    cancelled: bool,
    timed: StepPlan | None = None,
    failed_hosts: Mapping[str, float] | None = None,
    each_counted: Counted = lambda _run, _intervals, _tallies: None,
) -> Conclusion:
    """Only workers that were measured through the whole window count, and those that a fault took.

    It holds one worker's runs and one host's histograms at a time, so the runs of each have to come
    together. `timed` is a self-timed load's plan. `failed_hosts` is None for a step without faults;
    see `hosts_failed_by`.
    """
    results, hosts, failed = [], [], set()
    parts: list[_Part] = []
    starts: list[float] = []
    cluster = figures.Tallies()
    for host, of_host in groupby(runs, lambda run: run.member.host):
        together: figures.Tallies | None = None
        for name, of_worker in groupby(of_host, lambda run: run.member.name):
            own = list(of_worker)
            starts += [each.start_at for run in own for each in run.outcome.totals]
            if any(map(_failed, own)):
                failed.add(name)
            result, tallies, mine = _worker(own, window, timed, failed_hosts, each_counted)
            results.append(result)
            parts += mine
            if tallies:
                together = figures.merge([together, tallies]) if together else tallies
        if together:
            hosts.append(HostResult(host=host, **vars(together.measurement())))
            cluster = figures.merge([cluster, together])
    summary = Summary(Attendance.of(results))
    if hosts and window is not None:
        summary = Summary(
            summary.workers,
            cluster.measurement(),
            window.length_s,
            longest_of(result.longest_pause_s for result in results),
            packed(cluster),
            rate=_rate(parts),
            due_histograms=packed_due(cluster),
            visible_pause_s=max(part.visible_s for part in parts),
            stalled=list(dict.fromkeys(part.worker for part in parts if part.ends_stalled)),
            errors=figures.known_sum(each.errors for each in results if each.counts),
        )
        if starts:
            summary = replace(summary, start_skew_s=round(max(starts) - min(starts), 3))
    return _conclusion(failed, results, cancelled, summary, hosts)


def _worker(
    runs: Sequence[WorkerRun],
    window: Window | None,
    timed: StepPlan | None,
    failed_hosts: Mapping[str, float] | None,
    each_counted: Counted,
) -> tuple[WorkerResult, figures.Tallies | None, list[_Part]]:
    """Without tallies and parts if it doesn't count."""
    errors = [_absence_of_totals(r, window) if timed else _absence(r, window) for r in runs]
    broken = [(run, error) for run, error in zip(runs, errors, strict=True) if error]
    absences = [e for run, e in broken if timed or not _taken_by_fault(run, failed_hosts or {})]
    if absences or window is None:
        cause = min(absences, key=lambda error: error == _CUT_SHORT, default=None)
        return _result(runs[0], cause), None, []
    measured = []
    for run, error in zip(runs, errors, strict=True):
        intervals, tallies = _measure(run, window, timed)
        each_counted(run, intervals, tallies)
        measured.append(_part(run, intervals, tallies, window, taken=bool(error)))
    tallies, parts = figures.merge(t for t, _ in measured), [part for _, part in measured]
    result = replace(
        _result(runs[0], f"it went missing with the fault: {broken[0][1]}" if broken else None),
        **vars(tallies.measurement()),
        counted_s=max(part.counted_s for part in parts),
        longest_pause_s=longest_of(part.longest_pause_s for part in parts),
        errors=None if failed_hosts is None or timed else sum(part.errors for part in parts),
        lost=bool(broken),
    )
    return result, tallies, parts


def _part(
    run: WorkerRun, intervals: Intervals, tallies: figures.Tallies, window: Window, *, taken: bool
) -> tuple[figures.Tallies, _Part]:
    span, stalls = intervals.span if intervals else window, run.stalls
    if stalls:
        tallies = due.with_due(tallies, stalls, span)
    counted_s = present_s = run.seconds_of(intervals)
    if taken:
        counted_s += run.absent_s(window)
        tallies = tallies.thinned(present_s / counted_s)
    paced = None
    if stalls and stalls.demand.iops:
        iops = tallies.read.iops + tallies.write.iops or tallies.trim.iops
        paced = stalls.demand.iops, iops, due.max_lag_s(stalls, span)
    return tallies, _Part(
        run.member.name,
        counted_s,
        run.longest_pause_s(span),
        stalls.visible_s if stalls else LATE_S,
        int(intervals.errors.sum()),
        run.outcome.stalled and span.end_at >= run.intervals.span.end_at,
        paced,
    )


def packed(tallies: figures.Tallies) -> dict[str, str]:
    return {
        name: histograms.to_text(tally.counts)
        for name, tally in vars(tallies).items()
        if tally.ios or name in ("read", "write")
    }


def packed_due(tallies: figures.Tallies) -> dict[str, str]:
    both = {"read": tallies.read, "write": tallies.write}
    if tallies.trim.due:
        both["trim"] = tallies.trim
    if not any(tally.due for tally in both.values()):
        return {}
    return {name: histograms.to_text(tally.as_due().counts) for name, tally in both.items()}


def _rate(parts: Sequence[_Part]) -> Rate | None:
    paced = [part.paced for part in parts if part.paced]
    if not paced:
        return None
    asked, delivered, lags_s = zip(*paced, strict=True)
    return Rate(sum(asked), 100 * sum(delivered) / sum(asked), max(lags_s))


def _failed(run: WorkerRun) -> bool:
    return run.outcome.status in ("failed", "refused")


def _fault(run: WorkerRun) -> str | None:
    if run.outcome.status in ("finished", "stopped"):
        return None
    return run.outcome.error or f"its load was {run.outcome.status}"


def _absence(run: WorkerRun, window: Window | None) -> str | None:
    """Why the worker can't be counted. Losing sight of it after the window doesn't matter."""
    covers = bool(window and run.intervals and run.intervals.span.end_at >= window.end_at)
    lost = run.outcome.status == "lost"
    if _fault(run) and not (covers and lost):
        return _fault(run)
    if not run.contiguous or run.stored < run.outcome.samples:
        return "some of its samples never arrived; see its agent's log"
    if not run.intervals and not run.held:
        return "its load never began; check its agent and its fio server"
    if not covers:
        return _CUT_SHORT if run.outcome.status == "stopped" else "its fio ended before the window"
    return None


def _taken_by_fault(run: WorkerRun, failed_hosts: Mapping[str, float]) -> bool:
    """Whether its load broke off, and was still running when its host was failed."""
    failed_at, outcome = failed_hosts.get(run.member.host), run.outcome
    whole = bool(run.intervals) and run.contiguous and run.stored >= outcome.samples
    if (
        failed_at is None
        or not whole
        or outcome.unsound
        or outcome.status not in ("lost", "failed")
    ):
        return False
    # An outcome that was only presumed names no samples.
    unheard_s = LATE_S if outcome.samples else UNHEARD_S
    return run.intervals.span.end_at >= failed_at - unheard_s


def _absence_of_totals(run: WorkerRun, window: Window | None) -> str | None:
    if run.outcome.status != "finished" or not run.outcome.totals or window is None:
        return _fault(run) or _CUT_SHORT
    if not run.intervals or not run.contiguous or run.stored < run.outcome.samples:
        return "some of its samples never arrived; see its agent's log"
    return None


def _result(run: WorkerRun, error: str | None) -> WorkerResult:
    member = run.member
    version = member.facts.fio_version
    return WorkerResult(worker=member.name, host=member.host, fio_version=version, error=error)


def _conclusion(
    failed: Collection[str],
    results: list[WorkerResult],
    cancelled: bool,
    summary: Summary,
    hosts: list[HostResult],
) -> Conclusion:
    absent = [result for result in results if not result.counts]
    # A worker that was only stopped because of another is not the cause.
    causes = [result for result in absent if result.error != _CUT_SHORT] or absent
    error = listing((f"{result.worker}: {result.error}" for result in causes), separator="\n")
    breakdown = Breakdown(hosts, results)
    if not absent:
        return Conclusion("completed", None, summary, breakdown)
    if cancelled:
        return Conclusion("cancelled", None, summary, breakdown)
    any_failed = any(result.worker in failed for result in absent)
    return Conclusion("failed" if any_failed else "incomplete", error, summary, breakdown)
