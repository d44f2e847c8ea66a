"""The same bytes under another name: loop devices, links, mappings and other workers' offers."""

import mmap
import subprocess
import sys
from pathlib import Path

import pytest

from iofleet_agent.config import Target, Worker
from tests.support.bench import MIB, digest, doomed, held_open, offered, plant
from tests.support.disks import attached, loop_disk, mounted, run, system_program

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)


@pytest.fixture
def disk(tmp_path):
    with loop_disk(tmp_path, 16 * MIB) as made:
        yield made


def refusal(bench, target):
    outcome = bench.fill(target)
    assert outcome.status == "refused"
    return outcome.error


@both_drivers
def test_a_mounted_file_system_survives_a_second_loop_device_at_an_offset(bench, disk, tmp_path):
    with mounted(disk, tmp_path / "mnt") as root:
        plant(root / "thesis", b"precious" * MIB)
        with attached(disk.image, offset=MIB) as twin:
            error = refusal(bench, offered(twin, destroy_existing_data=True, shared=True))
            assert f"with {disk.sysfs.name}, which is mounted on {root}" in error
        with attached(disk.path, offset=MIB) as upper:
            assert f"lies on {disk.path}, which is mounted" in refusal(bench, doomed(upper))
    with mounted(disk, tmp_path / "mnt", make=False) as root:
        assert (root / "thesis").read_bytes() == b"precious" * MIB


def test_a_mount_in_a_container_shows_through_a_second_loop_device(bench, disk, tmp_path):
    run("mkfs.ext4", "-q", "-F", disk.path)
    (tmp_path / "mnt").mkdir()
    script = f"mount -o ro {disk.path} {tmp_path}/mnt && echo mounted && read _"
    command = [system_program("unshare"), "--mount", "sh", "-c", script]
    before = digest(disk.image)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as container:
        assert container.stdout.readline() == b"mounted\n"
        with attached(disk.image, offset=MIB) as twin:
            target = offered(twin, destroy_existing_data=True, shared=True)
            assert "which is in use, says the kernel" in refusal(bench, target)
    assert digest(disk.image) == before


def test_an_image_is_judged_by_its_signature_and_its_users(bench, tmp_path):
    image = tmp_path / "image"
    plant(image, bytes(8 * MIB))
    run("mkswap", image)
    before = digest(image)
    with attached(image, offset=MIB) as part:
        assert f"a part of {image}, which holds data" in refusal(bench, offered(part))
        with held_open(image):
            assert f"lies on {image}, which is held open" in refusal(bench, doomed(part))
    assert digest(image) == before


def test_a_deleted_image_is_still_one_image_and_its_halves_are_apart(bench, tmp_path):
    image, link = tmp_path / "image", tmp_path / "link"
    plant(image, bytes(4 * MIB))
    link.hardlink_to(image)
    with attached(image, size=2 * MIB) as first, attached(image, offset=2 * MIB) as second:
        one, other = bench.inspect(offered(first), offered(second))
        assert (one.write_refusal, other.write_refusal, one.overlaps(other)) == (None, None, False)
        with attached(link, offset=3 * MIB):
            image.unlink()
            assert "set shared: true" in refusal(bench, offered(second))
            assert bench.inspect_one(offered(first)).write_refusal is None


@both_drivers
def test_a_read_only_offer_is_not_written_through_a_link(bench, disk, tmp_path):
    plant(disk.path)
    before, link = digest(disk.path), tmp_path / "link"
    link.symlink_to(disk.path)
    both = [Target(disk.path), doomed(link)]
    outcome = bench.perform(both, "fill", targets=[str(link)], allow_writes=True)
    assert f"with {disk.path}, which vm01 offers read-only" in outcome.error
    bench.executor.inspect(Worker("reader", (Target(disk.path),)))
    bench.executor.inspect(bench.worker(doomed(link)))
    assert "which reader offers read-only" in bench.load(doomed(link)).error
    assert digest(disk.path) == before


def test_a_read_only_offer_that_leads_elsewhere_by_now_is_no_obstacle(bench, tmp_path):
    kept, old = tmp_path / "kept", tmp_path / "old"
    plant(kept)
    bench.executor.inspect(Worker("reader", (Target(str(kept)),)))
    kept.rename(old)
    assert bench.inspect_one(doomed(old)).write_refusal is None


def test_a_read_only_offer_that_leads_to_the_target_by_now_protects_it(bench, tmp_path):
    kept, link = tmp_path / "kept", tmp_path / "link"
    link.symlink_to(kept)
    bench.executor.inspect(Worker("reader", (Target(str(kept)),)))
    bench.executor.inspect(bench.worker(doomed(link)))
    plant(kept)
    before = digest(kept)
    assert "which reader offers read-only" in refusal(bench, doomed(link))
    assert digest(kept) == before


def test_a_mapping_counts_after_its_descriptor_is_closed(bench, tmp_path):
    plant(database := tmp_path / "database")
    script = (
        "import ctypes, os, sys; file = os.open(sys.argv[1], os.O_RDONLY); "
        f"ctypes.CDLL(None).mmap(None, 4096, {mmap.PROT_READ}, {mmap.MAP_SHARED}, file, None); "
        "os.close(file); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", script, database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        user.stdout.readline()
        assert f"held open by process {user.pid}" in refusal(bench, doomed(database))
    assert Path(database).read_bytes() == b"precious" * 512


def test_a_local_device_cannot_be_formatted_during_its_fill(bench, disk):
    complaints = []

    def try_to_format():
        with pytest.raises(RuntimeError) as refused:
            run("mkfs.ext4", "-q", "-F", disk.path)
        complaints.append(str(refused.value))
        return True

    assert bench.fill(offered(disk.path, scan=False), in_touch=try_to_format).status == "finished"
    assert "in use" in complaints[0]
    run("mkfs.ext4", "-q", "-F", disk.path)
