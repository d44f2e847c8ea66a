"""Campaigns whose turn comes at a bad moment."""

import signal

import psycopg
import pytest

from harness.product import paced, wait_for
from tests.support.lab import scratch_worker


@pytest.mark.long
def test_a_campaign_waits_for_an_agent_that_has_only_just_fallen_silent(lab):
    agent = lab.agent([scratch_worker(lab.directory, "w")])
    spec = paced(warmup="0s", duration="1s") | {"workers": {"cluster": lab.cluster}}
    db = lab.stack.enter_context(psycopg.connect(lab.server.database_url, autocommit=True))

    def submit():
        return lab.server.api.post("campaigns", json=spec).json()["id"]

    ahead = submit()
    lab.server.result(ahead)
    db.execute("INSERT INTO leases VALUES (%s, %s, epoch_now() + 300)", (lab.cluster, ahead))
    queued = submit()
    agent.process.send_signal(signal.SIGSTOP)
    # As after 20 s without the orchestrator, the database or the network.
    db.execute("UPDATE hosts SET seen_at = seen_at - 20 WHERE cluster = %s", (lab.cluster,))
    db.execute("DELETE FROM leases WHERE campaign_id = %s", (ahead,))
    had_its_turn = """
        SELECT FROM campaigns
        WHERE id = %s AND (status <> 'queued' OR id IN (SELECT campaign_id FROM leases))"""
    wait_for(lambda: db.execute(had_its_turn, (queued,)).rowcount, "its turn")
    assert "silent" in lab.server.get(f"campaigns/{queued}/progress")["waiting_for"]
    agent.process.send_signal(signal.SIGCONT)
    campaign = lab.server.result(queued)
    assert (campaign["status"], campaign["error"]) == ("completed", None)
