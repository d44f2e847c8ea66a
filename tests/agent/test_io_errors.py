"""Loads that go on after I/O errors, against the kernel's own count."""

import base64
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.product import wait_for
from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns, unpack
from iofleet_agent.contract.messages import Job, ReadBack
from iofleet_agent.drivers.base import JobStats, Snapshot, Totals
from iofleet_agent.drivers.io_errors import EmptyReads, never_worked
from iofleet_agent.drivers.jobfile import load_job_file
from tests.support.bench import MIB, offered
from tests.support.disks import Disk, attached, loop_disk

RATE = 500
LOAD = {"bs": 4096, "direct": True, "ioengine": "libaio", "iodepth": 4}
long = pytest.mark.long


def through_an_outage(bench, target, outage, options, *, samples=2, count_errors=True, **more):
    """The outcome of a load whose storage fails for some samples, and for how long it did."""
    stop, jobs = threading.Event(), [Job([target.path], LOAD | options)]
    fields = {"jobs": jobs, "runtime_s": 120, "allow_writes": True, "count_errors": count_errors}
    bench.samples.clear()

    def await_samples(more):
        count = len(bench.samples) + more
        wait_for(lambda: len(bench.samples) >= count or outcome.done(), "the next samples")

    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(bench.perform, [target], "load", stop=stop, **fields, **more)
        try:
            await_samples(1)
            with outage():
                began_at = time.monotonic()
                await_samples(samples)
                outage_s = time.monotonic() - began_at
            await_samples(3 if "read" in options["rw"] else 1)
        finally:
            stop.set()
    return outcome.result(), outage_s


def flows(bench):
    return [flow for sample in bench.samples for flow in (sample.read, sample.write) if flow]


def errors(bench):
    return sum(sample.errors for sample in bench.samples)


@pytest.mark.parametrize(
    ("bench", "rw", "engine"),
    [
        ("wire", "randwrite", "libaio"),
        pytest.param("local", "randwrite", "psync", marks=long),
        pytest.param("local-new", "randwrite", "libaio", marks=long),
        pytest.param("local", "randread", "libaio", marks=long),
        pytest.param("wire-new", "randread", "libaio", marks=long),
        pytest.param("wire-new", "randread", "psync", marks=long),
    ],
    indirect=["bench"],
)
def test_a_vanished_disk_gives_errors_at_the_rate_and_no_false_ios(bench, tmp_path, rw, engine):
    with loop_disk(tmp_path, 8 * MIB) as disk:
        target = offered(disk.path)
        bench.fill(target)
        before = disk.counters()
        options = {"rw": rw, "ioengine": engine, "rate_iops": RATE}
        outcome, outage_s = through_an_outage(bench, target, disk.vanished, options)
        after = disk.counters()
    assert outcome.status == "stopped", outcome
    done = sum(flow.ios for flow in flows(bench))
    if rw == "randwrite":
        assert done * 4096 == after.written_bytes - before.written_bytes
    else:
        # A few empty reads at the outage's edges may pass.
        assert done * 4096 == pytest.approx(after.read_bytes - before.read_bytes, rel=0.05)
    # Failed I/Os use up their turns, so none is made up for afterwards.
    assert errors(bench) == pytest.approx(RATE * outage_s, rel=0.25)
    own_s = sum(sample.own_s for sample in bench.samples)
    assert done + errors(bench) == pytest.approx(RATE * own_s, rel=0.1)
    timed = sum(sum(unpack(base64.b64decode(flow.histogram))) for flow in flows(bench))
    assert timed == pytest.approx(done, abs=4)


@contextmanager
def stacked(directory):
    """A disk, and the one beneath it."""
    with loop_disk(directory, 4 * MIB) as lower, attached(lower.path) as path:
        yield Disk(path, Path(lower.path)), lower


@long
@pytest.mark.parametrize(
    ("bench", "rw"),
    [("local", "randwrite"), ("local", "write"), ("local-new", "rw")],
    indirect=["bench"],
)
def test_checksummed_writes_outlast_a_storm_of_errors_and_read_back_intact(bench, tmp_path, rw):
    with stacked(tmp_path) as (disk, lower):
        target = offered(disk.path)
        assert bench.fill(target, checksums=True).status == "finished"
        rest = lower.image.read_bytes()[2 * MIB :]
        before = disk.counters()
        # Many passes over the target fail from end to end.
        options = {"rw": rw, "size": 2 * MIB, "rate_iops": 3000, "iodepth": 1}
        outcome, _ = through_an_outage(bench, target, lower.vanished, options, checksums=True)
        after = disk.counters()
        assert outcome.status == "stopped", outcome
        assert errors(bench) > 4 * 2 * MIB / 4096
        assert bench.samples[-1].write or bench.samples[-2].write
        written = sum(sample.write.ios for sample in bench.samples if sample.write)
        if rw != "rw":
            # The kernel counts the writes that failed too.
            assert (written + errors(bench)) * 4096 == after.written_bytes - before.written_bytes
        assert len(outcome.messages) < 5
        found = bench.perform([target], "verify", targets=[target.path]).read_back
        assert found == ReadBack(4 * MIB, [])
        assert lower.image.read_bytes()[2 * MIB :] == rest


@long
@pytest.mark.parametrize(
    ("options", "count_errors", "unsound"),
    [
        ({"rw": "randwrite"}, False, False),
        ({"rw": "randread", "bssplit": "4k/50:8k/50"}, True, True),
    ],
    ids=["not-asked", "empty-reads-of-mixed-sizes"],
)
def test_what_is_not_counted_fails_the_load(bench, tmp_path, options, count_errors, unsound):
    with loop_disk(tmp_path, 8 * MIB) as disk:
        target = offered(disk.path)
        bench.fill(target)
        outcome, _ = through_an_outage(
            bench,
            target,
            disk.vanished,
            options | {"rate_iops": RATE},
            samples=30,
            count_errors=count_errors,
        )
    assert (outcome.status, outcome.unsound, errors(bench)) == ("failed", unsound, 0)


def test_the_check_of_a_targets_length_stays_fatal():
    job = Job(["/dev/x"], {"rw": "write", "size": MIB})
    _, length, _, load = load_job_file([job], 5, count_errors=True).split("\n\n")
    assert "ignore_error" in load
    assert "error" not in length
    assert "ignore_error" not in load_job_file([job], 5)


def test_a_load_of_nothing_but_errors_is_given_up():
    assert "Input/output error" in never_worked([JobStats("job", error=5, errors=9)])
    assert never_worked([JobStats("job", error=5, errors=9, read=Totals(ios=1))]) is None


FAST, SLOW = 300, 900


def passed_on(*seconds):
    """Each has its sound reads, its empty ones, those whose bytes are late, and its delay."""
    found, reads, counts = [], EmptyReads(4096, 1), [0] * BUCKETS
    for number, (sound, empty, late, delay_s) in enumerate(seconds, 1):
        counts[SLOW] += sound
        counts[FAST] += empty
        latency_ns = sum(counts[bucket] * midpoint_ns(bucket) for bucket in (FAST, SLOW))
        read = Totals(sum(counts), 0, 0, (counts[SLOW] - late) * 4096, latency_ns, list(counts))
        job = JobStats("job", runtime_ms=1000 * number, read=read)
        found += reads.add(Snapshot([job]), number + delay_s)
    return [snapshot.jobs[0] for snapshot, _ in (*found, *reads.finish(exact=True))]


@pytest.mark.parametrize("empty", [(400, 0), (400, 30), (10**5, 10**6)])
def test_empty_reads_become_errors_in_their_own_second(empty):
    calm = (1000, 0, 0, 0)
    jobs = passed_on(calm, (600, empty[0], 0, 0), (970, empty[1], 0, 0), calm, calm)
    assert [job.errors for job in jobs] == [0, empty[0], *[sum(empty)] * 3]
    assert [job.read.ios for job in jobs] == [1000, 1600, 2570, 3570, 4570]
    assert jobs[-1].read.histogram[FAST] == 0
    assert jobs[-1].read.latency_sum_ns == 4570 * midpoint_ns(SLOW)


def test_bytes_that_are_late_after_stalls_are_no_errors():
    calm = (1000, 0, 3, 0)
    jobs = passed_on(calm, (3000, 0, 2000, 2), (3000, 0, 2000, 2), calm, (1000, 0, 0, 0))
    assert [(job.errors, job.read.ios) for job in jobs] == [
        (0, ios) for ios in (1000, 4000, 7000, 8000, 9000)
    ]
