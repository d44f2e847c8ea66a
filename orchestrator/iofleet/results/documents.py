"""The result document: the public form of a campaign."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, Field

from iofleet.analysis.figures import Figures
from iofleet.analysis.summary import (
    Attendance,
    Check,
    HostResult,
    StepStatus,
    Summary,
    Verdict,
    WorkerResult,
)
from iofleet.api.values import Time
from iofleet.campaigns import store
from iofleet.campaigns.store import CampaignStatus, Step
from iofleet.db.pool import Connection
from iofleet.fleet import assignments
from iofleet.results.gate import Gate, gate_of
from iofleet_agent.contract.options import Value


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
    started_at: Time
    window_start_at: Time | None
    finished_at: Time | None
    warmup_s: float
    window_s: float | None
    longest_pause_s: float | None
    workers: Attendance
    total: Figures | None = Field(description="Of the workers that reported; see `workers`.")
    read: Figures | None
    write: Figures | None
    groups: None = None
    verdict: Verdict | None
    checks: list[Check]
    per_host: list[HostResult] | None
    per_worker: list[WorkerResult] | None


class CampaignHeading(BaseModel):
    id: str
    name: str
    status: CampaignStatus
    error: str | None
    refused: bool = Field(description="It failed before any load, on a check of the fleet.")
    clusters: list[str]
    created_at: Time
    started_at: Time | None
    finished_at: Time | None


class CampaignDocument(CampaignHeading):
    notes: list[str]
    steps: list[StepDocument]
    curves: list[dict[str, Any]]
    gate: Gate | None


def campaign_document(db: Connection, campaign_id: str, *, detail: bool = True) -> CampaignDocument:
    campaign = store.get(db, campaign_id)
    steps = store.steps_of(db, campaign_id, breakdown=detail)
    return CampaignDocument(
        **vars(campaign),
        steps=[step_document(db, step) for step in steps],
        curves=[],
        gate=gate_of(campaign, steps),
    )


def step_document(db: Connection, step: Step) -> StepDocument:
    summary = step.summary or _summary_so_far(db, step)
    return StepDocument(
        **vars(step.plan) | vars(step) | vars(summary) | vars(summary.measurement),
        per_host=step.breakdown.hosts if step.breakdown else None,
        per_worker=step.breakdown.workers if step.breakdown else None,
    )


def _summary_so_far(db: Connection, step: Step) -> Summary:
    progress = assignments.progress_of_step(db, step.id)
    reporting = sum(each.first_at is not None for each in progress)
    verdict: Verdict | None = None if step.status == "running" else "invalid"
    return Summary(Attendance(len(progress), reporting, []), verdict=verdict)


def campaign_headings(
    db: Connection, status: CampaignStatus | None, limit: int, offset: int
) -> list[CampaignHeading]:
    rows = db.execute(
        f"""
        SELECT {", ".join(CampaignHeading.model_fields)} FROM campaigns
        WHERE status = coalesce(%s, status) ORDER BY created_at DESC LIMIT %s OFFSET %s
        """,
        (status, limit, offset),
    )
    return [CampaignHeading(**row) for row in rows]
