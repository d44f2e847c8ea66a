"""Orchestrators, databases and agents that die in the middle of a step."""

import contextlib
import os
import signal
import time
from datetime import datetime
from pathlib import Path

import psutil
import psycopg
import pytest

from iofleet.db.embedded import embedded_postgres
from iofleet.results.packing import unpack_intervals
from tests.support.disks import loop_disk
from tests.support.fio import fio_server, free_port
from tests.support.product import Lab, Server, measured, paced, scratch_worker, wait_for

pytestmark = pytest.mark.long


@pytest.fixture
def stack():
    with contextlib.ExitStack() as unwinding:
        yield unwinding


def serve(stack, directory, *flags):
    directory.mkdir(exist_ok=True)
    return stack.enter_context(contextlib.closing(Server(directory, *flags)))


def disk_workers(lab):
    """One for each driver. They read 64 KiB at a time, which tells their I/O from a look's."""
    disks = [lab.stack.enter_context(loop_disk(lab.directory, 16 * 2**20)) for _ in range(2)]
    for disk in disks:
        with Path(disk.path).open("wb") as device:
            device.write(os.urandom(16 * 2**20))
            os.fsync(device.fileno())
    server = lab.stack.enter_context(fio_server(lab.directory))
    lab.agent(
        [
            {"name": "wire", "server": server.address, "targets": [disks[0].path]},
            {"name": "local", "targets": [disks[1].path]},
        ]
    )
    return disks


def stored_ios(database_url, step):
    """Each worker's, over all of its samples."""

    def rolled_up():
        with psycopg.connect(database_url) as db:
            query = "SELECT intervals FROM assignments WHERE step_id = %s ORDER BY worker_id"
            rows = db.execute(query, (step["id"],)).fetchall()
        return all(packed for (packed,) in rows) and rows

    rows = wait_for(rolled_up, "the roll-up")
    return [sum(each.ios for each in unpack_intervals(packed)) for (packed,) in rows]


def large_reads(disks):
    """How many reads of 64 KiB the kernel has counted, given that all others are of 4 KiB."""
    counters = [disk.counters() for disk in disks]
    return [(each.read_bytes - 4096 * each.reads) / (65536 - 4096) for each in counters]


@pytest.mark.parametrize("victim", ["orchestrator", "postgres"])
def test_no_sample_is_lost_or_doubled_when_killed_for_ten_seconds(stack, tmp_path, victim):
    listen = f"--listen=127.0.0.1:{free_port()}"
    server = serve(stack, tmp_path, listen)
    lab = Lab(server, tmp_path, stack)
    disks = disk_workers(lab)
    before = large_reads(disks)
    run = lab.start_run(paced(bs="64k", duration="20s"), None)
    server.await_phase(run.campaign_id(), "measuring")
    orchestrator = psutil.Process(server.command.process.pid)
    if victim == "orchestrator":
        orchestrator.kill()
        time.sleep(10)
        server = serve(stack, tmp_path, listen)
    else:
        (postgres,) = orchestrator.children()
        # Frozen, or it would start another at once.
        orchestrator.suspend()
        for process in (postgres, *postgres.children()):
            process.kill()
        time.sleep(10)
        orchestrator.resume()
    (step,) = measured(run.finish().json())
    counted = [after - was for after, was in zip(large_reads(disks), before, strict=True)]
    print(stored_ios(server.database_url, step), counted, step["total"]["iops"])
    assert stored_ios(server.database_url, step) == pytest.approx(counted, abs=0.99)
    assert step["total"]["iops"] == pytest.approx(400, rel=0.03)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_second_orchestrator_takes_over(stack, tmp_path, fault):
    url = stack.enter_context(embedded_postgres(tmp_path / "postgres"))
    first, second = (serve(stack, tmp_path / name, f"--database-url={url}") for name in "ab")
    stack.callback(first.command.process.send_signal, signal.SIGCONT)
    lab = Lab(second, tmp_path, stack)
    disks = disk_workers(lab)
    before = large_reads(disks)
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
    stored = [sum(own) for own in zip(*(stored_ios(url, step) for step in steps), strict=True)]
    counted = [after - was for after, was in zip(large_reads(disks), before, strict=True)]
    assert stored == pytest.approx(counted, abs=0.99)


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
