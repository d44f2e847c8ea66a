"""What an agent's poll is answered with."""

import secrets
from dataclasses import asdict

import pytest

from iofleet.engine import agents
from iofleet_agent.contract.messages import PROTOCOL, Farewell, Poll, Registration
from tests.engine.test_lifecycle import cluster  # noqa: F401

pytestmark = pytest.mark.xdist_group("lifecycle")


def test_an_agent_at_work_is_sent_its_orders_only_when_they_change(cluster):  # noqa: F811
    campaign_id, agent = cluster.submit(), cluster.agents[0]
    cluster.until(campaign_id, "measuring")

    def answer(ids, recording):
        poll = Poll(agent.host, agent.instance, ids, [], recording)
        return agents.orders_for(cluster.db, [agents.OrdersRequest(agent.token_id, poll)])[0]

    orders = answer([], None)
    (load,) = orders.assignments
    assert answer([load.id], orders.recording) is None
    assert answer([load.id], None) == answer([load.id, 7], orders.recording) == orders
    cluster.until(campaign_id, "stopping")
    assert answer([load.id], orders.recording).stopped == [load.id]


def test_a_revoked_agent_s_next_poll_is_refused(server):
    made, host = server.api.post("tokens", json={"role": "agent"}).json(), secrets.token_hex(4)
    registration = Registration(PROTOCOL, "0", host, host, "one", [], transient=True)
    poll = asdict(Poll(host, "one", [7], []))
    with server.client(made["token"]) as agent:
        agent.post("agent/register", json=asdict(registration)).raise_for_status()
        assert agent.post("agent/poll", json=poll).json()["assignments"] == []
        agent.post("agent/leave", json=asdict(Farewell(host, "one"))).raise_for_status()
        server.api.delete(f"tokens/{made['id']}").raise_for_status()
        refused = agent.post("agent/poll", json=poll)
    assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
