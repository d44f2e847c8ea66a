"""Each load of the campaigns that share a name, from one campaign to the next."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from functools import cache

from pydantic import BaseModel, Field

from iofleet.analysis import repeats
from iofleet.compare.differences import differences, load_differences, tag_differences
from iofleet.compare.shifts import Run, Shift, shifts_in
from iofleet.compare.subjects import (
    Subject,
    counterpart,
    differences_from_import,
    subjects_of,
    unlikeness,
)
from iofleet.engine.results import environment_of
from iofleet.model.comparison import Difference
from iofleet.model.grouping import grouped
from iofleet.model.summary import Scope, Verdict
from iofleet.model.values import Time
from iofleet.store import baselines, listing, steps
from iofleet.store import campaigns as store
from iofleet.store.database.pool import Connection


class TrendCampaign(BaseModel):
    id: str
    created_at: Time
    value: str | None = Field(description="Of the tag.")
    tags: dict[str, str]
    baselines: list[str] = Field(description="The names that it has as a baseline.")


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


class Level(BaseModel):
    """Each side is the geometric mean of its campaigns, as far as the next change."""

    before: float
    after: float
    change_pct: float


class ChangePoint(BaseModel):
    """Where a load moved to another level and stayed there. No gate goes by it."""

    campaign_id: str = Field(description="The first at the new level.")
    previous_id: str = Field(description="The last at the old one. Invalid ones are passed over.")
    figures: dict[str, Level] = Field(description="Those of iops, mean and p99 that moved here.")
    differences: list[Difference] = Field(description="Between those two campaigns.")


class TrendLoad(BaseModel):
    label: str
    points: list[TrendPoint]
    changes: list[ChangePoint] = Field(description="The oldest first.")


class Trend(BaseModel):
    campaigns: list[TrendCampaign] = Field(description="The oldest first.")
    loads: list[TrendLoad]


def trend_of(db: Connection, name: str, tag: str | None, limit: int) -> Trend:
    """With a tag, only the campaigns that have it."""
    ids = listing.completed_ids(db, name, tag=tag, limit=limit)
    campaigns = {each: store.get(db, each) for each in reversed(ids)}
    lines: list[list[Run]] = []
    for campaign in campaigns.values():
        before = [line[-1].subject for line in lines]
        subjects = subjects_of(campaign, steps.steps_of(db, campaign.id))
        for subject, known in zip(subjects, predecessors(subjects, before), strict=True):
            index = next((i for i, each in enumerate(before) if each is known), len(lines))
            if known is None:
                lines.append([])
            lines[index].append(Run(campaign.id, subject, _figures(subject)))

    @cache
    def differing(base_id: str, new_id: str) -> list[Difference]:
        base, new = campaigns[base_id], campaigns[new_id]
        found = differences((base, environment_of(db, base)), (new, environment_of(db, new)))
        return [*tag_differences(base, new), *found]

    def change(shift: Shift) -> ChangePoint:
        base, new = shift.before, shift.after
        of_load = load_differences([base.subject], [new.subject])
        return ChangePoint(
            campaign_id=new.campaign_id,
            previous_id=base.campaign_id,
            figures={
                metric: Level(before=own.before, after=own.after, change_pct=own.change_pct)
                for metric, own in shift.steps.items()
            },
            differences=[*differing(base.campaign_id, new.campaign_id), *of_load],
        )

    named = grouped(baselines.list_baselines(db), lambda each: each.campaign_id)
    return Trend(
        campaigns=[
            TrendCampaign(
                **vars(each),
                value=each.tags.get(tag or ""),
                baselines=[baseline.name for baseline in named.get(each.id, [])],
            )
            for each in campaigns.values()
        ],
        loads=[
            TrendLoad(
                label=line[0].subject.label,
                points=[_point(run, last) for run, last in zip(line, [None, *line], strict=False)],
                changes=[change(shift) for shift in shifts_in(line)],
            )
            for line in lines
        ],
    )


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


def _point(run: Run, before: Run | None) -> TrendPoint:
    subject = run.subject
    repeats_of = {metric: subject.values(metric, None) for metric in run.figures}
    return TrendPoint(
        campaign_id=run.campaign_id,
        verdict=subject.verdict or "invalid",
        scope=subject.scope,
        figures={
            metric: Spread(
                lowest=min(own),
                middle=statistics.median_low(own),
                highest=max(own),
                pooled=run.figures[metric],
                from_due=subject.from_due(metric, None),
            )
            for metric, own in repeats_of.items()
            if own
        },
        unlike=unlikeness(before.subject, subject) if before else None,
    )


def _figures(subject: Subject) -> dict[str, float | None]:
    """Of all its repeats together. An invalid load has none."""
    summaries = [step.summary for step in subject.steps if step.summary]
    total = None if subject.fault else repeats.pooled(summaries).main
    known = (total.due_latency_us or total.latency_us) | {"iops": total.iops} if total else {}
    return {metric: known.get(metric) for metric in ("iops", "mean", "p99")}
