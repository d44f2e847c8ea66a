"""A long step in a short time: simulated hosts post all of its past through the API."""

import contextlib
from collections.abc import Iterator, Sequence

import psycopg
from psycopg.rows import dict_row

from harness.product import Server, wait_for
from harness.simulated_fleet import Host
from iofleet.store.database.signals import SCHEDULER, notify

# A load's runtime goes beyond its duration.
_SLACK_S = 120


@contextlib.contextmanager
def replayed(server: Server, fleet: Sequence[Host], spec: object, seconds: int) -> Iterator[str]:
    """Yields the campaign's id once all samples are stored. Its one step is closed afterwards."""
    behind_s = seconds + _SLACK_S
    for host in fleet:
        host.catch_up(behind_s)
    own = (server.api.post("campaigns", json=spec).raise_for_status().json()["id"],)
    with psycopg.connect(server.database_url, row_factory=dict_row) as db:
        steps = "SELECT FROM steps WHERE campaign_id = %s"
        wait_for(lambda: db.execute(steps, own).rowcount, "the step")
        # The scheduler passes over a locked campaign, so it meets the step only once it is over.
        db.execute("SELECT FROM campaigns WHERE id = %s FOR NO KEY UPDATE", own)
        for host in fleet:
            host.release()
        unended = "SELECT FROM assignments WHERE campaign_id = %s AND outcome IS NULL"
        wait_for(lambda: not db.execute(unended, own).rowcount, "the samples", 3600)
        for table, key in (("steps", "campaign_id"), ("campaigns", "id")):
            earlier = f"UPDATE {table} SET started_at = started_at - %s WHERE {key} = %s"
            db.execute(earlier, (behind_s, *own))
        yield own[0]
        notify(db, SCHEDULER)
