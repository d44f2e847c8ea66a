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
    UNION ALL SELECT 'action ' || id FROM action_runs WHERE NOT settled AND released_at IS NULL
    UNION ALL SELECT 'a recording of ' || campaign_id FROM recordings WHERE stopped_at IS NULL
    UNION ALL SELECT DISTINCT 'the samples of ' || step_id FROM blocks b
        WHERE NOT EXISTS (SELECT FROM assignments WHERE step_id = b.step_id AND presumed)
    UNION ALL SELECT 'the roll-up of ' || (args->>'step_id') || ', ' || status
        FROM procrastinate_jobs WHERE task_name = 'roll_up' AND status <> 'succeeded'
"""


def leftovers(service, agents, fio_servers=()):
    """With all that serves still running: ending it would hide what it had left."""
    deadline = time.monotonic() + _SETTLING_S
    while found := _rows(service) or [*_processes(service, agents, fio_servers), *_unsent(agents)]:
        if time.monotonic() > deadline:
            break
        time.sleep(1)
    return found


def _rows(service):
    return [row["what"] for row in service.query(_ROWS)]


def _processes(service, agents, fio_servers):
    owners = [*agents, *service.orchestrators]
    serving = {each.process.pid for each in owners} | {each.listener.pid for each in fio_servers}
    found = {p for owner in owners for command in owner.commands for p in command.family()}
    found |= {p for server in fio_servers for p in server.processes()}
    # A keeper has lost its agent's mark, but names a record in its folder.
    folders = tuple(f"{agent.data_dir}/" for agent in agents)
    for process in psutil.process_iter(["cmdline"]):
        if any(word.startswith(folders) for word in process.info["cmdline"] or ()):
            found.add(process)
    for process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.pid not in serving:
                yield f"process {process.pid}: {' '.join(process.cmdline())[:200]}"


def _unsent(agents):
    living = [agent for agent in agents if agent.process.poll() is None]
    return [str(path) for agent in living for path in agent.data_dir.glob("*/*/spool/*")]
