"""A campaign's result, arranged for the page and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from iofleet.engine.environment import environment_of
from iofleet.engine.results import campaign_document
from iofleet.model import wording
from iofleet.model.summary import VERDICTS
from iofleet.store import campaigns, steps
from iofleet.store.campaign_timing import CampaignTiming, timing_of
from iofleet.store.database.pool import Connection, to_json
from iofleet.web import chart_data, result_environment
from iofleet.web.chart_data import Document
from iofleet.web.result_headline import Highlight, highlights

# More lines than this can't be told apart.
_MOST_LINES = 8


@dataclass(frozen=True)
class ResultView:
    campaign: Document
    timing: CampaignTiming
    by_id: dict[str, Document]
    # The steps with figures of their own, which are on no curve.
    singles: list[Document]
    # Those, and the marked points of the curves.
    notable: list[Document]
    verdicts: list[tuple[str, int]]
    highlights: list[Highlight]
    curve_charts: list[Document]
    distributions: list[Document]
    environment: result_environment.EnvironmentView
    source: str
    resolved: str


def result_view(db: Connection, campaign_id: str) -> ResultView:
    stored = campaigns.get(db, campaign_id)
    campaign = campaign_document(db, campaign_id, detail=False).model_dump(mode="json")
    by_id = {step["id"]: step for step in campaign["steps"]}
    loads = [step for step in campaign["steps"] if step["kind"] != "prepare"]
    on_curves = wording.steps_on_curves(campaign)
    singles = [step for step in loads if step["id"] not in on_curves]
    marked = [
        by_id[point["step_ids"][-1]]
        for curve in campaign["curves"]
        for point in curve["points"]
        if len(curve["points"]) == 1
        or curve["peak"] is None
        or set(wording.marks(curve, point)) - {"over the limit"}
    ]
    notable = sorted([*singles, *marked], key=lambda step: step["number"])
    counted = Counter(step["verdict"] for step in loads)
    return ResultView(
        campaign=campaign,
        timing=timing_of(db, stored),
        by_id=by_id,
        singles=singles,
        notable=notable,
        verdicts=[(name, counted[name]) for name in reversed(VERDICTS) if counted[name]],
        highlights=highlights(campaign, by_id),
        curve_charts=[chart_data.curve(curve) for curve in campaign["curves"]],
        distributions=_distributions(db, campaign_id, notable),
        environment=result_environment.view_of(environment_of(db, stored)),
        source=campaigns.source_of(db, campaign_id),
        resolved=yaml.safe_dump(
            _given(to_json(stored.spec).obj),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )


def _distributions(db: Connection, campaign_id: str, notable: Sequence[Document]) -> list[Document]:
    """With one step there is nothing to compare, and its own section has the chart."""
    if len(notable) < 2:
        return []
    lines = []
    for shown in [step for step in notable if step["status"] == "completed"][:_MOST_LINES]:
        summary = steps.get_step(db, campaign_id, shown["id"]).summary
        swept = wording.settings({name: shown["params"][name] for name in shown["swept"]})
        name = " ".join([f"#{shown['number']}", shown["test"], *swept])
        if summary:
            due = summary.due_histograms if wording.due_differs(shown["total"]) else {}
            lines += chart_data.distributions(name, summary.histograms.values(), due.values())
    return lines


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _given(own) for name, own in value.items() if own not in (None, "", [], {})}
    return [_given(own) for own in value] if isinstance(value, list) else value
