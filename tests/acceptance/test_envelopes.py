"""Sweeps, searches, automatic warm-ups, mixed loads and events, with real fio."""

import signal
import time
from datetime import datetime

import pytest

from harness.product import Command, measured, paced, wait_for
from iofleet.specs import presets
from tests.support.disks import loop_disk
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker


@pytest.mark.long
def test_a_depth_sweep_levels_off_at_the_cap(lab):
    worker, _ = lab.capped_worker("vm", read_iops=2000)
    spec = {"warmup": "0s", "duration": "5s", "tests": [{"rw": "randread", "iodepth": [4, 16, 64]}]}
    (curve,) = lab.run(spec, [worker], "--allow-writes").json()["curves"]
    print([(point["x"], point["iops"]) for point in curve["points"]])
    assert [point["iops"] for point in curve["points"]] == pytest.approx([2000] * 3, rel=0.03)
    assert [point["linear_pct"] for point in curve["points"]] == pytest.approx(
        [100, 25, 6.25], rel=0.06
    )
    assert (curve["axis"], curve["knee"], curve["collapse"]) == ("iodepth", 4, None)


@pytest.mark.long
def test_a_search_finds_the_cap_within_the_limit(lab):
    worker, _ = lab.capped_worker("vm", read_iops=2000)
    test = {"rw": "randread", "latency_limit": {"mean": "5ms"}, "probe_duration": "3s"}
    campaign = lab.run(
        {"warmup": "0s", "duration": "5s", "tests": [test]}, [worker], "--allow-writes"
    ).json()
    (curve,) = campaign["curves"]
    loads = [step for step in campaign["steps"] if step["kind"] != "prepare"]
    print(
        curve["answer"], curve["best"]["latency_us"], [step["params"]["iodepth"] for step in loads]
    )
    assert len(loads) <= 10
    assert (loads[-1]["kind"], loads[-1]["window_s"]) == ("measure", 5)
    assert curve["best"]["iops"] == pytest.approx(2000, rel=0.05)
    assert curve["best"]["latency_us"]["mean"] <= 5000
    within = {point["x"]: point["within_limit"] for point in curve["points"]}
    assert (within[8], within[16]) == (True, False)
    assert sorted(i for point in curve["points"] for i in point["step_ids"]) == sorted(
        s["id"] for s in loads
    )


@pytest.mark.long
def test_a_limit_that_nothing_meets_says_so_and_exits_1(lab):
    test = {"rw": "randread", "latency_limit": {"p99": "10ns"}}
    spec = {"warmup": "0s", "duration": "1s", "tests": [test]}
    (curve,) = lab.run(spec, [scratch_worker(lab.directory, "w")]).json(1)["curves"]
    assert curve["best"] is None
    assert "the lightest one" in curve["answer"]


@pytest.mark.long
def test_the_window_stays_shut_while_the_cap_keeps_falling(lab):
    worker, cap = lab.capped_worker("vm", read_iops=3000)
    test = {"rw": "randread", "iodepth": 4, "warmup": "auto", "warmup_round": "1s"}
    run = lab.start_run(
        {"duration": "5s", "warmup_max": "60s", "tests": [test]}, [worker], "--allow-writes"
    )
    lab.server.await_phase(run.campaign_id(), "settling")
    for iops in (2000, 1400, 1000, 600):
        cap.set(read_iops=iops)
        lowered_at = time.time()
        time.sleep(2.5)
    (step,) = measured(run.finish().json())
    print(step["settling"], step["total"]["iops"])
    assert step["settling"]["steady"]
    assert datetime.fromisoformat(step["window_start_at"]).timestamp() > lowered_at + 4
    assert step["total"]["iops"] == pytest.approx(600, rel=0.03)


@pytest.mark.long
def test_an_automatic_warm_up_says_when_it_hit_its_bound(lab):
    worker, cap = lab.capped_worker("vm", read_iops=1000)
    test = {"rw": "randread", "warmup": "auto", "warmup_round": "1s", "warmup_max": "5s"}
    spec = lab.spec_file({"duration": "1s", "tests": [test]})
    run = lab.start("run", spec, f"--workers={lab.workers_file([worker])}", "--allow-writes")
    campaign_id = run.campaign_id()
    lab.server.await_phase(campaign_id, "settling")
    cap.set(read_iops=50)
    assert "hit its bound of 5 s and was not steady" in run.finish().stdout


@pytest.mark.long
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_a_resumed_sweep_repeats_no_finished_step(lab, how):
    # Long enough for a whole second, without which a step gets no line in a log.
    spec = paced(iodepth=[1, 2, 3], warmup="0s", duration="4s")
    run = lab.start_run(spec, [scratch_worker(lab.directory, "w")], embedded=True)
    campaign_id = run.campaign_id()
    run.await_text("[3/4]")
    run.process.send_signal(how)
    run.finish()
    wait_for(lambda: not run.family(), "its processes to end")
    before = lab.iofleet("show", campaign_id, "--json", embedded=True).json()
    finished = [step for step in before["steps"] if step["status"] == "completed"]
    assert 2 <= len(finished) < 4
    after = lab.iofleet("resume", campaign_id, "--json", embedded=True).json()
    completed = [step for step in after["steps"] if step["status"] == "completed"]
    assert completed[: len(finished)] == finished
    assert [step["params"].get("iodepth") for step in completed] == [None, 1, 2, 3]
    assert [point["x"] for point in after["curves"][0]["points"]] == [1, 2, 3]


@pytest.mark.long
def test_a_victim_is_measured_before_and_while_its_neighbour_runs(lab):
    victim, cap = lab.capped_worker("victim", read_iops=1000)
    victim["labels"] = {"role": "db"}
    neighbour = victim | {"name": "neighbour", "labels": {}}
    # A second server under the same cap, on the same disk.
    neighbour["server"] = lab.stack.enter_context(
        fio_server(lab.directory, cgroup=cap.cgroup)
    ).address
    groups = {
        "victim": {"workers": {"role": "db"}, "rate_iops": 200, "expect": {"p99": "<= 10s"}},
        "noise": {"start": "4s", "iodepth": 16},
    }
    spec = {"warmup": "1s", "duration": "8s", "tests": [{"rw": "randread", "groups": groups}]}
    campaign = lab.run(spec, [victim, neighbour]).json()
    (step,) = measured(campaign)
    alone, disturbed = (phase["total"] for phase in step["groups"]["victim"]["phases"])
    print(alone, disturbed)
    assert alone["iops"] == pytest.approx(200, rel=0.05)
    assert disturbed["latency_us"]["mean"] > 2 * alone["latency_us"]["mean"]
    assert step["groups"]["noise"]["workers"] == ["neighbour"]
    assert (step["window_s"], step["total"]["iops"]) == (4, pytest.approx(1000, rel=0.05))
    assert campaign["gate"]["outcome"] == "pass"


@pytest.mark.long
def test_an_event_shows_its_dip_pause_and_recovery_and_can_fail_the_gate(lab):
    worker, _ = lab.capped_worker("vm", read_iops=1000)
    test = {"rw": "randread", "iodepth": 4, "expect": {"longest_pause": "<= 1s"}}
    run = lab.start_run(
        {"warmup": "3s", "duration": "11s", "tests": [test]}, [worker], "--allow-writes"
    )
    campaign_id = run.campaign_id()
    lab.server.await_phase(campaign_id, "measuring")
    assert lab.iofleet("event", campaign_id, "node 3 powered off").code == 0
    lab.fio_servers["vm"].freeze()
    time.sleep(3)
    lab.fio_servers["vm"].thaw()
    campaign = run.finish().json(1)
    (step,) = measured(campaign)
    (event,) = step["events"]
    print(event)
    assert event["dip_pct"] > 95
    assert event["longest_pause_s"] == pytest.approx(3, abs=0.5)
    assert 3 <= event["recovery_s"] < 5.5
    series = lab.server.get(f"campaigns/{campaign_id}/steps/{step['id']}/series")
    assert [text for _, text in series["events"]] == ["node 3 powered off"]
    assert "longest pause" in lab.iofleet("show", campaign_id).stdout


@pytest.mark.long
def test_snia_preconditioning_purges_writes_twice_and_settles(lab):
    size = 16 * 2**20
    disk = lab.stack.enter_context(loop_disk(lab.directory, size))
    spec = paced(duration="1s", warmup="0s") | {"precondition": "snia"}
    worker = {"name": "w", "targets": [{"path": disk.path, "writable": True}]}
    assert lab.run(spec, [worker]).code == 2
    campaign = lab.run(spec, [worker], "--allow-writes").json()
    prepared = [step for step in campaign["steps"] if step["kind"] == "prepare"]
    assert [step["test"] for step in prepared] == ["purge", "pass 1 of 2", "pass 2 of 2", "settle"]
    assert all(step["total"] is None for step in prepared)
    assert len(prepared[-1]["settling"]["rounds_iops"]) >= 5


def test_a_printed_preset_is_the_same_spec(lab):
    lab.agent([scratch_worker(lab.directory, "w")])
    printed = lab.iofleet("presets", "drives").stdout
    (lab.directory / "mine.yaml").write_text(f"{printed}workers: {{cluster: {lab.cluster}}}\n")
    named = lab.spec_file({"preset": "drives"})
    mine, theirs = (
        lab.iofleet("run", s, "--dry-run", "--json").json() for s in ("mine.yaml", named)
    )
    assert mine == theirs
    assert "target_count 2, 4" in mine["notes"][-1]


@pytest.fixture(scope="module")
def demo_fleet(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    demo = Command(directory, ["demo", "--listen=127.0.0.1:0", f"--data-dir={directory / 'data'}"])
    try:
        demo.await_text("Serving at")
        yield directory
    finally:
        demo.close()


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", sorted(set(presets.names()) - {"failover", "rolling-restart"}))
def test_every_preset_runs_on_the_demo_fleet(demo_fleet, name):
    duration = "4s" if name == "noisy-neighbour" else "1s"
    flags = ["--warmup=0s", f"--duration={duration}", "--repeats=1", "--allow-writes"]
    run = Command(demo_fleet, ["run", name, *flags, f"--data-dir={demo_fleet / 'data'}"])
    finished = run.finish(800)
    print(finished.stdout)
    # Whether this disk is good for a log is not ours to say.
    assert finished.code in ((0, 1) if name == "wal" else (0,)), finished.stderr
    assert "completed" in finished.stdout.splitlines()[0]
