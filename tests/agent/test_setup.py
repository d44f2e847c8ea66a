"""`agent discover`, `guard`, `stack` and `tune` on a made-up sysfs whose drives are loop disks."""

import contextlib
import json
from pathlib import Path

import pytest

from iofleet_agent.config import Target
from iofleet_agent.guard.local_devices import write_refusals
from iofleet_agent.main import main
from iofleet_agent.setup import commands, sectors, tuning
from iofleet_agent.workers_file import load_workers
from tests.support.bench import plant
from tests.support.disks import loop_disk, mounted, run
from tests.support.kernel_tree import KernelTree

GOVERNOR = "sys/devices/system/cpu/cpufreq/policy0/scaling_governor"


class Machine(KernelTree):
    def __init__(self, root, stack, capsys):
        super().__init__(root)
        self.stack, self.capsys = stack, capsys

    def nvme(self, number, serial, namespace=1, driver="nvme", mib=16):
        name, address = f"nvme{number}n{namespace}", f"0000:0{number}:00.0"
        under = f"pci0000:00/{address}/nvme/nvme{number}"
        files = {"size": 32768, "wwid": f"eui.{number}{namespace}", "device/serial": f"{serial}  "}
        files |= {"device/model": "Model X", "queue/logical_block_size": 512}
        self.disk(name, files | {"queue/scheduler": "[none] kyber"}, under=under)
        if namespace == 1:
            pci = self.write(f"sys/devices/pci0000:00/{address}", numa_node=1, iommu_group="")
            self.link(f"sys/bus/pci/devices/{address}", pci)
            self.link(pci / "driver", self.write(f"sys/bus/pci/drivers/{driver}", unbind=""))
            self.link(f"dev/disk/by-id/nvme-Model_X_{serial}", f"../../{name}")
        disk = self.stack.enter_context(loop_disk(self.root, mib * 2**20))
        self.link(f"dev/{name}", disk.path)
        self.link(f"dev/disk/by-id/nvme-eui.{number}{namespace}", f"../../{name}")
        return disk

    def mount(self, disk):
        return self.stack.enter_context(mounted(disk, self.root / "mnt"))

    def agent(self, line, code=0):
        exit_code = main(line.split())
        printed = self.capsys.readouterr()
        assert exit_code == code, printed.err
        return printed


@pytest.fixture
def machine(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(commands, "ROOT", tmp_path)
    with contextlib.ExitStack() as stack:
        yield Machine(tmp_path, stack, capsys)


@pytest.fixture
def any_serial(monkeypatch):
    """The guard reads the real sysfs, where a loop disk has no serial."""
    monkeypatch.setattr("iofleet_agent.guard.target_facts._wrong_serial", lambda *_: None)


def test_discover_prints_a_workers_file_with_the_free_drives_read_only(machine):
    machine.nvme(1, "FREE")
    machine.mount(machine.nvme(2, "USED"))
    machine.nvme(3, "SPLIT")
    run("mkswap", machine.nvme(3, "SPLIT", namespace=2).path)
    machine.disk("zram0", {"size": 8})

    printed = machine.agent("discover").out

    (machine.root / "workers.yaml").write_text(printed)
    (worker,) = load_workers(machine.root / "workers.yaml").workers
    assert [(Path(t.path).name, t.serial, t.writable) for t in worker.targets] == [
        ("nvme-Model_X_FREE", "FREE", False),
        ("nvme-eui.31", "eui.31", False),
    ]
    assert "nvme1n1: Model X, serial FREE, 16 MiB, NUMA node 1" in printed
    assert f"not free: it is mounted on {machine.root}/mnt\n" in printed
    assert "not free: it holds data (signature: swap)\n" in printed
    assert "zram" not in printed


def test_discover_with_nothing_free_still_prints_a_valid_file(machine):
    run("mkswap", machine.nvme(1, "USED").path)

    (machine.root / "workers.yaml").write_text(machine.agent("discover").out)

    assert load_workers(machine.root / "workers.yaml").workers == ()
    found = json.loads(machine.agent("discover --json").out)
    assert [(drive["serial"], drive["in_use"]) for drive in found["drives"]] == [("USED", True)]
    assert found["workers_file"] == {"workers": []}


def test_guard_passes_a_blank_drive_and_writes_nothing(machine, any_serial):
    disk = machine.nvme(1, "FREE")

    assert json.loads(machine.agent("guard --serial FREE").out) == [
        {
            "path": f"{machine.root}/dev/disk/by-id/nvme-Model_X_FREE",
            "serial": "FREE",
            "pci_address": "0000:01:00.0",
            "numa_node": 1,
            "refusal": None,
        }
    ]
    assert not any(disk.image.read_bytes())


def test_guard_gives_every_reason(machine):
    free, used = machine.nvme(1, "FREE"), machine.nvme(2, "USED")
    machine.mount(used)
    machine.nvme(3, "SPLIT")
    machine.nvme(3, "SPLIT", namespace=2)
    line = f"--serial GONE --serial SPLIT --serial FREE {used.path} {free.path} {free.image}"

    printed = machine.agent(f"guard --destroy-existing-data {line}", 2)

    reasons = ["no drive has", "is ambiguous", "should be the drive", "is mounted on"]
    reasons += ["is named twice", "is not a block device"]
    for drive, reason in zip(json.loads(printed.out), reasons, strict=True):
        assert reason in drive["refusal"]
        assert drive["refusal"] in printed.err


def test_guard_passes_a_signature_only_when_told_to(machine):
    disk = machine.nvme(1, "OLD")
    run("mkswap", disk.path)

    assert "holds data" in machine.agent(f"guard {disk.path}", 2).err
    machine.agent(f"guard {disk.path} --destroy-existing-data")
    assert "name a drive" in machine.agent("guard", 2).err


def test_overlooking_our_own_mount_hides_no_other_use(machine):
    disk = machine.nvme(1, "OURS")
    own = {disk.path: str(machine.mount(disk))}
    targets = [Target(disk.path, writable=True, destroy_existing_data=True)]

    assert write_refusals(targets, own) == {disk.path: None}
    with mounted(disk, machine.root / "second", make=False):
        assert "is mounted on" in write_refusals(targets, own)[disk.path]
    with Path(disk.path).open("rb"):
        assert "is held open" in write_refusals(targets, own)[disk.path]


def test_one_refusal_keeps_a_stack_from_touching_any_drive(machine, any_serial):
    old = machine.nvme(1, "OLD")
    run("mkswap", old.path)
    planted = machine.mount(machine.nvme(2, "USED")) / "planted"
    planted.write_text("precious")
    both = "stack raw --serial OLD USED --destroy-existing-data --destroy-data-on OLD"
    alone = "stack raw --serial OLD --destroy-data-on OLD"

    assert "all data on USED would be lost" in machine.agent(both, 2).err
    assert "is mounted on" in machine.agent(f"{both} USED", 2).err
    assert "holds data" in machine.agent(alone, 2).err
    assert "wipe" in machine.agent(f"{alone} --destroy-existing-data --dry-run").out
    assert planted.read_text() == "precious"
    assert "swap" in run("wipefs", old.path)

    (worker,) = json.loads(machine.agent(f"{alone} --destroy-existing-data").out)["workers"]
    assert worker["labels"] == {"stack": "raw"}
    assert not run("wipefs", old.path)


BETWEEN_SAMPLES = 77 * 2**20 + 8192
STACK = "stack raw --serial BIG --destroy-data-on BIG"


@pytest.mark.parametrize(
    "line", [STACK, "tune --huge-pages 9 --vfio-serial BIG --destroy-data-on BIG"]
)
def test_data_between_the_samples_stops_every_change(machine, any_serial, line):
    disk = machine.nvme(1, "BIG", mib=128)
    machine.write("", {tuning.HUGE_PAGES: "4"})
    plant(disk.path, offset=BETWEEN_SAMPLES)
    before = disk.counters().written_bytes

    assert "scan" in json.loads(machine.agent(f"{line} --dry-run").out)["changes"][0]
    said = machine.agent(line, 2).err

    assert f"(at byte {BETWEEN_SAMPLES:,})" in said
    assert f"iofleet_{line.split()[0]}_destroy_existing_data" in said
    assert disk.counters().written_bytes == before
    assert (machine.root / tuning.HUGE_PAGES).read_text().strip() == "4"
    assert not (machine.root / "var").exists()
    assert "scan " not in machine.agent(f"{line} --dry-run --destroy-existing-data").out


@pytest.mark.long
def test_a_stacks_drive_is_scanned_again_only_if_it_left_and_was_written(machine, any_serial):
    disk = machine.nvme(1, "BIG", mib=128)
    folder = (machine.root / "sys/block/nvme1n1").resolve()
    (folder / "queue/iostats").write_text("1")
    (folder / "stat").unlink()
    (folder / "stat").symlink_to(disk.sysfs / "stat")

    def scans():
        changes = json.loads(machine.agent(STACK).out)["changes"]
        return [change.startswith("scan") for change in changes]

    assert scans() == [True, False]
    assert scans() == []
    machine.agent("stack none")
    assert scans() == [False]
    machine.agent("stack none")
    plant(disk.path, offset=BETWEEN_SAMPLES)
    assert "holds data" in machine.agent(STACK, 2).err


def test_a_recorded_drive_that_now_holds_other_data_is_left_alone(machine):
    disk = machine.nvme(1, "REUSED")
    run("mkswap", disk.path)
    record = {"kind": "raid0", "serials": ["REUSED"], "chunk_kib": 512, "uuid": "0" * 32}
    machine.write("var/lib/iofleet", {"stack.json": json.dumps(record)})

    assert "all data on REUSED" in machine.agent("stack none", 2).err
    machine.agent("stack none --destroy-data-on REUSED")

    assert "swap" in run("wipefs", disk.path)
    assert not (machine.root / "var/lib/iofleet/stack.json").exists()


@pytest.mark.parametrize(
    ("drives", "allocated", "size", "reason"),
    [
        ("eui.11", 2, 4096, "may also erase nvme1n2"),
        ("eui.11 eui.12", 3, 4096, "namespaces that this host doesn't see"),
        ("eui.11 eui.12", 2, 8192, "no format with 8192-byte sectors; use 512 or 4096"),
    ],
)
def test_a_format_is_refused(machine, any_serial, monkeypatch, drives, allocated, size, reason):
    machine.nvme(1, "SPLIT")
    machine.nvme(1, "SPLIT", namespace=2)
    formats = [{"ds": ds, "ms": ms, "rp": 0} for ds, ms in ((9, 0), (12, 0), (13, 8))]
    answers = {
        "id-ctrl": json.dumps({"fna": 1, "oacs": 8}),
        "id-ns": json.dumps({"lbafs": formats}),
        "list-ns": "[   0]:0x1\n" * allocated,
    }
    monkeypatch.setattr(sectors, "run", lambda _, what, *__: answers[what])
    monkeypatch.setattr("iofleet_agent.setup.stack.is_installed", lambda _: True)
    line = f"stack raw --sector-bytes {size} --serial {drives} --destroy-data-on {drives}"

    assert reason in machine.agent(line, 2).err


def test_tuning_remembers_the_first_values_and_puts_them_back(machine):
    offered = GOVERNOR.replace("governor", "available_governors")
    before = {GOVERNOR: "powersave", tuning.HUGE_PAGES: "4"}
    machine.write("", before | {offered: "performance powersave"})

    def values():
        return {file: (machine.root / file).read_text().strip() for file in before}

    assert "use performance or powersave" in machine.agent("tune --governor fast", 2).err
    machine.agent("tune --governor performance --huge-pages 64 --dry-run")
    assert values() == before
    machine.agent("tune --governor performance --huge-pages 64")
    machine.agent("tune --governor performance --huge-pages 16")
    again = machine.agent("tune --governor performance --huge-pages 16")
    assert json.loads(again.out)["changes"] == []
    assert list(values().values()) == ["performance", "16"]

    machine.agent("tune --restore")

    assert values() == before
    assert not (machine.root / tuning.RECORD).parent.exists()


def test_binding_needs_the_whole_drive_free_and_confirmed(machine, any_serial):
    machine.nvme(1, "SPLIT")
    machine.mount(machine.nvme(1, "SPLIT", namespace=2))
    machine.nvme(2, "SATA", driver="ahci")

    def refusal(serial, confirmed=None):
        line = f"tune --dry-run --vfio-serial {serial} --destroy-data-on {confirmed or serial}"
        return machine.agent(line, 2).err

    assert "all data on SPLIT would be lost" in refusal("SPLIT", "SATA")
    assert "is mounted on" in refusal("SPLIT")
    assert "not the serial of one whole drive" in refusal("eui.11")
    assert "not an NVMe drive" in refusal("SATA")
