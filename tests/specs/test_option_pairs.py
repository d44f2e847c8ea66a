"""Options that fio would turn into another load are translated or refused."""

import pytest

from iofleet.errors import InputError, RefusedError
from iofleet.planning.jobs import work_for
from iofleet.planning.steps import next_step
from iofleet_agent.drivers import faults
from iofleet_agent.drivers.base import JobStats, Totals
from iofleet_agent.drivers.jobfile import load_job_file
from tests.support.models import member, spec, target


def parsed(options):
    return spec(f"allow_writes: true\ntests: [{{{options}}}]")


def jobs(options, fio="3.33", kind="file"):
    wanted, fleet = parsed(options), [member(targets=[target(kind=kind)], fio_version=fio)]
    return work_for(next_step(wanted, fleet, {}), wanted, fleet)[0].assignment.jobs


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ("rw: read, rate_iops: 100", "rate_iops=100"),
        ("rw: read, bssplit: 4k/50:64k/50, rate_iops: 100", "rate=3481600"),
        ("rw: rw, rwmixread: 70, bssplit: 4k/50:64k/50, total_iops: 100", "rate=2437120,1044480"),
        ("rw: read, bssplit: 4k/50:64k/50, rate: 3400k", "rate=3481600"),
        ("rw: read, bssplit: 4k/50:64k/50, rate: 3400k, rate_process: poisson", "rate_iops=100"),
        ("rw: read, rate_iops: 30000, rate_process: poisson", "rate_iops=29411"),
    ],
)
def test_a_rate_reaches_fio_in_terms_that_every_release_keeps_to(options, line):
    lines = load_job_file(jobs(options), 1).partition("[job0]")[2].splitlines()
    assert [each for each in lines if each.startswith(("rate=", "rate_iops="))] == [line]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("ioengine: posixaio, iodepth: 8", "posixaio keeps one I/O in flight"),
        ("direct: [true, false], iodepth: 8", "libaio without direct keeps one I/O in flight"),
        ("ioengine: mmap", "set direct: false"),
        ("thinktime: 5ms, total_iops: 500", "thinktime would hold back"),
        ("thinktime: 5ms, latency_limit: {mean: 1ms}", "thinktime can't stand beside"),
        ("rate_process: poisson", "rate_process has no effect without rate"),
        ("thinktime_blocks: 4", "no effect without thinktime"),
        ("buffer_compress_chunk: 512", "no effect without buffer_compress_percentage"),
        ("cpus_allowed_policy: split", "no effect without cpus_allowed"),
        ("blockalign: 512", "blockalign has no effect with rw write"),
        ("dedupe_percentage: 50, refill_buffers: false", "needs new data for each write"),
        ("buffer_compress_percentage: 50, zero_buffers: true", "both say what is written"),
        ("zero_buffers: true, verify: true", "would replace the zeros"),
    ],
)
def test_a_spec_that_fio_would_run_as_another_load_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        parsed(f"rw: write, {options}")


def test_a_group_inherits_no_option_that_would_be_idle_in_it():
    groups = "{a: {rw: randread, rate_iops: 5}, b: {rw: read}}"
    (test,) = parsed(f"rate_process: poisson, blockalign: 512, groups: {groups}").tests
    inherited = {key for key in test.options if key.endswith(("rate_process", "blockalign"))}
    assert inherited == {"a.rate_process", "a.blockalign"}


@pytest.mark.parametrize("engine", ["ioengine: posixaio", "direct: false"])
def test_an_engine_that_does_not_queue_gets_its_concurrency_from_jobs(engine):
    (job,) = jobs(f"rw: randread, concurrency: 8, {engine}")
    assert (job.options["numjobs"], job.options["iodepth"]) == (8, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("bs: 4m, rate: 1m", "idle for 4.0 s"),
        ("bssplit: 4k/99:1m/1, total_iops: 10", "total_iops leaves a job idle for 7.2 s"),
        ("rate: 6k, rate_process: poisson", "1.50 IOPS"),
        ("rate_iops: 50000, rate_process: poisson", "only up to 40,000"),
        ("bssplit: 4k/50:64k/50, size: 1m", "give each job at least 3 MiB"),
        ("thinktime: 1ms, iodepth: 16", "set thinktime_blocks to 16"),
    ],
)
def test_a_job_that_fio_cannot_keep_to_is_refused(options, words):
    with pytest.raises(RefusedError, match=words):
        jobs(f"rw: randread, {options}")


@pytest.mark.parametrize(
    ("options", "wrong", "right", "words"),
    [
        ("rw: write, fsync: 1, rate_iops: 9, rate_process: poisson", "3.41", "3.42", "crashes"),
        ("rw: randrw, fsync: 8", "3.37-12-gabc", "3.38", "repeats fsync after reads"),
        ("rw: write, fdatasync: 8, ioengine: io_uring, iodepth: 2", "3.19", "3.38", "copies"),
        ("rw: write, fdatasync: 1, iodepth: 2", "3.41", "3.40", "fsync in place of fdatasync"),
    ],
)
def test_flushes_are_refused_only_on_a_fio_that_gets_them_wrong(options, wrong, right, words):
    assert jobs(options, right)
    with pytest.raises(RefusedError, match=f"w1: fio {wrong} .*{words}"):
        jobs(options, wrong)


def test_sequential_mixed_sizes_need_a_longer_range():
    with pytest.raises(RefusedError, match="at least 13 MiB"):
        jobs("rw: read, bssplit: 4k/50:64k/50, size: 16m, numjobs: 2")


def test_either_flush_will_do_on_a_block_device():
    assert jobs("rw: write, fdatasync: 1", "3.41", "block")


@pytest.mark.parametrize(
    ("read", "write", "failed"),
    [
        (Totals(short=5), Totals(issued=5), False),
        (Totals(issued=5, short=1), Totals(), True),
        (Totals(), Totals(issued=5, short=1), True),
    ],
)
def test_short_ios_fail_a_load_unless_they_may_be_fdatasyncs(read, write, failed):
    assert faults.has_failed([JobStats("a", read=read, write=write)], faults.Log()) == failed
