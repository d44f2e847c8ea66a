"""Each second's lag behind a set rate, against an exact simulation of fio."""

import numpy as np
import pytest

from iofleet.analysis.lag_series import lag_by_second
from iofleet.model.step import Window
from tests.support.queue_model import Disk, simulate


def lags(disk, **options):
    run, due_us = simulate(disk, 200, window=Window(2, 30), **options)
    return lag_by_second(run.intervals, run.stalls, range(40)), due_us.max() / 1e6


@pytest.mark.parametrize("poisson", [False, True])
def test_a_calm_load_is_never_behind_and_nothing_is_known_after_it(poisson):
    lag_s, _ = lags(Disk(), poisson=poisson)
    assert not lag_s[:30].any()
    assert np.isnan(lag_s[35:]).all()


@pytest.mark.parametrize(("at", "length_s"), [(10.1, 0.4), (10.5, 1.0), (10.3, 4.0)])
def test_a_stall_shows_at_its_length_and_at_its_time(at, length_s):
    lag_s, worst_s = lags(Disk(stalls=((at, length_s),)))
    assert np.nanmax(lag_s) == pytest.approx(worst_s, abs=0.15)
    assert np.nanargmax(lag_s) == pytest.approx(at + length_s, abs=1)
    assert not lag_s[:9].any()
    assert not lag_s[int(at + length_s) + 3 : 30].any()


def test_a_backlog_grows_while_the_disk_is_slow_and_shrinks_as_it_is_repaid():
    lag_s, _ = lags(Disk(iops=400, slowdowns=((10, 8, 100),)))
    assert lag_s[[13, 17, 19, 25]] == pytest.approx([2, 4, 3, 0], abs=0.3)
