"""What runs is what was asked and shown, whatever happens to the answer or in the queue."""

import contextlib
import http.server
import itertools
import threading
from dataclasses import asdict

import httpx
import pytest

from tests.api.test_api import PlayedAgent, submit
from tests.support.models import member, target

MISSING = {"kind": "missing", "filled": False}
OURS = {"kind": "file", "ours": True}


@pytest.fixture
def agent(server):
    played = PlayedAgent(server)
    with contextlib.closing(played.api):
        yield played


def find(agent, **facts):
    agent.report(facts=[asdict(member(targets=[target(**facts)]).facts)]).raise_for_status()


@contextlib.contextmanager
def behind_another(server, agent):
    ahead = submit(server, agent.spec())
    assignment = agent.await_load()
    yield
    server.api.post(f"campaigns/{ahead}/cancel").raise_for_status()
    agent.report(outcomes=[{"assignment": assignment["id"], "status": "stopped"}])
    server.result(ahead)


def at_its_turn(server, agent, campaign_id):
    """Answers inspections until the campaign has a step, or has ended."""
    for _ in range(900):
        campaign = server.get(f"campaigns/{campaign_id}?wait=0.1")
        if campaign["steps"] or campaign["status"] == "failed":
            return campaign
        # A poll is answered at once if it names an assignment that is no longer wanted.
        poll = {"host": agent.host, "instance": "one", "assignments": [0], "stopped": []}
        for each in agent.api.post("agent/poll", json=poll).json()["assignments"]:
            if each["action"] == "inspect":
                agent.report(outcomes=[{"assignment": each["id"], "status": "finished"}])
    raise AssertionError("its turn never came")


@pytest.mark.parametrize("queued_with", [{"problem": "it is gone"}, {"sector_bytes": 512}])
def test_a_queued_spec_is_fitted_to_the_fleet_of_its_turn(server, agent, queued_with):
    sweep = {"rw": "read", "bs": [512, "4k"], "worker_count": [1, 2]}
    with behind_another(server, agent):
        find(agent, **queued_with)
        queued = submit(server, agent.spec() | {"fit": True, "tests": [sweep]})
        find(agent, sector_bytes=4096)
    campaign = at_its_turn(server, agent, queued)
    assert campaign["error"] is None
    assert campaign["steps"][0]["params"]["bs"] == 4096
    assert server.get(f"campaigns/{queued}/progress")["steps_total"] == 1
    assert sorted(note.split(": ")[1].split()[0] for note in campaign["notes"]) == [
        "bs",
        "worker_count",
    ]


@pytest.mark.parametrize(
    ("rw", "shown", "later", "refusal"),
    [
        ("read", OURS, MISSING, "w1: /dev/x would be created"),
        ("read", OURS, OURS | {"filled": False}, "w1: /dev/x would be overwritten"),
        ("write", MISSING, {"kind": "file"}, "w1: /dev/x would be overwritten"),
        ("write", {"identity": "A"}, {"identity": "B"}, "w1: /dev/x would be overwritten"),
        ("write", MISSING, OURS, None),
    ],
)
def test_a_queued_launch_writes_only_what_its_plan_showed(server, agent, rw, shown, later, refusal):
    spec = agent.spec() | {"allow_writes": rw == "write", "tests": [{"rw": rw}]}
    with behind_another(server, agent):
        find(agent, **shown)
        plan = server.api.post("campaigns/preview", json=spec).json().get("digest")
        queued = server.api.post("campaigns", json=spec, params={"plan": plan}).json()["id"]
        find(agent, **later)
    campaign = at_its_turn(server, agent, queued)
    assert (campaign["refused"], bool(campaign["steps"])) == (bool(refusal), not refusal)
    assert (refusal or "") in (campaign["error"] or "")


def test_a_launch_without_a_plan_makes_its_missing_file(server, agent):
    with behind_another(server, agent):
        queued = submit(server, agent.spec())
        find(agent, **MISSING)
    assert at_its_turn(server, agent, queued)["steps"][0]["kind"] == "prepare"


@contextlib.contextmanager
def losing_proxy(server, losses):
    """Passes every request on. Each POST's answer is replaced by the next of `losses`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = api.request(
                self.command, server.url + self.path, content=body, headers=dict(self.headers)
            )
            status, content = answer.status_code, answer.content
            if self.command == "POST" and (loss := next(losses, None)):
                if loss == "hang up":
                    return
                status, content = loss, b"<html>"
            self.send_response(status)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = relay

    with (
        httpx.Client(trust_env=False, timeout=90) as api,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"--url=http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


def test_a_lost_answer_is_asked_for_again_and_starts_one_campaign(lab, agent):
    with losing_proxy(lab.server, iter(["hang up", 502])) as url:
        campaign_id = lab.start_run(agent.spec(), None, url).campaign_id()
        (listed,) = lab.server.get(f"campaigns?cluster={agent.cluster}")
        assert listed["id"] == campaign_id
        lab.server.api.post(f"campaigns/{campaign_id}/cancel")
        lab.stack.close()


@pytest.mark.parametrize("command", ["run", "resume"])
def test_a_command_that_may_have_started_a_load_never_exits_2(lab, agent, command):
    what = lab.spec_file(agent.spec()) if command == "run" else submit(lab.server, agent.spec())
    with losing_proxy(lab.server, itertools.repeat("hang up")) as url:
        started = lab.start(command, what, url, "--json")
        started.await_text("asking again")
        started.process.terminate()
        finished = started.finish()
    assert finished.json(3)["refused"] is False
    assert "may have started" in finished.stderr
