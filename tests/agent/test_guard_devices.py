"""Each test plants data on a loop disk, provokes a refusal, and finds the data intact."""

import contextlib
import os
import random
import struct
import subprocess

import pytest

from tests.support.bench import MIB, digest, doomed, held_open, offered, plant
from tests.support.disks import loop_disk, mounted, run, system_program

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path, 16 * MIB) as made:
        plant(made.path, offset=8192)
        yield made


def partition(disk, number=1):
    run("addpart", disk.path, number, 2048 + 12288 * (number - 1), 12288)
    return f"{disk.path}p{number}"


def assert_refused(bench, target, reason):
    before = digest(target.path)
    outcome = bench.load(target)
    assert outcome.status == "refused"
    assert reason in outcome.error
    assert digest(target.path) == before


@both_drivers
def test_a_file_on_a_mounted_disk_survives_even_through_a_symlink(bench, disk, tmp_path):
    link = tmp_path / "by-id"
    link.symlink_to(disk.path)
    with mounted(disk, tmp_path / "mnt") as root:
        plant(root / "thesis")
        assert f"is mounted on {root}" in bench.inspect_one(doomed(link)).write_refusal
        for outcome in (bench.load(doomed(link)), bench.fill(doomed(link))):
            assert outcome.status == "refused"
            assert f"{link} is mounted on {root}; unmount it" in outcome.error
    with mounted(disk, tmp_path / "mnt", make=False) as root:
        assert (root / "thesis").read_bytes() == b"precious" * 512


def test_a_disk_mounted_after_the_inspection_is_refused(bench, disk, tmp_path):
    assert bench.inspect_one(doomed(disk.path)).write_refusal is None
    with mounted(disk, tmp_path / "mnt"):
        assert bench.load(doomed(disk.path)).status == "refused"


@both_drivers
def test_a_disk_mounted_only_in_another_namespace_is_refused(bench, disk, tmp_path):
    run("mkfs.ext4", "-q", "-F", disk.path)
    (tmp_path / "mnt").mkdir()
    script = f"mount -o ro {disk.path} {tmp_path}/mnt && echo mounted && read _"
    command = [system_program("unshare"), "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        assert container.stdout.readline() == b"mounted\n"
        assert_refused(bench, doomed(disk.path), "is in use, says the kernel")


@both_drivers
def test_a_mounted_partition_protects_its_disk_but_not_its_sibling(bench, disk, tmp_path):
    first, second = partition(disk, 1), partition(disk, 2)
    with mounted(first, tmp_path / "mnt") as root:
        plant(root / "thesis")
        outcome = bench.fill(doomed(disk.path))
        assert outcome.status == "refused"
        assert f"has a partition, {first.removeprefix('/dev/')}, that is mounted" in outcome.error
        sibling = bench.inspect_one(offered(second))
        assert (sibling.write_refusal, sibling.size_bytes) == (None, 6 * MIB)
    with mounted(first, tmp_path / "mnt", make=False) as root:
        assert (root / "thesis").read_bytes() == b"precious" * 512


@contextlib.contextmanager
def swapping_on(path):
    run("mkswap", path)
    run("swapon", path)
    try:
        yield
    finally:
        run("swapoff", path)


@both_drivers
def test_swap_is_refused(bench, disk):
    with swapping_on(disk.path):
        assert_refused(bench, doomed(disk.path), "is in use as swap")


def test_a_swap_file_is_refused(bench, disk, tmp_path):
    with mounted(disk, tmp_path / "mnt") as root:
        plant(root / "swap", bytes(2 * MIB))
        with swapping_on(root / "swap"):
            assert_refused(bench, doomed(root / "swap"), "is in use as swap")


@both_drivers
def test_a_disk_open_in_another_process_is_refused_under_any_node(bench, disk, tmp_path):
    # A container has device nodes of its own.
    with mounted_memory(tmp_path / "dev") as nodes:
        os.mknod(nodes / "twin", 0o60600, os.stat(disk.path).st_rdev)  # noqa: PTH116
        with held_open(nodes / "twin") as holder:
            assert_refused(bench, doomed(disk.path), f"held open by process {holder.pid} (sleep)")


@contextlib.contextmanager
def mounted_memory(directory):
    directory.mkdir()
    run("mount", "-t", "tmpfs", "tmpfs", directory)
    try:
        yield directory
    finally:
        run("umount", "--lazy", directory)


def test_an_open_partition_protects_its_disk_and_an_open_disk_its_partition(bench, disk):
    part = partition(disk)
    with held_open(part):
        assert_refused(bench, doomed(disk.path), "p1, that is held open")
    with held_open(disk.path):
        assert_refused(bench, doomed(part), ", which is held open")


def test_a_brief_opener_is_waited_out(bench, disk, monkeypatch):
    with held_open(disk.path) as udev:
        monkeypatch.setattr(
            "iofleet_agent.guard.inspection.sleep", lambda _: (udev.kill(), udev.wait())
        )
        assert bench.inspect_one(doomed(disk.path)).write_refusal is None
        assert udev.returncode is not None


@both_drivers
def test_the_file_behind_a_loop_device_is_refused(bench, disk):
    assert_refused(bench, doomed(disk.image), f"backs the loop device {disk.sysfs.name}")


def test_a_disk_behind_a_loop_device_is_refused(bench, disk):
    upper = run("losetup", "--find", "--show", disk.path)
    try:
        assert_refused(bench, doomed(disk.path), "backs the loop device")
    finally:
        run("losetup", "--detach", upper)


def test_a_read_only_device_is_refused(bench, tmp_path):
    with loop_disk(tmp_path, MIB, read_only=True) as disk:
        assert_refused(bench, doomed(disk.path), "is a read-only device")


def _partition_table():
    entry = struct.pack("<B3sB3sII", 0, b"", 0x83, b"", 2048, 4096)
    return bytes(446) + entry + bytes(48) + b"\x55\xaa"


def _lvm_label():
    body = struct.pack("<I", 32) + b"LVM2 001" + b"a" * 32
    return b"LABELONE" + struct.pack("<QI", 1, 0) + body


def _raid_superblock():
    return struct.pack("<II", 0xA92B4EFC, 1).ljust(144, b"\0") + struct.pack("<Q", 8)


SIGNATURES = {
    "ext4": lambda path: run("mkfs.ext4", "-q", "-F", path),
    "swap": lambda path: run("mkswap", path),
    "dos": lambda path: plant(path, _partition_table()),
    "ceph_bluestore": lambda path: plant(path, b"bluestore block device\n"),
    "crypto_LUKS": lambda path: plant(path, b"LUKS\xba\xbe\x00\x01aes"),
    "LVM2_member": lambda path: plant(path, _lvm_label(), 512),
    "linux_raid_member": lambda path: plant(path, _raid_superblock(), 4096),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature_is_refused(bench, disk, name):
    SIGNATURES[name](disk.path)
    assert_refused(bench, offered(disk.path), f"holds data (signature: {name})")


@both_drivers
def test_only_destroy_existing_data_lifts_a_signature_and_a_look_changes_nothing(bench, disk):
    SIGNATURES["ext4"](disk.path)
    before, written = digest(disk.path), disk.counters().written_bytes
    assert "destroy_existing_data: true" in bench.fill(offered(disk.path)).error
    assert bench.inspect_one(doomed(disk.path)).write_refusal is None
    assert (digest(disk.path), disk.counters().written_bytes) == (before, written)
    assert bench.load(doomed(disk.path)).status == "finished"
    assert digest(disk.path) != before


def test_partitions_that_only_the_kernel_knows_are_data(bench, disk):
    partition(disk)
    assert_refused(bench, offered(disk.path), "has partitions")


@pytest.mark.parametrize("mistaken_for", ["atari", "ext4"])
def test_random_data_that_passes_for_a_weak_signature_is_not_one(bench, disk, mistaken_for):
    plant(disk.path, random.Random(1).randbytes(MIB))
    if mistaken_for == "atari":
        entry = b"\x01GEM" + struct.pack(">II", 2, 1000)
        plant(disk.path, struct.pack(">I", 32768) + entry, 0x1C2)
        plant(disk.path, struct.pack(">II", 1, 1), 0x1F6)
    else:
        plant(disk.path, b"\x53\xef", 0x438)
        plant(disk.path, struct.pack("<I", 0x40), 0x460)
        plant(disk.path, struct.pack("<I", 1), 0x560)
    if mistaken_for not in run("wipefs", "--parsable", disk.path):
        pytest.skip("this util-linux is not misled")
    assert "signature" not in bench.inspect_one(offered(disk.path)).write_refusal


@both_drivers
def test_a_device_is_filled_until_it_is_discarded(bench, tmp_path):
    with loop_disk(tmp_path, 8 * MIB, sector_bytes=4096) as disk:
        target = offered(disk.path, 6 * MIB)
        (facts,) = bench.fill(target).facts.targets
        assert (facts.kind, facts.size_bytes, facts.sector_bytes) == ("block", 6 * MIB, 4096)
        assert (facts.filled, facts.direct, facts.ours) == (True, True, False)
        assert facts.write_refusal is None
        assert disk.image.read_bytes()[6 * MIB :] == bytes(2 * MIB)
        assert not bench.inspect_one(offered(disk.path)).filled
        run("blkdiscard", "--offset", 5 * MIB, disk.path)
        assert not bench.inspect_one(target).filled


def test_a_device_full_of_other_data_is_not_filled(bench, disk):
    plant(disk.path, b"x" * 16 * MIB)
    assert not bench.inspect_one(offered(disk.path)).filled


def test_a_paused_fill_does_not_resume_on_a_disk_that_was_mounted_meanwhile(bench, disk, tmp_path):
    with contextlib.ExitStack() as stack:
        answers = iter([False])

        def back_after_a_mount():
            if next(answers, True) is False:
                return False
            if (tmp_path / "mnt").exists():
                return True
            plant(stack.enter_context(mounted(disk, tmp_path / "mnt")) / "thesis")
            return False

        outcome = bench.fill(doomed(disk.path), in_touch=back_after_a_mount)
        assert (outcome.status, outcome.may_still_run) == ("failed", False)
        assert "is mounted on" in outcome.error
    with mounted(disk, tmp_path / "mnt", make=False) as root:
        assert (root / "thesis").read_bytes() == b"precious" * 512
