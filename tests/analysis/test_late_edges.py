"""Samples are timed as they arrive, so a late one at the window's edge could skew a rate."""

from dataclasses import replace

import pytest

from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.demand import Demand
from iofleet.analysis.stalls import stalls_of
from iofleet.model.step import Window
from tests.support.models import interval, member, worker_run

IOPS, LATE_S, WINDOW = 1000, 0.16, Window(1.5, 5.5)
# The counted samples are 2 to 5.
BEFORE, INSIDE, LAST = 1, 3, 5


def measured(late, counts=(IOPS, IOPS), demand=None, *, for_good=False, stub_s=1, window=WINDOW):
    """Sample `late` arrives late, and it and the next have those `counts`."""
    ends = [n + 1 + LATE_S * (n == late or (for_good and n > late)) for n in range(7)]
    ends[-1] -= 1 - stub_s
    ios = {late: counts[0], late + 1: counts[1]}
    rows = [
        interval(start_at, end_at, ios.get(n, IOPS), own_s=1 if n < 6 else stub_s)
        for n, (start_at, end_at) in enumerate(zip([ends[0] - 1, *ends], ends, strict=False))
    ]
    run = worker_run(member(1), rows)
    run = replace(run, stalls=stalls_of(run.intervals, run.intervals, demand or Demand(), []))
    (worker,) = conclude_load([run], window, cancelled=False).breakdown.workers
    assert worker.total.iops * worker.counted_s == pytest.approx(worker.total.ios)
    return worker.total.iops


@pytest.mark.parametrize("late", [BEFORE, INSIDE, LAST])
@pytest.mark.parametrize("demand", [Demand(), Demand(iops=IOPS)])
def test_a_sample_that_was_slow_to_arrive_changes_no_rate(late, demand):
    assert measured(late, demand=demand) == pytest.approx(IOPS)


@pytest.mark.parametrize("length_s", [0.5, 3.5])
def test_nor_does_the_very_first_when_there_is_no_warm_up(length_s):
    assert measured(0, window=Window(LATE_S / 2, length_s)) == pytest.approx(IOPS)


def test_the_short_sample_that_the_stop_ends_is_evidence_enough():
    assert measured(LAST, (IOPS, 250), stub_s=0.25) == pytest.approx(IOPS)


@pytest.mark.parametrize("late", [BEFORE, LAST])
def test_counts_that_were_taken_late_keep_their_time_of_arrival(late):
    assert measured(late, (1160, 840)) == pytest.approx(IOPS)


def test_stalled_time_stays_in_the_denominator():
    stalled = pytest.approx(4 * IOPS / (4 + LATE_S))
    assert measured(LAST, (IOPS, 840)) == stalled
    # A guest that is paused takes fio's clock with it.
    assert measured(LAST, for_good=True) == stalled
    # A stall in a flush that fio doesn't time can't be ruled out.
    assert measured(LAST, demand=Demand(flushes=True)) == stalled
