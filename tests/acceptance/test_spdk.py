"""Campaigns on SPDK workers, with a stand-in for spdk_nvme_perf, and on polled io_uring."""

import os
import subprocess

import psutil
import pytest

from harness.product import measured, paced, wait_for
from tests.support.lab import scratch_worker
from tests.support.spdk import WRITABLE, perf_worker, runs_of, stand_in, tcp_target


def spec(duration="1s", **test):
    return {"warmup": "1s", "duration": duration, "tests": [{"rw": "randread", **test}]}


def outcomes(step):
    return {check["name"]: check["outcome"] for check in step["checks"]}


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_campaign_has_the_figures_of_the_tables_and_the_series_of_the_progress(lab):
    program = stand_in(lab.directory, any_pairs=True, paced=True)
    worker = perf_worker(program, [tcp_target(**WRITABLE)])
    both = spec(rw=["randread", "randrw"], iodepth=32)
    campaign = lab.run(both, [worker], "--allow-writes").json()
    fill, reads, mix = campaign["steps"]
    assert (fill["kind"], fill["status"]) == ("prepare", "completed")
    for step in (reads, mix):
        assert step["params"]["ioengine"] == "spdk_perf"
        assert (step["window_s"], step["start_skew_s"], step["write"]) == (1, 0, None)
        assert step["total"]["iops"] == pytest.approx(400965.08)
        assert step["total"]["latency_us"]["p99"] == pytest.approx(152.137, rel=0.012)
        assert outcomes(step)["littles_law"] == "pass"
        for name in ("reached_drives", "generator_cpu"):
            assert outcomes(step)[name] == "skipped"
        assert outcomes(step)["prefilled"] == "pass"
        series = lab.server.get(f"campaigns/{campaign['id']}/steps/{step['id']}/series")["cluster"]
        assert max(series["iops"]) == pytest.approx(1000)
        assert set(series["mean_us"] + series["p99_us"]) == {None}
        assert any(series["read_iops"]) == (step is reads)
    assert (reads["read"], reads["verdict"]) == (reads["total"], "valid")
    assert (mix["read"], outcomes(mix)["durable_writes"]) == (None, "pass")


def test_a_read_of_a_target_that_was_never_filled_is_suspect(lab):
    program = stand_in(lab.directory, any_pairs=True, paced=True)
    (step,) = lab.run(spec(iodepth=32), [perf_worker(program, [tcp_target(**WRITABLE)])]).json()[
        "steps"
    ]
    assert (step["verdict"], outcomes(step)["prefilled"]) == ("suspect", "warn")
    assert not any("write" in run["arguments"] for run in runs_of(program))


@pytest.mark.long
def test_an_interruption_is_an_incomplete_step(lab):
    worker = perf_worker(stand_in(lab.directory, "sigint-LL", any_pairs=True, seconds=3))
    (step,) = lab.run(spec("60s"), [worker]).json(3)["steps"]
    assert (step["status"], step["verdict"], step["total"]) == ("incomplete", "invalid", None)
    assert "interrupted after 2.8 of 60 s" in step["error"]


def test_perf_ends_with_a_cancel_and_with_a_killed_agent(lab):
    program = stand_in(lab.directory, paced=True)
    agent = lab.agent([perf_worker(program)])
    api, body = lab.server.api, spec("200s") | {"workers": {"cluster": lab.cluster}}
    first = api.post("campaigns", json=body).json()["id"]
    live = wait_for(lambda: lab.server.get(f"campaigns/{first}/progress")["live"], "live figures")
    assert (live["iops"], live["p99_us"]) == (pytest.approx(1000), None)
    metrics = api.get(f"{lab.server.url}/metrics").text.splitlines()
    ours = {line.partition("{")[0] for line in metrics if lab.cluster in line}
    assert "iofleet_worker_iops" in ours
    assert not any("latency" in name for name in ours)
    api.post(f"campaigns/{first}/cancel").raise_for_status()
    (step,) = lab.server.result(first)["steps"]
    assert (step["status"], step["total"]) == ("cancelled", None)
    wait_for(lambda: is_gone(runs_of(program)[0]["pid"]), "the cancelled perf to end")

    second = api.post("campaigns", json=body).json()["id"]
    wait_for(lambda: runs_of(program)[1:], "the second perf")
    agent.process.kill()
    wait_for(lambda: is_gone(runs_of(program)[1]["pid"]), "the orphaned perf to end")
    api.post(f"campaigns/{second}/cancel")


@pytest.mark.long
def test_the_cores_preset_runs_as_it_is(lab):
    program = stand_in(lab.directory, any_pairs=True, paced=True)
    targets = [tcp_target(namespace=n, sector="4k") for n in (1, 2)]
    fleet = f"--workers={lab.workers_file([perf_worker(program, targets)])}"
    flags = ("--warmup=0s", "--duration=1s", "--repeats=1", "--json")
    campaign = lab.iofleet("run", "cores", fleet, *flags, embedded=True).json()
    steps, cpus = measured(campaign), len(os.sched_getaffinity(0))
    assert {step["params"]["bs"] for step in steps} == {4096}
    assert [step["shape"]["cores"] for step in steps][:2] == [1, 2][:cpus]
    for step, run in zip(steps, runs_of(program), strict=True):
        cores = step["params"]["cores"]
        mask = int(run["arguments"][run["arguments"].index("-c") + 1], 16)
        assert mask.bit_count() == cores or step["start_skew_s"]
        assert step["total"]["iops"] == pytest.approx(max(2, cores) * 400965.08)


@pytest.mark.long
@pytest.mark.parametrize("option", ["fixedbufs", "registerfiles", "sqthread_poll", "hipri"])
def test_io_uring_runs_with_each_of_its_options_or_fails_as_fio_does(lab, option):
    trial = ["fio", "--name=trial", f"--directory={lab.directory}", "--size=1M", "--direct=1"]
    allowed = not subprocess.run(
        [*trial, "--ioengine=io_uring", f"--{option}=1"], capture_output=True, check=False
    ).returncode
    load = paced(ioengine="io_uring", **{option: True})
    finished = lab.run(load, [scratch_worker(lab.directory, "w")])
    if not allowed:
        assert finished.code in (2, 3)
        return
    (step,) = measured(finished.json())
    assert step["total"]["iops"] == pytest.approx(200, rel=0.2)
    assert (outcomes(step)["generator_cpu"] == "skipped") == (option in ("sqthread_poll", "hipri"))
