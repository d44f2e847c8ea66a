"""Honest and misleading runs on real loop disks, and what the checks make of them."""

import os
from pathlib import Path

import pytest

from harness.product import measured, paced
from tests.support import disks
from tests.support.fio import fio_server

SIZE = 32 * 2**20
BRIEF = {"warmup": "1s", "duration": "3s"}


def written_disk(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, SIZE))
    with Path(disk.path).open("wb") as device:
        device.write(os.urandom(SIZE))
        os.fsync(device.fileno())
    return disk


def outcome(step, name):
    (check,) = (check for check in step["checks"] if check["name"] == name)
    print(check["name"], check["outcome"], check["detail"])
    return check["outcome"], check["detail"]


def test_an_honest_direct_read_reaches_the_drives(lab):
    disk = written_disk(lab)
    campaign = lab.run(paced(1000, **BRIEF), [{"name": "w", "targets": [disk.path]}]).json()
    (step,) = measured(campaign)
    assert len(step["checks"]) == 14
    assert outcome(step, "reached_drives")[0] == "pass"
    assert outcome(step, "prefilled")[0] == "pass"
    assert step["derived"]["drive_iops"] == pytest.approx(step["total"]["iops"], rel=0.1)
    (host,) = campaign["environment"]["hosts"]
    assert host["facts"]["kernel"] == os.uname().release
    assert [(d["name"], d["size_bytes"]) for d in host["facts"]["drives"]] == [
        (disk.sysfs.name, SIZE)
    ]


def test_a_warm_page_cache_is_invalid_unless_that_is_waived(lab):
    disk = written_disk(lab)
    # The last close of a device drops its cache.
    held = os.open(disk.path, os.O_RDONLY)
    lab.stack.callback(os.close, held)
    assert len(os.read(held, SIZE)) == SIZE
    lab.agent([{"name": "w", "targets": [disk.path]}])
    spec = paced(1000, **BRIEF, direct=False, invalidate=False)
    (step,) = measured(lab.run(spec, None).json(3))
    assert (step["verdict"], outcome(step, "reached_drives")[0]) == ("invalid", "fail")

    waiving = lab.spec_file(
        spec | {"waive_failures": {"reached_drives": "the cache is the subject"}}
    )
    finished = lab.iofleet("run", waiving)
    print(finished.stdout)
    assert finished.code == 0
    assert "Waived: the cache is the subject" in finished.stdout


@pytest.mark.long
def test_a_fallocated_file_is_invalid(lab):
    mount = lab.stack.enter_context(disks.mounted(written_disk(lab), lab.directory / "mnt"))
    with (mount / "unwritten").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, SIZE // 2)
        os.fsync(file.fileno())
    worker = {"name": "w", "targets": [mount / "unwritten"]}
    (step,) = measured(lab.run(paced(1000, **BRIEF), [worker]).json(3))
    assert step["verdict"] == "invalid"
    assert outcome(step, "prefilled")[0] == outcome(step, "reached_drives")[0] == "fail"

    worker["targets"] = [
        {"path": mount / "unwritten", "writable": True, "destroy_existing_data": True}
    ]
    (step,) = measured(lab.run(paced(1000, **BRIEF), [worker], "--allow-writes").json())
    assert outcome(step, "prefilled")[0] == outcome(step, "reached_drives")[0] == "pass"


@pytest.mark.parametrize("corrupted", [pytest.param(False, marks=pytest.mark.long), True])
def test_integrity_fails_exactly_when_a_block_changed_behind_our_back(lab, corrupted):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, SIZE))
    server = lab.stack.enter_context(fio_server(lab.directory))
    worker = {
        "name": "w",
        "server": server.address,
        "targets": [{"path": disk.path, "writable": True}],
    }
    # The load keeps to the first half, so that it can't mend the damage in the second.
    spec = paced(rw="randrw", size=SIZE // 2, duration="4s", verify=True)
    run = lab.start_run(spec, [worker], "--allow-writes")
    lab.server.await_phase(run.campaign_id(), "warming", "measuring")
    if corrupted:
        with disk.image.open("r+b") as image:
            image.seek(SIZE - 5000)
            image.write(b"bit rot")
    campaign = run.finish().json(3 if corrupted else 0)
    assert [step["test"] for step in campaign["steps"]] == ["write checksums", "paced", "read back"]
    found, detail = outcome(measured(campaign)[0], "integrity")
    assert found == ("fail" if corrupted else "pass")
    assert (disk.path in detail) == corrupted


@pytest.mark.long
def test_a_storage_node_is_recorded_and_missing_replicas_are_noticed(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, SIZE))
    lab.agent([{"name": "w", "targets": [{"path": disk.path, "writable": True}]}], "a", drives=[])
    lab.agent([], "store", drives=[disk.path], processes=["postgres"])
    spec = paced(500, **BRIEF, rw="randwrite") | {"allow_writes": True}
    campaign = lab.run(spec | {"system": {"price": "$1k"}}, None).json()
    (step,) = measured(campaign)
    assert outcome(step, "reached_drives")[0] == "pass"
    assert len(campaign["environment"]["hosts"]) == 2
    assert step["derived"]["storage_memory_pct"] > 0
    assert step["derived"]["price_per_iops"] == pytest.approx(1000 / step["total"]["iops"])
    (step,) = measured(lab.run(spec | {"system": {"replicas": 3}}, None).json(3))
    assert outcome(step, "reached_drives")[0] == "fail"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_twenty_honest_runs_are_never_invalid(lab):
    capped, _ = lab.capped_worker("capped", read_iops=1500, write_iops=700)
    raw = {
        "name": "raw",
        "targets": [
            {"path": written_disk(lab).path, "writable": True, "destroy_existing_data": True}
        ],
    }
    mount = lab.stack.enter_context(disks.mounted(written_disk(lab), lab.directory / "mnt"))
    file = {"name": "file", "targets": [{"path": mount / "f", "size": "16MiB", "writable": True}]}
    lab.agent([capped, raw, file])
    loads = [
        {"rw": "randread", "iodepth": 16},
        {"rw": "randwrite", "sync": True},
        {"rw": "randrw", "rwmixread": 70, "iodepth": 4, "verify": True},
        {"rw": "read", "bs": "1M", "iodepth": 4},
        {"rw": "randread", "ioengine": "psync", "rate_iops": 50},
    ]
    for number in range(20):
        spec = {
            "warmup": f"{number % 2}s",
            "duration": f"{1 + number // 5 * 2}s",
            "tests": [loads[number % 5]],
        }
        (step,) = measured(lab.run(spec, None, "--allow-writes").json())
        print(
            number, step["verdict"], [c["name"] for c in step["checks"] if c["outcome"] == "warn"]
        )
        assert step["verdict"] != "invalid"
        assert outcome(step, "reached_drives")[0] != "skipped"
