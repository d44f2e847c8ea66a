import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.checks.balance import _ratios


@given(st.lists(st.sampled_from([0.0, 0.0, 1.0, 2.5, 7.0, 1000.0]), min_size=2, max_size=9))
def test_each_peer_is_held_against_the_median_of_the_others_or_else_their_mean(values):
    wanted = {}
    for n, own in enumerate(values):
        others = values[:n] + values[n + 1 :]
        if usual := statistics.median(others) or statistics.fmean(others):
            wanted[str(n)] = own / usual
    assert _ratios({str(n): own for n, own in enumerate(values)}) == pytest.approx(wanted)
