"""One execution of a spec."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from iofleet.model.members import Member
from iofleet.model.spec import Spec

CampaignStatus = Literal["queued", "running", "completed", "failed", "cancelled"]
ACTIVE = ("queued", "running")


@dataclass(frozen=True)
class Imported:
    """Where the figures of a campaign that iofleet did not run come from."""

    formats: list[str]
    files: list[str]


@dataclass(frozen=True)
class Campaign:
    id: str
    name: str
    version: str
    spec: Spec
    members: list[Member]
    clusters: list[str]
    notes: list[str]
    status: CampaignStatus
    error: str | None
    refused: bool
    inspected: bool
    created_at: float
    queued_at: float
    started_at: float | None
    cancelled_at: float | None
    finished_at: float | None
    tags: dict[str, str]
    baseline_id: str | None
    imported: Imported | None
    missed: bool = False


@dataclass(frozen=True)
class Event:
    at: float
    text: str
