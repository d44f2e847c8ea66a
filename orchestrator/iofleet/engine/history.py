"""Lists campaigns with their gates and headline figures.

Those take a whole result to work out, so the first list that shows an ended campaign keeps them.
That serves imports, archives and the campaigns of earlier releases alike.
"""

from __future__ import annotations

import logging

import psycopg

from iofleet.engine.results import campaign_document
from iofleet.errors import NotFoundError
from iofleet.model.campaign import ACTIVE
from iofleet.render.highlights import highlights
from iofleet.store import listing
from iofleet.store.database.pool import Connection
from iofleet.store.listing import CampaignListing, Filter, Headline

log = logging.getLogger(__name__)


def list_campaigns(
    db: Connection, wanted: Filter, limit: int, offset: int, since_at: float
) -> list[CampaignListing]:
    found = listing.campaign_listings(db, wanted, limit, offset, since_at)
    for listed in found:
        if listed.digested or listed.status in ACTIVE:
            continue
        try:
            with db.transaction():
                _digest(db, listed)
        except NotFoundError:
            continue
        except Exception as problem:
            if db.closed and isinstance(problem, psycopg.Error):
                raise
            # One result that can't be read, or a full disk, must not take the list with it.
            log.warning("campaign %s can't be summed up: %r", listed.id, problem)
    return found


def _digest(db: Connection, listed: CampaignListing) -> None:
    result = campaign_document(db, listed.id, detail=False)
    listed.gate = result.gate.outcome if result.gate and not result.refused else None
    if first := next(iter(highlights(result)), None):
        step = first.steps[0]
        listed.headline = Headline(
            title=first.title, value=first.value, test=step.test, faults=bool(step.faults)
        )
    listing.save_digest(db, listed)
