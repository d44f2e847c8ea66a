"""Finds the campaign that a user means by an id, a baseline or a name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from iofleet.engine.comparing import compare
from iofleet.engine.results import campaign_document
from iofleet.errors import ConflictError, InputError, NotFoundError
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Comparison
from iofleet.model.exit_codes import PASSED
from iofleet.model.members import listing
from iofleet.store import campaigns
from iofleet.store.baselines import campaign_id_of
from iofleet.store.database.pool import Connection
from iofleet.store.listing import completed_ids


def resolve(
    db: Connection, reference: str, clusters: Sequence[str] | None = None, *, gated: bool = True
) -> Campaign:
    """By its id, a baseline's name, or its own name.

    Of that name it takes the newest that completed on these `clusters` and, if `gated`, passed:
    otherwise a regression would pass the next time, against itself.
    """
    if fixed := campaign_id_of(db, reference):
        return campaigns.get(db, fixed)
    if not completed_ids(db, reference, limit=1):
        raise NotFoundError(
            f"\"{reference}\" is no campaign's id, no baseline and no completed campaign's name; "
            "see `iofleet list`, or name one with `iofleet baseline set NAME ID`"
        )
    for campaign_id in completed_ids(db, reference, clusters=clusters):
        if not gated or campaign_document(db, campaign_id, detail=False).exit_code == PASSED:
            return campaigns.get(db, campaign_id)
    where = f" on {listing(sorted(set(clusters)))}" if clusters else ""
    raise NotFoundError(
        f'no campaign named "{reference}" has passed{where}, with no invalid step; run one '
        "without a baseline, or give a campaign's id"
    )


def completed(db: Connection, reference: str, clusters: Sequence[str] | None = None) -> Campaign:
    campaign = resolve(db, reference, clusters)
    if campaign.status != "completed":
        raise ConflictError(
            f"campaign {campaign.id} is {campaign.status}; a baseline has to be completed"
        )
    return campaign


def compare_named(
    db: Connection, base: str, new: str, tolerances: Mapping[str, float]
) -> Comparison:
    later = resolve(db, new, gated=False)
    earlier = resolve(db, base, later.clusters)
    if earlier.id == later.id:
        raise InputError(f"both stand for campaign {later.id}; give two different ones")
    return compare(db, earlier, later, tolerances)
