"""One step in full: its charts, hosts, workers, job files and messages."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from iofleet.engine.results import step_document
from iofleet.engine.series import step_series
from iofleet.model.campaign import Campaign
from iofleet.model.result import StepDocument
from iofleet.model.values import JsonObject
from iofleet.store import assignments, steps
from iofleet.store.database.pool import Connection
from iofleet.web import chart_data
from iofleet_agent.contract.messages import Outcome


@dataclass(frozen=True)
class JobFile:
    worker: str
    text: str
    # The workers whose job file differs from this one only in these, its `filename` lines.
    others: dict[str, list[str]]


@dataclass(frozen=True)
class StepView:
    step: StepDocument
    timeline: JsonObject | None
    distributions: list[JsonObject]
    job_files: list[JobFile]
    # The workers that got each message.
    messages: dict[str, list[str]]


def step_view(db: Connection, campaign: Campaign, step: str, *, in_full: bool = True) -> StepView:
    found = steps.get_step(db, campaign.id, step)
    charts = in_full and found.plan.action == "load"
    found = found if in_full else replace(found, breakdown=None)
    names = {member.id: member.name for member in campaign.members}
    outcomes = {
        names[each.worker_id]: each.outcome
        for each in assignments.progress_of_step(db, found.id)
        if each.outcome is not None
    }
    messages: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        for message in dict.fromkeys(filter(None, [outcome.error, *outcome.messages])):
            messages.setdefault(message, []).append(name)
    series = step_series(db, campaign.id, found.id, of_workers=["iops"]) if charts else None
    return StepView(
        step_document(db, found),
        chart_data.timeline(found, series) if series else None,
        chart_data.step_distributions(found) if charts else [],
        job_files(outcomes.items()),
        messages,
    )


def job_files(outcomes: Iterable[tuple[str, Outcome]]) -> list[JobFile]:
    alike: dict[tuple[str, ...], JobFile] = {}
    for worker, outcome in outcomes:
        lines = outcome.job_file.splitlines()
        own = [line for line in lines if line.startswith("filename=")]
        shape = tuple("filename=" if line in own else line for line in lines)
        if shape in alike:
            alike[shape].others[worker] = own
        elif lines:
            alike[shape] = JobFile(worker, outcome.job_file.rstrip(), {})
    return list(alike.values())
