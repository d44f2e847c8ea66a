"""The list of campaigns: searched, filtered and paged."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from psycopg.types.json import Jsonb
from pydantic import Field

from iofleet.model.campaign import ACTIVE, CampaignStatus
from iofleet.model.result import CampaignHeading
from iofleet.model.summary import Scope, Verdict, narrowest_scope, worst_verdict
from iofleet.store.database.pool import Connection, column, one

_MATCHING = """
    FROM campaigns WHERE status = coalesce(%(status)s, status)
    AND name = coalesce(%(name)s, name) AND tags @> %(tags)s
    AND (%(cluster)s::text IS NULL OR %(cluster)s = ANY(clusters))
    AND created_at >= coalesce(%(since_at)s::float8, '-infinity')
    AND created_at < coalesce(%(until_at)s::float8, 'infinity')
    AND (imported IS NOT NULL) = coalesce(%(imported)s, imported IS NOT NULL)
    AND (%(saved_spec)s::text IS NULL OR saved_spec = %(saved_spec)s)
    AND NOT EXISTS (
        SELECT FROM unnest(%(words)s::text[]) AS word
        WHERE strpos(lower(concat_ws(' ', id, name, array_to_string(clusters, ' '),
                  (SELECT string_agg(value, ' ') FROM jsonb_each_text(tags)))),
                     lower(word)) = 0)"""


class CampaignListing(CampaignHeading):
    interrupted: bool = Field(description="It is unfinished, and waits for `serve` or `resume`.")
    workers: int
    steps: int = Field(description="How many have completed, without those that prepare.")
    verdict: Verdict | None = Field(description="The worst among those steps.")
    scope: Scope | None = Field(description="The narrowest among them.")


@dataclass(frozen=True)
class Filter:
    status: CampaignStatus | None = None
    # Each of its words has to occur in the id, the name, a cluster's name or a tag's value.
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
        return vars(self) | {"words": self.search.split(), "tags": Jsonb(self.tags)}


def count_campaigns(db: Connection, wanted: Filter) -> int:
    return int(one(db.execute(f"SELECT count(*) {_MATCHING}", wanted.params))["count"])


def campaign_listings(
    db: Connection, wanted: Filter, limit: int, offset: int, since_at: float
) -> list[CampaignListing]:
    # A check may quote a host's words, and one NUL in them would make PostgreSQL refuse the list.
    rows = db.execute(
        rf"""
        SELECT {", ".join(CampaignHeading.model_fields)},
            CASE WHEN json_array_length(members) > 0 THEN json_array_length(members) ELSE (
                SELECT coalesce(max((s.shape->>'workers')::int), 0) FROM steps s
                WHERE s.campaign_id = listed.id) END AS workers,
            ARRAY(SELECT ARRAY[j.verdict, j.scope] FROM steps s,
                      json_to_record(replace(summary::text, '\u0000', '\ufffd')::json)
                          AS j (verdict text, scope text)
                  WHERE s.campaign_id = listed.id AND s.status = 'completed'
                      AND s.plan->>'kind' <> 'prepare') AS judged
        FROM (SELECT * {_MATCHING}
              ORDER BY created_at DESC, id LIMIT %(limit)s OFFSET %(offset)s) listed
        ORDER BY created_at DESC, id
        """,
        wanted.params | {"limit": limit, "offset": offset},
    )
    return [
        CampaignListing(
            **row,
            interrupted=row["status"] in ACTIVE and row["queued_at"] < since_at,
            steps=len(row["judged"]),
            verdict=worst_verdict(verdict for verdict, _ in row["judged"]),
            scope=narrowest_scope(scope for _, scope in row["judged"]),
        )
        for row in rows
    ]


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
