import random
from itertools import pairwise

import pytest

from iofleet_agent.clock import SLEW, Offset, SlewedClock, better, measure


def test_the_quickest_round_trip_gives_the_offset():
    steady = iter([0, 4, 4, 4.2, 5, 7, 7, 8])
    answers = iter([1003.9, 1004.1, 1005.1, 1007.9])
    offset = measure(lambda: next(answers), lambda: next(steady))
    assert (offset.offset_s, offset.error_s) == pytest.approx((1000, 0.1))


@pytest.mark.parametrize(
    ("new", "replaces"),
    [
        pytest.param(Offset(1000.001, 0.002, 30), True, id="as quick"),
        pytest.param(Offset(1000.2, 0.3, 30), False, id="slow"),
        pytest.param(Offset(1000.2, 0.3, 7200), True, id="slow, but the old has drifted"),
        pytest.param(Offset(1060, 0.3, 30), True, id="slow, but the other clock was stepped"),
    ],
)
def test_a_new_offset_replaces_the_old_only_if_it_knows_better(new, replaces):
    assert (better(Offset(1000, 0.001, 0), new) is new) == replaces


class Drifting:
    """An orchestrator whose clock gains `ppm`, behind a network that takes up to 5 ms each way."""

    def __init__(self, ppm):
        self.ppm, self.steady_s, self.set_by_s = ppm, 0.0, 0.0
        self.chance = random.Random(ppm)
        self.offset = measure(self.ask, lambda: self.steady_s)
        self.clock = SlewedClock(lambda: self.offset, lambda: self.steady_s)

    def true_at(self):
        return 1e9 + self.set_by_s + self.steady_s * (1 + self.ppm / 1e6)

    def ask(self):
        self.steady_s += self.chance.uniform(0, 0.005)
        answer_at = self.true_at()
        self.steady_s += self.chance.uniform(0, 0.005)
        return answer_at

    def readings(self, seconds):
        """For each second: the steady time, the clock's, and the true one."""
        for second in range(seconds):
            if second % 30 == 0:
                self.offset = better(self.offset, measure(self.ask, lambda: self.steady_s))
            self.steady_s += 1
            yield self.steady_s, self.clock.now(), self.true_at()


def keeps_pace(readings):
    rates = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(readings)]
    return max(abs(rate - 1) for rate in rates) < 1.01 * SLEW


@pytest.mark.parametrize("ppm", [50, -50, 200, -200])
def test_ten_hours_of_drift_leave_the_clock_within_milliseconds(ppm):
    readings = list(Drifting(ppm).readings(36_000))
    assert max(abs(told_at - true_at) for _, told_at, true_at in readings) < 0.02
    assert keeps_pace(readings)


@pytest.mark.parametrize(("set_by_s", "ahead_s"), [(600, 0), (-600, 600)])
def test_a_clock_that_was_set_is_followed_only_when_asked_and_only_forwards(set_by_s, ahead_s):
    world = Drifting(0)
    before = list(world.readings(5))
    world.set_by_s = set_by_s
    assert keeps_pace([*before, *world.readings(60)])
    world.clock.catch_up()
    assert world.clock.now() - world.true_at() == pytest.approx(ahead_s, abs=0.1)
