import json
import os
from dataclasses import replace

import pytest

from iofleet_agent.contract.hosts import DriveFacts, Smart
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.host.drive_facts import describe_drive
from iofleet_agent.host.drives import choose_drives
from iofleet_agent.host.smart import parse_smart, read_smart
from tests.support.kernel_tree import PCI, KernelTree


@pytest.fixture
def tree(tmp_path):
    tree = KernelTree(tmp_path)
    for name in ("sda", "sdb", "loop0", "zram0", "zd0"):
        tree.disk(name)
    tree.partition("sda", "sda1")
    tree.partition("sda", "sda2")
    tree.disk("md0", slaves=["sda1", "sdb"])
    tree.partition("md0", "md0p1")
    tree.disk("dm-0", slaves=["md0p1"])
    return tree


def worker(tree, *devices, server=None, machine=None):
    targets = [TargetFacts(f"/{name}", False, device=tree.number(name)) for name in devices]
    return WorkerFacts("w", server, {}, targets, machine=machine)


def listed(tree, *names):
    return choose_drives(tree.root, names, [], tree.number)


@pytest.mark.parametrize(
    ("devices", "expected"),
    [
        ("sda1 sda2", "sda1 sda2"),
        ("sda1 sda sda", "sda"),
        ("dm-0", "sda1 sdb"),
        ("dm-0 sda sdb", "sda sdb"),
        ("loop0", "loop0"),
    ],
)
def test_each_io_is_counted_once(tree, devices, expected):
    found = choose_drives(tree.root, None, [worker(tree, *devices.split())])
    for choice, is_listed in ((found, False), (listed(tree, *devices.split()), True)):
        assert [drive.name for drive in choice.drives] == expected.split()
        assert all(drive.listed == is_listed for drive in choice.drives)
        assert choice.problem is None


@pytest.mark.parametrize(
    ("device", "where", "problem"),
    [
        ("sdb", {"server": "s:1", "machine": "ours"}, None),
        ("sdb", {"server": "s:1", "machine": "theirs"}, "w runs on another kernel"),
        ("sdb", {"server": "s:1"}, "w may run on another kernel"),
        ("nfs", {}, "behind /nfs"),
        ("zram0", {}, "behind /zram0"),
        ("zd0", {}, "behind /zd0"),
    ],
)
def test_drives_that_cannot_be_seen_are_a_problem(tree, device, where, problem):
    workers = [worker(tree, device, **where)]
    choice = choose_drives(tree.root, None, workers)
    if problem:
        assert problem in choice.problem
        assert "`drives: []`" in choice.problem
    assert bool(choice.drives) == (choice.problem is None) == (problem is None)
    assert choose_drives(tree.root, [], workers).problem is None


def test_a_missing_file_lies_on_its_folders_drive(tree, tmp_path):
    device = tmp_path.stat().st_dev
    tree.link(f"sys/dev/block/{os.major(device)}:{os.minor(device)}", tree.blocks["sdb"])
    target = TargetFacts(str(tmp_path / "new/file"), True, "missing")
    (drive,) = choose_drives(tree.root, None, [WorkerFacts("w", None, {}, [target])]).drives
    assert drive.name == "sdb"


def test_a_listed_drive_that_is_gone_or_uncounted_is_a_problem(tree):
    assert "sdz is not a block device now" in listed(tree, "sda", "sdz").problem
    tree.write(tree.blocks["sda"], {"queue/iostats": 0})
    assert "doesn't count the I/O of sda1" in listed(tree, "sda1").problem


@pytest.mark.parametrize(("counts", "counted"), [(1, "nvme1n1"), (0, "nvme1c0n1 nvme1c2n1")])
def test_a_multipath_drive_is_counted_at_its_head_or_its_paths(tree, counts, counted):
    for name in ("nvme1c0n1", "nvme1c2n1", "nvme1c0n11"):
        tree.disk(name, {"device/transport": "tcp"})
    tree.disk("nvme1n1", {"queue/iostats": counts}, slaves=["nvme1c0n1"])
    (drive,) = listed(tree, "nvme1n1").drives
    assert drive.name == "nvme1n1"
    assert [path.split("/")[-2] for path in drive.counters] == counted.split()
    assert describe_drive(tree.root, drive, None).virtual


def test_an_nvme_drive_is_described(tree):
    link = {"current_link_speed": "16.0 GT/s PCIe", "current_link_width": 4, "numa_node": -1}
    tree.write(f"sys/devices/{PCI}", link)
    files = {"device/model": "PM9A3  ", "device/serial": "S1", "device/firmware_rev": "G1"}
    tree.disk("nvme0c0n1", files | {"queue/scheduler": "[none] kyber"}, under=f"{PCI}/nvme/nvme0")
    tree.disk("nvme0n1", {"size": 8, "queue/logical_block_size": 4096})
    facts = describe_drive(tree.root, listed(tree, "nvme0n1").drives[0], None)
    pcie = ("0000:3b:00.0", "16 GT/s x4", pytest.approx(7.877e9, rel=1e-4))
    assert facts.device == (tree.root / "sys/block/nvme0n1/dev").read_text().strip()
    assert replace(facts, device=None) == DriveFacts(
        "nvme0n1", True, False, "PM9A3", "S1", "G1", 4096, 4096, "none", None, *pcie
    )


@pytest.mark.parametrize(
    ("name", "under", "model", "virtual"),
    [
        ("loop1", "virtual/block", "", False),
        ("sdc", f"{PCI}/ata1/host0/block", "ST4000", False),
        ("sdc", f"{PCI}/virtio1/host0/block", "", True),
        ("sdc", "platform/host3/session1/block", "", True),
        ("sdc", PCI, "Virtual disk", True),
        ("nvme0n1", PCI, "QEMU NVMe Ctrl", True),
        ("nvme0n1", PCI, "Amazon Elastic Block Store", True),
        ("xvda", "vbd-768/block", "", True),
        ("rbd0", "rbd/0/block", "", True),
        ("nbd0", "virtual/block", "", True),
        ("sdc", PCI, "PERC H740P Mini", True),
    ],
)
def test_virtual_disks_are_known(tree, name, under, model, virtual):
    tree.disk(name, {"device/model": model}, under=under)
    assert describe_drive(tree.root, listed(tree, name).drives[0], None).virtual == virtual


def test_smart_is_read_in_plain_units():
    log = {"critical_warning": {"value": 0}, "temperature": 323, "percent_used": 3}
    log |= {"data_units_read": "1,000", "data_units_written": 2.0, "media_errors": "0"}
    log |= {"thm_temp1_total_time": 4, "thm_temp2_total_time": 1}
    assert parse_smart(json.dumps(log).encode()) == Smart(0, 50, 3, 0, 512_000_000, 1_024_000, 5)


@pytest.mark.parametrize("output", [b"", b"\xff", b"[]", b'{"error": 1}', b'{"temperature": 0}'])
def test_an_answer_without_a_log_is_none(output):
    assert parse_smart(output) is None


@pytest.mark.parametrize(
    ("script", "timeout_s", "logs"),
    [
        ("""echo '{"temperature": 300}'""", 30, {"nvme0n1": Smart(temperature_c=27)}),
        ("exec sleep 30", 0.05, {}),
    ],
)
def test_nvme_cli_is_given_a_time(tmp_path, monkeypatch, script, timeout_s, logs):
    (tmp_path / "nvme").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "nvme").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    assert read_smart(tmp_path, ["nvme0n1", "sda"], timeout_s) == logs
