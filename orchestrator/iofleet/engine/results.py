"""The result document: the public form of a campaign."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, Field

from iofleet.analysis.due import Rate
from iofleet.analysis.events import Impact
from iofleet.analysis.figures import Figures
from iofleet.analysis.summary import (
    Attendance,
    Check,
    Derived,
    HostResult,
    Phase,
    Settling,
    StepStatus,
    Summary,
    Verdict,
    WorkerResult,
)
from iofleet.compare.exit_codes import DECIDING, code_for
from iofleet.compare.gate import Gate, gate_of
from iofleet.engine.comparing import stored_comparison
from iofleet.engine.environment import Environment, environment_of
from iofleet.model.plan import Shape
from iofleet.model.values import Time
from iofleet.planning.curves import Curve, curves_of
from iofleet.store import assignments, campaigns, events
from iofleet.store import steps as step_store
from iofleet.store.campaigns import CampaignStatus
from iofleet.store.database.pool import Connection
from iofleet.store.steps import Step
from iofleet_agent.contract.options import Value


class GroupDocument(BaseModel):
    """Its figures are those of the window, in which all groups ran."""

    workers: list[str]
    start_s: float
    total: Figures | None
    read: Figures | None
    write: Figures | None
    longest_pause_s: float | None
    phases: list[Phase] = Field(description="Its figures as one group after another joined.")


class EventDocument(BaseModel):
    at: Time
    text: str


class StepDocument(BaseModel):
    id: str
    number: int
    kind: Literal["measure", "probe", "prepare"]
    test: str
    repeat: int
    attempt: int
    params: dict[str, Value]
    swept: list[str] = Field(description="The params that vary within its test.")
    status: StepStatus
    error: str | None
    started_at: Time | None
    window_start_at: Time | None
    finished_at: Time | None
    warmup_s: float | None = Field(description="Once it is over, how long it really was.")
    window_s: float | None
    longest_pause_s: float | None = Field(description="Null if none was seen.")
    rate: Rate | None = Field(description="Null without a rate limit.")
    start_skew_s: float | None = Field(
        description="With spdk_nvme_perf, how far apart its processes' windows opened."
    )
    workers: Attendance
    total: Figures | None = Field(description="Of the workers that reported; see `workers`.")
    read: Figures | None
    write: Figures | None
    groups: dict[str, GroupDocument] | None = Field(description="A mixed load's results.")
    shape: Shape
    settling: Settling | None = Field(description="How an automatic warm-up went.")
    events: list[Impact]
    verdict: Verdict | None
    checks: list[Check]
    limit: str | None = Field(description="What most likely limited it, with the evidence.")
    derived: Derived | None
    files: list[str] = Field(description="The result files of an imported step.")
    per_host: list[HostResult] | None
    per_worker: list[WorkerResult] | None


class CampaignHeading(BaseModel):
    id: str
    name: str
    status: CampaignStatus
    error: str | None
    refused: bool = Field(description="It failed before any load, on a check of the fleet.")
    clusters: list[str]
    queued_at: Time
    created_at: Time
    started_at: Time | None
    finished_at: Time | None
    tags: dict[str, str]
    imported: campaigns.Imported | None = Field(description="Null for a campaign that iofleet ran.")


class CampaignDocument(CampaignHeading):
    notes: list[str]
    steps: list[StepDocument]
    curves: list[Curve]
    events: list[EventDocument]
    gate: Gate | None
    exit_code: int | None = Field(
        description="That of `iofleet run`: 0 passed, 1 failed its gate, 2 refused, 3 no "
        "trustworthy answer. Null until it has ended."
    )
    environment: Environment | None


def campaign_document(db: Connection, campaign_id: str, *, detail: bool = True) -> CampaignDocument:
    campaign = campaigns.get(db, campaign_id)
    steps = step_store.steps_of(db, campaign_id, breakdown=detail)
    curves = curves_of(campaign, steps)
    document = CampaignDocument(
        **vars(campaign),
        steps=[step_document(db, step) for step in steps],
        curves=curves,
        events=[EventDocument(**vars(event)) for event in events.of_campaign(db, campaign_id)],
        environment=environment_of(db, campaign) if detail else None,
        gate=gate_of(campaign, steps, curves, stored_comparison(db, campaign_id)),
        exit_code=None,
    )
    if campaign.status not in campaigns.ACTIVE:
        document.exit_code = code_for(document.model_dump(include=DECIDING), strict=False)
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
    return StepDocument(
        **fields,
        per_host=step.breakdown.hosts if step.breakdown else None,
        per_worker=step.breakdown.workers if step.breakdown else None,
    )


def _summary_so_far(db: Connection, step: Step) -> Summary:
    progress = assignments.progress_of_step(db, step.id)
    reporting = sum(each.first_at is not None for each in progress)
    verdict: Verdict | None = None if step.status == "running" else "invalid"
    return Summary(Attendance(len(progress), reporting, []), verdict=verdict)
