"""Scratch files: where they may be made, and how long they stay ours."""

import os
import shutil
import uuid
from pathlib import Path

import pytest

from iofleet_agent.config import Target
from tests.support.bench import (
    MIB,
    Bench,
    digest,
    doomed,
    forget_time,
    held_open,
    offered,
    plant,
)
from tests.support.disks import loop_disk, mounted, require_root, run

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def ours(bench, folder):
    assert bench.fill(offered(folder / "bench.dat", MIB)).status == "finished"
    return folder / "bench.dat"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@both_drivers
def test_a_missing_file_is_made_and_filled_without_the_campaigns_consent(bench, folder, tmp_path):
    target = offered(folder / "a:b@c+d=e.dat", 2 * MIB + 512)
    before = bench.inspect_one(target)
    assert (before.kind, before.size_bytes) == ("missing", 2 * MIB + 512)
    assert (before.problem, before.write_refusal, names(folder)) == (None, None, [])

    (after,) = bench.fill(target, allow_writes=False).facts.targets
    assert (after.kind, after.ours, after.filled, after.write_refusal) == ("file", True, True, None)
    assert names(folder) == ["a:b@c+d=e.dat", "a:b@c+d=e.dat.iofleet"]
    data = Path(target.path).read_bytes()
    assert len(data) == 2 * MIB + 512
    assert bytes(512) not in data
    assert Bench(tmp_path / "new-state", bench.server).inspect_one(target) == after


@both_drivers
def test_a_file_that_we_did_not_make_survives(bench, folder):
    plant(folder / "thesis")
    target = offered(folder / "thesis")
    for outcome in (bench.fill(target), bench.load(target)):
        assert outcome.status == "refused"
        assert "an existing file that iofleet didn't make" in outcome.error
    assert "--allow-writes" in bench.fill(doomed(target.path), allow_writes=False).error
    assert (folder / "thesis").read_bytes() == b"precious" * 512


def test_a_file_given_up_for_destruction_is_filled_but_not_adopted(bench, folder):
    plant(folder / "old", b"x" * MIB)
    (facts,) = bench.fill(doomed(folder / "old", MIB // 2)).facts.targets
    assert (facts.filled, facts.ours, names(folder)) == (True, False, ["old"])
    assert (folder / "old").read_bytes()[MIB // 2 :] == b"x" * (MIB // 2)
    assert bench.inspect_one(offered(folder / "old")).write_refusal


def _made_anew(path):
    path.unlink()
    plant(path, b"x" * MIB)


def _moved_over(path):
    plant(path.with_name("other"), b"x" * MIB)
    path.with_name("other").replace(path)


@pytest.mark.parametrize(
    "change",
    [
        _made_anew,
        _moved_over,
        lambda path: path.write_bytes(b"precious" * MIB),
        lambda path: os.truncate(path, 4096),
        lambda path: Path(f"{path}.iofleet").unlink(),
    ],
    ids=["made anew", "moved over", "copied over", "truncated", "marker removed"],
)
def test_a_replaced_file_is_no_longer_ours(bench, ours, change):
    change(ours)
    before = digest(ours)
    facts = bench.inspect_one(offered(ours))
    assert (facts.ours, facts.filled) == (False, False)
    assert bench.fill(offered(ours)).status == "refused"
    assert digest(ours) == before


def test_our_file_with_a_file_system_in_it_is_refused(bench, ours):
    run("mkfs.ext2", "-q", "-F", ours)
    assert "signature: ext2" in bench.inspect_one(offered(ours)).write_refusal


def test_our_file_is_refused_while_another_process_has_it_open(bench, ours, folder):
    os.link(ours, folder / "alias")
    with held_open(folder / "alias"):
        assert "is held open by process" in bench.load(doomed(ours)).error


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: run("fallocate", "--punch-hole", "-o", 8192, "-l", 32768, path),
        lambda path: plant(path, bytes(MIB // 4), MIB // 2),
        lambda path: os.truncate(path, 0),
    ],
    ids=["hole", "zeros", "emptied"],
)
def test_our_file_with_gaps_is_filled_again(bench, ours, damage):
    damage(ours)
    if ours.stat().st_size:
        # Others' changes show in the time, which a marker lacks after a crash.
        assert not bench.inspect_one(offered(ours, MIB)).ours
        forget_time(ours)
    facts = bench.inspect_one(offered(ours, MIB))
    assert (facts.ours, facts.filled, facts.problem) == (True, False, None)
    assert bench.fill(offered(ours, MIB), allow_writes=False).facts.targets[0].filled


def test_a_filled_file_is_not_written_again_without_consent(bench, ours):
    before = digest(ours)
    assert bench.fill(offered(ours, MIB), allow_writes=False).status == "finished"
    assert digest(ours) == before


@pytest.mark.parametrize("size", [MIB // 2, 2 * MIB])
def test_our_file_takes_its_new_size(bench, ours, size):
    facts = bench.inspect_one(offered(ours, size))
    assert (facts.ours, facts.filled, facts.size_bytes, facts.problem) == (True, False, size, None)
    assert bench.fill(offered(ours, size), allow_writes=False).facts.targets[0].filled
    assert ours.stat().st_size == size


def test_our_file_is_ours_through_a_symlink(bench, ours, tmp_path):
    (tmp_path / "link").symlink_to(ours)
    facts = bench.inspect_one(Target(str(tmp_path / "link")))
    assert (facts.ours, facts.filled, facts.size_bytes) == (True, True, MIB)


@both_drivers
def test_what_cannot_be_a_target_is_named_and_nothing_is_made(bench, folder):
    typo = f"iofleet-test-{uuid.uuid4().hex}"
    (folder / "dangling").symlink_to(folder / "nowhere")
    (folder / "devices").symlink_to("/dev")
    os.mkfifo(folder / "pipe")
    plant(folder / "small")
    plant(folder / "taken.iofleet")
    before = names(folder)
    cases = {
        offered(f"/dev/{typo}", MIB): "no file is made under /dev",
        offered(f"{folder}/devices/{typo}", MIB): "no file is made under /dev",
        offered(f"/sys/{typo}", MIB): "no file is made under /dev",
        offered(folder / "dangling", MIB): "a symbolic link to nothing",
        offered(folder / "absent/file", MIB): "nor can its directory be found",
        offered(folder / "sizeless"): "give it a size and writable: true",
        offered(folder / "huge", 2**60): "has no room",
        offered(folder / "taken", MIB): "the name of its marker",
        offered(f"{folder}/slash/", MIB): "ends in a slash",
        doomed(folder / "small", MIB): "has 4,096 bytes, fewer than its size",
        doomed(folder / "pipe"): "is a fifo",
        doomed(folder): "is a directory",
        doomed("/dev/null"): "is a character special file",
        offered(f"{folder}/a b$(touch {folder}/c)", MIB): "must be an absolute path of letters",
        offered("relative", MIB): "must be an absolute path of letters",
        Target(str(folder / "unoffered"), size_bytes=MIB): "give it a size and writable: true",
    }
    for facts, reason in zip(bench.inspect(*cases), cases.values(), strict=True):
        assert reason in facts.problem
    assert bench.fill(*(target for target in cases if target.writable)).status == "refused"
    assert names(folder) == before
    assert not Path(f"/dev/{typo}").exists()


def test_files_that_fit_alone_but_not_together_are_not_made(bench, tmp_path):
    with loop_disk(tmp_path, 32 * MIB) as disk, mounted(disk, tmp_path / "mnt") as root:
        size = shutil.disk_usage(root).free * 6 // 10
        one, two = offered(root / "one", size), offered(root / "two", size)
        alone = bench.inspect_one(one)
        assert (alone.problem, alone.direct, alone.sector_bytes) == (None, True, 512)
        assert "has no room" in bench.fill(one, two).error
        assert names(root) == ["lost+found"]


@both_drivers
def test_ramfs_is_found_to_lack_direct_io_and_is_filled_all_the_same(bench, folder):
    require_root()
    run("mount", "-t", "ramfs", "ramfs", folder)
    try:
        target = offered(folder / "bench.dat", MIB)
        facts = bench.inspect_one(target)
        assert (facts.direct, facts.problem, names(folder)) == (False, None, [])
        (facts,) = bench.fill(target).facts.targets
        assert (facts.direct, facts.filled) == (False, True)
    finally:
        run("umount", "--lazy", folder)
