"""What a spec comes to on workers whose targets are RBD images."""

import pytest

from iofleet.errors import RefusedError
from iofleet.planning import preparation
from iofleet.planning.fitting import fit_and_check
from iofleet.planning.jobs import work_for
from iofleet.planning.steps import points
from tests.support.models import member, spec, target


def jobs_for(load, **facts):
    images = [target(f"rbd:rbd/{name}", kind="rbd", **facts) for name in "abc"]
    members = [member(targets=images, spdk="rbd", fio_version="3.33")]
    fitted, _ = fit_and_check(spec(f"{{allow_writes: true, tests: [{{{load}}}]}}"), members)
    (work,) = work_for(next(iter(points(fitted.tests[0]))), fitted, members)
    return work.assignment.jobs


@pytest.mark.parametrize(("concurrency", "depths"), [(2, [1, 1]), (4, [2, 1, 1])])
def test_each_job_has_one_image_and_the_rbd_engine(concurrency, depths):
    jobs = jobs_for(f"rw: randread, concurrency: {concurrency}")
    shapes = [(len(job.targets), job.options["ioengine"], job.options["iodepth"]) for job in jobs]
    assert shapes == [(1, "rbd", depth) for depth in depths]


@pytest.mark.parametrize(
    ("load", "error"),
    [
        ("rw: read, ioengine: libaio", "only ioengine rbd, not libaio"),
        ("rw: read, direct: false", "can't do direct"),
        ("rw: read, cores: 1", "can't do cores"),
        ("rw: write, fdatasync: 1", "can't do fdatasync"),
        ("rw: write, fsync: 1, iodepth: 4", "copies of one fsync"),
        ("rw: write, numjobs: 2", "exclusive-lock would make 2 jobs take turns"),
    ],
)
def test_what_the_engine_would_not_do_as_asked_is_refused(load, error):
    with pytest.raises(RefusedError, match=error):
        jobs_for(load, one_writer=True)


def test_readers_need_no_lock():
    assert jobs_for("rw: read, numjobs: 2", one_writer=True)[0].options["numjobs"] == 2


def test_preconditioning_settles_with_the_rbd_engine():
    members = [member(targets=[target("rbd:rbd/a", kind="rbd")], spdk="rbd")]
    *_, settle = preparation.remaining(spec("preset: snia-iops", allow_writes=True), members, {})
    assert (settle.key, settle.params["ioengine"]) == ("settle", "rbd")
