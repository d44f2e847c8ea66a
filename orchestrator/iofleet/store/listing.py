"""The list of campaigns: searched, filtered and paged."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from psycopg.types.json import Json, Jsonb
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from iofleet.model.campaign import ACTIVE, CampaignStatus
from iofleet.model.comparison import Outcome
from iofleet.model.result import CampaignHeading
from iofleet.model.summary import Scope, Verdict, narrowest_scope, worst_verdict
from iofleet.store.database.pool import Connection, column, one
from iofleet_agent.contract import VERSION

_HEADING = f"""
    {", ".join(name for name in CampaignHeading.model_fields if name != "baselines")},
    ARRAY(SELECT b.name FROM baselines b WHERE b.campaign_id = listed.id ORDER BY 1) AS baselines"""
_MATCHING = """
    FROM campaigns WHERE status = coalesce(%(status)s, status)
    AND name = coalesce(%(name)s, name) AND tags @> %(tags)s
    AND (%(cluster)s::text IS NULL OR %(cluster)s = ANY(clusters))
    AND created_at >= coalesce(%(since_at)s::float8, '-infinity')
    AND created_at < coalesce(%(until_at)s::float8, 'infinity')
    AND (imported IS NOT NULL) = coalesce(%(imported)s, imported IS NOT NULL)
    AND (%(saved_spec)s::text IS NULL OR saved_spec = %(saved_spec)s)
    AND NOT EXISTS (
        SELECT FROM unnest(%(words)s::text[], %(pairs)s::text[]) AS asked (word, pair),
            LATERAL (SELECT string_agg(value, ' ') AS tag_values,
                            string_agg(key || '=' || value, ' ') AS pairs
                     FROM jsonb_each_text(tags)) own
        WHERE strpos(lower(concat_ws(' ', id, name, array_to_string(clusters, ' '), tag_values)),
                     lower(word)) = 0
            AND strpos(lower(concat(' ', pairs, ' ')), lower(pair)) = 0
            AND id NOT IN (SELECT campaign_id FROM baselines b
                           WHERE strpos(lower(b.name), lower(word)) > 0))"""


class Headline(BaseModel):
    """The first figure of the result's page, in words. No invalid step gives it."""

    title: str = Field(examples=["Most IOPS"])
    value: str = Field(examples=["12,400"])
    test: str
    faults: bool = Field(description="The time of a fault is included.")


class Digest(BaseModel):
    """What takes a campaign's steps or members to work out."""

    workers: int
    steps: int = Field(description="How many have completed, without those that prepare.")
    verdict: Verdict | None = Field(description="The worst among those steps.")
    scope: Scope | None = Field(description="The narrowest among them.")
    gate: Outcome | None = Field(
        default=None, description="Null if it has none, has not ended or was refused."
    )
    headline: Headline | None = None


class CampaignListing(Digest, CampaignHeading):
    interrupted: bool = Field(description="It is unfinished, and waits for `serve` or `resume`.")
    digested: SkipJsonSchema[bool] = Field(default=False, exclude=True)

    @property
    def state(self) -> str:
        return "interrupted" if self.interrupted else super().state


@dataclass(frozen=True)
class Filter:
    status: CampaignStatus | None = None
    # Each of its words has to occur in the id, the name, a cluster's or a baseline's name or a
    # tag's value; or be a whole tag, KEY=VALUE; or be KEY= for any value.
    search: str = ""
    name: str | None = None
    cluster: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since_at: float | None = None
    until_at: float | None = None
    imported: bool | None = None
    saved_spec: str | None = None

    @property
    def params(self) -> dict[str, object]:
        words = self.search.split()
        pairs = [f" {word}" if word.endswith("=") else f" {word} " for word in words]
        return vars(self) | {"words": words, "pairs": pairs, "tags": Jsonb(self.tags)}


def count_campaigns(db: Connection, wanted: Filter) -> int:
    return int(one(db.execute(f"SELECT count(*) {_MATCHING}", wanted.params))["count"])


def campaign_listings(
    db: Connection, wanted: Filter, limit: int, offset: int, since_at: float
) -> list[CampaignListing]:
    """One that has no digest yet is counted here, and lacks its gate and its headline."""
    # A check may quote a host's words, and one NUL in them would make PostgreSQL refuse the list.
    rows = db.execute(
        rf"""
        SELECT {_HEADING}, digest,
            CASE WHEN digest IS NULL THEN coalesce(nullif(member_count, 0), (
                SELECT max((s.shape->>'workers')::int) FROM steps s
                WHERE s.campaign_id = listed.id), 0) END AS workers,
            CASE WHEN digest IS NULL THEN ARRAY(
                SELECT ARRAY[j.verdict, j.scope] FROM steps s,
                    json_to_record(replace(summary::text, '\u0000', '\ufffd')::json)
                        AS j (verdict text, scope text)
                WHERE s.campaign_id = listed.id AND s.status = 'completed'
                    AND s.plan->>'kind' <> 'prepare') END AS judged
        FROM (SELECT * {_MATCHING}
              ORDER BY created_at DESC, id LIMIT %(limit)s OFFSET %(offset)s) listed
        LEFT JOIN LATERAL (
            SELECT digest FROM digests d
            WHERE d.campaign_id = listed.id AND d.version = %(version)s
                AND d.finished_at IS NOT DISTINCT FROM listed.finished_at) kept ON true
        ORDER BY created_at DESC, id
        """,
        wanted.params | {"limit": limit, "offset": offset, "version": VERSION},
    )
    return [
        CampaignListing(
            **row | (row["digest"] or _counted(row["judged"])),
            interrupted=row["status"] in ACTIVE and row["queued_at"] < since_at,
            digested=row["digest"] is not None,
        )
        for row in rows
    ]


def _counted(judged: list[list[Any]]) -> dict[str, Any]:
    return {
        "steps": len(judged),
        "verdict": worst_verdict(verdict for verdict, _ in judged),
        "scope": narrowest_scope(scope for _, scope in judged),
    }


def save_digest(db: Connection, listed: CampaignListing) -> None:
    """Unless the campaign has been resumed, or is being deleted."""
    db.execute(
        """
        INSERT INTO digests (campaign_id, finished_at, version, digest)
        SELECT id, finished_at, %s, %s FROM campaigns
        WHERE id = %s AND status = %s AND finished_at IS NOT DISTINCT FROM %s
        FOR KEY SHARE SKIP LOCKED
        ON CONFLICT (campaign_id) DO UPDATE
        SET finished_at = excluded.finished_at, version = excluded.version, digest = excluded.digest
        """,
        (
            VERSION,
            Json(listed.model_dump(mode="json", include=set(Digest.model_fields))),
            listed.id,
            listed.status,
            listed.finished_at,
        ),
    )


def choices(db: Connection, latest: int) -> list[CampaignHeading]:
    """For a picker: the latest completed campaigns and every baseline, the newest first."""
    rows = db.execute(
        f"""
        SELECT {_HEADING} FROM campaigns listed WHERE id IN (
            (SELECT id FROM campaigns WHERE status = 'completed' ORDER BY created_at DESC LIMIT %s)
            UNION SELECT campaign_id FROM baselines)
        ORDER BY created_at DESC, id
        """,
        (latest,),
    )
    return [CampaignHeading(**row) for row in rows]


def count_by_status(db: Connection) -> dict[str, int]:
    rows = db.execute("SELECT status, count(*) FROM campaigns GROUP BY status")
    return {row["status"]: row["count"] for row in rows}


def completed_ids(
    db: Connection,
    name: str,
    *,
    clusters: Iterable[str] | None = None,
    tag: str | None = None,
    before_at: float = math.inf,
    with_regressions: bool = True,
    limit: int | None = None,
) -> list[str]:
    """The newest first. A regression is one that failed its baseline."""
    query = """
        SELECT id FROM campaigns WHERE name = %s AND status = 'completed' AND created_at < %s
            AND coalesce(clusters = %s::text[], true) AND coalesce(tags ? %s::text, true)
            AND (%s OR comparison->>'outcome' IS DISTINCT FROM 'fail')
        ORDER BY created_at DESC LIMIT %s
    """
    wanted = clusters and sorted(set(clusters))
    return column(db, query, name, before_at, wanted, tag, with_regressions, limit)


def names_and_tags(db: Connection) -> dict[str, list[str]]:
    """The names that completed campaigns have, the latest used first, each with its tags."""
    rows = db.execute(
        """
        SELECT name, array_remove(array_agg(DISTINCT tag), NULL) AS tags
        FROM campaigns LEFT JOIN LATERAL jsonb_object_keys(tags) AS tag ON true
        WHERE status = 'completed' GROUP BY name ORDER BY max(created_at) DESC
        """
    )
    return {row["name"]: row["tags"] for row in rows}
