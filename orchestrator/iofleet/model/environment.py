"""What a campaign ran on: the part of its result that lets someone else repeat it."""

from __future__ import annotations

from pydantic import BaseModel, Field

from iofleet.model.spec import System
from iofleet_agent.contract.hosts import HostFacts, Smart
from iofleet_agent.contract.messages import TargetFacts


class HostEnvironment(BaseModel):
    name: str
    facts: HostFacts | None = Field(description="At the start; null if its agent sent none.")
    smart_after: dict[str, Smart] = Field(description="At the end, by drive.")


class WorkerEnvironment(BaseModel):
    name: str
    host: str
    server: str | None
    labels: dict[str, str]
    fio_version: str | None
    cpus: int | None
    memory_bytes: int | None
    targets: list[TargetFacts]


class Environment(BaseModel):
    iofleet_version: str
    hosts: list[HostEnvironment]
    workers: list[WorkerEnvironment]
    declared: System
