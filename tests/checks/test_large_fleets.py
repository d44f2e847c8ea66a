import cProfile
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.checks import judge
from iofleet.checks.balance import _ratios
from iofleet.checks.waivers import Waivers
from tests.support.evidence import evidence


def calls_for_each_host(hosts):
    found = evidence(hosts=hosts, workers=2, drives=4, facts={"memory_bytes": None})
    with cProfile.Profile() as profile:
        judge(found, Waivers())
    return sum(each.callcount for each in profile.getstats()) / hosts


def test_the_work_of_judging_grows_no_faster_than_the_fleet():
    assert calls_for_each_host(60) < 1.05 * calls_for_each_host(20)


@given(st.lists(st.sampled_from([0.0, 0.0, 1.0, 2.5, 7.0, 1000.0]), min_size=2, max_size=9))
def test_each_peer_is_held_against_the_median_of_the_others_or_else_their_mean(values):
    wanted = {}
    for n, own in enumerate(values):
        others = values[:n] + values[n + 1 :]
        if usual := statistics.median(others) or statistics.fmean(others):
            wanted[str(n)] = own / usual
    assert _ratios({str(n): own for n, own in enumerate(values)}) == pytest.approx(wanted)
