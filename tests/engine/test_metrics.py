"""/metrics and the discovery route, with agents that the tests play and so with known answers."""

import base64
import contextlib
from datetime import datetime

import psycopg
import pytest
from prometheus_client.parser import text_string_to_metric_families
from psycopg.rows import dict_row

from harness.product import wait_for
from iofleet.engine.metric_text import Family, labelled
from iofleet.engine.metrics import load_metrics
from iofleet_agent.config import Address
from iofleet_agent.contract import histogram
from iofleet_agent.contract.errors import InputError
from iofleet_agent.workers_file import load_workers
from tests.api.test_api import PlayedAgent, submit


@pytest.fixture
def agent(server):
    played = PlayedAgent(server)
    with contextlib.closing(played.api):
        yield played
    server.api.delete(f"hosts/{played.host}")


@pytest.fixture
def load(server, agent, request):
    """An assignment whose step runs until the test ends it."""
    test = {"rw": "randread", "duration": "1h"} | getattr(request, "param", {})
    campaign = submit(server, agent.spec() | {"tests": [test]})
    assignment = agent.await_load() | {"campaign": campaign}
    yield assignment
    end(server, agent, assignment)


def end(server, agent, load):
    server.api.post(f"campaigns/{load['campaign']}/cancel")
    agent.report(outcomes=[{"assignment": load["id"], "status": "stopped"}])
    server.await_phase(load["campaign"], "done")


def ours(families, agent):
    """By name, and by `le` or `state` where there is one."""
    found = {}
    for sample in (each for family in families for each in family.samples):
        if sample.labels.get("cluster") == agent.cluster:
            detail = [sample.labels[key] for key in ("le", "state") if key in sample.labels]
            found[" ".join([sample.name.removeprefix("iofleet_"), *detail])] = sample.value
    return found


def scrape(server, agent):
    text = server.api.get(f"{server.url}/metrics").raise_for_status().text
    return ours(text_string_to_metric_families(text), agent)


def connect(server):
    folder = str(server.data_dir / "postgres")
    return psycopg.connect(host=folder, user="postgres", row_factory=dict_row)


def shifted(samples, by_s):
    return [s | {"start_at": s["start_at"] + by_s, "end_at": s["end_at"] + by_s} for s in samples]


def test_totals_count_each_sample_once_and_end_with_the_step(server, agent, load):
    # Dated ahead, so that they stay fresh however slow this machine is.
    samples = shifted(agent.samples(load, 5, 1000), 600)
    agent.report(samples=samples[:2]).raise_for_status()
    assert scrape(server, agent)["worker_ios_total"] == 2000
    agent.report(samples=samples).raise_for_status()
    found = scrape(server, agent)
    assert found["worker_ios_total"] == found["host_latency_seconds_count"] == 5000
    assert found["worker_bytes_total"] == 5000 * 4096
    assert found["worker_latency_seconds_sum"] == pytest.approx(0.5)
    assert found["worker_iops"] == pytest.approx(1000)
    assert found["worker_bytes_per_second"] == pytest.approx(4096000)
    assert (found["step_info"], found["workers busy"], found["workers ready"]) == (1, 1, 0)
    with connect(server) as db:
        another_process = ours(text_string_to_metric_families(load_metrics(db).decode()), agent)
    assert another_process.items() <= found.items()

    end(server, agent, load)
    assert {name.split()[0] for name in scrape(server, agent)} == {"agent_up", "workers"}
    with connect(server) as db:
        kept = "SELECT FROM tallies WHERE assignment_id = %s"
        wait_for(lambda: not db.execute(kept, (load["id"],)).rowcount, "the roll-up")


def test_latencies_fall_on_the_right_side_of_each_edge(server, agent, load):
    counts = [0] * histogram.BUCKETS
    for latency_ns in (1, 2**20 - 1, 2**20, 10**11):
        counts[histogram.bucket_of(latency_ns)] += 1
    (sample,) = agent.samples(load, 1, 4)
    sample["read"]["histogram"] = base64.b64encode(histogram.pack(counts)).decode()
    agent.report(samples=[sample]).raise_for_status()
    found = scrape(server, agent)
    wanted = {"1.6384e-05": 1, "0.000262144": 1, "0.001048576": 2, "4.294967296": 3, "+Inf": 4}
    for kind in ("worker", "host"):
        assert {le: found[f"{kind}_latency_seconds_bucket {le}"] for le in wanted} == wanted


def test_a_silent_worker_has_lag_and_no_rate(server, agent, load):
    agent.report(samples=shifted(agent.samples(load, 1, 1000), -21)).raise_for_status()
    found = scrape(server, agent)
    assert found["ingest_lag_seconds"] >= 20
    assert found["worker_ios_total"] == 1000
    assert "worker_iops" not in found
    assert found["worker_silent_seconds"] >= 20


@pytest.mark.parametrize(
    ("load", "length_s", "quiet_s", "stalled"),
    [
        pytest.param({"rate_iops": 200}, 1, 6, True, id="a busy load"),
        pytest.param({"rate_iops": 1, "rate_process": "poisson"}, 1, 4.1, False, id="random gaps"),
        pytest.param({"rate_iops": 1, "rate_process": "poisson"}, 1, 13, True, id="too long a gap"),
        pytest.param({}, 20, 25, False, id="a slow disk"),
    ],
    indirect=["load"],
)
def test_old_figures_go_and_a_stall_is_judged_by_the_loads_pace(
    server, agent, load, length_s, quiet_s, stalled
):
    samples = agent.samples(load, 3, 200)
    last_at = samples[0]["start_at"] - quiet_s
    for left, sample in enumerate(reversed(samples)):
        end_at = last_at - left * length_s
        sample |= {"start_at": end_at - length_s, "end_at": end_at, "own_s": length_s}
    # So that the agent is heard, however slow this machine is.
    with connect(server) as db:
        db.execute("UPDATE hosts SET seen_at = seen_at + 600 WHERE name = %s", (agent.host,))
    agent.report(samples=samples).raise_for_status()
    progress, found = server.get(f"campaigns/{load['campaign']}/progress"), scrape(server, agent)
    assert progress["live"] is None
    assert "worker_iops" not in found
    assert (progress["phase"] == "stalled") == ("worker_silent_seconds" in found) == stalled
    since = [datetime.fromisoformat(each["since_at"]) for each in progress["step"]["silent"]]
    assert [at.timestamp() for at in since] == [pytest.approx(last_at, abs=0.01)] * stalled


def test_a_lost_host_is_down_and_discovered_until_it_is_retired(server, agent):
    def discovered():
        return [t for t in server.get("prometheus/targets") if t["labels"]["host"] == agent.host]

    assert not discovered()
    agent.register(node_exporter="127.0.0.1:9").raise_for_status()
    assert scrape(server, agent)["agent_up"] == 1
    agent.api.post("agent/leave", json={"host": agent.host, "instance": "one"}).raise_for_status()
    found = scrape(server, agent)
    assert (found["agent_up"], found["workers offline"]) == (0, 1)
    labels = {"host": agent.host, "cluster": agent.cluster}
    assert discovered() == [{"targets": ["127.0.0.1:9"], "labels": labels}]
    server.api.delete(f"hosts/{agent.host}").raise_for_status()
    assert not discovered()
    assert not scrape(server, agent)


@pytest.mark.parametrize(
    "text", ["localhost", "localhost:0", "localhost:99999", "localhost,9", "http://localhost:9/"]
)
def test_a_bad_exporter_is_refused_by_agent_and_orchestrator(agent, tmp_path, text):
    (tmp_path / "w").write_text(f'node_exporter: "{text}"')
    with pytest.raises(InputError, match=r"w:1: node_exporter .* write HOST:PORT"):
        load_workers(tmp_path / "w")
    refused = agent.register(node_exporter=text)
    assert refused.is_client_error
    assert "write HOST:PORT" in refused.text


@pytest.mark.parametrize(("text", "host"), [("Node1:9100", "node1"), ("[::1]:9100", "::1")])
def test_an_exporter_is_a_name_or_an_address(tmp_path, text, host):
    (tmp_path / "w").write_text(f'node_exporter: "{text}"')
    assert load_workers(tmp_path / "w").node_exporter == Address(host, 9100)


def test_a_label_stays_text():
    family, name = Family("iops", "gauge", "About."), 'a"} 1\nb\\'
    family.add(labelled(worker=name), 2.5)
    (parsed,) = text_string_to_metric_families(family.text.decode())
    assert [(each.labels, each.value) for each in parsed.samples] == [({"worker": name}, 2.5)]
