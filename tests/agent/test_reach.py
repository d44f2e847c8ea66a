"""From a spec to real fio: where each I/O lands, by fio's own log of them."""

import subprocess
from pathlib import Path

import pytest

from iofleet.planning.jobs import work_for
from iofleet.planning.steps import points
from iofleet_agent.contract.options import DIRECTIONS
from iofleet_agent.drivers.jobfile import load_job_file
from tests.support import disks
from tests.support.fio import new_fio, require
from tests.support.models import member, spec, target

KIB = 1024
# No multiple of the larger blocks. The target is twice as long, so that fio could go on.
OFFERED = 260 * KIB
LOADS = [
    "rw: 'write:4k'",
    "rw: 'write:4k', bs: 16k",
    "rw: 'write:1536', bs: 8k, offset: 20k",
    "rw: 'read:12k', bs: 8k, offset: 4k, numjobs: 2",
    "rw: 'write:-8k'",
    "rw: 'write:-20k', bs: 16k, offset: 50%",
    "rw: 'rw:4k', bs: {read: 4k, write: 24k}",
    "rw: 'randwrite:8', bs: 16k",
    "rw: 'randwrite:8', bs: 16k, blockalign: 4k",
    "rw: 'randrw:3', bs: {read: 12k, write: 32k}",
    "rw: 'randwrite:4', rw_sequencer: identical, bs: 16k",
    "rw: rw, bs: {read: 4k, write: 64k}",
    "rw: rw, bs: {read: 64k, write: 12k}",
    "rw: randrw, bs: {read: 16k, write: 12k}, percentage_random: 50",
    "rw: randrw, bs: 16k, blockalign: {read: 16k, write: 512}",
    "rw: randrw, bs: {read: 4k, write: 32k}, blockalign: 4k, random_distribution: 'zipf:0.8'",
    "rw: randrw, bssplit: {read: '4k/50:8k/50', write: 24k/100}",
    "rw: write, bs: 16k, offset: 50%, size: 50%",
    "rw: write, bs: 16k, offset: 90%, size: 100%",
    "rw: randwrite, bs: 12k, offset: 33%",
    "rw: write, bs: 8k, numjobs: 4, offset_increment: 25%",
    "rw: randwrite, bs: 16k, numjobs: 3, offset_increment: 20k, size: 220k",
    "rw: write, bs: 16k, numjobs: 2, offset_increment: 0",
]
TRIMS = [
    "rw: trim, bs: 24k",
    "rw: 'trim:4k', bs: 16k, offset: 25%",
    "rw: randtrim, bs: 16k, blockalign: 4k",
    "rw: randtrim, bssplit: '4k/50:8k/50'",
    "rw: trimwrite, bs: {write: 8k, trim: 32k}",
    "rw: randtrimwrite, bs: 24k",
]


def logged_ios(fio, folder, loads, path, kind):
    """By load, for each of its jobs, the (direction, offset, length) of each I/O in one second."""
    fleet = [member(targets=[target(str(path), kind=kind, size_bytes=OFFERED)])]
    jobs = []
    for load in loads:
        wanted = spec(f"tests: [{{{load}, ioengine: psync, direct: false, rate_iops: 400}}]")
        (work,) = work_for(next(points(wanted.tests[0])), wanted, fleet)
        jobs += work.assignment.jobs
    text = load_job_file(jobs, 1)
    for number in range(len(jobs)):
        logs = f"write_iops_log={folder}/load{number}\nlog_offset=1\n"
        text = text.replace(f"[job{number}]\n", f"[job{number}]\n{logs}")
    subprocess.run([fio, "-"], input=text.encode(), check=True, capture_output=True, timeout=60)

    def read(log):
        rows = (
            [int(field) for field in line.split(",")[:5]] for line in log.read_text().splitlines()
        )
        return [(DIRECTIONS[way], offset, length) for _, _, way, length, offset in rows]

    return {
        load: [read(log) for log in folder.glob(f"load{number}_iops.*")]
        for number, load in enumerate(loads)
    }


def assert_within_the_offer(found):
    for load, jobs in found.items():
        assert min(map(len, jobs)), load
        assert max(at + length for ios in jobs for _, at, length in ios) <= OFFERED, load


@pytest.fixture(scope="module", params=["fio", pytest.param("new", marks=pytest.mark.long)])
def fio(request):
    return new_fio() if request.param == "new" else require("fio")


@pytest.fixture(scope="module")
def found(fio, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reach")
    (path := folder / "target").write_bytes(bytes(2 * OFFERED))
    ios = logged_ios(fio, folder, LOADS, path, "file")
    assert path.read_bytes()[OFFERED:] == bytes(OFFERED)
    return ios


def test_no_io_reaches_beyond_the_offered_bytes(found):
    assert_within_the_offer(found)


def test_a_stride_skips_forwards_or_back(found):
    assert [at // KIB for _, at, _ in found["rw: 'write:4k'"][0][:3]] == [0, 8, 16]
    assert [at // KIB for _, at, _ in found["rw: 'write:-8k'"][0][1:4]] == [252, 248, 244]


def test_each_direction_has_its_own_block_size(found):
    (ios,) = found["rw: rw, bs: {read: 4k, write: 64k}"]
    assert {(way, length) for way, _, length in ios} == {("read", 4 * KIB), ("write", 64 * KIB)}


def test_percentages_place_each_job(found):
    def firsts(load):
        return sorted(ios[0][1] // KIB for ios in found[load])

    assert firsts("rw: write, bs: 16k, offset: 50%, size: 50%") == [128]
    assert firsts("rw: write, bs: 8k, numjobs: 4, offset_increment: 25%") == [0, 64, 128, 192]
    assert firsts("rw: write, bs: 16k, numjobs: 2, offset_increment: 0") == [0, 0]


def test_no_trim_reaches_beyond_the_offered_bytes(fio, tmp_path):
    with disks.loop_disk(tmp_path, 2 * OFFERED) as disk:
        Path(disk.path).write_bytes(b"x" * 2 * OFFERED)
        found = logged_ios(fio, tmp_path, TRIMS, disk.path, "block")
        assert Path(disk.path).read_bytes()[OFFERED:] == b"x" * OFFERED
    assert_within_the_offer(found)
    (ios,) = found["rw: trimwrite, bs: {write: 8k, trim: 32k}"]
    assert [way for way, _, _ in ios[2:8]] == ["trim", *["write"] * 4, "trim"]
