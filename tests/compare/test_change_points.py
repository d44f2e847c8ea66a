import numpy as np
import pytest

from iofleet.compare.change_points import steps_in

SERIES = 300


def noisy(random, runs, spread, carry_over):
    noise = [random.normal(0, spread)]
    for fresh in random.normal(0, spread * np.sqrt(1 - carry_over**2), runs - 1):
        noise.append(carry_over * noise[-1] + fresh)
    return 1000 * np.exp(noise)


@pytest.mark.parametrize(
    ("runs", "spread", "carry_over"), [(30, 0.02, 0.5), (60, 0.02, 0.8), (60, 0.03, 0.5)]
)
def test_few_unchanged_series_are_marked_and_most_steps_of_a_tenth(runs, spread, carry_over):
    random, marked, found = np.random.default_rng(runs), 0, 0
    for _ in range(SERIES):
        values = noisy(random, runs, spread, carry_over)
        marked += bool(steps_in(values))
        at = random.integers(runs // 5, runs - runs // 5)
        values[at:] *= random.choice([0.9, 1.1])
        found += any(abs(step.index - at) <= 2 for step in steps_in(values))
    print(f"marked {marked}, found {found} of {SERIES}")
    assert marked <= 0.02 * SERIES
    assert found >= 0.9 * SERIES


def test_a_regression_and_its_fix_are_both_found_and_one_bad_night_is_not():
    values = noisy(np.random.default_rng(1), 40, 0.01, 0.5)
    values[5] *= 0.5
    assert steps_in(values) == []
    values[20:26] *= 0.8
    found = [(step.index, step.change_pct) for step in steps_in(values)]
    assert found == [(20, pytest.approx(-20, abs=2)), (26, pytest.approx(25, abs=3))]


def test_a_level_needs_three_runs_and_a_step_some_size():
    assert steps_in([100.0] * 9 + [50.0] * 2) == []
    assert [step.index for step in steps_in([100.0] * 9 + [50.0] * 3)] == [9]
    assert steps_in([100.0] * 9 + [98.0] * 9) == []
    assert steps_in([100.0] * 20) == steps_in([]) == []
