"""Servers and agents that fail in the middle of a step, and campaigns that are called off."""

import os
import signal
import time
from datetime import datetime

import pytest

from harness.product import measured, paced, wait_for
from tests.support.disks import loop_disk
from tests.support.fio import FioServer, fio_server
from tests.support.lab import scratch_worker


def seconds_past_planned_end(step, duration_s):
    opened, closed = (
        datetime.fromisoformat(step[key]) for key in ("window_start_at", "finished_at")
    )
    return (closed - opened).total_seconds() - duration_s


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (FioServer.kill, "hung up"),
        pytest.param(FioServer.freeze, "stopped answering", marks=pytest.mark.long),
    ],
)
def test_a_lost_server_is_named_and_the_others_data_is_kept(lab, fault, cause):
    servers = [lab.stack.enter_context(fio_server(lab.directory)) for _ in range(2)]
    workers = [
        scratch_worker(lab.directory, n, s) for n, s in zip(("ok", "bad"), servers, strict=True)
    ]
    run = lab.start_run(paced(duration="6s"), workers)
    lab.server.await_phase(run.campaign_id(), "warming", "measuring")
    fault(servers[1])
    finished = run.finish()
    (step,) = measured(finished.json(3))
    print(step["error"], seconds_past_planned_end(step, 6))
    assert (step["status"], step["verdict"]) == ("incomplete", "invalid")
    assert step["workers"] == {"expected": 2, "reported": 1, "missing": ["bad"]}
    assert step["error"].startswith("bad: ")
    assert cause in step["error"]
    assert step["error"] in finished.stderr
    assert step["total"]["ios"] > 0
    assert seconds_past_planned_end(step, 6) < 15


@pytest.mark.parametrize(
    "wire", [pytest.param(True, marks=pytest.mark.long), False], ids=["wire", "local"]
)
def test_a_job_that_fails_is_named_with_its_cause(lab, wire):
    bad = scratch_worker(
        lab.directory, "bad", wire and lab.stack.enter_context(fio_server(lab.directory))
    )
    run = lab.start_run(paced(duration="6s"), [scratch_worker(lab.directory, "ok"), bad])
    lab.server.await_phase(run.campaign_id(), "warming", "measuring")
    # fio goes on, and counts each read of nothing as an I/O.
    os.truncate(lab.directory / "bad.dat", 0)
    (step,) = measured(run.finish().json(3))
    print(step["error"])
    assert (step["status"], step["workers"]["missing"]) == ("failed", ["bad"])
    assert "shorter than it was" in step["error"]
    assert step["total"]["ios"] > 0


@pytest.mark.alone
@pytest.mark.parametrize(
    "how",
    [signal.SIGINT, *(pytest.param(h, marks=pytest.mark.long) for h in ("cancel", signal.SIGTERM))],
    ids=str,
)
def test_cancel_stops_all_io_within_three_seconds(lab, how):
    disks = [lab.stack.enter_context(loop_disk(lab.directory, 16 * 2**20)) for _ in range(2)]
    server = lab.stack.enter_context(fio_server(lab.directory))
    workers = [
        {"name": "wire", "server": server.address, "targets": [disks[0].path]},
        {"name": "local", "targets": [disks[1].path]},
    ]
    run = lab.start_run(paced(duration="5m"), workers)
    campaign_id = run.campaign_id()
    lab.server.await_phase(campaign_id, "measuring")
    called_off_at = last_io_at = time.monotonic()
    if how == "cancel":
        lab.server.api.post(f"campaigns/{campaign_id}/cancel").raise_for_status()
    else:
        os.killpg(run.process.pid, how)
    counters = None
    while time.monotonic() < called_off_at + 4:
        if counters != (counters := [disk.counters() for disk in disks]):
            last_io_at = time.monotonic()
        time.sleep(0.02)
    print(last_io_at - called_off_at)
    assert last_io_at - called_off_at < 3
    campaign = run.finish().json(3)
    assert (campaign["status"], campaign["steps"][0]["status"]) == ("cancelled", "cancelled")
    assert campaign["steps"][0]["total"] is None


def test_a_timeout_cancels_and_exits_3(lab):
    # A built-in agent's start would count, and may use the time up before there is a campaign.
    lab.agent([scratch_worker(lab.directory, "w")])
    finished = lab.run(paced(duration="5m"), None, "--timeout=3s")
    assert finished.json(3)["status"] == "cancelled"
    assert "--timeout is up" in finished.stderr


def test_an_agent_that_is_shut_down_leaves_an_incomplete_step(lab):
    agent = lab.agent([scratch_worker(lab.directory, "w")])
    run = lab.start_run(paced(duration="5m"), None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    agent.process.terminate()
    (step,) = measured(run.finish().json(3))
    assert step["status"] == "incomplete"
    assert "shut down" in step["error"]
    wait_for(lambda: not lab.fleet()[0]["online"], "the worker to go offline")


@pytest.mark.long
def test_a_silent_agent_gets_a_minute(lab):
    lab.agent([scratch_worker(lab.directory, "ok")], "a")
    silent = lab.agent([scratch_worker(lab.directory, "silent")], "b")
    run = lab.start_run(paced(duration="5s"), None)
    lab.server.await_phase(run.campaign_id(), "warming", "measuring")
    silent.process.kill()
    (step,) = measured(run.finish().json(3))
    assert "silent: its agent went silent" in step["error"]
    assert 59 < seconds_past_planned_end(step, 5) < 63


@pytest.mark.long
def test_a_load_that_never_begins_ends_soon_after_the_start_timeout(lab):
    server = lab.stack.enter_context(fio_server(lab.directory))
    lab.agent([scratch_worker(lab.directory, "ok"), scratch_worker(lab.directory, "bad", server)])
    spec = paced() | {"repeats": 2}
    run = lab.start_run(spec, None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    # The listener alone: the running step goes on, and the next one gets no answer.
    server.listener.send_signal(signal.SIGSTOP)
    first, second = measured(run.finish().json(3))
    assert (first["status"], second["workers"]["missing"]) == ("completed", ["bad"])
    started, finished = (datetime.fromisoformat(second[k]) for k in ("started_at", "finished_at"))
    assert (finished - started).total_seconds() < 75
