"""Each load of the campaigns that share a name, from one campaign to the next."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from pydantic import BaseModel, Field

from iofleet.analysis import repeats
from iofleet.compare.subjects import (
    Subject,
    counterpart,
    differences_from_import,
    subjects_of,
    unlikeness,
)
from iofleet.model.summary import Scope, Verdict
from iofleet.model.values import Time
from iofleet.store import campaigns as store
from iofleet.store import listing, steps
from iofleet.store.database.pool import Connection


class TrendCampaign(BaseModel):
    id: str
    created_at: Time
    value: str | None = Field(description="Of the tag.")


class Spread(BaseModel):
    """Of a campaign's repeats. The first three are each one run's figure."""

    lowest: float
    middle: float
    highest: float
    pooled: float | None = Field(description="Of all the repeats together, as in the result.")
    from_due: bool = Field(description="All four are of due_latency_us.")


class TrendPoint(BaseModel):
    campaign_id: str
    verdict: Verdict
    scope: Scope | None
    figures: dict[str, Spread] = Field(description="iops, and mean and p99 in µs.")
    unlike: str | None = Field(description="Why it can't be held to the point before it.")


class TrendLoad(BaseModel):
    label: str
    points: list[TrendPoint]


class Trend(BaseModel):
    campaigns: list[TrendCampaign] = Field(description="The oldest first.")
    loads: list[TrendLoad]


def trend_of(db: Connection, name: str, tag: str | None, limit: int) -> Trend:
    """With a tag, only the campaigns that have it."""
    ids = listing.completed_ids(db, name, tag=tag, limit=limit)
    campaigns = [store.get(db, each) for each in reversed(ids)]
    latest: list[Subject] = []
    loads: list[TrendLoad] = []
    for campaign in campaigns:
        before = list(latest)
        subjects = subjects_of(campaign, steps.steps_of(db, campaign.id))
        for subject, known in zip(subjects, predecessors(subjects, before), strict=True):
            index = next((i for i, each in enumerate(before) if each is known), len(loads))
            if known is None:
                latest.append(subject)
                loads.append(TrendLoad(label=subject.label, points=[]))
            latest[index] = subject
            loads[index].points.append(_point(campaign.id, subject, known))
    shown = [TrendCampaign(**vars(each), value=each.tags.get(tag or "")) for each in campaigns]
    return Trend(campaigns=shown, loads=loads)


def predecessors(subjects: Sequence[Subject], before: Sequence[Subject]) -> list[Subject | None]:
    """The line that each continues. An import's names are only those of its jobs and files."""

    def may_follow(old: Subject, new: Subject) -> bool:
        return old.test == new.test or differences_from_import(old, new) is not None

    found = [counterpart(s, [old for old in before if may_follow(old, s)]) for s in subjects]

    def continues(old: Subject, new: Subject) -> bool:
        rivals = [each for each, its in zip(subjects, found, strict=True) if its is old]
        return len(rivals) == 1 or counterpart(old, rivals) is new

    return [
        old if old and continues(old, s) else None for s, old in zip(subjects, found, strict=True)
    ]


def _point(campaign_id: str, subject: Subject, before: Subject | None) -> TrendPoint:
    runs = {metric: subject.values(metric, None) for metric in ("iops", "mean", "p99")}
    pooled = {} if subject.fault else _pooled(subject)
    return TrendPoint(
        campaign_id=campaign_id,
        verdict=subject.verdict or "invalid",
        scope=subject.scope,
        figures={
            metric: Spread(
                lowest=min(own),
                middle=statistics.median_low(own),
                highest=max(own),
                pooled=pooled.get(metric),
                from_due=subject.from_due(metric, None),
            )
            for metric, own in runs.items()
            if own
        },
        unlike=unlikeness(before, subject) if before else None,
    )


def _pooled(subject: Subject) -> dict[str, float | None]:
    summaries = [step.summary for step in subject.steps if step.summary]
    total = repeats.pooled(summaries).main
    return (total.due_latency_us or total.latency_us) | {"iops": total.iops} if total else {}
