"""A real Prometheus, with the configuration that we ship, watches a real campaign."""

import subprocess

import pytest

from harness.product import measured, paced, wait_for
from tests.support.fio import fio_server, require
from tests.support.lab import scratch_worker
from tests.support.prometheus import SHIPPED, node_exporter, prometheus, write_config


def promtool(*arguments, **options):
    command = [require("promtool"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_passes_the_configuration_and_the_alerts(tmp_path):
    (tmp_path / "token").write_text("any")
    promtool("check", "config", "--syntax-only", SHIPPED / "prometheus.yml")
    promtool("check", "config", write_config(tmp_path, "127.0.0.1:8080", tmp_path / "token"))
    promtool("check", "rules", SHIPPED / "rules.yml")
    promtool("test", "rules", SHIPPED / "rules.test.yml")


def watch_a_campaign(lab, watcher):
    """The IOPS that Prometheus saw while it was measuring, if any, and those of its result."""
    server, ours = lab.server, f'cluster="{lab.cluster}"'
    spec = paced(200, warmup="2s", duration="6s") | {"workers": {"cluster": lab.cluster}}
    campaign = server.api.post("campaigns", json=spec).raise_for_status().json()["id"]

    def under_load():
        text = server.api.get(f"{server.url}/metrics").text
        return text if f"iofleet_worker_ios_total{{{ours}" in text else None

    server.await_phase(campaign, "warming", "measuring")
    promtool("check", "metrics", input=wait_for(under_load, "the load's series"))
    (step,) = measured(server.result(campaign))
    load = f"count({{{ours},direction!=''}}) or iofleet_ingest_lag_seconds{{{ours}}}"
    info = f'iofleet_step_info{{campaign="{campaign}"}}'
    wait_for(lambda: not watcher.query(f"{load} or {info}"), "the series to end")

    measuring = f'iofleet_step_info{{step="{step["id"]}",phase="measuring"}}'
    iops = f"sum(iofleet_worker_iops{{{ours}}}) and on () {measuring}"
    seen = watcher.query(f"avg_over_time(({iops})[5m:1s])")
    return float(seen[0]["value"][1]) if seen else None, step["total"]["iops"]


def test_prometheus_follows_a_campaign_and_agrees_with_its_result(lab):
    server, ours, enter = lab.server, f'cluster="{lab.cluster}"', lab.stack.enter_context
    watcher = enter(prometheus(lab.directory, server))
    exporter = enter(node_exporter(lab.directory))
    guest = enter(fio_server(lab.directory))
    workers = [scratch_worker(lab.directory, "vm", guest), scratch_worker(lab.directory, "metal")]
    lab.agent(workers, node_exporter=exporter)
    lab.stack.callback(server.api.delete, f"hosts/{lab.cluster}-a")
    watcher.await_series(f"iofleet_agent_up{{{ours}}} == 1")

    # The live rate trails the window by two seconds, so one stall of a busy machine at its edge
    # parts the two. A fault in the metrics parts them every time.
    for _ in range(3):
        scraped, stored = watch_a_campaign(lab, watcher)
        print(f"Prometheus: {scraped} IOPS; stored: {stored}")
        if scraped == pytest.approx(stored, rel=0.05):
            break
    assert scraped == pytest.approx(stored, rel=0.05)

    (node,) = watcher.await_series(f"node_memory_MemTotal_bytes{{{ours}}}")
    assert (node["metric"]["host"], node["metric"]["instance"]) == (f"{lab.cluster}-a", exporter)
