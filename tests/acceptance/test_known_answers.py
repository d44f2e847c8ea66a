"""Disks whose true rate is known."""

import time

import pytest

from tests.support.fio import fio_server, new_fio
from tests.support.product import measured, paced, scratch_worker

pytestmark = pytest.mark.alone


def test_three_capped_disks_measure_their_sum_and_littles_latency(lab):
    workers = [lab.capped_worker(f"at{iops}", read_iops=iops)[0] for iops in (500, 1000, 1500)]
    spec = {"warmup": "1s", "duration": "10s", "tests": [{"rw": "randread", "iodepth": 16}]}
    (step,) = measured(lab.run(spec, workers, "--allow-writes").json())
    print(step["total"])
    assert step["total"]["iops"] == pytest.approx(3000, rel=0.03)
    assert step["total"]["latency_us"]["mean"] == pytest.approx(3 * 16 / 3000 * 1e6, rel=0.05)
    each = {worker["worker"]: worker["total"]["iops"] for worker in step["per_worker"]}
    assert each == pytest.approx({"at500": 500, "at1000": 1000, "at1500": 1500}, rel=0.03)


def test_two_fio_releases_and_local_fio_serve_one_campaign_from_two_hosts(lab):
    old = lab.stack.enter_context(fio_server(lab.directory))
    new = lab.stack.enter_context(fio_server(lab.directory, fio=new_fio()))
    local = scratch_worker(lab.directory, "local")
    local["targets"] += scratch_worker(lab.directory, "second")["targets"]
    lab.agent([scratch_worker(lab.directory, "old", old), local], "a")
    lab.agent([scratch_worker(lab.directory, "new", new)], "b")
    campaign = lab.run(paced(300, duration="5s"), None).json()
    (step,) = measured(campaign)
    versions = {worker["worker"]: worker["fio_version"] for worker in step["per_worker"]}
    assert "3.41" in versions["new"]
    assert versions["old"] != versions["new"]
    assert [host["total"]["iops"] for host in step["per_host"]] == pytest.approx(
        [900, 300], rel=0.03
    )

    route = f"campaigns/{campaign['id']}/steps/{step['id']}"
    series = lab.server.get(f"{route}/series")
    opens, closes = map(round, series["window_s"])
    assert series["cluster"]["iops"][opens + 1 : closes - 1] == pytest.approx([1200] * 3, rel=0.1)
    job_files = {log["worker"]: log["job_file"] for log in lab.server.get(f"{route}/logs")}
    assert "rate_iops=300" in job_files["new"]
    assert "second.dat" in job_files["local"]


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
