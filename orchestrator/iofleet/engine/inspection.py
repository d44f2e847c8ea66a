"""Has agents inspect their workers and targets, before anything is decided about them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from iofleet.model.members import Member, refreshed
from iofleet.planning import sharing
from iofleet.planning.jobs import Work
from iofleet.store import assignments
from iofleet.store import fleet as store
from iofleet.store.assignments import AssignmentState
from iofleet.store.database.pool import Connection, Pool, now
from iofleet_agent.contract.messages import Assignment

# Facts as young as this are not asked for again, unless a write is about to rest on them.
FRESH_S = 2
TIMEOUT_S = 60


def begin(
    db: Connection,
    members: Sequence[Member],
    now_at: float,
    campaign_id: str | None = None,
    *,
    before_writing: bool = False,
) -> list[int]:
    skipped = {
        worker.member.id
        for worker in store.list_workers(db)
        if not worker.online or (worker.inspected_at > now_at - FRESH_S and not before_writing)
    }
    work = {
        member.id: Work(Assignment(0, member.facts.name, "inspect"))
        for member in members
        if member.id not in skipped
    }
    return assignments.assign(db, work, now_at + TIMEOUT_S, campaign_id=campaign_id)


def is_over(progress: Sequence[AssignmentState], now_at: float) -> bool:
    return all(each.outcome is not None or now_at > (each.start_by_at or 0) for each in progress)


def conclude(
    db: Connection, members: Sequence[Member], progress: Sequence[AssignmentState]
) -> list[Member]:
    """The members with their newest facts. One that gave no answer has that as its problem."""
    fleet = {worker.member.id: worker for worker in store.list_workers(db)}
    unanswered = {
        each.worker_id: each.outcome and each.outcome.error
        for each in progress
        if each.outcome is None or each.outcome.status != "finished"
    }
    assignments.forget(db, [each.id for each in progress])
    fresh = []
    for member in members:
        worker = fleet.get(member.id)
        if worker is None:
            facts = replace(member.facts, problem="it has left the fleet; start its agent again")
        elif not worker.online or member.id in unanswered:
            silent = f"its agent on {member.host} doesn't answer; check that it is running"
            facts = replace(member.facts, problem=unanswered.get(member.id) or silent)
        else:
            facts = worker.member.facts
        fresh.append(refreshed(member, facts))
    # An agent that is offline on the same machine knew inodes that may since be another file's.
    machines = {member.facts.machine for member in fresh}
    others = [
        w.member for w in fleet.values() if w.online or w.member.facts.machine not in machines
    ]
    return sharing.among(fresh, others)


def inspect_now(pool: Pool, members: list[Member]) -> list[Member]:
    """Outside any campaign. It waits for the answers."""
    with pool.connection() as db:
        ids = begin(db, members, now(db))
    while True:
        with pool.connection() as db:
            progress = assignments.progress_of(db, ids)
            if is_over(progress, now(db)):
                return conclude(db, members, progress)
        time.sleep(0.1)
