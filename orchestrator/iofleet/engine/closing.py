"""Gathers what a step's workers and hosts handed in, and has it analysed and judged."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from iofleet import checks, memory
from iofleet.analysis import steadiness
from iofleet.analysis.conclusion import (
    WorkerRun,
    conclude_fill,
    conclude_load,
    hosts_failed_by,
)
from iofleet.analysis.events import impacts
from iofleet.analysis.faults import FaultTimes, fault_impacts, period_edges, times_of, with_periods
from iofleet.analysis.figures import Tallies
from iofleet.analysis.groups import group_results
from iofleet.analysis.intervals import LATE_S, condensed, join_bunched
from iofleet.analysis.stalls import stalls_of
from iofleet.analysis.table import Intervals
from iofleet.checks import arrival
from iofleet.checks.evidence import Evidence, HostEvidence, WorkerEvidence
from iofleet.checks.waivers import Waivers
from iofleet.engine.packing import edges_of
from iofleet.engine.step_reading import loads_of
from iofleet.model.actions import first_fault_at
from iofleet.model.campaign import Campaign
from iofleet.model.plan import StepPlan
from iofleet.model.step import Step, Window
from iofleet.model.summary import Breakdown, Conclusion, Settling, Summary
from iofleet.planning.preparation import measured_key
from iofleet.planning.rates import demand_of
from iofleet.store import actions, assignments, campaigns, host_samples, samples, steps
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.messages import Job

_QUIET_S = 5
# Of all workers together. A step that has more is held with several seconds to a row.
_MOST_ROWS = 400_000
# A worker's first sample is dated back by fio's runtime, which is only so exact.
_START_MARGIN_S = 0.1


@memory.trimmed()
def conclude_step(db: Connection, campaign: Campaign, step: Step) -> Conclusion:
    """Call it once every assignment of the step has an outcome."""
    jobs = assignments.jobs_of_step(db, step.id)
    acted = actions.of_step(db, step.id)
    fault_at = first_fault_at(acted)
    cancelled = campaign.cancelled_at is not None
    if step.plan.action != "load":
        runs = _runs_without_samples(db, campaign, step)
        conclusion = conclude_fill(runs, cancelled=cancelled)
        if step.plan.action == "verify":
            _apply_read_back(db, campaign, step, runs)
        return checks.judge_unmeasured(conclusion)
    posted = campaigns.events_of(db, campaign.id, step.started_at)
    read = _runs(db, campaign, step, jobs, [fault_at])
    # Faults, events and groups are worked out from whole runs. The checks need less.
    runs = list(read) if step.plan.faults or step.plan.groups or posted else []
    workers: list[WorkerEvidence] = []

    def keep(run: WorkerRun, counted: Intervals, tallies: Tallies) -> None:
        if counted:
            evidence = WorkerEvidence.of(run, counted, tallies)
            workers.append(evidence if runs else evidence.reduced(_joined_rows(step)))

    conclusion = conclude_load(
        runs or read,
        step.window,
        cancelled=cancelled,
        timed=_timed(step),
        failed_hosts=hosts_failed_by(acted) if step.plan.faults else None,
        each_counted=keep,
    )
    summary = replace(conclusion.summary, settling=_settling(step))
    if step.plan.kind == "prepare":
        bare = Summary(summary.workers, settling=summary.settling)
        return checks.judge_unmeasured(
            replace(conclusion, summary=bare, breakdown=Breakdown([], []))
        )
    counting = {result.worker for result in conclusion.breakdown.workers if result.counts}
    present = [run for run in runs if run.member.name in counting]
    window = step.window
    if window is None or step.warmed_at is None:
        return checks.judge_unmeasured(replace(conclusion, summary=summary))
    faults = times_of(acted, window)
    faults_at = [fault.span.start_at for fault in faults]
    events = impacts(posted, runs, Window(step.warmed_at, window.end_at), faults_at)
    if faults:
        lost = {result.worker for result in conclusion.breakdown.workers if result.lost}
        readings = _readings(db, campaign, faults)
        felt = fault_impacts(faults, present, lost, step.warmed_at, readings)
        # Only now are the periods known. Reading again is cheaper than holding every histogram.
        read = _runs(db, campaign, step, jobs, period_edges(faults, felt))
        again = [run for run in read if run.member.name in counting]
        felt = with_periods(faults, felt, again, step.warmed_at, window)
        # A self-timed driver counts no errors.
        events += [replace(each, errors=None) for each in felt] if _timed(step) else felt
    summary = replace(summary, events=sorted(events, key=lambda event: event.offset_s))
    if step.plan.groups:
        summary = replace(
            summary, groups=group_results(step.plan.groups, present, step.warmed_at, window)
        )
    conclusion = replace(conclusion, summary=summary)
    if not workers:
        return checks.judge_unmeasured(conclusion)
    quiet = _quiet(step, samples.span_of(db, step.id))
    since_at = quiet.start_at if quiet else step.started_at
    coarse = _coarse(workers, quiet.end_at if quiet else since_at, fault_at)
    recorded = host_samples.of_campaign(db, campaign.id, since_at, *coarse)
    evidence = Evidence(
        step.plan,
        conclusion,
        window,
        workers,
        [HostEvidence(*host) for host in recorded],
        campaign.spec.system,
        quiet,
        acted,
    )
    return checks.judge(evidence, _waivers(campaign, step.plan.test))


def _readings(
    db: Connection, campaign: Campaign, faults: Sequence[FaultTimes]
) -> list[BackEndState]:
    """The back ends' since the first fault that was not seen to heal."""
    since = [fault.span.start_at for fault in faults if fault.action.healed_at is None]
    if not since:
        return []
    hosts = host_samples.of_campaign(db, campaign.id, since[0], Window(since[0], math.inf))
    return [reading for _, _, own in hosts for sample in own for reading in sample.back_end]


def _waivers(campaign: Campaign, name: str) -> Waivers:
    test = next(test for test in campaign.spec.tests if test.name == name)
    return Waivers(test.waive, test.waive_failures)


def _runs(
    db: Connection,
    campaign: Campaign,
    step: Step,
    jobs: Mapping[int, list[Job]],
    cuts: Sequence[float | None],
) -> Iterator[WorkerRun]:
    """Their latencies can be told apart at the `cuts` too."""
    edges = sorted([*edges_of(db, step), *(at for at in cuts if at is not None)])
    for member, state, own, _ in loads_of(db, step.id, campaign.members):
        if state.outcome is None:
            continue
        held = state.start_by_at is None
        run = WorkerRun(member, Intervals(), 0, True, state.outcome, state.group_name, held)
        if own is not None:
            whole = own.whole()
            joined = join_bunched(whole)
            intervals = condensed(joined, edges)
            run = replace(
                run,
                intervals=intervals,
                stored=len(whole),
                contiguous=own.contiguous,
                jobs=jobs[state.id],
                stalls=stalls_of(whole, intervals, demand_of(jobs[state.id]), edges),
            )
        # Or this host's block would be held while the next is read.
        del own
        yield run


def _runs_without_samples(db: Connection, campaign: Campaign, step: Step) -> list[WorkerRun]:
    members = {member.id: member for member in campaign.members}
    runs = [
        WorkerRun(members[each.worker_id], Intervals(), 0, True, each.outcome)
        for each in assignments.progress_of_step(db, step.id)
        if each.outcome is not None
    ]
    return sorted(runs, key=lambda run: (run.member.host, run.member.name))


def _joined_rows(step: Step) -> int:
    seconds = step.window.end_at - step.started_at if step.window else 0
    return math.ceil(step.shape.workers * seconds / _MOST_ROWS)


def _coarse(
    workers: Sequence[WorkerEvidence], loaded_at: float, fault_at: float | None
) -> list[Window]:
    """The warm-up, the time in which every worker is counted before any fault, and the wind-down.

    Every span over which a check reads the hosts' counters holds all of each, or none.
    """
    starts = [worker.counted.start_at for worker in workers]
    ends = [worker.counted.end_at for worker in workers]
    return [
        Window(loaded_at, min(starts) - arrival.MARGIN_S),
        Window(max(starts), min(ends if fault_at is None else [*ends, fault_at - LATE_S])),
        Window(max(ends) + arrival.MARGIN_S, math.inf),
    ]


def _timed(step: Step) -> StepPlan | None:
    return step.plan if step.plan.self_timed else None


def _quiet(step: Step, sampled: Window | None) -> Window | None:
    """When a step is created, all loads before it have ended."""
    end_at = (sampled.start_at if sampled else step.started_at) - _START_MARGIN_S
    start_at = max(step.started_at, end_at - _QUIET_S)
    return Window(start_at, end_at) if start_at < end_at else None


def _settling(step: Step) -> Settling | None:
    if step.plan.round_s is None or step.warmed_at is None:
        return None
    found = steadiness.judge(step.rounds)
    return Settling(**vars(found), round_s=step.plan.round_s, rounds_iops=step.rounds)


def _apply_read_back(
    db: Connection, campaign: Campaign, step: Step, runs: Sequence[WorkerRun]
) -> None:
    """Of a read-back that was cut short, only a mismatch proves anything."""
    found = {
        run.member.name: back
        for run in runs
        if (back := run.outcome.read_back) and (back.mismatches or run.outcome.status == "finished")
    }
    steps.revise_summary(
        db,
        campaign.id,
        measured_key(step.plan),
        lambda old, test: checks.with_read_back(
            old, found, _waivers(campaign, test), step.plan.unread_targets
        ),
    )
