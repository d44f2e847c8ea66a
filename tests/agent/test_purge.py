"""Purges, the passes that follow them, and the facts that a planner needs for both."""

import os
import threading
from pathlib import Path

import pytest

from iofleet_agent import purge
from iofleet_agent.config import Target
from tests.support.bench import MIB, digest, doomed, held_open, offered, plant
from tests.support.disks import loop_disk, require_root, run

both_drivers = pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)
DATA = b"precious" * (MIB // 2)


@pytest.fixture
def old(tmp_path):
    plant(tmp_path / "old", DATA)
    return tmp_path / "old"


@pytest.fixture
def short_rounds(monkeypatch):
    monkeypatch.setattr(purge, "PIECE_BYTES", MIB)
    monkeypatch.setattr(purge, "ROUND_S", 0)


def purged(bench, *targets, allow_writes=True, **more):
    bench.samples.clear()
    paths = [target.path for target in targets]
    return bench.perform(targets, "purge", targets=paths, allow_writes=allow_writes, **more)


@pytest.mark.parametrize(
    "bench", ["local", pytest.param("wire", marks=pytest.mark.long)], indirect=True
)
def test_a_purge_empties_what_is_offered_of_files(bench, old, tmp_path, short_rounds):
    scratch, missing, part = tmp_path / "scratch", tmp_path / "missing", MIB + 100
    targets = offered(scratch, 2 * MIB), doomed(old, part), offered(missing, MIB)
    assert bench.fill(*targets[:2]).status == "finished"
    outcome = purged(bench, *targets)
    assert (outcome.status, outcome.samples) == ("finished", 2)
    assert [sample.write.bytes for sample in bench.samples] == [2 * MIB, part]
    assert (scratch.read_bytes(), scratch.stat().st_blocks) == (bytes(2 * MIB), 0)
    assert old.read_bytes() == bytes(part) + DATA[part:]
    assert not missing.exists()
    facts = [(each.ours, each.filled, each.discards) for each in outcome.facts.targets]
    assert facts == [(True, False, True), (False, False, True), (False, False, True)]
    assert [core.cpu for core in outcome.facts.cores] == sorted(os.sched_getaffinity(0))
    assert outcome.facts.machine == Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@both_drivers
def test_a_purge_discards_what_is_offered_of_a_device(bench, tmp_path):
    with loop_disk(tmp_path, len(DATA)) as disk:
        plant(disk.path, DATA)
        outcome = purged(bench, doomed(disk.path, 2 * MIB + 100))
        assert outcome.status == "finished", outcome.error
        assert disk.image.read_bytes() == bytes(2 * MIB) + DATA[2 * MIB :]
        assert outcome.facts.cores
        assert (outcome.facts.targets[0].discards, outcome.facts.targets[0].numa_node) == (
            True,
            None,
        )


def test_a_purge_needs_all_that_a_write_needs(bench, old):
    assert "set writable: true" in purged(bench, Target(str(old))).error
    assert "--allow-writes" in purged(bench, doomed(old), allow_writes=False).error
    assert "destroy_existing_data" in purged(bench, offered(old)).error
    assert "not a target" in bench.perform([], "purge", targets=[str(old)], allow_writes=True).error
    with held_open(old):
        assert "held open" in purged(bench, doomed(old)).error
    assert old.read_bytes() == DATA


def test_a_target_that_cannot_discard_is_named_and_nothing_is_purged(bench, old, tmp_path):
    require_root()
    (memory := tmp_path / "memory").mkdir()
    run("mount", "-t", "ramfs", "none", memory)
    try:
        plant(memory / "file", DATA)
        with loop_disk(memory, MIB) as disk:
            outcome = purged(bench, doomed(old), doomed(memory / "file"), offered(disk.path))
    finally:
        run("umount", "--lazy", memory)
    assert outcome.status == "refused"
    assert f"{memory}/file can't be purged" in outcome.error
    assert f"{disk.path} can't be purged" in outcome.error
    assert old.read_bytes() == DATA


def test_a_fill_is_forgotten_before_the_first_discard(bench, old, tmp_path):
    targets = offered(tmp_path / "scratch", MIB), doomed(old)
    assert all(each.filled for each in bench.fill(*targets).facts.targets)
    before, stop = digest(old), threading.Event()
    assert purged(bench, *targets, stop=stop, in_touch=stop.set).status == "stopped"
    assert digest(old) == before
    assert not any(each.filled for each in bench.inspect(*targets))


def test_a_file_that_is_replaced_during_a_purge_is_spared(bench, old, tmp_path, short_rounds):
    def replace_after_a_round():
        if bench.samples:
            plant(tmp_path / "new", DATA)
            (tmp_path / "new").replace(old)
        return True

    outcome = purged(bench, doomed(old), in_touch=replace_after_a_round)
    assert (outcome.status, outcome.samples) == ("failed", 1)
    assert f"{old} could not be discarded (it is no longer the one" in outcome.error
    assert old.read_bytes() == DATA


@pytest.mark.parametrize(
    "bench", ["local", pytest.param("wire", marks=pytest.mark.long)], indirect=True
)
def test_each_pass_writes_new_data_in_the_blocks_that_were_asked_for(bench, tmp_path):
    path, blocks = tmp_path / "scratch", set()
    for _ in range(2):
        bench.samples.clear()
        outcome = bench.fill(offered(path, 2 * MIB + 4096), block_bytes=128 * 1024)
        assert outcome.facts.targets[0].filled
        assert sum(sample.write.ios for sample in bench.samples if sample.write) == 17
        data = path.read_bytes()
        blocks |= {data[at + 100 : at + 200] for at in range(0, len(data), 4096)}
    assert len(blocks) == 2 * 513


def test_a_fill_with_odd_blocks_is_refused_before_it_makes_a_file(bench, tmp_path):
    outcome = bench.fill(offered(tmp_path / "scratch", MIB), block_bytes=1000)
    assert (outcome.status, (tmp_path / "scratch").exists()) == ("refused", False)
    assert "blocks of 1,000 bytes" in outcome.error
