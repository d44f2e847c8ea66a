"""Campaigns side by side, arranged for the page and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from iofleet.engine.comparing import compare
from iofleet.engine.results import campaign_document
from iofleet.errors import InputError
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Comparison
from iofleet.model.figures import due_differs
from iofleet.model.grouping import grouped
from iofleet.model.result import CampaignDocument, Curve, Point, StepDocument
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
    found = [(n, curve) for n, own in enumerate(campaigns) for curve in own.curves]
    drawn = [(n, curve) for n, curve in found if curve.points[1:]]
    overlays = []
    for (axis, load), own in grouped(drawn, lambda f: _chart_of(campaigns[f[0]], f[1])).items():
        owners = [n for n, _ in own]
        # A campaign's first line has the same style on every chart. Its others take spare ones.
        spare = (style for style in count() if style not in owners)
        lines = [
            chart_data.curve(curve, campaigns[n])
            | {
                "name": names[n] + f" · {phrases.curve_title(curve)}" * (owners.count(n) > 1),
                "style": next(spare) if n in owners[:index] else n,
                "campaign": campaigns[n].id,
            }
            for index, (n, curve) in enumerate(own)
        ]
        points = [point for _, curve in own for point in curve.points]
        overlays.append(
            {
                "axis": axis,
                "load": load,
                "lines": lines,
                "due": any(due_differs(point.total) for point in points),
                "pooled": any(point.repeats > 1 for point in points),
            }
        )
    return overlays


def _chart_of(campaign: CampaignDocument, curve: Curve) -> tuple[str, str]:
    first = campaign.by_id[curve.points[0].step_ids[0]].params
    shared = {key: value for key, value in first.items() if key != curve.axis}
    return curve.axis, wording.load(shared) if "rw" in shared else phrases.curve_title(curve)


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
