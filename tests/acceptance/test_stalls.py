"""Loads at a set rate on disks that stall, or can't keep up."""

import time

import numpy as np
import pytest

from harness.product import measured, paced, wait_for
from tests.support.disks import Cap, capped, loop_disk, stalling_disk
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker

long = pytest.mark.long
KINDS = "latency_us", "due_latency_us"


def on_both_drivers(lab, paths):
    server = lab.stack.enter_context(fio_server(lab.directory))
    wire, local = ([{"path": path, "writable": True}] for path in paths)
    return [
        {"name": "wire", "server": server.address, "targets": wire},
        {"name": "local", "targets": local},
    ]


def stalling_workers(lab):
    """One on each driver, and their disks."""
    disks = [lab.stack.enter_context(stalling_disk(lab.directory)) for _ in range(2)]
    return on_both_drivers(lab, [disk.path for disk in disks]), disks


def start_writing(lab, workers, duration_s, **options):
    spec = paced(duration=f"{duration_s}s", rw="randwrite", iodepth=4, **options)
    run = lab.start_run(spec, workers, "--allow-writes")
    lab.server.await_phase(run.campaign_id(), "measuring")
    return run


def check(step, name):
    return next(each for each in step["checks"] if each["name"] == name)


def true_percentile_s(stalls_s, counted_s, percent):
    """Of the waits, if the disk catches up at once: a stall of S makes S of load wait 0 to S."""
    waits_s = np.linspace(0, max(stalls_s), 10_000)
    late = sum(np.maximum(stall_s - waits_s, 0) for stall_s in stalls_s) / counted_s
    return waits_s[np.argmax(late <= 1 - percent / 100)]


@pytest.mark.parametrize(
    ("stall_s", "every_s", "duration_s", "process"),
    [
        (2, 9, 7, "linear"),
        *(
            pytest.param(*case, process, marks=long)
            for case in [(0.2, 2, 20), (0.8, 4, 20), (3, 30, 10), (15, 30, 20)]
            for process in ("linear", "poisson")
        ),
    ],
)
def test_a_stall_is_in_the_latency_from_the_due_time(lab, stall_s, every_s, duration_s, process):
    workers, disks = stalling_workers(lab)
    expect = {"p99": "<= 50ms"}
    run = start_writing(lab, workers, duration_s, rate_process=process, expect=expect)
    # A worker's first counted sample begins up to a second into the window.
    time.sleep(1)
    for number in range(max(1, (duration_s - 3) // every_s)):
        time.sleep(every_s - stall_s if number else 0)
        with disks[0].stalled(), disks[1].stalled():
            time.sleep(stall_s)
    campaign = run.finish().json(1)
    (step,) = measured(campaign)
    assert campaign["gate"]["expectations"][0]["measured"] == step["total"]["due_latency_us"]["p99"]
    for worker in step["per_worker"]:
        own_s, due_s = (worker["total"][kind]["p99"] / 1e6 for kind in KINDS)
        stalls_s = disks[worker["worker"] == "local"].stalls_s
        true_s = true_percentile_s(stalls_s, worker["counted_s"], 99)
        print(f"{worker['worker']}: p99 {own_s:.3f} s, due {due_s:.3f} s, true {true_s:.3f} s")
        print("pause", worker["longest_pause_s"], step["rate"])
        # In the quick case, other tests may hold fio up for longer than its disk does.
        most = 1.25 if duration_s >= 10 else 3
        assert own_s < 0.75 * true_s <= due_s <= most * true_s
        assert 0.9 * stall_s <= worker["longest_pause_s"] <= most * max(stalls_s)
    assert check(step, "rate")["outcome"] == "warn" or stall_s < 0.25


def test_a_rate_beyond_the_disk_is_named_and_does_not_pass(lab):
    disks = [lab.stack.enter_context(loop_disk(lab.directory, 8 * 2**20)) for _ in range(2)]
    cap = lab.stack.enter_context(capped(disks[0], read_iops=200))
    Cap(cap.cgroup, disks[1].number).set(read_iops=200)
    server = lab.stack.enter_context(fio_server(lab.directory, cgroup=cap.cgroup))
    workers = [
        {"name": "wire", "server": server.address, "targets": [disks[0].path]},
        {"name": "local", "targets": [disks[1].path]},
    ]
    agent = lab.agent(workers)
    (cap.cgroup / "cgroup.procs").write_text(str(agent.process.pid))
    campaign = lab.run(paced(400, duration="4s", expect={"mean": "<= 500ms"}), None).json(1)
    (step,) = measured(campaign)
    print(step["total"], step["rate"], step["limit"])
    assert step["rate"]["asked_iops"] == 800
    assert step["rate"]["delivered_pct"] == pytest.approx(step["total"]["iops"] / 8)
    assert step["rate"]["delivered_pct"] < 75
    assert check(step, "rate")["outcome"] == "warn"
    assert check(step, "rate")["detail"].startswith("Asked 800, got ")
    for worker in step["per_worker"]:
        own_us, due_us = (worker["total"][kind]["mean"] for kind in KINDS)
        assert own_us < 500_000 < due_us


@pytest.mark.long
def test_a_stall_that_outlasts_the_window_is_a_result_and_holds_no_lease(lab):
    workers, disks = stalling_workers(lab)
    lab.agent(workers)
    run = start_writing(lab, None, 7, expect={"p99": "<= 50ms"})
    time.sleep(2)
    with disks[0].stalled(), disks[1].stalled():
        stalled_at = time.monotonic()
        campaign = lab.server.result(run.campaign_id())
        stalled_s = time.monotonic() - stalled_at
        assert [worker["held_by"] for worker in lab.fleet()] == [None, None]
    (step,) = measured(campaign)
    print(step["total"], step["longest_pause_s"], stalled_s, check(step, "complete"))
    assert (run.finish().code, step["status"], step["verdict"]) == (1, "completed", "suspect")
    assert all(worker["total"]["ios"] > 0 for worker in step["per_worker"])
    assert 13 < step["longest_pause_s"] < stalled_s + 2
    assert step["total"]["due_latency_us"]["p99"] > 12e6
    assert "the storage of local, wire stalled for" in check(step, "complete")["detail"]


@long
def test_a_frozen_server_frees_its_cluster_once_it_has_stopped_its_job(lab):
    server = lab.stack.enter_context(fio_server(lab.directory))
    lab.agent([scratch_worker(lab.directory, "vm", server)])
    run = lab.start_run(paced(duration="5s"), None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    server.freeze()
    (step,) = measured(run.finish().json(3))
    assert (step["status"], step["longest_pause_s"]) == ("incomplete", None)
    assert lab.fleet()[0]["held_by"]
    server.thaw()
    wait_for(lambda: not lab.fleet()[0]["held_by"], "the lease to end", 20)


@long
@pytest.mark.parametrize("process", ["linear", "poisson"])
def test_an_honest_run_on_a_calm_disk_passes_rate_twenty_times(lab, process):
    disks = [lab.stack.enter_context(loop_disk(lab.directory, 8 * 2**20)) for _ in range(2)]
    spec = paced(500, duration="4s", iodepth=4, rate_process=process) | {"repeats": 20}
    workers = on_both_drivers(lab, [disk.path for disk in disks])
    steps = measured(lab.run(spec, workers, "--allow-writes").json())
    assert [check(step, "rate")["outcome"] for step in steps] == ["pass"] * 20
    # No real machine is quite calm, and the I/Os that its hiccups hold up are in the p99.
    for name, within in (("mean", 0.05), ("p50", 0.05), ("p99", 0.25)):
        ratios = [
            s["total"]["due_latency_us"][name] / s["total"]["latency_us"][name] for s in steps
        ]
        print(name, np.median(ratios), max(ratios))
        assert np.median(ratios) == pytest.approx(1, abs=within)
