"""`iofleet event`, on an orchestrator that runs no other test's campaigns."""

from contextlib import ExitStack, closing
from dataclasses import asdict

import pytest

from harness.product import Server, wait_for
from iofleet_agent.contract.messages import PROTOCOL, Registration
from tests.support.lab import Lab
from tests.support.models import member


def start_campaign(server, host):
    """It stays running, since its agent never answers the inspection."""
    told = Registration(PROTOCOL, "0", host, host, "one", [member().facts])
    with server.client(server.token("agent")) as agent:
        agent.post("agent/register", json=asdict(told)).raise_for_status()
    spec = {"workers": {"host": host}, "tests": [{"rw": "randread"}]}
    campaign_id = server.api.post("campaigns", json=spec).raise_for_status().json()["id"]
    wait_for(lambda: server.get(f"campaigns/{campaign_id}")["status"] == "running", "its turn")
    return campaign_id


@pytest.mark.long
def test_an_event_needs_an_id_only_when_several_campaigns_run(tmp_path):
    with closing(Server(tmp_path)) as server, ExitStack() as stack:
        lab = Lab(server, tmp_path, stack)
        assert "no campaign is running" in lab.iofleet("event", "too soon").stderr
        first = start_campaign(server, "a")
        assert lab.iofleet("event", "node 3 off").code == 0
        assert "has no text" in lab.iofleet("event", first).stderr
        second = start_campaign(server, "b")
        unclear = lab.iofleet("event", "node 4 off")
        assert (unclear.code, first in unclear.stderr, second in unclear.stderr) == (2, True, True)
        assert lab.iofleet("event", second, "node 5 off").code == 0
        events = [server.get(f"campaigns/{each}")["events"] for each in (first, second)]
        assert [[e["text"] for e in own] for own in events] == [["node 3 off"], ["node 5 off"]]
