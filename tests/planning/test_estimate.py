"""A dry run's time includes all that the campaign does."""

import pytest

from iofleet.model.pace import Pace, Pass
from iofleet.planning.preview import Admitted, preview_of
from iofleet.render.phrases import time_range
from tests.support.models import GIB, member, spec, target

LOAD = "allow_writes: true\nwarmup: 10s\nduration: 20s\ntests: [{name: t, rw: randwrite, %s}]"
OURS = frozenset({("h1", "/dev/x")})


def preview(*passes, workers=1, options="bs: 4k", between_s=None, opening_s=0, **facts):
    fleet = [
        member(n, f"h{n}", [target(**{"filled": False} | facts)]) for n in range(1, workers + 1)
    ]
    pace = Pace(list(passes), between_s, opening_s)
    return preview_of(Admitted(spec(LOAD % options), fleet, [], pace))


def test_a_first_fill_gives_a_range_and_states_its_assumption():
    found = preview()
    assert found.range_s == pytest.approx((36 + GIB / 1e9, 36 + GIB / 20e6))
    assert time_range(found.range_s) == "37 s to 1 min 30 s"
    assert "20.0 MB/s to 1.00 GB/s is assumed" in found.time_basis[0]


def test_an_earlier_fill_of_the_same_targets_outranks_a_newer_one_of_others():
    other = Pass("fill", 5, [GIB], frozenset({("h1", "/dev/y")}))
    found = preview(other, Pass("fill", 50, [GIB // 2], OURS), between_s=7)
    assert found.range_s == (140, 140)
    assert time_range(found.range_s) == "about 2 min 20 s"
    assert "10.7 MB/s on these targets" in found.time_basis[0]
    assert "other targets" in preview(other).time_basis[0]


def test_the_inspection_and_the_checks_around_a_fill_count():
    found = preview(Pass("fill", 50, [GIB], OURS, around_s=11), opening_s=5)
    assert found.steps[0].range_s == (61, 61)
    assert (found.range_s, found.estimated_s) == ((99, 99), 99)


def test_more_workers_may_share_one_limit_or_have_their_own():
    assert preview(Pass("fill", 100, [GIB], OURS), workers=4).steps[0].range_s == (103, 403)


def test_a_tiny_fill_says_nothing_of_a_large_one():
    assert preview(Pass("fill", 0.01, [2**20], OURS)).range_s == preview().range_s


def test_scans_and_read_backs_count():
    passes = [
        Pass(action, s, [GIB], OURS) for action, s in (("scan", 9), ("fill", 30), ("verify", 7))
    ]
    found = preview(*passes, options="verify: true", needs_scan=True)
    times = [(step.action, step.range_s[0]) for step in found.steps]
    assert times == [("scan", 12), ("fill", 33), ("load", 33), ("verify", 10)]
    assert found.estimated_s == pytest.approx(88)


def test_what_cannot_be_reckoned_is_said():
    assert "leaves out a fill" in preview(size_bytes=None).time_basis[0]


def test_a_launch_is_not_refused_because_the_estimate_has_moved():
    assert preview().digest == preview(Pass("fill", 50, [GIB], OURS), between_s=9).digest
    assert preview().digest != preview(options="bs: 8k").digest
