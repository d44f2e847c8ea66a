"""Keeps specs under a name, and starts them: when asked, and when their schedules say so.

A run that was missed or refused is stored as a refused campaign, so it is listed and announced like
any other.
"""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Iterator
from dataclasses import replace

import psycopg
from pydantic import BaseModel, Field

from iofleet.engine.admission import admit
from iofleet.engine.campaign_lifecycle import end_campaign
from iofleet.errors import (
    InputError,
    IofleetError,
    PlanChangedError,
    RefusedError,
    WorkersNotReadyError,
)
from iofleet.model.spec import Spec
from iofleet.model.values import PRINTABLE
from iofleet.planning.consent import Consent, check_within, consent_needed
from iofleet.planning.preview import Admitted, preview_of
from iofleet.specs import schedule as schedules
from iofleet.specs.parser import Overrides, parse_spec
from iofleet.specs.schedule import Schedule
from iofleet.store import campaigns, saved_specs, tokens
from iofleet.store.database.pool import Connection, Pool, now
from iofleet.store.saved_specs import SavedSpec

log = logging.getLogger(__name__)

_TICK_S = 2
# A nightly run must not begin in the working day because the orchestrator came back then.
LATEST_S = 15 * 60
# Agents may still be finding their way back after a restart.
WAIT_FOR_WORKERS_S = 5 * 60


class SpecToSave(BaseModel):
    text: str = Field(description="A spec, as YAML or JSON.", examples=["tests: [{rw: randread}]"])
    baseline: str | None = Field(None, pattern=PRINTABLE, max_length=200)
    allow_writes: bool = False
    allow_faults: bool = False
    schedule: Schedule | None = None
    plan: str | None = Field(
        None, description="The `digest` of its preview. Needed if it writes or runs actions."
    )


def spec_of(saved: SavedSpec | SpecToSave, name: str | None = None) -> Spec:
    flags = {key: getattr(saved, key) for key in ("baseline", "allow_writes", "allow_faults")}
    return parse_spec(saved.text.encode(errors="replace"), "spec", Overrides(name=name, **flags))


def save(pool: Pool, name: str, given: SpecToSave, token_id: int) -> SavedSpec:
    """One that has neither a schedule nor a consent can be saved without a fleet."""
    if name != name.strip() or not name.strip("."):
        raise InputError(f'"{name}" can\'t be its name; write one such as nightly', field="name")
    spec_of(given, name)
    with pool.connection() as db:
        now_at = now(db)
    schedule = given.schedule and schedules.checked(given.schedule, now_at)
    spec, consent, clusters = spec_of(given), Consent(), []
    if schedule or spec.allow_writes or spec.allow_faults:
        admitted = admit(pool, spec, min_workers=0, inspect=False)
        consent = consent_needed(admitted)
        clusters = sorted({member.cluster for member in admitted.members})
        if consent != Consent() and given.plan is None:
            raise InputError(
                "this spec writes or runs actions, and keeps that consent only for what you were "
                "shown; preview it, and send the preview's digest as plan",
                field="plan",
            )
        if given.plan not in (None, preview_of(admitted).digest):
            raise PlanChangedError("the plan has changed since it was shown; look at it again")
    saved = SavedSpec(
        name=name,
        **given.model_dump(exclude={"schedule", "plan"}),
        schedule=schedule,
        consent=consent,
        clusters=clusters,
        token_id=token_id,
        saved_at=now_at,
        next_at=schedule.next_after(now_at) if schedule else None,
    )
    with pool.connection() as db:
        saved_specs.save(db, saved)
    return saved


def start(pool: Pool, name: str, token_id: int, idempotency_key: str | None) -> str:
    """Now, and as its schedule would. The campaign's id."""
    with pool.connection() as db:
        saved = saved_specs.get(db, name)
        receipt = campaigns.Receipt(token_id, saved.text, name.encode(), idempotency_key)
        if earlier := campaigns.find_by_key(db, receipt):
            return earlier
    admitted = _admitted(pool, saved)
    with pool.connection() as db:
        return _queue(db, saved, admitted, receipt)


def run_schedules(pool: Pool, closing: threading.Event) -> None:
    """In any number of orchestrators at once."""
    while not closing.wait(_TICK_S):
        due = []
        with _surviving("the schedules can't be read"), pool.connection() as db:
            due = saved_specs.due(db)
        for saved in due:
            with _surviving(f"the saved spec {saved.name!r} can't be started"):
                start_due(pool, saved)


@contextlib.contextmanager
def _surviving(complaint: str) -> Iterator[None]:
    """A run that is due stays so. The scheduler reports an outage of the database."""
    try:
        yield
    except psycopg.OperationalError:
        pass
    except Exception:
        log.exception("%s", complaint)


def start_due(pool: Pool, saved: SavedSpec) -> None:
    schedule, due_at = saved.schedule, saved.next_at
    assert schedule is not None
    assert due_at is not None
    with pool.connection() as db:
        now_at, running = now(db), saved_specs.is_running(db, saved.name)
    # Not the next from now: a time that has passed meanwhile must be shown as missed.
    run, next_at = f"its run of {schedule.wall_clock(due_at)}", schedule.next_after(due_at)
    outcome: Admitted | str
    late = due_at < now_at - LATEST_S
    if late:
        # A later time may still be met.
        several = next_at <= now_at - LATEST_S
        next_at = schedule.next_after(now_at - LATEST_S)
        more = f", and all before {schedule.wall_clock(next_at)}" if several else ""
        outcome = f"{run} was missed{more}, since no orchestrator was serving"
    elif running:
        outcome = f"{run} was missed, since the run before it had not ended"
    else:
        try:
            outcome = _admitted(pool, saved)
        except IofleetError as refusal:
            if isinstance(refusal, WorkersNotReadyError) and now_at < due_at + WAIT_FOR_WORKERS_S:
                return
            outcome = f"{run} was refused: {refusal}"
        except Exception as fault:
            # Or it would end as missed, for want of an orchestrator.
            if now_at < due_at + WAIT_FOR_WORKERS_S:
                raise
            outcome = f"{run} was refused: iofleet hit a fault of its own, {fault!r}; see its log"
    with pool.connection() as db:
        if not saved_specs.move_on(db, saved, next_at):
            return
        receipt = campaigns.Receipt(saved.token_id, saved.text, b"", None)
        if isinstance(outcome, Admitted):
            _queue(db, saved, outcome, receipt)
        else:
            _record_refusal(db, saved, outcome, receipt, missed=late or running)


def _admitted(pool: Pool, saved: SavedSpec) -> Admitted:
    with pool.connection() as db:
        if tokens.is_revoked(db, saved.token_id):
            raise RefusedError("the token that saved it has been revoked; save it again")
    spec = spec_of(saved, saved.name)
    spec = replace(spec, held_to_plan=spec.allow_writes)
    admitted = admit(pool, spec, min_workers=0, inspect=True)
    check_within(saved.consent, admitted)
    return admitted


def _queue(db: Connection, saved: SavedSpec, admitted: Admitted, receipt: campaigns.Receipt) -> str:
    campaign_id = campaigns.create(db, admitted.spec, admitted.members, admitted.notes, receipt)
    saved_specs.add_run(db, saved, campaign_id)
    return campaign_id


def _record_refusal(
    db: Connection, saved: SavedSpec, reason: str, receipt: campaigns.Receipt, *, missed: bool
) -> None:
    try:
        spec = replace(spec_of(saved, saved.name), baseline=None)
    except InputError:
        spec = Spec(saved.name, [])
    campaign_id = _queue(db, saved, Admitted(spec, [], []), receipt)
    campaigns.set_clusters(db, campaign_id, saved.clusters)
    if missed:
        saved_specs.mark_missed(db, campaign_id)
    end_campaign(db, campaign_id, "failed", reason, refused=True)
