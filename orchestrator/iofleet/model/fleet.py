"""The hosts and workers that agents have registered."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet.model.members import Member


@dataclass(frozen=True)
class FleetHost:
    name: str
    cluster: str
    agent_version: str
    online: bool
    seen_at: float
    clock_ahead_s: float | None
    clock_error_s: float | None
    node_exporter: str | None = None


@dataclass(frozen=True)
class FleetWorker:
    member: Member
    online: bool
    transient: bool
    agent_version: str
    seen_at: float
    inspected_at: float
