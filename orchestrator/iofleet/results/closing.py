"""Gathers what a step's workers handed in, and has it analysed and judged."""

from __future__ import annotations

from dataclasses import replace

from iofleet.analysis import steadiness
from iofleet.analysis.events import impacts
from iofleet.analysis.groups import group_results
from iofleet.analysis.summary import (
    Breakdown,
    Conclusion,
    Settling,
    Summary,
    WorkerRun,
    conclude_fill,
    conclude_load,
)
from iofleet.campaigns import events
from iofleet.campaigns.step_store import Step
from iofleet.campaigns.store import Campaign
from iofleet.checks import judge_unmeasured
from iofleet.db.pool import Connection
from iofleet.fleet import assignments
from iofleet.results import samples


def conclude_step(db: Connection, campaign: Campaign, step: Step) -> Conclusion:
    """Call it once every assignment of the step has an outcome."""
    runs = _runs(db, campaign, step)
    cancelled = campaign.cancelled_at is not None
    if step.plan.action != "load":
        return judge_unmeasured(conclude_fill(runs, cancelled=cancelled))
    conclusion = conclude_load(runs, step.window, cancelled=cancelled)
    summary = replace(conclusion.summary, settling=_settling(step))
    if step.plan.kind == "prepare":
        bare = Summary(summary.workers, settling=summary.settling)
        return judge_unmeasured(replace(conclusion, summary=bare, breakdown=Breakdown([], [])))
    if step.window is not None and step.warmed_at is not None:
        posted = events.of_campaign(db, campaign.id, step.started_at)
        found = impacts(posted, [run.intervals for run in runs], step.window)
        summary = replace(summary, events=found)
        if step.plan.groups:
            present = [run for run in runs if run.member.name not in summary.workers.missing]
            groups = group_results(step.plan.groups, present, step.warmed_at, step.window)
            summary = replace(summary, groups=groups)
    return judge_unmeasured(replace(conclusion, summary=summary))


def _runs(db: Connection, campaign: Campaign, step: Step) -> list[WorkerRun]:
    members = {member.id: member for member in campaign.members}
    intervals = samples.intervals_of(db, step.id)
    stock = samples.stock_of(db, step.id)
    runs = [
        WorkerRun(
            members[each.worker_id],
            intervals.get(each.worker_id, []),
            *stock.get(each.worker_id, (0, True)),
            each.outcome,
            each.group_name,
            held=each.start_by_at is None,
        )
        for each in assignments.progress_of_step(db, step.id)
        if each.outcome is not None
    ]
    return sorted(runs, key=lambda run: (run.member.host, run.member.name))


def _settling(step: Step) -> Settling | None:
    if step.plan.round_s is None or step.warmed_at is None:
        return None
    found = steadiness.judge(step.rounds)
    return Settling(**vars(found), round_s=step.plan.round_s, rounds_iops=step.rounds)
