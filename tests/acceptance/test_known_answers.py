"""Disks whose true rate is known.

A cap or a set rate is reached only while the machine has its CPUs, and a hypervisor can take them.
So the quick tests take the truth from the kernel's counters, and the long ones from the cap.
"""

import contextlib
import time
from datetime import datetime

import pytest

from harness.product import measured, paced
from tests.support.disks import loop_disk
from tests.support.fio import fio_server, new_fio
from tests.support.witness import JITTER_S, Witness

pytestmark = pytest.mark.alone

# The witness tells a load's reads from the guard's by their size.
BLOCK_BYTES = 8192


def watch(lab, disks):
    return lab.stack.enter_context(contextlib.closing(Witness(disks)))


def at(step, name):
    return datetime.fromisoformat(step[name]).timestamp()


def slack_s(witness, step):
    """How far out a counted time can be, if each of its ends came as late as the witness did."""
    return 2 * (JITTER_S + witness.lateness_s(at(step, "started_at"), at(step, "finished_at")))


def assert_the_kernel_agrees(witness, step, disks_by_worker):
    opened, slack = at(step, "window_start_at"), slack_s(witness, step)
    each = {worker["worker"]: worker for worker in step["per_worker"]}
    assert each.keys() == disks_by_worker.keys()
    for name, disks in disks_by_worker.items():
        counted_s, iops = each[name]["counted_s"], each[name]["total"]["iops"]
        bounds = [witness.counted_reads(d, BLOCK_BYTES, opened, counted_s, slack) for d in disks]
        fewest, most = (sum(side) / counted_s for side in zip(*bounds, strict=True))
        print(f"{name}: {iops:.1f} IOPS; the kernel's are {fewest:.1f} to {most:.1f}")
        assert 0 < fewest <= iops <= most
    total = sum(worker["total"]["iops"] for worker in each.values())
    assert step["total"]["iops"] == pytest.approx(total)


def test_capped_disks_measure_what_the_kernel_counts_and_the_slow_one_is_named(lab):
    caps = {"a": 1000, "b": 1000, "slow": 250, "d": 1000}
    workers = [lab.capped_worker(name, read_iops=iops)[0] for name, iops in caps.items()]
    witness = watch(lab, lab.disks.values())
    test = {"rw": "randread", "iodepth": 64, "bs": BLOCK_BYTES}
    spec = {"warmup": "1s", "duration": "10s", "tests": [test]}
    (step,) = measured(lab.run(spec, workers, "--allow-writes").json())
    assert_the_kernel_agrees(witness, step, {name: [lab.disks[name]] for name in caps})
    in_flight = step["total"]["iops"] * step["total"]["latency_us"]["mean"] / 1e6
    print(in_flight, slack_s(witness, step))
    assert in_flight == pytest.approx(4 * 64, rel=0.03 + slack_s(witness, step) / 10)
    checks = {check["name"]: check for check in step["checks"]}
    outcomes = [checks[name]["outcome"] for name in ("balance", "littles_law", "reached_drives")]
    assert outcomes == ["warn", "pass", "pass"], checks
    assert "slow" in checks["balance"]["detail"]


@pytest.mark.long
def test_two_fio_releases_and_local_fio_serve_one_campaign_from_two_hosts(lab):
    enter = lab.stack.enter_context
    disks = {
        name: [enter(loop_disk(lab.directory, 8 * 2**20)) for _ in range(count)]
        for name, count in {"old": 1, "local": 2, "new": 1}.items()
    }
    old, local, new = (
        {"name": name, "targets": [{"path": disk.path, "writable": True} for disk in own]}
        for name, own in disks.items()
    )
    old["server"] = enter(fio_server(lab.directory)).address
    new["server"] = enter(fio_server(lab.directory, fio=new_fio())).address
    lab.agent([old, local], "a")
    lab.agent([new], "b")
    witness = watch(lab, every_disk := [disk for own in disks.values() for disk in own])
    spec = paced(300, duration="5s", bs=BLOCK_BYTES)
    campaign = lab.run(spec, None, "--allow-writes").json()
    (step,) = measured(campaign)
    versions = {worker["worker"]: worker["fio_version"] for worker in step["per_worker"]}
    assert "3.41" in versions["new"]
    assert versions["old"] != versions["new"]
    assert_the_kernel_agrees(witness, step, disks)
    iops = {worker["worker"]: worker["total"]["iops"] for worker in step["per_worker"]}
    assert [host["total"]["iops"] for host in step["per_host"]] == pytest.approx(
        [iops["old"] + iops["local"], iops["new"]]
    )

    route = f"campaigns/{campaign['id']}/steps/{step['id']}"
    series = lab.server.get(f"{route}/series")
    opens_s = series["window_s"][0]
    first = round(opens_s) + 1
    start_at, slack = at(step, "window_start_at") + first - opens_s, slack_s(witness, step)
    fewest, most = (
        sum(
            witness.reads(d, BLOCK_BYTES, start_at - by, start_at + 3 + by)[side]
            for d in every_disk
        )
        for side, by in enumerate((-slack / 2, slack / 2))
    )
    print(fewest, series["cluster"]["iops"][first : first + 3], most)
    assert fewest <= sum(series["cluster"]["iops"][first : first + 3]) <= most
    job_files = {log["worker"]: log["job_file"] for log in lab.server.get(f"{route}/logs")}
    assert "rate_iops=300" in job_files["new"]
    assert disks["local"][1].path in job_files["local"]


@pytest.mark.long
def test_three_capped_disks_measure_their_sum_and_littles_latency(lab):
    workers = [lab.capped_worker(f"at{iops}", read_iops=iops)[0] for iops in (500, 1000, 1500)]
    spec = {"warmup": "1s", "duration": "10s", "tests": [{"rw": "randread", "iodepth": 16}]}
    (step,) = measured(lab.run(spec, workers, "--allow-writes").json())
    print(step["total"])
    assert step["total"]["iops"] == pytest.approx(3000, rel=0.03)
    assert step["total"]["latency_us"]["mean"] == pytest.approx(3 * 16 / 3000 * 1e6, rel=0.05)
    each = {worker["worker"]: worker["total"]["iops"] for worker in step["per_worker"]}
    assert each == pytest.approx({"at500": 500, "at1000": 1000, "at1500": 1500}, rel=0.03)


@pytest.mark.long
def test_a_worker_frozen_for_three_seconds_lowers_the_iops_accordingly(lab):
    worker, _ = lab.capped_worker("vm", read_iops=1000)
    server = lab.fio_servers["vm"]
    spec = {"warmup": "1s", "duration": "10s", "tests": [{"rw": "randread", "iodepth": 4}]}
    run = lab.start_run(spec, [worker], "--allow-writes")
    lab.server.await_phase(run.campaign_id(), "measuring")
    time.sleep(2)
    server.freeze()
    frozen_at = time.monotonic()
    time.sleep(3)
    server.thaw()
    frozen_s = time.monotonic() - frozen_at
    (step,) = measured(run.finish().json())
    print(step["total"], step["longest_pause_s"])
    counted_s = step["per_worker"][0]["counted_s"]
    assert counted_s == pytest.approx(10, abs=1.5)
    assert step["total"]["iops"] == pytest.approx(1000 * (1 - frozen_s / counted_s), rel=0.05)
    assert step["longest_pause_s"] == pytest.approx(frozen_s, abs=0.5)
    assert (step["checks"][0]["outcome"], step["verdict"]) == ("warn", "suspect")
