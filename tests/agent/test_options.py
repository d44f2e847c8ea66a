"""Every option that a spec allows, from the spec to real fio."""

import os
import threading
import time
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from iofleet.errors import RefusedError
from iofleet.planning.jobs import work_for
from iofleet.planning.steps import next_step
from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment
from iofleet_agent.contract.options import ASYNCHRONOUS_ENGINES, SPEC_OPTIONS, SYNCHRONOUS_ENGINES
from iofleet_agent.drivers import supervisor
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.drivers.run import run_load
from tests.support.disks import loop_disk
from tests.support.fio import fio_server, new_fio, require
from tests.support.models import member, spec, target

KIB, MIB = 2**10, 2**20
# The seed keeps chance out of a count, and the depth lets a load catch up after a delay.
SPLIT = {"bssplit": "4k/50:64k/50", "randseed": 1, "iodepth": 32}
SPLIT_MEAN = 34 * KIB
POISSON = {"rate_process": "poisson", "randseed": 1, "iodepth": 32}
MIX = {"rw": "randrw", "rwmixread": 70}
ENGINES = [*ASYNCHRONOUS_ENGINES, *SYNCHRONOUS_ENGINES]

# Each writes, so that its target shows that it ran.
RUNS = [
    *({"ioengine": engine, "direct": engine != "mmap"} for engine in ENGINES if engine != "null"),
    {"rw": "randrw", "rwmixread": 30, "percentage_random": 50, "numjobs": 2},
    {"bs": "8k", "blockalign": "4k", "norandommap": True, "offset": "64k", "size": "128k"},
    {"bssplit": "8k/50:12k/50", "randseed": 7},
    {"random_distribution": "zipf:1.2", "randrepeat": True},
    # fio fails on a seed whose low bits are all ones, which in a small range is no rarity.
    {"random_generator": "lfsr", "randseed": 7, "rate_iops": 20},
    {"iodepth": 8, "iodepth_batch_submit": 4, "iodepth_low": 2},
    {"iodepth": 8, "iodepth_batch_complete_min": 2, "iodepth_batch_complete_max": 4},
    {"sync": True},
    {"fsync": 4},
    {"fdatasync": 1, "ioengine": "psync"},
    {"fdatasync": 4},
    {"direct": False, "invalidate": False, "fadvise_hint": "sequential"},
    {"rate": "200k", "rate_process": "poisson"},
    {"thinktime": "50ms", "thinktime_blocks": 2},
    {"refill_buffers": False, "scramble_buffers": False},
    {"buffer_compress_percentage": 50, "buffer_compress_chunk": 1024, "dedupe_percentage": 20},
    {"zero_buffers": True},
    {"cpus_allowed": min(os.sched_getaffinity(0)), "cpus_allowed_policy": "split"},
    {"ioengine": "io_uring", "fixedbufs": True, "registerfiles": True, "sqthread_poll": True},
    {"ioengine": "pvsync2", "hipri": True},
    {"rw": "randwrite:4", "rw_sequencer": "identical", "numjobs": 2, "offset_increment": "25%"},
    # Few disks take atomic writes.
    {"atomic": False, "numa_cpu_nodes": "all", "numa_mem_policy": "local"},
    {"prioclass": 2, "prio": 7, "cmdprio_percentage": 50, "cmdprio_class": 2, "cmdprio": 1},
    {"cmdprio_bssplit": "4096/50/2/1"},
    {"dedupe_percentage": 50, "dedupe_mode": "working_set", "dedupe_working_set_percentage": 10},
    {"dedupe_percentage": 50, "dedupe_mode": "working_set", "dedupe_global": True},
]


def gentle(options):
    pace = {} if {"rate", "rate_iops", "thinktime"} & set(options) else {"total_iops": 20}
    return {"rw": "randwrite"} | pace | options


def planned(options, path, size):
    words = ", ".join(f'{name}: "{value}"' for name, value in options.items())
    wanted = spec(f"allow_writes: true\ntests: [{{{words}}}]")
    fleet = [member(targets=[replace(target(), path=str(path), size_bytes=size)])]
    return work_for(next_step(wanted, fleet, {}), wanted, fleet)[0].assignment.jobs


@pytest.fixture
def load(request, tmp_path, monkeypatch, stack):
    """Runs jobs for `runtime_s`, or until `until(samples)` holds, and returns the samples."""
    # A busy machine must not pass for a frozen one.
    for limit in ("ANSWER_S", "WIND_DOWN_S", "START_UP_S", "OVERRUN_S"):
        monkeypatch.setattr(supervisor, limit, 60)
    fio = new_fio() if request.param == "new wire" else require("fio")
    server = (
        None if request.param == "local" else stack.enter_context(fio_server(tmp_path, fio=fio))
    )

    def run(jobs, runtime_s, until=None):
        samples, stop = [], threading.Event()

        def emit(sample):
            samples.append(sample)
            if until and until(samples):
                stop.set()

        work = Assignment(
            1, "w", "load", jobs=jobs, runtime_s=runtime_s, start_by_at=time.time() + 60
        )
        worker = Worker("w", (), server and server.address)
        outcome = run_load(worker, work, Hooks(time.time, emit, stop))
        assert outcome.status == ("stopped" if until else "finished"), outcome
        return samples

    return run


both_drivers = pytest.mark.parametrize("load", ["local", "wire"], indirect=True)
everywhere = pytest.mark.parametrize("load", ["local", "wire", "new wire"], indirect=True)


def total(samples, figure):
    flows = [flow for sample in samples for flow in (sample.read, sample.write) if flow]
    return sum(getattr(flow, figure) for flow in flows)


def test_no_option_is_without_a_run():
    assert {name for options in RUNS for name in options} == set(SPEC_OPTIONS)


def test_atomic_writes_need_a_fio_that_sends_them():
    wanted = spec("allow_writes: true\ntests: [{rw: write, atomic: true}]")
    old, new = ([member(fio_version=release)] for release in ("3.37", "3.38"))
    assert work_for(next_step(wanted, new, {}), wanted, new)[0].assignment.jobs[0].options["atomic"]
    with pytest.raises(RefusedError, match="ordinary writes"):
        work_for(next_step(wanted, old, {}), wanted, old)


@everywhere
def test_every_option_runs(load, tmp_path):
    blank = b"\xff" * MIB
    paths = [tmp_path / f"target{number}" for number in range(len(RUNS))]
    jobs = []
    for options, path in zip(RUNS, paths, strict=True):
        path.write_bytes(blank)
        jobs += planned(gentle(options), path, len(blank))
    load(jobs, 60, lambda samples: samples[1:] and all(p.read_bytes() != blank for p in paths))


@both_drivers
def test_mixed_sizes_keep_their_shares_and_their_rate(load, tmp_path):
    path = tmp_path / "target"
    path.write_bytes(bytes(MIB))
    options = {"rw": "randread", "ioengine": "null", "rate_iops": 20_000}
    samples = load(planned(options | {"bssplit": "4k/50:62k/50", "randseed": 1}, path, 64 * MIB), 1)
    assert total(samples, "bytes") / total(samples, "ios") == pytest.approx(33 * KIB, rel=0.02)
    # A busy machine can only lower it. Paced by the smallest block, it would be 2,400.
    assert 10_000 < total(samples, "ios") < 20_400


@dataclass(frozen=True)
class Seen:
    """What the kernel counted, and what the disk then held."""

    iops: float
    read_share: float
    block: float
    writes_per_flush: float
    touched: float
    compressed: float
    distinct: float


def seen_by_kernel(load, options, directory, runtime_s=4, size=64 * MIB):
    with loop_disk(directory, size) as disk:

        def counters():
            return [int(field) for field in (disk.sysfs / "stat").read_text().split()]

        before = counters()
        samples = load(planned(options, disk.path, size), runtime_s)
        count = [now - was for now, was in zip(counters(), before, strict=True)]
        data = Path(disk.image).read_bytes()
    # A request is one I/O and those merged into it. The kernel's writes include empty flushes.
    ios, reads = total(samples, "ios"), count[0] + count[1]
    flushing = {"fsync", "fdatasync"} & set(options)
    counted = ios if flushing else reads + count[4] + count[5]
    moved = (count[2] + count[6]) * 512
    assert (ios, total(samples, "bytes")) == pytest.approx((counted, moved), rel=0.01)
    blocks = [data[at : at + 4 * KIB] for at in range(0, size, 4 * KIB)]
    written = [block for block in blocks if any(block)] or [b"0"]
    return Seen(
        iops=counted / runtime_s,
        read_share=reads / counted,
        block=moved / counted,
        writes_per_flush=(counted - reads) / max(1, count[15]),
        touched=len(written) / len(blocks),
        compressed=sum(len(zlib.compress(block, 1)) for block in written) / len(written) / 4096,
        distinct=len(set(written)) / len(written),
    )


READ, WRITE = {"rw": "randread", "rate_iops": 1000}, {"rw": "write", "rate_iops": 1000}
KNOWN = [
    ({"rw": "randread", "total_iops": 5000} | SPLIT, {"iops": 5000, "block": SPLIT_MEAN}),
    ({"rw": "write", "rate_iops": 5000} | SPLIT, {"iops": 5000, "block": SPLIT_MEAN}),
    ({"rw": "randread", "rate_iops": 5000} | SPLIT | POISSON, {"iops": 5000}),
    ({"rw": "randread", "rate": 5000 * SPLIT_MEAN} | SPLIT | POISSON, {"iops": 5000}),
    (MIX | SPLIT | {"total_iops": 5000}, {"iops": 5000, "read_share": 0.7, "block": SPLIT_MEAN}),
    (MIX | POISSON | {"total_iops": 5000}, {"iops": 5000, "read_share": 0.7}),
    (MIX | {"total_iops": 1000, "numjobs": 4}, {"iops": 1000, "read_share": 0.7}),
    ({"rw": "randrw", "rate": "2m"}, {"iops": 1024, "read_share": 0.5}),
    ({"rw": "randrw", "rwmixread": 0, "rate_iops": 1000}, {"iops": 1000}),
    (READ | {"bssplit": "4k/50:6k/50"}, {"iops": 1000, "block": 5 * KIB}),
    (READ | {"bs": "8k", "blockalign": 512, "percentage_random": 50}, {"block": 8 * KIB}),
    (READ | {"random_distribution": "zoned:90/10:10/90"}, {"iops": 1000}),
    (READ | {"random_generator": "lfsr", "randseed": 7, "size": "1m"}, {"iops": 1000}),
    (READ | {"iodepth": 8, "iodepth_batch_submit": 8, "iodepth_low": 2}, {"iops": 1000}),
    *((READ | {"ioengine": e}, {"iops": 1000}) for e in ENGINES if e not in ("mmap", "null")),
    (WRITE | {"fdatasync": 1, "rate_iops": 100}, {"iops": 100, "writes_per_flush": 1}),
    (WRITE | {"fsync": 20, "ioengine": "psync"}, {"iops": 1000, "writes_per_flush": 20}),
    (WRITE | {"offset": "4m", "size": "4m", "numjobs": 2}, {"iops": 2000, "touched": 4 / 64}),
    (WRITE | {"buffer_compress_percentage": 50}, {"compressed": pytest.approx(0.5, abs=0.06)}),
    (WRITE | {"dedupe_percentage": 50}, {"distinct": pytest.approx(0.5, abs=0.06)}),
    (WRITE, {"compressed": 1, "distinct": 1}),
]


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize("load", ["local", "new wire"], indirect=True)
@pytest.mark.parametrize(("options", "right"), KNOWN, ids=[str(each) for each, _ in KNOWN])
def test_the_kernel_sees_the_load_that_was_asked_for(load, tmp_path, options, right):
    seen = seen_by_kernel(load, options, tmp_path)
    print(seen)
    for name, value in right.items():
        exact = isinstance(value, (int, float))
        assert getattr(seen, name) == (pytest.approx(value, rel=0.02) if exact else value), name
