"""The API against real PostgreSQL. The agents here are played by the tests."""

import base64
import re
import stat
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import psycopg
import pytest

from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import PROTOCOL, Registration
from tests.support import blocks
from tests.support.models import member

ROLES = ("viewer", "operator", "admin", "agent")


class PlayedAgent:
    def __init__(self, server, cluster=None):
        self.host = f"h{uuid.uuid4().hex[:8]}"
        self.cluster = cluster or self.host
        self.api = server.client(server.token("agent"))
        self.register().raise_for_status()

    def register(self, **changes):
        usual = Registration(PROTOCOL, "0", self.host, self.cluster, "one", [member().facts])
        return self.api.post("agent/register", json=asdict(usual) | changes)

    def await_load(self):
        known = []
        for _ in range(10):
            poll = {"host": self.host, "instance": "one", "assignments": known, "stopped": []}
            orders = self.api.post("agent/poll", json=poll).raise_for_status().json()
            known = [each["id"] for each in orders["assignments"]]
            for each in orders["assignments"]:
                if each["action"] == "load":
                    return each
                self.report(outcomes=[{"assignment": each["id"], "status": "finished"}])
        raise AssertionError("no load was assigned")

    def report(self, samples=(), **body):
        body = {"block": blocks.text(samples)} | body
        return self.api.post("agent/report", json={"host": self.host} | body)

    def samples(self, assignment, seconds, ios):
        start_at = self.api.get("agent/clock").json()["now_at"]
        packed = base64.b64encode(histogram.pack([ios], 700)).decode()
        flow = {"ios": ios, "bytes": ios * 4096, "latency_sum_ns": ios * 10**5, "histogram": packed}
        usual = {"assignment": assignment["id"], "own_s": 1, "cpu_ms": 1, "read": flow}
        return [
            usual
            | {"sequence": n, "start_at": start_at + n, "end_at": start_at + n + 1, "write": None}
            for n in range(seconds)
        ]

    def spec(self):
        test = {"rw": "randread", "warmup": "1s", "duration": "3s"}
        return {"workers": {"host": self.host}, "tests": [test]}


@pytest.fixture
def play(server):
    agents = []

    def start(cluster=None):
        agents.append(PlayedAgent(server, cluster))
        return agents[-1]

    yield start
    for agent in agents:
        agent.api.close()


def submit(server, spec):
    return server.api.post("campaigns", json=spec).raise_for_status().json()["id"]


def allowed_roles(method, path):
    if "/agent/" in path:
        return {"agent"}
    if method == "delete" and re.search("/(baselines|specs)/", path):
        return {"operator", "admin"}
    if method == "delete" or re.search(r"/(tokens|webhooks|release)$", path):
        return {"admin"}
    reads = method == "get" or path.endswith("/workloads")
    return {"viewer", "operator", "admin"} if reads else {"operator", "admin"}


def test_every_route_needs_a_token_of_the_right_role(server):
    routes = [
        (method, server.url + re.sub(r"\{\w+\}", "987654", path))
        for path, methods in server.get("openapi.json")["paths"].items()
        for method in methods
        if path != "/healthz"
    ]
    assert len(routes) > 15
    for role in (None, *ROLES):
        with server.client(role and server.token(role)) as api:
            assert api.get(f"{server.url}/healthz").status_code == 200
            for method, url in [*routes, ("get", f"{server.url}/openapi.json")]:
                answer = api.request(method, url)
                refusal = answer.status_code if answer.status_code in (401, 403) else None
                wanted = 401 if not role else None if role in allowed_roles(method, url) else 403
                assert refusal == wanted, (role, method, url)
                assert answer.status_code < 500
                if answer.is_error:
                    assert answer.headers["content-type"] == "application/problem+json"


def test_a_revoked_token_stops_working_and_no_token_is_stored(server):
    made = server.api.post("tokens", json={"role": "viewer"}).json()
    with server.client(made["token"]) as api:
        assert api.get("workers").status_code == 200
        server.api.delete(f"tokens/{made['id']}").raise_for_status()
        assert api.get("workers").status_code == 401
    with psycopg.connect(host=str(server.data_dir / "postgres"), user="postgres") as db:
        stored = str(db.execute("SELECT * FROM tokens").fetchall())
    assert "viewer" in stored
    assert made["token"][4:] not in stored
    assert stat.S_IMODE((server.data_dir / "admin.token").stat().st_mode) == 0o600


def test_an_agents_token_serves_only_its_own_host(server, play):
    ours, theirs = play(), play()
    submit(server, theirs.spec())
    assignment = theirs.await_load()
    poll = {"host": theirs.host, "instance": "one", "assignments": [], "stopped": []}
    assert ours.api.post("agent/poll", json=poll).status_code == 403
    assert ours.register(host=theirs.host).status_code == 403
    assert ours.report(host=theirs.host).status_code == 403
    assert ours.report(samples=ours.samples(assignment, 1, 5)).status_code == 403
    outcome = {"assignment": assignment["id"], "status": "failed"}
    assert ours.report(outcomes=[outcome]).status_code == 403


def test_a_well_formed_report_needs_an_agents_role_too(server):
    answer = server.api.post("agent/report", json={"host": "nobody"})
    assert (answer.status_code, "the role agent" in answer.text) == (403, True)


def test_a_bad_report_costs_nothing_to_those_that_come_with_it(server, play):
    agent = play()
    campaign_id = submit(server, agent.spec())
    assignment = agent.await_load()
    samples = agent.samples(assignment, 6, 700)
    mixed = [each for good in samples for each in (good, good | {"cpu_ms": -1})]
    with ThreadPoolExecutor(len(mixed)) as pool:
        answers = pool.map(lambda sample: agent.report(samples=[sample]).status_code, mixed)
        assert list(answers) == [204, 422] * 6
    agent.report(outcomes=[{"assignment": assignment["id"], "status": "stopped", "samples": 6}])
    (step,) = server.result(campaign_id)["steps"]
    assert (step["status"], step["total"]["iops"]) == ("completed", pytest.approx(700))


def test_samples_that_are_sent_twice_count_once(server, play):
    agent = play()
    campaign_id = submit(server, agent.spec())
    assignment = agent.await_load()
    samples = agent.samples(assignment, 6, 700)
    agent.report(samples=samples[:4]).raise_for_status()
    outcome = {"assignment": assignment["id"], "status": "stopped", "samples": 6}
    for _ in range(2):
        agent.report(samples=samples, outcomes=[outcome]).raise_for_status()
    (step,) = server.result(campaign_id)["steps"]
    assert (step["status"], step["total"]["ios"]) == ("completed", 2100)
    assert step["total"]["iops"] == pytest.approx(700)


@pytest.mark.parametrize("freed_by", ["its agent", "an admin"])
def test_a_cluster_stays_leased_while_a_job_may_still_run(server, play, freed_by):
    first = play()
    neighbour, elsewhere = play(first.cluster), play()
    running = submit(server, first.spec())
    assignment = first.await_load()
    queued = submit(server, neighbour.spec())
    submit(server, elsewhere.spec())
    elsewhere.await_load()
    assert running in server.get(f"campaigns/{queued}/progress")["waiting_for"]

    first.register(instance="two").raise_for_status()
    assert "was restarted" in server.result(running)["error"]
    waiting = server.get(f"campaigns/{queued}/progress")
    assert waiting["status"] == "queued"
    assert "not seen to end" in waiting["waiting_for"]

    if freed_by == "its agent":
        first.report(outcomes=[{"assignment": assignment["id"], "status": "stopped"}])
    else:
        server.api.post(f"campaigns/{running}/release").raise_for_status()
    neighbour.await_load()
    assert server.get(f"campaigns/{queued}")["status"] == "running"


def test_an_idempotency_key_makes_one_campaign(server, play):
    spec, key = play().spec(), {"Idempotency-Key": uuid.uuid4().hex}
    ids = {server.api.post("campaigns", json=spec, headers=key).json()["id"] for _ in range(2)}
    assert len(ids) == 1
    assert server.api.post("campaigns", json=spec | {"name": "x"}, headers=key).status_code == 409


def test_an_offline_worker_is_a_refusal_until_it_is_retired(server, play):
    present = play()
    absent = play(present.cluster)
    absent.api.post("agent/leave", json={"host": absent.host, "instance": "one"})
    spec = present.spec() | {"workers": {"cluster": present.cluster}}
    refusal = server.api.post("campaigns", json=spec)
    assert refusal.status_code == 409
    assert f"only 1 of 2 workers are online; missing: {absent.host}/w1" in refusal.json()["detail"]
    server.api.delete(f"workers/{absent.host}/w1").raise_for_status()
    assert server.api.post("campaigns", json=spec).status_code == 201


def test_a_bad_spec_is_a_problem_document_with_its_line(server):
    answer = server.api.post("campaigns", content="tests:\n  - rw: read\n    bs: 4kk\n")
    assert answer.status_code == 422
    assert (answer.json()["field"], answer.json()["line"]) == ("tests[0].bs", 3)


def test_an_agent_of_another_protocol_is_told_so(play):
    refusal = play().register(protocol=0, version="0.0.1")
    assert refusal.status_code == 409
    assert "release 0.0.1" in refusal.json()["detail"]
