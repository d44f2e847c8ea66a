"""Shared workers, values by direction, trims, strides and percentages: from spec to jobs."""

import pytest

from iofleet.errors import RefusedError
from iofleet.model import wording
from iofleet.model.plan import Finished
from iofleet.planning.fio_limits import notes_on_flushes
from iofleet.planning.jobs import shape_of, work_for
from iofleet.planning.preflight import apply_consent, check_fleet, targets_written
from iofleet.planning.preparation import targets_of
from iofleet.planning.rates import asked_iops
from iofleet.planning.steps import next_step, points, remaining_steps
from iofleet_agent.contract.errors import InputError
from iofleet_agent.drivers.jobfile import load_job_file
from tests.support.models import GIB, member, spec, target

DATABASE = """
tests:
  - share_workers: true
    groups:
      lookups: {rw: randread, rate_iops: 300}
      journal: {rw: write, rate_iops: 50, fdatasync: 1, targets: /dev/log}
"""
TWO = [member(n, targets=[target("/dev/data"), target("/dev/log")]) for n in (1, 2)]


def one(load):
    return spec(f"tests: [{{{load}}}]", allow_writes=True)


def job_of(load, **facts):
    wanted = one(load)
    (work,) = work_for(next(points(wanted.tests[0])), wanted, [member(**facts)])
    return work.assignment.jobs[0]


def test_groups_that_share_workers_each_run_on_all_of_them():
    wanted = spec(DATABASE, allow_writes=True)
    work = work_for(next_step(wanted, TWO, {}), wanted, TWO)
    assert [(each.worker_id, each.group) for each in work] == [
        *((1, "lookups"), (2, "lookups"), (1, "journal"), (2, "journal"))
    ]
    assert work[0].assignment.beside == work[2].assignment.jobs
    assert work[2].assignment.beside == work[0].assignment.jobs
    assert wording.load(wanted.tests[0].options) == "lookups + journal (fdatasync=1)"
    shape = shape_of(work, TWO)
    assert (shape.workers, shape.targets, shape.jobs) == (2, 4, 6)
    assert [each.path for each in targets_written(wanted, TWO)[1]] == ["/dev/log"]


def test_groups_share_no_worker_unless_the_spec_says_so():
    wanted = spec(DATABASE.replace("true", "false"), allow_writes=True)
    with pytest.raises(RefusedError, match="set share_workers: true"):
        check_fleet(wanted, TWO)


def test_two_groups_must_not_write_to_an_image_with_one_writer():
    wanted = one("share_workers: true, groups: {a: {rw: write}, b: {rw: randwrite}}")
    with pytest.raises(RefusedError, match="exclusive-lock would make the groups take turns"):
        check_fleet(wanted, [member(targets=[target(one_writer=True)])])


@pytest.mark.parametrize(
    ("load", "lines", "iops", "label"),
    [
        (
            "rw: randrw, rwmixread: 80, rate_iops: {read: 400, write: 100}",
            ["rate_iops=400,100"],
            500,
            "randrw 4k qd1 rate_iops=read:400,write:100",
        ),
        (
            "rw: randrw, rate_iops: {write: 100}",
            ["rate_iops=0,100"],
            None,
            "randrw 4k qd1 rate_iops=write:100",
        ),
        (
            "rw: rw, bs: {read: 4k, write: 64k}, rate: 640k",
            ["bs=4096,65536,4096", "rate=655360,655360"],
            170,
            "rw read:4k,write:64k qd1 rate=640k",
        ),
        (
            "rw: randrw, bssplit: {read: '4k/50:12k/50', write: 64k/100}, rate_iops: 10",
            ["rate=81920,655360"],
            20,
            "randrw qd1 rate_iops=10",
        ),
        ("rw: trimwrite, rate_iops: 50", ["rate_iops=50"], 50, "trimwrite 4k qd1 rate_iops=50"),
        ("rw: 'read:-8k'", ["rw=read:-8192"], None, "read:-8k 4k qd1"),
        ("rw: randwrite, fsync: 1", ["ioengine=psync"], None, "randwrite 4k qd1 fsync=1"),
        (
            "rw: read, offset: 25%, size: 50%",
            [f"offset={GIB // 4}", f"size={GIB // 2}"],
            None,
            "read 4k qd1",
        ),
    ],
)
def test_what_fio_is_given_and_what_the_load_is_called(load, lines, iops, label):
    job = job_of(load)
    assert set(lines) <= set(load_job_file([job], 1).splitlines())
    assert asked_iops(job.options) == iops
    assert wording.load(one(load).tests[0].options) == label


def test_a_list_of_values_by_direction_is_a_sweep():
    test = one("rw: randrw, rate_iops: [{read: 400, write: 100}, {read: 8k, write: 2k}]").tests[0]
    assert test.sweeps == {"rate_iops": ["400,100", "8000,2000"]}


@pytest.mark.parametrize(
    "written", ["400,100", '"400,100"', "[400,100]", "400, 100", "{read: 400,100}"]
)
def test_a_comma_never_parts_directions(written):
    with pytest.raises(InputError, match=r"\{read: 400, write: 100\}|ends at its comma"):
        spec(f"tests:\n- rw: randrw\n  rate_iops: {written}\n")


@pytest.mark.parametrize(
    ("load", "words"),
    [
        ("rw: read, bs: {read: 4k, write: 8k}", "has no writes; remove write"),
        ("rw: randrw, bs: {read: 4k}", "no value for this load's writes"),
        ("rw: randrw, bs: {reed: 4k}", 'unknown key "reed"'),
        ("rw: randrw, rate_iops: {read: 9}, rate_process: poisson", "Poisson rate needs"),
        ("rw: trimwrite, rate_iops: {write: 9, trim: 5}", "only those have a rate"),
        ("rw: randtrimwrite, bs: {write: 4k, trim: 8k}", "as large as its write"),
        ("rw: trimwrite, bssplit: '4k/50:8k/50'", "use bs"),
        ("rw: randrw, bs: {read: 4k, write: 8k}, random_generator: lfsr", "set blockalign: 4096"),
        ("rw: randtrim, iodepth: 8", "one trim at a time"),
        ("rw: trim, verify: true", "erase the checksums"),
        ("rw: trim, expect: {iops: '> 5'}", "write trim.iops > 5"),
        ("rw: write, expect: {flush.p99: '< 5ms'}", "has no flushes"),
        ("rw: write, fsync: 1, expect: {flush.bandwidth: '> 5'}", "moves no bytes"),
        ("rw: read, fsync: 1, latency_limit: {flush.p99: 5ms}", "has no flushes"),
        ("rw: 'randread:-2'", "has no stride"),
        ("rw: read, rw_sequencer: identical", "has no effect"),
        ("rw: read, size: 0%", "from 1% to 100%"),
        ("rw: read, offset: 12.5%", "whole percentage"),
        ("rw: read, share_workers: true", "no effect without groups"),
    ],
)
def test_a_load_that_fio_would_not_run_as_written_is_refused(load, words):
    with pytest.raises(InputError, match=words):
        one(load)


@pytest.mark.parametrize(
    ("load", "facts", "words"),
    [
        ("rw: write, numjobs: 5, offset_increment: 25%", {}, "reaches 1 GiB"),
        ("rw: write, numjobs: 2, offset_increment: 4k, size: 1G", {}, "offset_increment or"),
        ("rw: 'write:1G'", {}, "leaves no second block"),
        ("rw: 'write:100'", {}, "the stride is 100"),
        ("rw: trim", {"kind": "file"}, "trims only block devices"),
        ("rw: trim", {"discards": False}, "does not take trims"),
        ("rw: trim", {"writable": False}, "not offered for writing"),
        ("rw: write, iodepth: 4, fsync: 1, expect: {flush.p99: '< 1s'}", {}, "can't time them"),
    ],
)
def test_a_load_that_its_target_or_fio_cannot_take_is_refused(load, facts, words):
    with pytest.raises(RefusedError, match=words):
        check_fleet(one(load), [member(targets=[target(**facts)], fio_version="3.33")])


@pytest.mark.parametrize(("version", "timed"), [("3.40", False), ("3.41", True)])
def test_flushes_that_fio_would_mistime_are_not_timed(version, timed):
    job = job_of("rw: write, iodepth: 4, fsync: 1", fio_version=version)
    assert ("disable_clat" not in job.options) == timed


@pytest.mark.parametrize("pattern", ["trim", "randtrim", "trimwrite", "randtrimwrite", "write:4k"])
def test_trims_and_strided_writes_need_consent(pattern):
    with pytest.raises(InputError, match="overwrites its targets"):
        apply_consent(spec(f"tests: [{{rw: '{pattern}'}}]"))


def test_a_fill_follows_each_trim_but_the_last():
    trims = "{groups: {a: {rw: trim, targets: /dev/log, worker_count: 1}, b: {rw: read}}}"
    wanted = spec(f"repeats: 2\ntests: [{{rw: read}}, {trims}]", allow_writes=True)
    foreseen, history = list(remaining_steps(wanted, TWO, {})), {}
    while plan := next_step(wanted, TWO, history):
        history[plan.key] = Finished(plan)
    assert [each.plan for each in history.values()] == foreseen
    assert [plan.action for plan in foreseen] == ["load", "load", "fill", "load", "load"]
    covered = [[each.path for each in targets_of(foreseen[2], wanted, m)] for m in TWO]
    assert covered == [["/dev/log"], []]


@pytest.mark.parametrize(
    "load", ["fsync: 1", "fsync: 1, iodepth: 4", "fsync: 1, ioengine: io_uring", "sync: true"]
)
def test_a_change_of_engine_is_told_if_it_is_made(load):
    load = f"rw: write, {load}"
    told = any("psync" in note for note in notes_on_flushes(one(load)))
    assert told == (job_of(load).options["ioengine"] == "psync")
