"""An undo that fails, from a real agent's command to everything that tells of it."""

import json

import httpx
import pytest

from harness.product import paced, wait_for
from tests.engine.test_webhooks import receiver
from tests.support.lab import scratch_worker


@pytest.mark.long
def test_a_failed_undo_is_loud_and_holds_the_cluster_until_it_is_released(lab):
    url, calls = lab.stack.enter_context(receiver(200, 200))
    hook = lab.server.api.post("webhooks", json={"url": url}).json()
    lab.stack.callback(lab.server.api.delete, f"webhooks/{hook['id']}")
    actions = {
        "greet": {"do": ["echo", "hello"]},
        "jam": {"do": ["true"], "undo": ["sh", "-c", "echo stuck; exit 7"]},
    }
    lab.agent([scratch_worker(lab.directory, "w")], actions=actions)
    (host,) = (each for each in lab.server.get("hosts") if each["cluster"] == lab.cluster)
    assert [each["name"] for each in host["actions"]] == ["greet", "jam"]

    faults = [{"at": "3s", "action": "jam", "for": "1s"}]
    spec = paced(duration="20s", before=["greet"], faults=faults)
    campaign = lab.run(spec, None, "--allow-faults").json(3)
    lab.stack.callback(lab.server.api.post, f"campaigns/{campaign['id']}/release")
    problem = f"the undo of jam on {host['name']} failed: exit code 7"
    assert problem in campaign["error"]
    greet, jam = campaign["steps"][-1]["actions"]
    assert (greet["do"]["output"], jam["undo"]["output"]) == ("hello\n", "stuck\n")
    assert f"{lab.cluster} is held" in json.loads(calls.get(timeout=60)[1])["text"]
    assert [each["problem"] for each in lab.server.get("holds")] == [problem]
    with httpx.Client(base_url=lab.server.url, trust_env=False, timeout=90) as web:
        web.post("/login", json={"token": lab.server.admin_token}).raise_for_status()
        page = web.get("/fleet").text
    assert problem in page
    assert '<th scope="row">jam</th>' in page

    queued = lab.start_run(paced(), None)
    progress = f"campaigns/{queued.campaign_id()}/progress"
    assert problem in wait_for(lambda: lab.server.get(progress)["waiting_for"], "the reason")
    assert lab.iofleet("release", campaign["id"]).code == 0
    assert queued.finish().json()["status"] == "completed"
    assert not lab.server.get("holds")
