"""The shapes of load that sweeps are planned in, against real fio."""

import contextlib
import os
import threading
import time

import psutil
import pytest

from iofleet.analysis import histograms
from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.drivers import jobfile, supervisor
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.drivers.run import run_load
from tests.support.fio import fio_server, new_fio, require

KIB = 1024
SIZE = 256 * KIB
both_drivers = pytest.mark.parametrize("rig", ["local", "wire"], indirect=True)


class Rig:
    def __init__(self, directory, server):
        self.server = server
        self.targets = [directory / f"target{number}" for number in range(3)]
        for target in self.targets:
            target.write_bytes(bytes(SIZE))

    def load(self, options, until=None, runtime_s=60):
        """The samples of a load that runs until `until(samples)` holds."""
        samples, stop = [], threading.Event()

        def emit(sample):
            samples.append(sample)
            if until and not stop.is_set() and until(samples):
                stop.set()

        jobs = [Job([str(target) for target in self.targets], {"size": SIZE} | options)]
        work = Assignment(
            1, "w", "load", jobs=jobs, runtime_s=runtime_s, start_by_at=time.time() + 60
        )
        worker = Worker("w", (), self.server and self.server.address)
        outcome = run_load(worker, work, Hooks(time.time, emit, stop))
        assert outcome.status == ("stopped" if until else "finished"), outcome
        return samples

    def threads(self):
        found = []
        for process in self.server.processes() if self.server else psutil.Process().children():
            with contextlib.suppress(psutil.Error):
                found += [thread.id for thread in process.threads() if process.name() == "fio"]
        return found

    def written(self):
        """For each target, the offsets of its blocks that hold data."""
        contents = [target.read_bytes() for target in self.targets]
        assert {len(data) for data in contents} == {SIZE}
        return [
            {at for at in range(0, SIZE, 4 * KIB) if any(data[at : at + 4 * KIB])}
            for data in contents
        ]


@pytest.fixture
def rig(request, tmp_path, monkeypatch):
    # A busy machine must not pass for a frozen one.
    for limit in ("ANSWER_S", "WIND_DOWN_S", "START_UP_S", "OVERRUN_S"):
        monkeypatch.setattr(supervisor, limit, 60)
    require("fio")
    if request.param == "local":
        yield Rig(tmp_path, None)
    else:
        with fio_server(tmp_path, fio=new_fio() if "new" in request.param else "fio") as server:
            yield Rig(tmp_path, server)


def ios(samples, direction):
    return sum(flow.ios for sample in samples if (flow := getattr(sample, direction)))


@both_drivers
def test_one_queue_serves_more_targets_than_its_depth(rig):
    options = {"rw": "randwrite", "ioengine": "libaio", "iodepth": 2, "rate_iops": 500}
    rig.load(options, lambda samples: ios(samples, "write") > 100)
    assert all(rig.written())


@both_drivers
def test_sequential_jobs_cover_their_regions_of_every_target_and_no_more(rig):
    region, start = 32 * KIB, 16 * KIB
    options = {"rw": "write", "ioengine": "psync", "numjobs": 4, "rate_iops": 200}
    options |= {"offset": start, "size": region, "offset_increment": region}
    wanted = [set(range(start, start + 4 * region, 4 * KIB))] * 3
    rig.load(options, lambda samples: ios(samples, "write") > 400 and rig.written() == wanted)
    assert rig.written() == wanted


@both_drivers
def test_split_jobs_are_pinned_to_a_cpu_each(rig):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("one CPU can't be split")
    options = {"rw": "randread", "numjobs": 2, "rate_iops": 100, "cpus_allowed_policy": "split"}
    pinned = []

    def look(samples):
        masks = [os.sched_getaffinity(thread) for thread in rig.threads()]
        pinned[:] = sorted(min(mask) for mask in masks if len(mask) == 1)
        return True

    rig.load(options | {"cpus_allowed": f"{cpus[0]},{cpus[1]}"}, look)
    assert pinned == cpus


@both_drivers
def test_a_rate_for_each_direction_keeps_the_mix(rig):
    options = {"rw": "randrw", "rwmixread": 70, "rate_iops": "350,150"}
    samples = rig.load(options, lambda samples: ios(samples, "read") > 300)
    reads, writes = ios(samples, "read"), ios(samples, "write")
    assert reads / (reads + writes) == pytest.approx(0.7, abs=0.03)


@pytest.mark.long
@pytest.mark.alone
@pytest.mark.parametrize("rig", ["local", "wire", "new wire"], indirect=True)
def test_a_mix_at_a_rate_runs_to_its_own_end(rig):
    samples = rig.load({"rw": "randrw", "rwmixread": 70, "rate_iops": "70,30"}, runtime_s=3)
    assert ios(samples, "read") / ios(samples, "write") == pytest.approx(7 / 3, rel=0.05)


@pytest.mark.parametrize(
    ("rig", "count"),
    [
        ("local", jobfile.MANY_THREADS),
        ("wire", jobfile.MANY_THREADS),
        *(
            pytest.param(driver, 2048, marks=[pytest.mark.long, pytest.mark.alone])
            for driver in ("local", "wire", "new wire")
        ),
    ],
    indirect=["rig"],
)
def test_samples_are_ramping_until_all_of_many_jobs_run(rig, count):
    options = {"rw": "randread", "ioengine": "null", "numjobs": count, "rate_iops": 2}
    samples = rig.load(options, lambda samples: not samples[-1].ramping)
    ramp = [sample for sample in samples if sample.ramping]
    assert ramp == samples[: len(ramp)]
    assert ios(ramp, "read") >= count


@pytest.mark.parametrize(
    "rig", ["local", "wire", pytest.param("new wire", marks=pytest.mark.long)], indirect=True
)
def test_each_flush_is_counted_and_timed(rig):
    options = {"rw": "write", "ioengine": "psync", "fdatasync": 2, "rate_iops": 200}
    samples = rig.load(options, lambda samples: ios(samples, "flush") > 0)
    # The last write's flush may not have begun, and fio flushes once more for each new pass.
    passes = ios(samples, "write") * 4 * KIB // (SIZE * len(rig.targets))
    assert -passes <= ios(samples, "write") // 2 - ios(samples, "flush") <= 1
    flushes = [sample.flush for sample in samples if sample.flush]
    counts = histograms.from_texts(flow.histogram for flow in flushes)
    assert counts.sum() == ios(samples, "flush")
    timed_us = float(counts @ histograms.LONG_MIDPOINTS_US[: len(counts)])
    assert timed_us == pytest.approx(sum(flow.latency_sum_ns for flow in flushes) / 1e3, rel=0.01)
    assert not any(flow.bytes for flow in flushes)


@pytest.mark.parametrize(
    "rig", ["local", pytest.param("wire", marks=pytest.mark.long)], indirect=True
)
def test_a_load_that_only_trims_has_samples(rig):
    options = {"rw": "randtrim", "ioengine": "null", "bs": 8 * KIB, "rate_iops": 100}
    samples = rig.load(options, lambda samples: ios(samples, "trim") > 0)
    assert sum(s.trim.bytes for s in samples if s.trim) == 8 * KIB * ios(samples, "trim") > 0
    assert not ios(samples, "read") + ios(samples, "write")
