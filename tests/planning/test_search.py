import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iofleet.model.plan import Level
from iofleet.planning.search_algorithm import (
    MAX_TRIALS,
    Bounds,
    Trial,
    answer,
    next_trial,
    trials_left,
)


@dataclass(frozen=True)
class System:
    """A closed loop: latency is the I/Os in flight over the IOPS that they give."""

    curve: Callable[[float], float]  # IOPS by I/Os in flight
    jobs: int = 1
    max_depth: int = 256

    def bounds(self, repeats=1):
        return Bounds(self.max_depth, self.jobs, repeats)

    def run(self, level):
        """IOPS and mean latency in seconds."""
        low, high = 0.0, level.depth * self.jobs
        # A rate limit keeps only as many I/Os in flight as that rate needs.
        if level.total_iops and level.total_iops < self.curve(high):
            for _ in range(30):
                middle = (low + high) / 2
                low, high = (
                    (middle, high) if self.curve(middle) < level.total_iops else (low, middle)
                )
        return self.curve(high), high / self.curve(high)

    def truth(self, limit_s):
        """The most IOPS within the limit over every depth, and fine steps of rate at each."""
        unlimited = [self.run(Level(depth)) for depth in range(1, self.max_depth + 1)]
        most = max((iops for iops, latency_s in unlimited if latency_s <= limit_s), default=0)
        top, depth = max((iops, depth) for depth, (iops, _) in enumerate(unlimited, 1))
        rate = max(most, self.jobs)
        while (rate := rate * 1.002) < top:
            iops, latency_s = self.run(Level(depth, math.ceil(rate)))
            if latency_s > limit_s:
                break
            most = max(most, iops)
        return most


def saturating(n):
    return n / (100e-6 + n / 200_000)


def sharp_knee(n):
    return min(n / 100e-6, 230_000)


def gradual_collapse(n):
    return 10_000 * n / (1 + 0.01 * n + 0.0005 * n * n)


def cliff(n):
    return saturating(n) if n <= 45 else 9_000


def measured(thousands):
    """IOPS measured on NVMe drives, with straight lines between them."""
    in_flight = [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048]
    xs, ys = np.array(in_flight, float), np.array([0, *map(float, thousands.split())]) * 1000
    return System(lambda n: float(np.interp(n, xs, ys)), max_depth=2048)


SYSTEMS = {
    "saturating": System(saturating),
    "sharp knee": System(sharp_knee),
    "gradual collapse": System(gradual_collapse),
    "cliff": System(cliff),
    "coarse depth": System(lambda n: n / (100e-6 + n / 20e6), jobs=800, max_depth=64),
    "raw read": measured("8.4 15.9 35 68 137 258 526 944 1762 2382 2777 3427 3890 4327 4598"),
    "raw write": measured("61 125 242 453 847 1301 1468 1656 1954 2034 2020 2114 2209 2265 2250"),
    "raid read": measured("8.1 16.2 33 68 131 258 517 955 1713 1815 1857 1475 1456 1452 1443"),
    "xfs write": measured("76 145 272 502 897 1363 1152 1149 168 33 34 28 28 29 28"),
}
LIMITS_S = [us / 1e6 for us in (20, 50, 105, 130, 160, 200, 270, 400, 700, 1500, 5000, 1e6)]


def search(measure, bounds):
    trials = []
    while upcoming := next_trial(trials, bounds):
        level, full = upcoming
        assert 1 <= level.depth <= bounds.max_depth
        assert level.total_iops is None or level.total_iops >= bounds.min_total_iops
        assert trials_left(trials, bounds)[full] >= 1
        trials.append(Trial(level, full, *measure(level, full)))
        assert sum(not t.full or t.strain > 1 for t in trials) <= MAX_TRIALS
        assert len(trials) <= MAX_TRIALS * (bounds.repeats + 1)
    assert trials_left(trials, bounds) == (0, 0)
    if found := answer(trials, bounds):
        confirmations = [t.strain <= 1 for t in trials if t.full and t.level == found]
        assert confirmations == [True] * bounds.repeats
    return found, trials


def meter(system, limit_s, seed=0, iops_noise=0.0, latency_noise=0.0):
    rng = random.Random(seed)

    def measure(level, full):
        iops, latency_s = system.run(level)
        return iops * rng.gauss(1, iops_noise), latency_s / limit_s * rng.gauss(1, latency_noise)

    return measure


def shortfall(system, found, truth):
    return 1 - system.run(found)[0] / truth if found else 1.0


@pytest.mark.parametrize("limit_s", LIMITS_S)
@pytest.mark.parametrize("name", SYSTEMS)
def test_comes_within_five_percent_or_reports_that_there_is_none(name, limit_s):
    system = SYSTEMS[name]
    found, trials = search(meter(system, limit_s), system.bounds())
    if truth := system.truth(limit_s):
        assert abs(shortfall(system, found, truth)) <= 0.05
    else:
        assert found is None
    assert len(trials) <= 30


@pytest.mark.parametrize(
    ("name", "limit_s"),
    [("saturating", 700e-6), ("gradual collapse", 5e-3), ("cliff", 1e-3), ("xfs write", 1e-3)],
)
def test_noise_rarely_costs_more_than_five_percent(name, limit_s):
    system = SYSTEMS[name]
    truth = system.truth(limit_s)
    runs = (search(meter(system, limit_s, s, 0.01, 0.03), system.bounds()) for s in range(200))
    errors = sorted(shortfall(system, found, truth) for found, _ in runs)
    assert errors[-10] <= 0.05
    assert errors[-1] <= 0.08


def test_noise_in_latency_carries_over_where_iops_rise_as_fast_as_latency():
    system = SYSTEMS["coarse depth"]
    truth = system.truth(200e-6)
    runs = (search(meter(system, 200e-6, s, 0.02, 0.05), system.bounds()) for s in range(200))
    errors = [abs(shortfall(system, found, truth)) for found, _ in runs]
    assert fmean(errors) <= 0.05
    assert max(errors) <= 0.2


@pytest.mark.parametrize("repeats", [1, 3, 5])
def test_a_capped_disk_is_bracketed_and_confirmed_in_ten_trials(repeats):
    rng = random.Random(repeats)

    def measure(level, full):
        return rng.choice([1980, 2020, rng.uniform(1980, 2020)]), level.depth / 2000 / 5e-3

    for _ in range(200):
        found, trials = search(measure, Bounds(256, 1, repeats))
        assert [t.level for t in trials if not t.full] == [Level(d) for d in (1, 2, 4, 8, 16)]
        assert len(trials) <= 10
        assert found.depth <= 8


def test_equal_iops_go_to_the_level_with_more_margin():
    found, _ = search(lambda level, _: (2000 + level.depth, level.depth / 10), Bounds(64, 1, 1))
    assert found == Level(1)


def test_a_rate_limit_is_the_answer_when_depth_one_misses():
    def measure(level, full):
        return (level.total_iops, 0.2) if (level.total_iops or 2000) < 1900 else (2000, 99)

    found, _ = search(measure, Bounds(64, 1, 1))
    assert 1900 * 0.95 <= found.total_iops < 1900


@pytest.mark.parametrize(("min_total_iops", "lightest"), [(1, 100), (700, 700), (20_000, None)])
def test_none_is_reported_only_after_a_light_load(min_total_iops, lightest):
    bounds = Bounds(64, min_total_iops, 1)
    found, trials = search(lambda level, _: (level.total_iops or 10_000, 3), bounds)
    assert found is None
    assert trials[-1].level == Level(1, lightest)


def test_a_device_that_completes_nothing_has_no_answer():
    assert search(lambda *_: (0, math.inf), Bounds(64, 1, 1))[0] is None


def test_a_system_that_is_always_within_the_limit_is_driven_to_the_greatest_depth():
    assert search(lambda level, _: (1000 * level.depth, 0.1), Bounds(100, 1, 1))[0] == Level(100)


def test_a_near_miss_does_not_end_the_doubling():
    def measure(level, full):
        return 1000 * level.depth, 1.05 if level.depth == 2 else 0.9

    assert search(measure, Bounds(64, 1, 1))[0] == Level(64)


def test_a_miss_in_the_last_repeat_rules_the_level_out():
    strains = iter([0.5, 0.5, 1.01])

    def measure(level, full):
        return 2000, next(strains, 0.5) if full else level.depth / 10

    assert search(measure, Bounds(64, 2000, 3))[0] == Level(2)


def test_a_full_trial_within_the_limit_overrides_a_probe_that_missed():
    trials = [Trial(Level(1), False, 2000, 1.05), Trial(Level(1), True, 2000, 0.95)]
    assert answer(trials, Bounds(1, 1, 1)) == Level(1)
    assert answer(trials, Bounds(1, 1, 2)) is None


@pytest.mark.parametrize("flattery", [1.1, 1.5, 3])
@pytest.mark.parametrize("name", ["saturating", "coarse depth", "raw read"])
def test_full_trials_decide_when_probes_flatter_the_device(name, flattery):
    system = SYSTEMS[name]
    short, long = meter(system, 200e-6 * flattery), meter(system, 200e-6)
    found, _ = search(lambda level, full: (long if full else short)(level, full), system.bounds(3))
    assert 0 <= shortfall(system, found, system.truth(200e-6)) + 0.002 <= 0.05


def test_iops_that_do_not_last_lose_to_iops_that_do():
    system = SYSTEMS["saturating"]
    steady = meter(system, 1)

    def measure(level, full):
        iops, strain = steady(level, full)
        return iops / (3 if full and level.depth > 64 else 1), strain

    found, _ = search(measure, system.bounds())
    assert found.depth <= 64
    assert shortfall(system, found, replace(system, max_depth=64).truth(1)) <= 0.05


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.builds(Bounds, st.integers(1, 65_536), st.integers(1, 10_000), st.integers(1, 4)),
    st.lists(
        st.tuples(st.floats(0, 1e9), st.floats(0, 1.3) | st.floats(0, 1e9) | st.just(math.inf)),
        min_size=1,
        max_size=80,
    ),
)
def test_ends_within_its_bound_whatever_is_measured(bounds, measurements):
    endless = iter(measurements * MAX_TRIALS * 6)
    search(lambda *_: next(endless), bounds)
