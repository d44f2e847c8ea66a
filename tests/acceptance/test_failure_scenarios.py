"""Faults whose effect is known, on capped disks and on a real Ceph cluster."""

import contextlib
import json

import pytest

from harness.product import measured, write_json
from tests.support.ceph import ceph_bed
from tests.support.disks import capped, stalling_disk
from tests.support.fio import fio_server

long = pytest.mark.long


def run(lab, worker, action, test, fault, duration):
    file = lab.workers_file([worker], actions={"fault": action})
    test = test | {"faults": [{"action": "fault", **fault}]}
    spec = lab.spec_file({"warmup": "2s", "duration": duration, "tests": [test]})
    consents = ("--allow-writes", "--allow-faults")
    finished = lab.iofleet("run", spec, f"--workers={file}", "--json", *consents)
    assert finished.code in (0, 1), finished.stderr
    (step,) = measured(json.loads(finished.stdout))
    (event,) = step["events"]
    print(step["verdict"], {name: value for name, value in event.items() if name.endswith("_s")})
    return finished.code, step, event


@pytest.mark.parametrize(
    ("wire", "stall_s", "load"),
    [
        (True, 2, {"rate_iops": 200}),
        pytest.param(False, 0.8, {"rate_iops": 200}, marks=long),
        pytest.param(True, 5, {}, marks=long),
    ],
)
def test_a_stall_of_a_known_time_gives_that_pause(lab, wire, stall_s, load):
    disk = lab.stack.enter_context(stalling_disk(lab.directory))
    worker = {"name": "w", "targets": [{"path": disk.path, "writable": True}]}
    if wire:
        cap = lab.stack.enter_context(capped(disk, write_iops=1000))
        server = lab.stack.enter_context(fio_server(lab.directory, cgroup=cap.cgroup))
        worker["server"] = server.address
    # The commands note the time themselves, since a busy machine may run them late.
    stamp = f"date +%s.%N >>{lab.directory / 'times'}"
    action = {
        "do": ["sh", "-c", f"fsfreeze --freeze {disk.mount} && {stamp}"],
        "undo": ["sh", "-c", f"{stamp}; fsfreeze --unfreeze {disk.mount}"],
    }
    bounds = {"longest_pause": "<= 0.4s", "errors": "<= 0"}
    test = {"rw": "randwrite", "iodepth": 4, "expect": bounds, **load}
    fault = {"at": "3s", "for": f"{stall_s}s"}
    code, step, event = run(lab, worker, action, test, fault, f"{9 + stall_s}s")
    frozen_at, thawed_at = map(float, (lab.directory / "times").read_text().split())
    print(f"stalled for {thawed_at - frozen_at:.2f} s")
    assert event["longest_pause_s"] == pytest.approx(thawed_at - frozen_at, abs=0.3)
    assert (code, step["status"], event["errors"]) == (1, "completed", 0)


@long
def test_halving_a_cap_gives_a_dip_of_a_half(lab):
    worker, cap = lab.capped_worker("w", read_iops=2000)

    def setting(iops):
        file, text = cap.setting("read", iops)
        return ["sh", "-c", f"echo {text} >{file}"]

    action = {"do": setting(1000), "undo": setting(2000)}
    test = {"rw": "randread", "iodepth": 16}
    _, step, event = run(lab, worker, action, test, {"at": "10s", "for": "10s"}, "30s")
    print("dip", event["dip_pct"])
    assert event["dip_pct"] == pytest.approx(50, abs=5)
    assert event["recovery_s"] == pytest.approx(10, abs=2)
    periods = [event[name]["iops"] for name in ("before", "after")]
    assert periods == pytest.approx([2000, 2000], rel=0.05)
    assert "steady" not in [check["name"] for check in step["checks"] if check["outcome"] == "warn"]


@long
@pytest.mark.timeout(900)
def test_one_command_kills_an_osd_and_reports_pause_recovery_and_healing(tmp_path, stack):
    bed = stack.enter_context(ceph_bed())
    action = {
        "do": ["sh", "-c", f"kill -9 $(cat {bed.folder}/run/osd.2.pid)"],
        "undo": [str(bed.folder / "osd-start"), "2"],
    }
    workers = [{"targets": [{"rbd": "rbd/bench", "size": "256MiB", "writable": True}]}]
    host = {"back_end": bed.back_end, "actions": {"kill-osd": action}, "workers": workers}
    write_json(tmp_path / "workers.yaml", host)

    def iofleet(*arguments):
        with contextlib.closing(bed.start(tmp_path, *arguments)) as command:
            return command.finish(700)

    scenario = ("failover", "--fault=kill-osd", "--warmup=5s", "--duration=80s")
    consents = ("--allow-writes", "--allow-faults")
    campaign = iofleet("run", *scenario, "--workers=workers.yaml", *consents, "--json").json()
    print(iofleet("show", campaign["id"]).stdout)
    assert iofleet("report", campaign["id"], "-o", "report.html").code == 0
    (step,) = measured(campaign)
    (event,) = step["events"]
    assert 0.2 < event["longest_pause_s"] <= event["recovery_s"]
    assert event["undone_s"] == pytest.approx(24, abs=1)
    assert event["undone_s"] < event["healed_s"]
    checks = {check["name"]: check["outcome"] for check in step["checks"]}
    assert (event["errors"], checks["integrity"], checks["back_end"]) == (0, "pass", "pass")
    assert bed.ceph("status")["osdmap"]["num_up_osds"] == 3
