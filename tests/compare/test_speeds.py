"""Faster and slower are said only where the runs support it."""

from collections import Counter

import numpy as np
import pytest

from iofleet.compare.loads import compare_subjects
from iofleet.model.comparison import Comparison, Side
from iofleet.model.summary import Check
from iofleet.render import findings, speeds
from tests.compare.test_comparison import STEADY, compared, runs, subject


def conclusion(*steps):
    base, new = (Side(id=name, name=name, status="completed", tags={}) for name in "AB")
    whole = Comparison(outcome="pass", detail="", base=base, new=new, steps=steps, environment=[])
    return speeds.conclusion(whole)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (subject([1300, 1305, 1295]), "B is faster than A: 30% more IOPS."),
        (subject([3000, 3015, 2985]), "B is faster than A: 3.0 times the IOPS."),
        (subject([1990, 1995, 1985]), "B is faster than A: 2.0 times the IOPS."),
        (subject([970, 975, 965]), "B is slower than A: 3.0% fewer IOPS."),
        (subject([1002, 998, 1001]), "B is about as fast as A: within 5%."),
        (subject([900, 1700, 1200]), "B is not proven faster or slower than A: it measured 22%"),
        (subject([2000] * 3, verdict="invalid"), "B can't be compared with A. In the new campaign"),
        (
            subject([1300] * 3, verdict="suspect"),
            "more IOPS. Some of the runs behind this are susp",
        ),
        (subject([2000] * 3, depth=1), "can't be"),
    ],
)
def test_the_words_follow_the_evidence(new, words):
    assert words in conclusion(*compare_subjects([subject(STEADY)], [new], [], {}))


def test_single_runs_prove_nothing_however_far_apart():
    step = compared(subject([1000]), subject([1900]))
    assert step.speed == "unclear"
    assert "single runs can't tell that from chance" in conclusion(step)


def test_at_a_set_rate_the_latency_tells():
    step = compared(subject(STEADY, waits=2), subject(STEADY, waits=1))
    assert (step.speed, step.speed_detail) == ("faster", "50% lower mean latency from when due")
    assert compared(subject(STEADY, waits=1), subject([1200] * 3, waits=2)).speed == "mixed"


def test_several_loads_are_counted_and_an_invalid_one_is_never_among_the_faster():
    base = [subject(STEADY, depth=n) for n in range(1, 5)]
    new = [subject([iops] * 3, depth=n) for n, iops in enumerate((1500, 1200, 800), 1)]
    new.append(subject([9000] * 3, depth=4, verdict="invalid"))
    assert conclusion(*compare_subjects(base, new, [], {})) == (
        "B, against A: faster in 2 of 4 loads (from 20% more IOPS to 50% more IOPS); "
        "slower in 1 of 4 loads (20% fewer IOPS); not compared in 1."
    )


def test_an_unchanged_system_is_seldom_called_faster_or_slower_in_any_of_seven_loads():
    rates = 1e4 * runs(np.random.default_rng(5), 150 * 42).reshape(150, 2, 7, 3)
    claims = Counter()
    for sides in rates.tolist():
        base, new = ([subject(r, depth=n) for n, r in enumerate(side, 1)] for side in sides)
        found = {step.speed for step in compare_subjects(base, new, [], {})}
        claims[bool(found & {"faster", "slower"})] += 1
    assert claims[True] <= 0.08 * 150


def test_the_likeliest_cause_is_the_first_finding():
    expected = [
        Check("complete", "fail", ""),
        Check("back_end", "warn", ""),
        Check("prefilled", "fail", ""),
        Check("rate", "warn", ""),
        Check("steady", "warn", ""),
        Check("reached_drives", "skipped", ""),
        Check("active_set", "warn", "", waived="known"),
        Check("balance", "pass", ""),
        Check("back_end", "skipped", ""),
    ]
    assert findings.ordered(reversed(expected)) == expected
