"""Campaigns side by side, arranged for the page and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.engine.comparing import compare
from iofleet.engine.results import campaign_document
from iofleet.errors import InputError
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Comparison
from iofleet.model.figures import due_differs
from iofleet.model.result import CampaignDocument, Point, StepDocument
from iofleet.model.values import JsonObject
from iofleet.render import phrases, speeds
from iofleet.store.database.pool import Connection
from iofleet.web import chart_data

MOST_CAMPAIGNS = 6
# A point or a step, and the steps that its figures are of.
_Cell = tuple[Point | StepDocument, list[StepDocument]]


@dataclass(frozen=True)
class CompareView:
    campaigns: list[CampaignDocument]
    names: list[str]
    # Of each but the first, against the first.
    comparisons: list[Comparison]
    overlays: list[JsonObject]
    singles: dict[str, list[_Cell | None]]


def compare_view(db: Connection, chosen: Sequence[Campaign]) -> CompareView:
    if len(chosen) > MOST_CAMPAIGNS:
        raise InputError(f"at most {MOST_CAMPAIGNS} campaigns fit side by side; choose fewer")
    documents = [campaign_document(db, each.id, detail=False) for each in chosen]
    names = speeds.names(documents)
    comparisons = [compare(db, chosen[0], each, {}) for each in chosen[1:]]
    return CompareView(
        documents, names, comparisons, _overlays(documents, names), _singles(documents)
    )


def _overlays(campaigns: Sequence[CampaignDocument], names: Sequence[str]) -> list[JsonObject]:
    """Curves share a chart if they have the same axis and the same load at each point of it."""
    overlays: dict[tuple[str, str], JsonObject] = {}
    for colour, (campaign, name) in enumerate(zip(campaigns, names, strict=True)):
        for curve in campaign.curves:
            if len(curve.points) > 1:
                axis, first = curve.axis, campaign.by_id[curve.points[0].step_ids[0]].params
                shared = {key: value for key, value in first.items() if key != axis}
                load = wording.load(shared) if "rw" in shared else phrases.curve_title(curve)
                overlay = overlays.setdefault(
                    (axis, load), {"axis": axis, "load": load, "lines": [], "due": False}
                )
                overlay["due"] |= any(due_differs(point.total) for point in curve.points)
                taken = any(line["colour"] == colour for line in overlay["lines"])
                label = f"{name} · {phrases.curve_title(curve)}" if taken else name
                overlay["lines"].append(chart_data.curve(curve) | {"name": label, "colour": colour})
    return list(overlays.values())


def _singles(campaigns: Sequence[CampaignDocument]) -> dict[str, list[_Cell | None]]:
    """The loads that are on no chart. Of repeats it shows their point, which pools them."""
    rows: dict[str, list[_Cell | None]] = {}
    for column, campaign in enumerate(campaigns):
        points_of = {i: c.points for c in campaign.curves for p in c.points for i in p.step_ids}
        for step in campaign.last_attempts:
            points = points_of.get(step.id, [])
            measured = step.kind == "measure" and step.status == "completed"
            if measured and step.repeat == 1 and len(points) < 2:
                row = rows.setdefault(phrases.step_label(step), [None] * len(campaigns))
                row[column] = (points[0], campaign.runs(points[0])) if points else (step, [step])
    return rows
