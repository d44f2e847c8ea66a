"""Whether a target was ever written, and which device is behind it."""

import os
import shutil
from pathlib import Path

import pytest

from iofleet_agent.config import Target
from iofleet_agent.guard.contents import unwritten_bytes
from iofleet_agent.guard.observations import Observations
from tests.support.bench import MIB, plant
from tests.support.disks import loop_disk, mounted

SIZE = 4 * MIB


def make(path, data=b"", *, allocate=False):
    """The data is left in the page cache, unflushed."""
    with Path(path).open("wb") as file:
        file.truncate(SIZE)
        if allocate:
            os.posix_fallocate(file.fileno(), 0, SIZE)
        file.write(data)
    return str(path)


@pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)
def test_holes_and_unwritten_extents_are_told_from_data(bench, tmp_path):
    noise = os.urandom(SIZE)
    half = noise[: SIZE // 2]
    with loop_disk(tmp_path, 64 * MIB) as disk, mounted(disk, tmp_path / "mnt") as folder:
        cached = make(folder / "cached", allocate=True)
        Path(cached).read_bytes()
        # The unwritten bytes, and the blank blocks.
        expected = {
            Target(make(folder / "sparse")): (SIZE, 16),
            Target(make(folder / "fallocated", allocate=True)): (SIZE, 16),
            Target(cached): (SIZE, 16),
            Target(make(folder / "half-sparse", half)): (SIZE // 2, 8),
            Target(make(folder / "half-fallocated", half, allocate=True)): (SIZE // 2, 8),
            Target(make(folder / "half-offered", half), size_bytes=SIZE // 2): (0, 0),
            Target(make(folder / "hole-offered"), size_bytes=MIB): (MIB, 16),
            Target(make(folder / "written", noise)): (0, 0),
            Target(make(folder / "written-over", noise, allocate=True)): (0, 0),
            Target(make(folder / "zeros", bytes(SIZE), allocate=True)): (0, 16),
            Target(make(folder / "ones", b"\xff" * SIZE)): (0, 0),
        }
        *found, missing = bench.inspect(*expected, Target(str(folder / "missing")))
        assert {each.device for each in [*found, missing]} == {disk.number}
    assert {each.path: (each.unwritten_bytes, each.blank_blocks) for each in found} == {
        target.path: answer for target, answer in expected.items()
    }
    assert {each.sampled_blocks for each in found} == {16}
    assert (missing.unwritten_bytes, missing.sampled_blocks) == (None, 0)


def test_a_block_that_cannot_be_read_shifts_no_other(bench, tmp_path, monkeypatch):
    failing = tmp_path / "bin" / "dd"
    failing.parent.mkdir()
    failing.write_text(
        f'#!/bin/sh\n[ "$2 $4" = "bs=4096 skip=0" ] || exec {shutil.which("dd")} "$@"\nexit 1\n'
    )
    failing.chmod(0o755)
    monkeypatch.setenv("PATH", f"{failing.parent}:{os.environ['PATH']}")
    facts = bench.inspect_one(Target(make(tmp_path / "half", os.urandom(SIZE // 2))))
    assert (facts.sampled_blocks, facts.blank_blocks) == (15, 8)


def test_a_device_is_sampled_within_what_is_offered(bench, tmp_path):
    with loop_disk(tmp_path, SIZE) as disk:
        plant(disk.path, os.urandom(SIZE // 2))
        for size, blocks in ((None, (16, 8)), (SIZE // 2, (16, 0)), (8192, (2, 0))):
            facts = bench.inspect_one(Target(disk.path, size_bytes=size))
            assert (facts.sampled_blocks, facts.blank_blocks) == blocks
            assert (facts.device, facts.unwritten_bytes) == (disk.number, None)


@pytest.mark.parametrize(
    ("magic", "allocated", "extent_map", "expected"),
    [
        ("ef53", 100, "", 900),
        ("ef53", 1000, "0 0", None),
        ("ef53", 1000, "500 0", None),
        ("ef53", 1000, "500 200", 200),
        ("2fc12fc1", 100, "", None),
        ("9123683e", 100, "0 0", None),
        ("9123683e", 100, "1000 0", 0),
    ],
)
def test_only_what_is_proven_counts(magic, allocated, extent_map, expected):
    said = {"file_system_magic": [magic], "allocated": [str(allocated)], "map": [extent_map]}
    assert unwritten_bytes(Observations(said), 1000) == expected
