"""Checksums, and reading them back: an honest disk is intact, and a damaged one never is."""

import os
import threading
from pathlib import Path

import pytest

from iofleet_agent.config import Target
from iofleet_agent.contract.messages import Job, ReadBack
from iofleet_agent.drivers import checksums, run
from tests.support.bench import MIB, WRITE, digest, offered, plant
from tests.support.disks import loop_disk
from tests.support.fio import use_new_fio

SIZE = 2 * MIB + 1536
DIRECT = {"direct": True, "ioengine": "libaio", "iodepth": 8, "rate_iops": 200}


@pytest.fixture
def filled(bench, tmp_path):
    target = offered(tmp_path / "bench.dat", SIZE)
    assert bench.fill(target, checksums=True, allow_writes=False).status == "finished"
    return target


def verify(bench, *targets, **more):
    return bench.perform(targets, "verify", targets=[each.path for each in targets], **more)


def moved(bench, direction, unit):
    flows = [getattr(sample, direction) for sample in bench.samples]
    return sum(getattr(flow, unit) for flow in flows if flow)


@pytest.mark.parametrize(
    "bench",
    [
        "local-new",
        *(pytest.param(each, marks=pytest.mark.long) for each in ("local", "wire", "wire-new")),
    ],
    indirect=True,
)
def test_overlapping_writes_stay_intact_and_every_damage_is_found(bench, tmp_path):
    with loop_disk(tmp_path, 2 * MIB) as disk:
        files = [offered(tmp_path / f"{number}.dat", SIZE) for number in range(4)]
        targets = [offered(disk.path), *files]
        assert bench.fill(*targets, checksums=True).status == "finished"
        paths = [disk.path, files[0].path]
        before = [digest(path) for path in paths]
        crowd = DIRECT | {"numjobs": 2, "size": 128 * 1024}
        jobs = [
            Job(paths, crowd | {"rw": "randrw", "bssplit": "512/30:4k/40:12k/30"}),
            Job(paths, crowd | {"rw": "randwrite", "blockalign": 512, "norandommap": True}),
            Job(paths, crowd | {"rw": "rw", "bs": 1536}),
        ]
        load = bench.perform(
            targets, "load", jobs=jobs, runtime_s=1, allow_writes=True, checksums=True
        )
        assert load.status == "finished", load.error
        assert not {digest(path) for path in paths} & set(before)
        bench.samples.clear()
        assert verify(bench, *targets).read_back == ReadBack(2 * MIB + 4 * SIZE, [])
        assert moved(bench, "read", "bytes") == 2 * MIB + 4 * SIZE

        def flip(path, offset):
            plant(path, bytes([Path(path).read_bytes()[offset] ^ 1]), offset)

        flip(disk.path, 4096 + 300)
        plant(files[0].path, bytes(4096), MIB)
        plant(files[1].path, Path(files[1].path).read_bytes()[:4096], 8192)
        flip(files[2].path, SIZE - 1)
        outcome = verify(bench, *targets)
    assert outcome.status == "finished", outcome.error
    assert outcome.read_back.checked_bytes == SIZE
    assert {each.partition(": ")[0] for each in outcome.read_back.mismatches} == {
        f"{disk.path} at byte 4,096",
        f"{files[0].path} at byte 1,048,576",
        f"{files[1].path} at byte 8,192",
        f"{files[2].path} at byte {SIZE - 512:,}",
    }
    assert not list(tmp_path.glob("*.state"))


def test_a_load_keeps_its_rate_and_runtime_over_many_passes_and_adds_no_reads(bench, filled):
    bench.samples.clear()
    outcome = bench.load(filled, options=WRITE | {"size": 64 * 1024}, checksums=True)
    assert outcome.status == "finished"
    assert 16 < moved(bench, "write", "ios") <= 210
    assert moved(bench, "read", "ios") == 0


def test_a_sequential_mix_reaches_the_end_of_its_range_and_no_further(bench, filled):
    before, end = Path(filled.path).read_bytes(), 16 * 4096
    options = WRITE | {"rw": "rw", "size": end}
    assert bench.load(filled, options=options, checksums=True).status == "finished"
    after = Path(filled.path).read_bytes()
    assert after[end - 4096 : end] != before[end - 4096 : end]
    assert after[end:] == before[end:]


def test_a_filled_file_gets_checksums_only_with_consent(bench, tmp_path):
    target = offered(tmp_path / "bench.dat", MIB)
    bench.fill(target)
    before = digest(target.path)
    assert "--allow-writes" in bench.fill(target, checksums=True, allow_writes=False).error
    assert verify(bench, target).read_back.mismatches == [
        f"{target.path} at byte 0: data without a checksum"
    ]
    assert digest(target.path) == before
    assert bench.fill(target, checksums=True).facts.targets[0].filled
    assert verify(bench, Target(target.path)).read_back == ReadBack(MIB, [])


def test_a_read_back_resumes_where_a_chunk_ended(bench, filled, monkeypatch):
    whole = run.jobfile.verify_job_file
    monkeypatch.setattr(
        run.jobfile,
        "verify_job_file",
        lambda *given: whole(*given).replace("verify_fatal=1", "verify_fatal=1\nio_size=1M", 1),
    )
    assert verify(bench, filled).read_back == ReadBack(SIZE, [])
    plant(filled.path, bytes(512), MIB)
    assert verify(bench, filled).read_back == ReadBack(
        MIB + 1536, [f"{filled.path} at byte 1,048,576: zeros where a checksum should be"]
    )


def test_a_read_back_that_did_not_read_everything_has_no_result(bench, filled):
    stop = threading.Event()

    def stopping():
        stop.set()
        return True

    def shrinking():
        os.truncate(filled.path, MIB)
        return True

    outcomes = [
        verify(bench, filled, stop=stop, in_touch=stopping),
        verify(bench, filled, in_touch=shrinking),
        verify(bench, filled),
    ]
    assert [each.status for each in outcomes] == ["stopped", "failed", "refused"]
    assert not any(each.read_back for each in outcomes)


def test_the_checksums_of_another_fio_are_not_called_damage(bench, filled, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        use_new_fio(tmp_path, patch)
        by_new = verify(bench, filled)
        assert bench.fill(filled, checksums=True).status == "finished"
    for outcome in (by_new, verify(bench, filled)):
        assert outcome.read_back == ReadBack(SIZE, []) or "same version" in outcome.error


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"bs": 1000}, "bs is 1,000 bytes"),
        ({"bssplit": "4k/50:1000/50"}, "bssplit is 1,000 bytes"),
        ({"offset": 100}, "offset is 100 bytes"),
        ({"dedupe_percentage": 50}, "dedupe_percentage would not hold"),
        ({"ioengine": "mmap", "numjobs": 2}, "tear each other's checksums"),
    ],
)
def test_a_load_that_checksums_cannot_survive_is_refused(options, complaint):
    with pytest.raises(run.InputError, match=complaint):
        run.jobfile.load_job_file([Job(["/a"], WRITE | options)], 1, checksums=True)


def test_a_size_with_part_of_a_unit_is_refused_before_the_file_is_made(bench, tmp_path):
    outcome = bench.fill(offered(tmp_path / "bench.dat", MIB + 1), checksums=True)
    assert "a checksum covers 512" in outcome.error
    assert not (tmp_path / "bench.dat").exists()


def test_a_reason_is_kept_when_another_message_cuts_into_it():
    said = [
        "verify: bad magic header 0, wanted accafio: pid=7, err=84/file:io_u.c:2190",
        "at file /a offset 4096, length 512 (requested block: offset=0, length=1048576)",
    ]
    assert checksums.mismatches({"fill0": "/a"}, [], said) == {
        "/a": "/a at byte 4,096: zeros where a checksum should be"
    }
