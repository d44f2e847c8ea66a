"""A campaign's result, arranged for the page and the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from iofleet import wording
from iofleet.analysis.summary import VERDICTS
from iofleet.campaigns import step_store, store
from iofleet.db.pool import Connection, one, to_json
from iofleet.results.documents import campaign_document
from iofleet.results.environment import environment_of
from iofleet.web import chart_data, result_environment
from iofleet.web.chart_data import Document

# More lines than this can't be told apart.
_MOST_LINES = 8


@dataclass(frozen=True)
class Highlight:
    title: str
    value: str
    step: Document


@dataclass(frozen=True)
class ResultView:
    campaign: Document
    took_s: float | None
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
    stored = store.get(db, campaign_id)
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
    source = one(db.execute("SELECT source FROM campaigns WHERE id = %s", (campaign_id,)))
    started_at, finished_at = stored.started_at, stored.finished_at
    return ResultView(
        campaign=campaign,
        took_s=finished_at - started_at if started_at and finished_at else None,
        by_id=by_id,
        singles=singles,
        notable=notable,
        verdicts=[(name, counted[name]) for name in reversed(VERDICTS) if counted[name]],
        highlights=_highlights(campaign, by_id),
        curve_charts=[chart_data.curve(curve) for curve in campaign["curves"]],
        distributions=_distributions(db, campaign_id, notable),
        environment=result_environment.view_of(environment_of(db, stored)),
        source=source["source"],
        resolved=yaml.safe_dump(
            _given(to_json(stored.spec).obj),
            sort_keys=False,
            allow_unicode=True,
            default_flow_style=None,
        ),
    )


def _highlights(campaign: Document, by_id: Mapping[str, Document]) -> list[Highlight]:
    """No headline comes from an invalid step, or from a search's short probe."""
    believed = [
        step
        for step in campaign["steps"]
        if step["kind"] == "measure" and step["status"] == "completed"
        if step["verdict"] != "invalid" and step["total"]
    ]
    found = [
        Highlight("IOPS within the limit", wording.iops(best["iops"]), by_id[best["step_ids"][-1]])
        for curve in campaign["curves"]
        if (best := curve["best"]) and best["verdict"] != "invalid"
    ][:1]
    several = len(believed) > 1
    for title, superlative, name, pick in (
        ("IOPS", "Most IOPS", "iops", max),
        ("Bandwidth", "Most bandwidth", "bytes_per_s", max),
        ("Mean latency", "Least mean latency", "mean", min),
        ("p99 latency", "Least p99 latency", "p99", min),
    ):
        if name == "iops" and found and not several:
            continue
        values = [
            (value, step)
            for step in believed
            if (value := (step["total"] | step["total"]["latency_us"]).get(name)) is not None
        ]
        if values:
            value, step = pick(values, key=lambda pair: pair[0])
            found.append(
                Highlight(superlative if several else title, wording.metric(name, value), step)
            )
    return found[:4]


def _distributions(db: Connection, campaign_id: str, notable: Sequence[Document]) -> list[Document]:
    """With one step there is nothing to compare, and its own section has the chart."""
    if len(notable) < 2:
        return []
    lines = []
    for shown in [step for step in notable if step["status"] == "completed"][:_MOST_LINES]:
        summary = step_store.get_step(db, campaign_id, shown["id"]).summary
        swept = wording.settings({name: shown["params"][name] for name in shown["swept"]})
        name = " ".join([f"#{shown['number']}", shown["test"], *swept])
        if summary and (line := chart_data.distribution(name, list(summary.histograms.values()))):
            lines.append(line)
    return lines


def _given(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _given(own) for name, own in value.items() if own not in (None, "", [], {})}
    return [_given(own) for own in value] if isinstance(value, list) else value
