"""The rows of steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from iofleet.errors import NotFoundError
from iofleet.model.plan import Finished, History, Shape, StepPlan
from iofleet.model.step import Step
from iofleet.model.summary import Conclusion, Summary
from iofleet.store.database.pool import (
    Connection,
    from_json,
    insert,
    large_json,
    now,
    one,
    to_json,
    update,
)

_STEP = ", ".join(name for name in Step.__annotations__ if name != "breakdown")


def _select(db: Connection, condition: str, *values: str, breakdown: bool = False) -> list[Step]:
    columns = f"{_STEP}, breakdown" if breakdown else _STEP
    rows = db.execute(f"SELECT {columns} FROM steps WHERE {condition} ORDER BY number", values)
    return [from_json(Step, row) for row in rows]


def steps_of(db: Connection, campaign_id: str, *, breakdown: bool = False) -> list[Step]:
    return _select(db, "campaign_id = %s", campaign_id, breakdown=breakdown)


def by_id(db: Connection, ids: Iterable[str]) -> list[Step]:
    """Without their results."""
    query = f"SELECT {_STEP.replace('summary', 'NULL AS summary')} FROM steps WHERE id = ANY(%s)"
    return [from_json(Step, row) for row in db.execute(query, (list(ids),))]


def running_step(db: Connection, campaign_id: str) -> Step | None:
    found = _select(db, "campaign_id = %s AND status = 'running'", campaign_id)
    return found[0] if found else None


def running_steps(db: Connection) -> dict[str, Step]:
    """By campaign id."""
    rows = db.execute(f"SELECT campaign_id, {_STEP} FROM steps WHERE status = 'running'")
    return {row["campaign_id"]: from_json(Step, row) for row in rows}


def completed_step(db: Connection, campaign_id: str, key: str) -> Step:
    named = "campaign_id = %s AND plan->>'key' = %s AND status = 'completed'"
    return _select(db, named, campaign_id, key)[-1]


def get_step(db: Connection, campaign_id: str, step: str, *, breakdown: bool = True) -> Step:
    """By its id or its number."""
    named = "campaign_id = %s AND %s IN (id, number::text)"
    if not (found := _select(db, named, campaign_id, step, breakdown=breakdown)):
        raise NotFoundError(f'campaign {campaign_id} has no step "{step}"; see `iofleet show`')
    return found[0]


def add_step(db: Connection, campaign_id: str, plan: StepPlan, shape: Shape, now_at: float) -> str:
    query = """
        SELECT count(*) + 1 AS number, count(*) FILTER (WHERE plan->>'key' = %s) + 1 AS attempt
        FROM steps WHERE campaign_id = %s
    """
    row = one(db.execute(query, (plan.key, campaign_id)))
    step_id = f"{campaign_id}-{row['number']}"
    row |= {"id": step_id, "campaign_id": campaign_id, "started_at": now_at}
    insert(db, "steps", row | {"plan": to_json(plan), "shape": to_json(shape)})
    return step_id


def save_times(db: Connection, step: Step) -> None:
    times = ("loaded_at", "rounds", "warmed_at", "window_start_at", "stopped_at")
    update(db, "steps", step.id, **{name: getattr(step, name) for name in times})


def save_error(db: Connection, step_id: str, error: str) -> None:
    """Of a step that is bound to fail, but has yet to wind down."""
    update(db, "steps", step_id, error=error)


def history_of(db: Connection, campaign_id: str) -> History:
    rows = db.execute(
        """
        SELECT plan, CASE WHEN plan->>'level' IS NOT NULL THEN summary END AS summary,
               started_at < (SELECT queued_at FROM campaigns WHERE id = campaign_id)
                   AS before_resuming
        FROM steps WHERE campaign_id = %s AND status = 'completed' ORDER BY number
        """,
        (campaign_id,),
    )
    return {row["plan"]["key"]: from_json(Finished, row) for row in rows}


def conclusion_columns(conclusion: Conclusion) -> dict[str, object]:
    return {
        "status": conclusion.status,
        "error": conclusion.error,
        "summary": to_json(conclusion.summary),
        "breakdown": large_json(conclusion.breakdown),
    }


def close_step(db: Connection, step_id: str, conclusion: Conclusion) -> None:
    update(db, "steps", step_id, finished_at=now(db), **conclusion_columns(conclusion))


def fail_running_step(db: Connection, campaign_id: str, error: str) -> str | None:
    row = db.execute(
        """
        UPDATE steps SET status = 'failed', error = %s, finished_at = epoch_now()
        WHERE campaign_id = %s AND status = 'running' RETURNING id
        """,
        (error, campaign_id),
    ).fetchone()
    return row["id"] if row else None


def revise_summary(
    db: Connection, campaign_id: str, key: str, revise: Callable[[Summary, str], Summary]
) -> None:
    """For evidence on a completed step that comes after it. `revise` gets its test's name too."""
    row = one(
        db.execute(
            """
            SELECT id, summary, plan->>'test' AS test FROM steps
            WHERE campaign_id = %s AND plan->>'key' = %s AND status = 'completed'
            """,
            (campaign_id, key),
        )
    )
    revised = revise(from_json(Summary, row["summary"]), row["test"])
    update(db, "steps", row["id"], summary=to_json(revised))
