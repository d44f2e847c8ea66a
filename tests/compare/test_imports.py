"""An import is held to a live run where its file shows a like load."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from iofleet.compare.differences import load_differences
from iofleet.compare.loads import compare_subjects
from iofleet.compare.subjects import subjects_of
from iofleet.specs.loads import DEFAULTS
from tests.compare.test_comparison import STEADY, compared, subject


def runs(rates=STEADY, *, file=None, whole=False, in_flight=16, jobs=1, **params):
    own = {"rw": "randread", "bs": 4096} | ({} if file else DEFAULTS) | params
    steps = [
        replace(
            step,
            plan=replace(
                step.plan, key=step.id, params=own, files=[file] if file else [], whole_load=whole
            ),
            shape=replace(step.shape, in_flight=in_flight, jobs=jobs, targets=None if file else 1),
        )
        for step in subject(rates, test=file or "live").steps
    ]
    return subjects_of(SimpleNamespace(members=[], spec=SimpleNamespace(tests=[])), steps)[0]


def test_an_import_gates_a_like_load_and_the_differences_are_listed():
    old = runs(file="a.txt", ioengine="io_uring")
    assert compared(old, runs()).outcome == "pass"
    assert compared(old, runs([800, 805, 795])).outcome == "fail"
    listed = {each.what: (each.base, each.new) for each in load_differences([old], [runs()])}
    assert listed["ioengine"] == ("io_uring", "libaio")
    assert listed["direct"] == ("not shown", "true")


@pytest.mark.parametrize(
    ("imported", "live", "why"),
    [
        ({"whole": True}, {}, "direct was false, and is true"),
        ({"whole": True, "direct": True}, {"rate_iops": 9}, "rate_iops was unset, and is 9"),
        ({"bs": 8192}, {}, "bs was 8k, and is 4k"),
        ({}, {"in_flight": 32}, "in flight was 16, and is 32"),
        ({}, {"jobs": 2}, "job count was 1, and is 2"),
        ({"rw": "write"}, {"rw": "write", "fsync": 1}, "flushing was off, and is on"),
        ({"rw": "write", "fsync": 8}, {"rw": "write", "fsync": 1}, "each flush was 8, and is 1"),
    ],
)
def test_an_import_of_another_load_is_no_baseline(imported, live, why):
    step = compare_subjects([runs(file="a", **imported)], [runs(**live)], [], {})[0]
    assert (step.outcome, step.obstacle is not None) == ("inconclusive", True)
    assert why in step.detail
