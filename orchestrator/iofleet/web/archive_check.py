"""Reads a campaign that is not yet committed in every way that the product will.

That holds the documents inside its records to the types and views that really use them, where a
second description of them would drift.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from itertools import islice

import psycopg
from pydantic import ValidationError

from iofleet.engine.live.progress import progress_of
from iofleet.engine.results import campaign_document
from iofleet.engine.series import step_series
from iofleet.planning.steps import remaining_steps
from iofleet.store import campaigns, listing, steps
from iofleet.store.archive.container import Reader, first_fault
from iofleet.store.database.pool import Connection
from iofleet.web.rendering import templates
from iofleet.web.result_step import step_view
from iofleet.web.result_view import result_view

_MOST_STEPS = 100_000
_NOBODY = {"caller": None, "can_operate": False, "csrf_token": "", "grafana_url": None, "path": "/"}


def try_out(db: Connection, archive: Reader, campaign_id: str) -> None:
    _check_spans(db, archive, campaign_id)
    with _reading(archive, "the result"):
        campaign = campaigns.get(db, campaign_id)
        result = campaign_document(db, campaign_id)
        _as_response(result.model_dump(mode="json"))
        wanted = listing.Filter(search=campaign_id)
        for listed in listing.campaign_listings(db, wanted, 1000, 0, 0):
            _as_response(listed.model_dump(mode="json"))
    if campaign.imported is None:
        with _reading(archive, "the spec"):
            ahead = remaining_steps(
                campaign.spec, campaign.members, steps.history_of(db, campaign_id)
            )
            if any(islice(ahead, _MOST_STEPS, None)):
                raise ValueError("too many steps")
            _as_response(progress_of(db, campaign_id).model_dump(mode="json"))
    for step in result.steps:
        with _reading(archive, f"step {step.number}"):
            _as_response(step_series(db, campaign_id, step.id).model_dump(mode="json"))
            detail = step_view(db, campaign, step.id)
            templates.get_template("result/step.html").render(detail=detail).encode()
    with _reading(archive, "the result's page"):
        view = result_view(db, campaign_id)
        page = templates.get_template("campaign/result.html")
        page.render(_NOBODY, view=view, campaign=view.campaign).encode()
    views = db.execute(
        """
        SELECT table_name AS name FROM information_schema.columns
        WHERE table_schema = 'reporting' AND column_name = 'campaign_id'
        """
    )
    for row in views.fetchall():
        with _reading(archive, f"the view {row['name']}"):
            query = f"SELECT count(v::text) FROM reporting.{row['name']} v WHERE campaign_id = %s"
            db.execute(query, (campaign_id,))


def _check_spans(db: Connection, archive: Reader, campaign_id: str) -> None:
    """A series takes memory for each second that its samples span, however few they are."""
    sparse = db.execute(
        """
        SELECT step_id FROM assignments a JOIN samples ON assignment_id = a.id
        WHERE campaign_id = %s GROUP BY step_id
        HAVING max(end_at) - min(start_at) > 7200 + 4 * count(*)
        """,
        (campaign_id,),
    ).fetchone()
    if sparse:
        archive.refuse(f"the samples of step {sparse['step_id']} are hours apart")


def _as_response(document: object) -> None:
    json.dumps(document, allow_nan=False, ensure_ascii=False).encode()


@contextlib.contextmanager
def _reading(archive: Reader, what: str) -> Iterator[None]:
    try:
        yield
    except psycopg.OperationalError:
        raise
    except ValidationError as problem:
        archive.refuse(f"{what} can't be read: {first_fault(problem)}")
    except Exception as problem:
        archive.refuse(f"{what} can't be read: {type(problem).__name__}: {str(problem)[:200]}")
