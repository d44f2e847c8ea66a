"""Assembles a campaign's result from what is stored."""

from __future__ import annotations

from dataclasses import replace

from iofleet.checks.limit import throttling
from iofleet.compare.gate import gate_of
from iofleet.compare.outcome import campaign_outcome
from iofleet.model.actions import ActionRun
from iofleet.model.campaign import ACTIVE, Campaign
from iofleet.model.result import (
    ActionDocument,
    CampaignDocument,
    CommandDocument,
    Environment,
    EventDocument,
    HostEnvironment,
    StepDocument,
    WorkerEnvironment,
)
from iofleet.model.step import Step
from iofleet.model.summary import Attendance, Summary, Verdict
from iofleet.planning.curves import curves_of
from iofleet.store import actions, assignments, baselines, campaigns, recordings
from iofleet.store import steps as step_store
from iofleet.store.campaigns import stored_comparison
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.actions import ActionResult


def campaign_document(db: Connection, campaign_id: str, *, detail: bool = True) -> CampaignDocument:
    campaign = campaigns.get(db, campaign_id)
    steps = step_store.steps_of(db, campaign_id, breakdown=detail)
    curves = curves_of(campaign, steps)
    environment = environment_of(db, campaign) if detail else None
    document = CampaignDocument(
        **vars(campaign),
        steps=[step_document(db, step) for step in steps],
        baselines=baselines.names_of(db, campaign_id),
        curves=curves,
        events=[EventDocument(**vars(event)) for event in campaigns.events_of(db, campaign_id)],
        environment=environment,
        gate=gate_of(campaign, steps, curves, stored_comparison(db, campaign_id)),
        exit_code=None,
    )
    if heat := environment and throttling(environment):
        for step in document.steps:
            step.limit = step.limit and f"{step.limit} {heat}"
    if campaign.status not in ACTIVE:
        document.exit_code = campaign_outcome(document).exit_code
    return document


def step_document(db: Connection, step: Step) -> StepDocument:
    summary = step.summary or _summary_so_far(db, step)
    fields = vars(step.plan) | vars(step) | vars(summary) | vars(summary.measurement)
    if step.warmed_at is not None and step.loaded_at is not None:
        fields["warmup_s"] = round(step.warmed_at - step.loaded_at, 3)
    if step.plan.files:
        fields |= {"started_at": step.loaded_at, "warmup_s": None}
    if summary.groups is not None:
        fields["groups"] = {name: vars(group) for name, group in summary.groups.items()}
    if step.plan.has_actions:
        fields["actions"] = [_action_document(run) for run in actions.of_step(db, step.id)]
    return StepDocument(
        **fields,
        per_host=step.breakdown.hosts if step.breakdown else None,
        per_worker=step.breakdown.workers if step.breakdown else None,
    )


def _action_document(run: ActionRun) -> ActionDocument:
    result = run.result or ActionResult("", 0)
    return ActionDocument(
        **vars(run),
        refusal=result.refusal,
        do=CommandDocument(**vars(result.do)) if result.do else None,
        undo=CommandDocument(**vars(result.undo)) if result.undo else None,
        settled=result.settled,
    )


def _summary_so_far(db: Connection, step: Step) -> Summary:
    progress = assignments.progress_of_step(db, step.id)
    reporting = sum(each.first_at is not None for each in progress)
    verdict: Verdict | None = None if step.status == "running" else "invalid"
    return Summary(Attendance(len(progress), reporting, []), verdict=verdict)


def environment_of(db: Connection, campaign: Campaign) -> Environment:
    hosts: dict[str, HostEnvironment] = {}
    for recording in recordings.of_campaign(db, campaign.id):
        blank = HostEnvironment(name=recording.host, facts=None, smart_after={})
        host = hosts.setdefault(recording.host, blank)
        host.facts = host.facts or recording.before
        drives = recording.after.drives if recording.after else []
        host.smart_after = {drive.name: drive.smart for drive in drives if drive.smart}
    return Environment(
        iofleet_version=campaign.version,
        hosts=list(hosts.values()),
        workers=[
            WorkerEnvironment(**vars(replace(member.facts, name=member.name)), host=member.host)
            for member in campaign.members
        ],
        declared=campaign.spec.system,
    )
