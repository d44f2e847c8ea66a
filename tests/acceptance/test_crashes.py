"""Orchestrators, databases and agents that die in the middle of a step."""

import signal
from datetime import datetime

import psutil
import psycopg
import pytest

from harness.product import free_port, measured, paced
from iofleet.store.database.embedded import embedded_postgres
from tests.support.agents import await_spooled
from tests.support.counted import CountedDisks, serve
from tests.support.fio import fio_server
from tests.support.lab import Lab, scratch_worker

pytestmark = pytest.mark.long


def counted_disks(lab):
    disks = CountedDisks(lab)
    lab.agent(disks.workers(lab.stack.enter_context(fio_server(lab.directory)).address))
    disks.begin()
    return disks


@pytest.mark.parametrize("victim", ["orchestrator", "postgres"])
def test_no_sample_is_lost_or_doubled_when_killed_in_mid_window(stack, tmp_path, victim):
    listen = f"--listen=127.0.0.1:{free_port()}"
    server = serve(stack, tmp_path, listen)
    lab = Lab(server, tmp_path, stack)
    disks = counted_disks(lab)
    run = lab.start_run(paced(bs="64k", duration="20s"), None)
    server.await_phase(run.campaign_id(), "measuring")
    orchestrator = psutil.Process(server.command.process.pid)
    if victim == "orchestrator":
        orchestrator.kill()
        await_spooled(tmp_path, "samples", 2 * 8)
        server = serve(stack, tmp_path, listen)
    else:
        (postgres,) = orchestrator.children()
        # Frozen, or it would start another at once.
        orchestrator.suspend()
        for process in (postgres, *postgres.children()):
            process.kill()
        await_spooled(tmp_path, "samples", 2 * 8)
        orchestrator.resume()
    (step,) = measured(run.finish().json())
    disks.assert_all_stored(server.database_url, [step])
    assert step["total"]["iops"] == pytest.approx(400, rel=0.03)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_second_orchestrator_takes_over(stack, tmp_path, fault):
    url = stack.enter_context(embedded_postgres(tmp_path / "postgres"))
    first, second = (serve(stack, tmp_path / name, f"--database-url={url}") for name in "ab")
    stack.callback(first.command.process.send_signal, signal.SIGCONT)
    lab = Lab(second, tmp_path, stack)
    disks = counted_disks(lab)
    spec = paced(bs="64k", warmup="0s") | {"repeats": 2}
    ids = [each.api.post("campaigns", json=spec).json()["id"] for each in (first, second)]
    first.await_phase(ids[0], "measuring")
    first.command.process.send_signal(fault)
    steps = [step for each in ids for step in measured(second.result(each))]
    assert [(step["status"], step["attempt"]) for step in steps] == [("completed", 1)] * 4
    with psycopg.connect(url) as db:
        overlaps = """
            SELECT FROM assignments a JOIN assignments b USING (worker_id)
            WHERE a.id < b.id AND a.first_at < b.last_at AND b.first_at < a.last_at"""
        assert not db.execute(overlaps).rowcount
    disks.assert_all_stored(url, steps)


def test_a_killed_agents_cluster_stays_leased_and_its_step_is_retried(lab):
    server = lab.stack.enter_context(fio_server(lab.directory))
    workers = [scratch_worker(lab.directory, "w", server)]
    token = lab.server.token("agent")
    command = ("agent", f"--workers={lab.workers_file(workers)}", "--data-dir=agent")
    agent = lab.start(*command, token=token)
    run = lab.start_run(paced(duration="5s") | {"retries": 1}, None, "--wait-for-workers=1")
    lab.server.await_phase(run.campaign_id(), "measuring")
    agent.process.kill()
    lab.start(*command, token=token)
    lost, retried = measured(run.finish().json())
    assert [(s["attempt"], s["status"]) for s in (lost, retried)] == [
        (1, "incomplete"),
        (2, "completed"),
    ]
    began = [datetime.fromisoformat(step["started_at"]) for step in (lost, retried)]
    # A job's runtime: the start's time-out, the warm-up, the duration and the grace.
    assert (began[1] - began[0]).total_seconds() >= 60 + 1 + 5 + 10
