"""Gathers what a step's workers handed in, and has it analysed and judged."""

from __future__ import annotations

from iofleet.analysis.summary import Conclusion, WorkerRun, conclude_fill, conclude_load
from iofleet.campaigns.store import Campaign, Step
from iofleet.checks import judge
from iofleet.db.pool import Connection
from iofleet.fleet import assignments
from iofleet.results import samples


def conclude_step(db: Connection, campaign: Campaign, step: Step) -> Conclusion:
    """Call it once every assignment of the step has an outcome."""
    members = {member.id: member for member in campaign.members}
    intervals = samples.intervals_of(db, step.id)
    stock = samples.stock_of(db, step.id)
    runs = [
        WorkerRun(
            members[each.worker_id],
            intervals.get(each.worker_id, []),
            *stock.get(each.worker_id, (0, True)),
            each.outcome,
        )
        for each in assignments.progress_of_step(db, step.id)
        if each.outcome is not None
    ]
    cancelled = campaign.cancelled_at is not None
    if step.plan.kind == "prepare":
        return judge(conclude_fill(runs, cancelled=cancelled))
    return judge(conclude_load(runs, step.window, cancelled=cancelled))
