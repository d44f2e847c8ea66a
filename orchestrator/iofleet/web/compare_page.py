"""Campaigns side by side."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from iofleet.api.context import VIEWER, Services
from iofleet.engine.comparing import compare, resolve
from iofleet.engine.results import campaign_document
from iofleet.errors import InputError
from iofleet.model import wording
from iofleet.model.figures import due_differs
from iofleet.model.result import CampaignDocument, Point, StepDocument
from iofleet.model.values import JsonObject
from iofleet.render import phrases
from iofleet.store import listing
from iofleet.web import chart_data
from iofleet.web.rendering import page

MOST_CAMPAIGNS = 6
_OFFERED = 200
# A point or a step, and the steps that its figures are of.
_Cell = tuple[Point | StepDocument, list[StepDocument]]

router = APIRouter(dependencies=[VIEWER])


@router.get("/compare")
def compare_page(
    request: Request, services: Services, campaign: Annotated[list[str] | None, Query()] = None
) -> Response:
    wanted = list(dict.fromkeys(filter(None, campaign or [])))
    if len(wanted) > MOST_CAMPAIGNS:
        raise InputError(f"at most {MOST_CAMPAIGNS} campaigns fit side by side; choose fewer")
    with services.pool.connection() as db:
        chosen = [resolve(db, each, gated=False) for each in wanted]
        documents = [campaign_document(db, c.id, detail=False) for c in chosen]
        comparisons = [compare(db, chosen[0], each, {}) for each in chosen[1:]]
        recent = listing.campaign_listings(db, listing.Filter("completed"), _OFFERED, 0, 0.0)
    offered = {each.id: each for each in (*recent, *documents)}
    names = _names(documents)
    return page(
        request,
        "compare.html",
        offered=list(offered.values()),
        chosen=documents,
        slots=min(MOST_CAMPAIGNS, max(3, len(chosen) + 1)),
        names=names,
        overlays=_overlays(documents, names),
        singles=_singles(documents),
        compared=comparisons,
    )


def _names(campaigns: Sequence[CampaignDocument]) -> list[str]:
    """Each with what tells it from the others."""
    names = []
    for campaign in campaigns:
        namesakes = [c for c in campaigns if c is not campaign and c.name == campaign.name]
        telling = (
            f"{key}={value}"
            for key, value in campaign.tags.items()
            if all(other.tags.get(key) != value for other in namesakes)
        )
        mark = f" · {next(telling, campaign.id)}" if namesakes else ""
        names.append(campaign.name + mark)
    return names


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
