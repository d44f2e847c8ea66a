"""A long step in a short time: simulated hosts post all of its past through the API."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import psycopg
from psycopg.rows import dict_row

from harness.product import Server, wait_for
from harness.simulated_fleet import Host
from iofleet.engine import step_timing
from iofleet.store import assignments, steps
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
        begun = "SELECT FROM steps WHERE campaign_id = %s"
        wait_for(lambda: db.execute(begun, own).rowcount, "the step")
        # The scheduler passes over a locked campaign, so it meets the step only once it is over.
        db.execute("SELECT FROM campaigns WHERE id = %s FOR NO KEY UPDATE", own)
        for host in fleet:
            host.release()
        wait_for(lambda: all(host.held for host in fleet), "the first samples")
        _open_window(server, own[0])
        for host in fleet:
            host.release()
        unended = "SELECT FROM assignments WHERE campaign_id = %s AND outcome IS NULL"
        wait_for(lambda: not db.execute(unended, own).rowcount, "the samples", 3600)
        for table, key in (("steps", "campaign_id"), ("campaigns", "id")):
            earlier = f"UPDATE {table} SET started_at = started_at - %s WHERE {key} = %s"
            db.execute(earlier, (behind_s, *own))
        yield own[0]
        notify(db, SCHEDULER)


def _open_window(server: Server, campaign_id: str) -> None:
    """As the scheduler would have by now. Samples are packed only once the window is known."""
    with psycopg.connect(server.database_url, row_factory=dict_row) as db:
        step = steps.running_step(db, campaign_id)
        assert step is not None
        progress = assignments.progress_of_step(db, step.id)
        loaded_at = step_timing.loaded_at(progress)
        assert loaded_at is not None
        warmed_at = loaded_at + step.plan.warmup_s
        step = dataclasses.replace(step, loaded_at=loaded_at, warmed_at=warmed_at)
        steps.save_times(db, dataclasses.replace(step, window_start_at=warmed_at))
