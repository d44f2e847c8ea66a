"""Says why a cluster is held: an action that was run there has not been put back."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.model.members import listing
from iofleet.store import actions
from iofleet.store.actions import Hold
from iofleet.store.database.pool import Connection
from iofleet_agent.contract.actions import ActionResult


def stuck(db: Connection) -> list[Hold]:
    return [hold for hold in actions.holds(db) if hold.stuck]


def undo_problem(name: str, host: str, result: ActionResult | None) -> str:
    if result and result.undo and result.undo.error:
        return f"the undo of {name} on {host} failed: {result.undo.error}"
    return f"the undo of {name} on {host} is unconfirmed: its agent has not reported it"


def problem(hold: Hold) -> str:
    return undo_problem(hold.name, hold.host, hold.result)


def explain(holds: Sequence[Hold]) -> str:
    """They are of one campaign."""
    problems = listing(map(problem, holds), 3, "; ")
    return f"{problems}. {_remedy(holds[0])}"


def reason_to_wait(holds: Sequence[Hold]) -> str:
    """For a campaign in the queue."""
    first = holds[0]
    if troubled := [hold for hold in holds if hold.stuck]:
        return f"in campaign {first.campaign_id}, {explain(troubled)}"
    return f"campaign {first.campaign_id} has yet to undo {first.name} on {first.host}"


def _remedy(hold: Hold) -> str:
    held = "cluster {} is" if len(hold.clusters) == 1 else "clusters {} are"
    return (
        f"The {held.format(listing(hold.clusters))} held until the agent reports success; "
        f"or put it back yourself, and then `iofleet release {hold.campaign_id}`"
    )
