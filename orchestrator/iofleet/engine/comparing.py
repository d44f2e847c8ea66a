"""Compares two stored campaigns, which a user names by an id, a baseline or a name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from iofleet.compare.differences import differences, load_differences
from iofleet.compare.loads import compare_subjects
from iofleet.compare.subjects import Subject, subjects_of
from iofleet.engine.results import campaign_document, environment_of
from iofleet.errors import ConflictError, InputError, NotFoundError
from iofleet.model import wording
from iofleet.model.campaign import Campaign
from iofleet.model.comparison import Comparison, Outcome, Side, StepComparison
from iofleet.model.exit_codes import PASSED
from iofleet.model.members import listing
from iofleet.render import scopes
from iofleet.store import campaigns
from iofleet.store import steps as step_store
from iofleet.store.baselines import campaign_id_of
from iofleet.store.database.pool import Connection
from iofleet.store.listing import completed_ids

EARLIER_CAMPAIGNS = 10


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


def completed_baseline(
    db: Connection, reference: str, clusters: Sequence[str] | None = None
) -> Campaign:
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


def compare(
    db: Connection, base: Campaign, new: Campaign, tolerances: Mapping[str, float]
) -> Comparison:
    """`tolerances` outrank those of the new campaign's spec."""
    before, after = _subjects(db, base), _subjects(db, new)
    repeated = all(len(subject.steps) > 2 for subject in after)
    earlier = [] if repeated else [_subjects(db, each) for each in _earlier(db, new)]
    steps = compare_subjects(before, after, earlier, new.spec.tolerances | dict(tolerances))
    environments = (base, environment_of(db, base)), (new, environment_of(db, new))
    comparison = Comparison(
        outcome="inconclusive",
        detail="",
        base=Side(**vars(base)),
        new=Side(**vars(new)),
        steps=steps,
        environment=[
            *load_differences(before, after),
            *scopes.differences(steps),
            *differences(*environments),
        ],
    )
    outcomes = {step.outcome for step in steps}
    if comparison.trustworthy:
        ranked: tuple[Outcome, ...] = ("fail", "inconclusive", "pass")
        comparison.outcome = next(outcome for outcome in ranked if outcome in outcomes)
    unfinished = [f"Campaign {c.id} is {c.status}." for c in (base, new) if c.status != "completed"]
    comparison.detail = " ".join([*unfinished, _summary(steps)])
    return comparison


def _subjects(db: Connection, campaign: Campaign) -> list[Subject]:
    return subjects_of(campaign, step_store.steps_of(db, campaign.id))


def _earlier(db: Connection, new: Campaign) -> list[Campaign]:
    """The oldest first. Those that failed their baseline are known not to be noise."""
    ids = completed_ids(
        db,
        new.name,
        clusters=new.clusters,
        before_at=new.created_at,
        with_regressions=False,
        limit=EARLIER_CAMPAIGNS,
    )
    return [campaigns.get(db, each) for each in reversed(ids)]


def _summary(steps: Sequence[StepComparison]) -> str:
    passed = sum(step.outcome == "pass" for step in steps)
    sentences = [f"{passed} of {wording.count(len(steps), 'load')} passed."]
    for outcome, heading in (("fail", "Slower"), ("inconclusive", "Inconclusive")):
        if labels := [step.label for step in steps if step.outcome == outcome]:
            sentences.append(f"{heading}: {listing(labels)}.")
    return " ".join(sentences)


def hold_to_baseline(db: Connection, campaign_id: str) -> None:
    """Stores the comparison as the campaign ends, so that later campaigns never change its gate."""
    new = campaigns.get(db, campaign_id)
    if new.baseline_id is None:
        return
    try:
        base = campaigns.get(db, new.baseline_id)
    except NotFoundError:
        return
    found = compare(db, base, new, {}) if new.status == "completed" else None
    campaigns.save_comparison(db, campaign_id, found)
