"""What lies beneath a target: memory, a loop device or FUSE, or neither."""

import contextlib
import os

import pytest

from iofleet_agent.config import Target
from tests.support.bench import MIB, bench_on, offered, plant, wrapped_fio
from tests.support.disks import attached, loop_disk, mounted, require_root, run, unavailable

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)


@pytest.fixture
def bench(request, tmp_path):
    if run("stat", "-f", "-c", "%T", tmp_path) == "tmpfs":
        unavailable("this test needs a temporary folder on a drive")
    with bench_on(getattr(request, "param", "local"), tmp_path) as made:
        yield made


@contextlib.contextmanager
def mount(kind, directory, *options):
    require_root()
    directory.mkdir()
    run("mount", "-t", kind, *options, "none", directory)
    try:
        yield directory
    finally:
        run("umount", "--lazy", directory)


def media(bench, *paths):
    return [facts.medium for facts in bench.inspect(*(Target(str(path)) for path in paths))]


def media_of_files(bench, directory):
    """Of one that exists, and of one that is still to be made."""
    plant(directory / "old")
    targets = Target(str(directory / "old")), offered(directory / "new", MIB)
    return {facts.medium for facts in bench.inspect(*targets)}


@both_drivers
def test_memory_shows_through_every_layer(bench, tmp_path):
    with mount("tmpfs", tmp_path / "in memory") as memory, loop_disk(memory, 16 * MIB) as disk:
        run("addpart", disk.path, 1, 2048, 16384)
        with mounted(f"{disk.path}p1", tmp_path / "mnt") as root, attached(disk.path) as upper:
            assert media(bench, disk.path, f"{disk.path}p1", upper) == ["memory"] * 3
            assert media_of_files(bench, root) == {"memory"}


@pytest.mark.parametrize("kind", ["tmpfs", "ramfs"])
def test_a_file_in_memory_is_known_through_a_link_too(bench, tmp_path, kind):
    with mount(kind, tmp_path / "memory") as memory:
        assert media_of_files(bench, memory) == {"memory"}
        (tmp_path / "link").symlink_to(memory / "old")
        assert media(bench, tmp_path / "link") == ["memory"]


def test_a_loop_device_on_a_drive_is_indirect_and_a_plain_file_is_neither(bench, tmp_path):
    with loop_disk(tmp_path, 8 * MIB) as disk, mounted(disk, tmp_path / "mnt") as root:
        assert media(bench, disk.path, disk.image, "/dev/mistyped") == ["indirect", None, None]
        assert media_of_files(bench, root) == {"indirect"}
    assert media_of_files(bench, tmp_path) == {None}


def test_overlayfs_is_neither(bench, tmp_path):
    folders = {name: tmp_path / name for name in ("lowerdir", "upperdir", "workdir")}
    for folder in folders.values():
        folder.mkdir()
    options = ",".join(f"{name}={folder}" for name, folder in folders.items())
    with mount("overlay", tmp_path / "merged", "-o", options) as merged:
        assert media_of_files(bench, merged) == {None}


def test_a_loop_devices_file_needs_no_name(bench, tmp_path):
    with (
        mount("tmpfs", tmp_path / "memory") as memory,
        os.fdopen(os.memfd_create("x"), "wb") as unnamed,
    ):
        plant(memory / "image", bytes(MIB))
        unnamed.truncate(MIB)
        with (
            attached(memory / "image") as first,
            attached(f"/proc/{os.getpid()}/fd/{unnamed.fileno()}") as second,
        ):
            (memory / "image").unlink()
            assert media(bench, first, second) == ["memory", "memory"]


@pytest.mark.parametrize(
    ("member", "medium"),
    [
        ("ram0", "memory"),
        ("zram1", "memory"),
        ("nullb0", "memory"),
        ("zd0", "indirect"),
        ("vda", None),
    ],
)
def test_an_array_is_judged_by_its_members_in_a_mock_of_sysfs(tmp_path, member, medium):
    array, part, numbers = tmp_path / "md0", tmp_path / member / "part", tmp_path / "numbers"
    for folder in (array / "slaves", part, numbers):
        folder.mkdir(parents=True)
    (part / "partition").write_text("1\n")
    (array / "slaves/part").symlink_to(part)
    fio = wrapped_fio(tmp_path, mounts=f"mount --bind {numbers} /sys/dev/block")
    with loop_disk(tmp_path, MIB) as disk, bench_on("wire", tmp_path, fio=fio) as bench:
        (numbers / disk.number).symlink_to(array)
        assert media(bench, disk.path) == [medium]
