"""Reads a campaign that is not yet committed in every way that the product will.

That holds the documents inside its records to the types and views that really use them, where a
second description of them would drift.
"""

from __future__ import annotations

import json
from itertools import islice

from pydantic import BaseModel

from iofleet.engine.live.progress import progress_of
from iofleet.engine.results import campaign_document
from iofleet.engine.series import step_series
from iofleet.planning.steps import remaining_steps
from iofleet.store import campaigns, listing, steps
from iofleet.store.archive.container import Reader
from iofleet.store.archive.reading import reading
from iofleet.store.database.pool import Connection
from iofleet.web.campaign_controls import Controls
from iofleet.web.rendering import templates
from iofleet.web.result_view import result_view, step_view

_MOST_STEPS = 100_000
_NOBODY = {"caller": None, "can_operate": False, "csrf_token": "", "grafana_url": None, "path": "/"}


def check_readable(db: Connection, archive: Reader, campaign_id: str) -> None:
    with reading(archive, "the result"):
        campaign = campaigns.get(db, campaign_id)
        result = campaign_document(db, campaign_id)
        _as_response(result)
        wanted = listing.Filter(search=campaign_id)
        for listed in listing.campaign_listings(db, wanted, 1000, 0, 0):
            _as_response(listed)
    if campaign.imported is None:
        with reading(archive, "the spec"):
            history = steps.history_of(db, campaign_id)
            ahead = remaining_steps(campaign.spec, campaign.members, history)
            if any(islice(ahead, _MOST_STEPS, None)):
                raise ValueError("too many steps")
            _as_response(progress_of(db, campaign_id))
    for step in result.steps:
        with reading(archive, f"step {step.number}"):
            _as_response(step_series(db, campaign_id, step.id))
            detail = step_view(db, campaign, step.id)
            templates.get_template("result/step.html").render(detail=detail).encode()
    with reading(archive, "the result's page"):
        view = result_view(db, campaign)
        page = templates.get_template("campaign/result.html")
        shown = {"view": view, "campaign": view.campaign, "stored": campaign}
        page.render(_NOBODY | shown, controls=Controls()).encode()


def _as_response(document: BaseModel) -> None:
    json.dumps(document.model_dump(mode="json"), allow_nan=False, ensure_ascii=False).encode()
