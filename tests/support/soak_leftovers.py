"""What a soak leaves behind, in the database and among the processes."""

import contextlib
import time

import psutil

# The longest that a lost job may run, with time to spare.
_SETTLING_S = 200
_ROWS = """
    SELECT 'the lease on ' || cluster AS what FROM leases WHERE held_until > epoch_now()
    UNION ALL SELECT 'a lease for the job of ' || step_id FROM assignments
        WHERE busy_until > epoch_now()
    UNION ALL SELECT 'campaign ' || id FROM campaigns WHERE status IN ('queued', 'running')
    UNION ALL SELECT 'step ' || id FROM steps WHERE status = 'running'
    UNION ALL SELECT 'assignment ' || id FROM assignments WHERE outcome IS NULL
    UNION ALL SELECT 'a recording of ' || campaign_id FROM recordings WHERE stopped_at IS NULL
    UNION ALL SELECT 'the roll-up of ' || (args->>'step_id') || ', ' || status
        FROM procrastinate_jobs WHERE task_name = 'roll_up' AND status <> 'succeeded'
"""


def leftovers(soak):
    """With all that serves still running: ending it would hide what it had left."""
    deadline = time.monotonic() + _SETTLING_S
    while found := [*_rows(soak), *_processes(soak), *_unsent(soak)]:
        if time.monotonic() > deadline:
            break
        time.sleep(1)
    return found


def _rows(soak):
    return [row["what"] for row in soak.service.query(_ROWS)]


def _processes(soak):
    owners = [*soak.agents, *soak.service.orchestrators]
    serving = {each.process.pid for each in owners} | {c.fio.listener.pid for c in soak.clusters}
    found = {p for owner in owners for command in owner.commands for p in command.family()}
    found |= {p for cluster in soak.clusters for p in cluster.fio.processes()}
    for process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.pid not in serving:
                yield f"process {process.pid}: {' '.join(process.cmdline())[:200]}"


def _unsent(soak):
    return [str(path) for agent in soak.agents for path in agent.data_dir.glob("*/*/spool/*")]
