"""Decides whether a spec may join the queue, and says what it would do."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from iofleet.engine import comparing, inspection
from iofleet.errors import PlanChangedError, RefusedError, WorkersNotReadyError
from iofleet.model.members import Member, listing, open_to, select
from iofleet.model.spec import Spec
from iofleet.planning import actions, drivers, fio_limits, preflight
from iofleet.planning.fitting import fit, fit_and_check
from iofleet.planning.placement import BeyondFleetError
from iofleet.planning.preview import Admitted, preview_of
from iofleet.planning.steps import check_size
from iofleet.store import campaigns, earlier_steps, leases
from iofleet.store.database.pool import Connection, Pool
from iofleet.store.fleet import actions_of, list_workers


def admit(pool: Pool, spec: Spec, *, min_workers: int, inspect: bool) -> Admitted:
    """Raises if the campaign would be refused. It is fitted and checked again at its turn.

    A refusal never rests on old facts, unless an inspection would disturb a running campaign.
    """
    check_size(spec)
    spec, notes = preflight.apply_consent(spec)
    actions.check_consent(spec)
    with pool.connection() as db:
        members = _online_members(db, spec, min_workers)
        hosts = actions_of(db, sorted({member.cluster for member in members}))
        spec = actions.resolve(spec, hosts)
        # `host: each` has become a list.
        check_size(spec)
        notes = [*notes, *actions.notes_on(spec, hosts)]
        if spec.baseline is not None:
            baseline = comparing.completed_baseline(db, spec.baseline, [m.cluster for m in members])
            spec = replace(spec, baseline=baseline.id)
            notes = [*notes, f"The baseline is campaign {baseline.id} ({baseline.name})."]
        in_use = {lease.cluster for lease in leases.in_force(db)} & {m.cluster for m in members}
        pace = earlier_steps.pace_of(db, (member.cluster for member in members))
    try:
        fitted, fit_notes = fit_and_check(spec, members)
    except RefusedError as refusal:
        # No inspection would change how many workers, targets or CPUs there are.
        if isinstance(refusal, BeyondFleetError) or (in_use and inspect):
            raise
        fitted, fit_notes, inspect = spec, [], True
        # Until its turn, the old facts give the best guess at its steps.
        with contextlib.suppress(RefusedError):
            drivers.check_spec(spec, members)
            fitted, fit_notes = fit(spec, members)
    if inspect and not in_use:
        members = inspection.inspect_now(pool, members)
        fitted, fit_notes = fit_and_check(spec, members)
    notes = [*notes, *fit_notes, *fio_limits.notes_on_flushes(fitted)]
    return Admitted(fitted, members, notes, pace, hosts)


def submit(
    pool: Pool, spec: Spec, receipt: campaigns.Receipt, *, min_workers: int, plan: str | None
) -> str:
    """The campaign's id. A repeat under the same idempotency key gives the first one's.

    `plan` is the digest of the preview that the campaign is held to.
    """
    with pool.connection() as db:
        if earlier := campaigns.find_by_key(db, receipt):
            return earlier
    spec = replace(spec, held_to_plan=plan is not None)
    admitted = admit(pool, spec, min_workers=min_workers, inspect=False)
    if plan is not None and preview_of(admitted).digest != plan:
        raise PlanChangedError("the plan has changed since it was shown; look at it again")
    with pool.connection() as db:
        return campaigns.create(db, admitted.spec, admitted.members, admitted.notes, receipt)


def _online_members(db: Connection, spec: Spec, min_workers: int) -> list[Member]:
    fleet = list_workers(db)
    members = select(spec, open_to(spec.workers, fleet))
    online = {worker.member.id for worker in fleet if worker.online}
    offline = [f"{m.host}/{m.facts.name}" for m in members if m.id not in online]
    if offline:
        raise WorkersNotReadyError(
            f"only {len(members) - len(offline)} of {len(members)} workers are online; missing: "
            f"{listing(offline)}. Start their agents, or `iofleet retire {offline[0]}`"
        )
    if len(members) < min_workers:
        raise WorkersNotReadyError(
            f"only {len(members)} of the {min_workers} workers asked for have registered; "
            "start the other agents"
        )
    return members
