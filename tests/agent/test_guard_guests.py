"""Guests unlike this machine. Each is a fio server in a mount namespace that was changed for it."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from iofleet_agent.config import Target
from tests.support.bench import (
    MIB,
    WRITE,
    bench_on,
    digest,
    doomed,
    held_open,
    offered,
    plant,
    wrapped_fio,
)
from tests.support.disks import loop_disk, require_root, run, system_program
from tests.support.fio import new_fio

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path, 4 * MIB) as made:
        yield made


def guest(directory, prefix="", *, mounts=""):
    require_root()
    return bench_on("wire", directory, fio=wrapped_fio(directory, prefix, mounts=mounts))


@contextlib.contextmanager
def guest_with_mock_sysfs(directory, disk, mounts="true"):
    """Yields the bench, and the directory that the guest sees as the disk's in sysfs."""
    mock = directory / "sysfs"
    for name in ("dev", "size", "ro", "queue/logical_block_size", "holders/", "device/"):
        (mock / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            (mock / name).mkdir()
        else:
            (mock / name).write_text((disk.sysfs / name).read_text())
    with guest(directory, mounts=f"{mounts} && mount --bind {mock} {disk.sysfs}") as bench:
        yield bench, mock


def test_holders_of_a_disk_or_of_its_partition_are_refused(tmp_path, disk):
    before = digest(disk.path)
    with guest_with_mock_sysfs(tmp_path, disk) as (bench, sysfs):
        (sysfs / "holders/md0").mkdir()
        assert f"{disk.path} is held by md0" in bench.fill(doomed(disk.path)).error
        (sysfs / "holders/md0").rmdir()
        (sysfs / "part1/holders/dm-3").mkdir(parents=True)
        (sysfs / "part1/partition").write_text("1\n")
        (sysfs / "part1/dev").write_text("4000:1\n")
        assert "part1, that is held by dm-3" in bench.load(doomed(disk.path)).error
    assert digest(disk.path) == before


def test_a_drive_is_pinned_until_its_owner_names_the_new_one(tmp_path, disk):
    before = digest(disk.path)
    with guest_with_mock_sysfs(tmp_path, disk) as (bench, sysfs):
        (sysfs / "device/serial").write_text("BED0001     \n")
        first = bench.inspect_one(offered(disk.path))
        assert (first.identity, first.write_refusal) == ("BED0001", None)

        (sysfs / "device/serial").write_text("BED0002     \n")
        (sysfs / "wwid").write_text("eui.0002\n")
        error = bench.fill(doomed(disk.path)).error
        assert 'was the drive "BED0001"' in error
        assert 'set serial: "eui.0002"' in error
        assert 'should be the drive "X"' in bench.fill(offered(disk.path, serial="X")).error
        assert bench.inspect_one(offered(disk.path)).write_refusal

        assert bench.inspect_one(offered(disk.path, serial="BED0002")).write_refusal is None
        assert bench.inspect_one(offered(disk.path)).write_refusal is None
    assert digest(disk.path) == before


def test_a_serial_that_a_device_cannot_show_is_refused(tmp_path, disk):
    with bench_on("local", tmp_path) as bench:
        assert (
            "has no serial or WWID"
            in bench.inspect_one(offered(disk.path, serial="A")).write_refusal
        )
        assert "has no serial or WWID" in bench.inspect_one(Target(disk.path, serial="A")).problem


def test_a_damaged_ledger_refuses_devices(tmp_path, disk):
    with bench_on("local", tmp_path) as bench:
        (tmp_path / "state").mkdir()
        (tmp_path / "state/ledger.json").write_text("{")
        assert "ledger.json can't be read" in bench.load(doomed(disk.path)).error


@pytest.mark.parametrize(
    ("prefix", "mounts", "needs"),
    [
        ("", "mount --bind /bin/false $(command -v wipefs)", "see why `wipefs"),
        ("", "mount --bind /bin/false $(command -v base64)", "gave no answer"),
        ("", "mount -t tmpfs none /sys", "/sys is mounted"),
        ("", "mount -t tmpfs none /proc", "can't be"),
        ("setpriv --bounding-set=-sys_ptrace", "", "CAP_SYS_PTRACE"),
    ],
    ids=["broken wipefs", "broken base64", "no sysfs", "no proc", "no ptrace"],
)
def test_a_check_that_cannot_run_is_a_refusal(tmp_path, disk, prefix, mounts, needs):
    before = digest(disk.path)
    with guest(tmp_path, prefix, mounts=mounts) as bench:
        outcome = bench.load(doomed(disk.path))
    assert outcome.status == "refused"
    assert needs in outcome.error
    assert digest(disk.path) == before


def test_a_missing_wipefs_is_named(tmp_path, disk):
    folder = Path(system_program("wipefs")).resolve().parent
    if folder.name != "sbin":
        pytest.skip("wipefs can't be hidden without the other tools")
    with guest(tmp_path, mounts=f"mount -t tmpfs none {folder}") as bench:
        assert "without wipefs; install util-linux" in bench.load(doomed(disk.path)).error


def test_an_ordinary_user_gets_scratch_files_but_no_devices(tmp_path, disk):
    # The server works in tmp_path, which this user can neither enter nor write.
    with tempfile.TemporaryDirectory() as name, guest(tmp_path, NOBODY) as bench:
        os.chown(name, 65534, 65534)
        scratch = offered(f"{name}/bench.dat", MIB)
        assert bench.fill(scratch).facts.targets[0].filled
        assert bench.load(scratch).status == "finished"
        facts = bench.inspect_one(doomed(disk.path))
        assert "can't be read (Permission denied)" in facts.problem
        assert "run the worker as root" in facts.write_refusal


@pytest.mark.long
def test_busybox_will_do_and_nothing_is_left_behind(tmp_path, disk):
    busybox = system_program("busybox")
    applets, memory, home = (tmp_path / name for name in ("applets", "shm", "home"))
    for folder in (applets, memory, home):
        folder.mkdir()
    for applet in run("busybox", "--list").split():
        (applets / applet).symlink_to(busybox)
    mounts = f"mount --bind {memory} /dev/shm && cd {home}"
    with guest(tmp_path, f"env PATH={applets}", mounts=mounts) as bench:
        targets = offered(disk.path), offered(tmp_path / "bench.dat", MIB)
        device, file = bench.fill(*targets).facts.targets
        assert (device.filled, device.direct, device.write_refusal) == (True, True, None)
        assert (file.filled, file.ours, file.write_refusal) == (True, True, None)
        run("mkfs.ext4", "-q", "-F", disk.path)
        assert "signature: ext4" in bench.load(*targets).error
    assert [*memory.iterdir(), *home.iterdir()] == []


def test_a_guest_without_shared_memory_is_checked_all_the_same(tmp_path, disk):
    with guest(tmp_path, mounts="mount -t tmpfs -o ro none /dev/shm") as bench:
        assert bench.inspect_one(offered(disk.path)).write_refusal is None


def test_fio_3_41_carries_the_checks_of_many_targets(tmp_path, disk):
    run("mkfs.ext4", "-q", "-F", disk.path)
    files = [offered(tmp_path / f"{'long-' * 20}{number}", MIB) for number in range(24)]
    with bench_on("wire", tmp_path, fio=new_fio()) as bench:
        device, *rest = bench.inspect(offered(disk.path), *files)
        assert "signature: ext4" in device.write_refusal
        assert {(facts.kind, facts.problem) for facts in rest} == {("missing", None)}
        assert bench.fill(files[0]).facts.targets[0].filled


def test_a_host_managed_zoned_drive_is_only_read(tmp_path, disk):
    before = digest(disk.path)
    with guest_with_mock_sysfs(tmp_path, disk) as (bench, sysfs):
        (sysfs / "queue/zoned").write_text("host-managed\n")
        outcome = bench.load(doomed(disk.path), options=WRITE | {"rw": "randwrite"})
        assert "host-managed zoned device, which takes no random write" in outcome.error
        assert bench.inspect_one(Target(disk.path)).problem is None
        (sysfs / "queue/zoned").write_text("host-aware\n")
        facts = bench.inspect_one(offered(disk.path))
        assert (facts.zoned, facts.write_refusal) == ("host-aware", None)
    assert digest(disk.path) == before


def test_a_drive_that_is_open_through_its_pass_through_node_is_refused(tmp_path, disk):
    with guest_with_mock_sysfs(tmp_path, disk) as (bench, sysfs):
        # Any character device that is otherwise unused will do for /dev/sg0.
        (sysfs / "device/scsi_generic/full").mkdir(parents=True)
        with held_open("/dev/full"):
            assert "is also /dev/full, which is held open" in bench.fill(doomed(disk.path)).error


def test_two_machines_know_one_drive_or_network_file(tmp_path, disk):
    """Each guest has a boot id, a sysfs and a mount of its own, so only the names can match."""

    def look(name, **sysfs_files):
        (home := tmp_path / name).mkdir()
        (home / "boot_id").write_text(f"{name}\n")
        mounts = (
            f"mount --bind {home}/boot_id /proc/sys/kernel/random/boot_id && mkdir {home}/nfs && "
            f"mount -t tmpfs filer:/export {home}/nfs"
        )
        with guest_with_mock_sysfs(home, disk, mounts) as (bench, sysfs):
            for file, text in sysfs_files.items():
                (sysfs / file).write_text(f"{text}\n")
            return bench.inspect(Target(disk.path), offered(home / "nfs/bench.dat", MIB))

    plant(disk.path)
    lun, file = look("a", wwid="naa.6001")
    same_lun, same_file = look("b", wwid="naa.6001")
    assert (lun.overlaps(same_lun), file.overlaps(same_file)) == (True, True)
    assert file.space.file_system == same_file.space.file_system
    one, same = look("c", serial="bench01")[0], look("d", serial="bench01")[0]
    plant(disk.path, b"another VM's disk")
    other = look("e", serial="bench01")[0]
    assert [one.overlaps(each) for each in (same, other, lun)] == [True, False, False]
