"""Who may start actions, and what the plan says of them. No agent is there to run anything."""

import json
from dataclasses import asdict

import pytest

from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.messages import PROTOCOL, Registration
from tests.support.models import member

STOP = ActionFacts("stop-osd", True, 60)
FAULT = {"at": "5s", "action": "stop-osd", "for": "10s"}


def register(lab, name, *, workers=(), actions=(), cluster=None, back_end=None):
    host = f"{lab.cluster}-{name}"
    told = Registration(PROTOCOL, "0", host, cluster or lab.cluster, "one", list(workers))
    more = {"actions": [asdict(each) for each in actions], "back_end": back_end}
    with lab.server.client(lab.server.token("agent")) as api:
        api.post("agent/register", json=asdict(told) | more).raise_for_status()
    return host


@pytest.fixture
def storage(lab):
    """A host without workers, beside one that has a worker and offers nothing."""
    register(lab, "client", workers=[member().facts])
    register(lab, "stranger", actions=[STOP], cluster=f"{lab.cluster}-other")
    yield register(lab, "storage", actions=[STOP])
    for campaign in stored(lab):
        lab.server.api.post(f"campaigns/{campaign['id']}/cancel")


def spec(lab, **more):
    test = {"rw": "randread", "faults": [FAULT]}
    return {"workers": {"cluster": lab.cluster}, "tests": [test]} | more


def stored(lab):
    return lab.server.api.get("campaigns", params={"cluster": lab.cluster}).json()


def plan(lab, wanted):
    """As the page asks for it, without an inspection."""
    answer = lab.server.api.post(f"{lab.server.url}/new/plan", json={"text": json.dumps(wanted)})
    return answer.raise_for_status().json()


def test_a_viewer_or_a_spec_without_the_consent_starts_nothing(lab, storage):
    hook = spec(lab, tests=[{"rw": "randread", "before": ["stop-osd"]}])
    with lab.server.client(lab.server.token("viewer")) as viewer:
        answer = viewer.post("campaigns?allow_faults=true", json=spec(lab, allow_faults=True))
    assert answer.status_code == 403
    for wanted in (spec(lab), spec(lab, allow_writes=True), hook):
        answer = lab.server.api.post("campaigns", json=wanted)
        assert answer.status_code == 422
        assert "--allow-faults" in answer.json()["detail"]
    assert stored(lab) == []
    with lab.server.client(lab.server.token("operator")) as operator:
        assert operator.post("campaigns?allow_faults=true", json=spec(lab)).status_code == 201
    assert len(stored(lab)) == 1


def test_a_host_of_another_cluster_is_out_of_reach(lab, storage):
    query = {"allow_faults": True, "fault_host": f"{lab.cluster}-stranger"}
    answer = lab.server.api.post("campaigns", json=spec(lab), params=query)
    assert f"no host of the cluster; it is offered by {storage}" in answer.json()["detail"]
    assert stored(lab) == []


def test_a_launch_is_held_to_the_hosts_that_its_plan_showed(lab, storage):
    wanted = spec(lab, allow_faults=True, tests=[{"rw": "read", "before": ["stop-osd"]}])
    shown = plan(lab, wanted)
    assert storage in shown["confirmation_html"]
    register(lab, "late", actions=[STOP])
    answer = lab.server.api.post("campaigns", json=wanted, params={"plan": shown["digest"]})
    assert answer.json()["type"] == "urn:iofleet:plan-changed"
    assert stored(lab) == []


def test_a_back_end_counts_though_its_host_has_no_workers(lab, storage):
    wanted = spec(lab, allow_faults=True)
    assert "names a back_end" in plan(lab, wanted)["confirmation_html"]
    register(lab, "monitor", back_end="ceph")
    assert "names a back_end" not in plan(lab, wanted)["confirmation_html"]
