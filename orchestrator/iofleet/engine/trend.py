"""Each load of the campaigns that share a name, from one campaign to the next."""

from __future__ import annotations

import statistics

from pydantic import BaseModel, Field

from iofleet.analysis import repeats
from iofleet.compare.subjects import Subject, counterpart, subjects_of, unlikeness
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
        for subject in subjects_of(campaign, steps.steps_of(db, campaign.id)):
            known = counterpart(subject, [each for each in before if each.test == subject.test])
            index = before.index(known) if known else len(loads)
            if known is None:
                latest.append(subject)
                loads.append(TrendLoad(label=subject.label, points=[]))
            latest[index] = subject
            loads[index].points.append(_point(campaign.id, subject, known))
    shown = [TrendCampaign(**vars(each), value=each.tags.get(tag or "")) for each in campaigns]
    return Trend(campaigns=shown, loads=loads)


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
