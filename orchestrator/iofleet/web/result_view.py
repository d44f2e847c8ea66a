"""A campaign's result, and each of its steps in full, arranged for the page and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from iofleet.engine.results import campaign_document, environment_of, step_document
from iofleet.engine.series import step_series
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.figures import due_differs
from iofleet.model.result import CampaignDocument, StepDocument
from iofleet.model.step import Step
from iofleet.model.summary import VERDICTS
from iofleet.model.values import JsonObject
from iofleet.render import findings
from iofleet.render.highlights import Highlight, highlights
from iofleet.store import actions, assignments, baselines, campaigns, steps
from iofleet.store.campaign_timing import CampaignTiming, timing_of
from iofleet.store.database.pool import Connection, to_json
from iofleet.web import chart_data, fault_view, result_environment
from iofleet.web.event_view import EventRow, event_rows
from iofleet_agent.contract.messages import IDLE_FILE, Outcome

# More lines than this can't be told apart.
_MOST_LINES = 8


@dataclass(frozen=True)
class ResultView:
    campaign: CampaignDocument
    timing: CampaignTiming
    notable: list[StepDocument]
    verdicts: list[tuple[str, int]]
    highlights: list[Highlight]
    distributions: list[JsonObject]
    environment: result_environment.EnvironmentView
    source: str
    resolved: str
    events: list[EventRow]
    # The names that its baseline has.
    base_names: list[str]
    # Of the steps with faults, the one that the result opens with.
    worst_run: StepDocument | None = None
    worst_timeline: JsonObject | None = None


def result_view(db: Connection, stored: Campaign) -> ResultView:
    campaign = campaign_document(db, stored.id, detail=False)
    notable = findings.notable_steps(campaign)
    counted = Counter(step.verdict for step in campaign.last_attempts)
    worst, timeline = fault_view.worst_step(campaign), None
    if worst:
        timeline = _timeline(db, stored.id, steps.get_step(db, stored.id, worst.id))
    return ResultView(
        campaign=campaign,
        timing=timing_of(db, stored),
        notable=notable,
        verdicts=[(name, counted[name]) for name in reversed(VERDICTS) if counted[name]],
        highlights=highlights(campaign),
        distributions=_distributions(db, stored.id, notable),
        environment=result_environment.view_of(environment_of(db, stored)),
        source=campaigns.source_of(db, stored.id),
        resolved=yaml.safe_dump(
            _given(to_json(stored.spec).obj),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
        events=event_rows(
            campaign.events, steps.steps_of(db, stored.id) if campaign.events else []
        ),
        base_names=baselines.names_of(db, stored.baseline_id) if stored.baseline_id else [],
        worst_run=worst,
        worst_timeline=timeline and timeline | {"names": [], "heat": []},
    )


def _timeline(db: Connection, campaign_id: str, step: Step) -> JsonObject | None:
    series = step_series(db, campaign_id, step.id, of_workers=["iops"])
    return chart_data.timeline(step, series, actions.of_step(db, step.id))


def _distributions(
    db: Connection, campaign_id: str, notable: Sequence[StepDocument]
) -> list[JsonObject]:
    """With one step there is nothing to compare, and its own section has the chart."""
    if len(notable) < 2:
        return []
    lines = []
    for shown in [step for step in notable if step.status == "completed"][:_MOST_LINES]:
        summary = steps.get_step(db, campaign_id, shown.id).summary
        swept = wording.settings({name: shown.params[name] for name in shown.swept})
        probe = shown.kind == "probe"
        name = " ".join([f"#{shown.number}", shown.test, *swept, *["probe"] * probe])
        if summary:
            due = summary.due_histograms if due_differs(shown.total) else {}
            lines += chart_data.load_distributions(name, summary.histograms, due)
    return lines


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _given(own) for name, own in value.items() if own not in (None, "", [], {})}
    return [_given(own) for own in value] if isinstance(value, list) else value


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
    shared = any(group.shares_workers for group in found.plan.groups)
    outcomes = {
        names[each.worker_id] + (f" ({each.group_name})" if shared else ""): each.outcome
        for each in assignments.progress_of_step(db, found.id)
        if each.outcome is not None
    }
    messages: dict[str, list[str]] = {}
    for name, outcome in outcomes.items():
        for message in dict.fromkeys(filter(None, [outcome.error, *outcome.messages])):
            messages.setdefault(message, []).append(name)
    document = step_document(db, found)
    document.checks = findings.ordered(document.checks)
    return StepView(
        document,
        _timeline(db, campaign.id, found) if charts else None,
        chart_data.step_distributions(found) if charts else [],
        job_files(outcomes.items()),
        messages,
    )


def job_files(outcomes: Iterable[tuple[str, Outcome]]) -> list[JobFile]:
    alike: dict[tuple[str, ...], JobFile] = {}
    idle = f"filename={IDLE_FILE}"
    for worker, outcome in outcomes:
        lines = outcome.job_file.splitlines()
        own = [line for line in lines if line.startswith("filename=") and line != idle]
        shape = tuple("filename=" if line in own else line for line in lines)
        if shape in alike:
            alike[shape].others[worker] = own
        elif lines:
            alike[shape] = JobFile(worker, outcome.job_file.rstrip(), {})
    return list(alike.values())
