"""Bounds, repeats and baselines for the figures of faults."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from iofleet.analysis.expectations import at_least, measured, meets
from iofleet.analysis.repeats import pooled_faults
from iofleet.compare.fault_times import time_change
from iofleet.compare.loads import compare_subjects
from iofleet.errors import InputError
from iofleet.model.comparison import Comparison, Side
from iofleet.model.spec import Fault
from iofleet.model.summary import Attendance, Impact, Summary
from iofleet.render import faults as fault_words
from iofleet.render import junit, markdown, spreadsheet
from iofleet.specs.bounds import parse_expectations
from iofleet.specs.tolerances import tolerances_from_flags
from iofleet_agent.contract.yaml_reader import read_document
from tests.compare.test_comparison import compared, subject
from tests.support.models import spec


def impact(**figures):
    return Impact("stop", 10, host="h1", **figures)


def summary(*events, **more):
    return Summary(Attendance(1, 1, []), events=list(events), **more)


def bound(text):
    return parse_expectations(read_document(text.encode(), "s"), faults=True)[0]


NEVER = {"recovery_s": None, "disturbed_s": [(0, 40)]}


@pytest.mark.parametrize(
    ("text", "faults", "met"),
    [
        ("recovery: <= 30s", [{"recovery_s": 0}, {"recovery_s": 30}], True),
        ("recovery: <= 30s", [{"recovery_s": 31}, {"recovery_s": 3}], False),
        ("recovery: <= 30s", [{"recovery_s": 3}, NEVER], False),
        ("recovery: <= 60s", [{"recovery_s": 3}, NEVER], None),
        ("recovery: '>= 5s'", [NEVER], None),
        ("recovery: <= 30s", [{"recovery_s": 31}, {}], False),
        ("recovery: <= 30s", [], None),
        ("recovery: <= 30s", [{"recovery_s": 5, "lost_workers": ["vm"]}], None),
        ("recovery: <= 30s", [{"recovery_s": 31, "lost_workers": ["vm"]}], False),
        ("healed: <= 60s", [{"healed_s": 59}], True),
        ("healed: <= 60s", [{"unhealed_s": 300}], False),
        ("healed: <= 60s", [{}], None),
        ("errors: <= 0", [{"errors": 0}], True),
        ("errors: <= 0", [{"errors": 0}, {"errors": 2}], False),
        ("dip: <= 50%", [{"dip_pct": 49.0}], True),
        ("dip: <= 50%", [{"dip_pct": 51.0}], False),
        ("dip: <= 100%", [{}], None),
    ],
)
def test_a_bound_holds_the_worst_fault_and_null_never_passes(text, faults, met):
    posted = Impact("a note", 5, dip_pct=100, recovery_s=99)
    assert meets(summary(posted, *(impact(**each) for each in faults)), bound(text)) is met


def test_errors_from_before_the_fault_count_and_an_open_time_has_its_least():
    assert meets(summary(impact(errors=0), errors=4), bound("errors: <= 0")) is False
    never, limit = summary(impact(**NEVER)), bound("recovery: <= 30s")
    assert (measured(never, limit), at_least(never, limit)) == (None, 40)


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("rw: read, expect: {recovery: <= 5s}", "give the test faults"),
        ("rw: read, expect: {dip: <= 0.5}", "write it like 50%"),
        ("rw: read, expect: {read.errors: <= 0}", "of the whole load"),
        ("groups: {a: {rw: read, expect: {healed: <= 5s}}}", "of the whole load"),
        ("rw: read, latency_limit: {recovery: 5s}", "no latency limit"),
    ],
)
def test_mistakes_are_named(test, words):
    with pytest.raises(InputError, match=words):
        spec(f"tests: [{{{test}}}]")


def test_repeats_give_intervals_unless_one_lacks_the_figure():
    runs = [
        summary(impact(recovery_s=s, dip_pct=dip, longest_pause_s=pause_s, healed_s=healed_s))
        for s, dip, pause_s, healed_s in ((4, 100, 3, 20), (5, 100, None, None), (6, 90, 3, 20))
    ]
    (pooled,) = pooled_faults(runs)
    assert (pooled.recovery_s, pooled.longest_pause_s, pooled.healed_s) == (5, 2, None)
    assert pooled.ci95["recovery_s"] == pytest.approx((2.516, 7.484), abs=0.001)
    assert (pooled.ci95["dip_pct"][1], pooled.ci95["healed_s"]) == (100, None)


def recovering(times_s, figure="recovery_s", **more):
    """None stands for a run that had not recovered after 40 s."""
    plain = subject([1000] * len(times_s))
    steps = [
        replace(
            step,
            plan=replace(step.plan, faults=[Fault("stop", 10, 5, "h1")]),
            summary=replace(step.summary, events=[impact(**NEVER | {figure: s} | more)]),
        )
        for step, s in zip(plain.steps, times_s, strict=True)
    ]
    return replace(plain, steps=steps)


@pytest.mark.parametrize(
    ("base", "new", "outcome"),
    [
        ([0, 0, 0], [0, 0, 0], "pass"),
        ([0, 0, 0], [4, 5, 4], "fail"),
        ([4, 5, 4], [0, 0, 0], "pass"),
        ([2, 2, 2], [2, 3, 2], "pass"),
        ([10, 11, 10], [11, 12, 11], "pass"),
        ([10, 11, 10], [16, 15, 16], "fail"),
        ([10, 11, 10], [8, 20, 12], "inconclusive"),
        ([10, 11, 10], [None, None, None], "fail"),
        ([41, 41, 41], [None, None, None], "inconclusive"),
        ([10, None, 10], [10, 10, 10], "inconclusive"),
    ],
)
def test_recovery_is_held_to_a_baseline_in_seconds(base, new, outcome):
    assert compared(recovering(base), recovering(new), recovery=20).outcome == outcome


def test_a_time_decides_only_if_named_and_then_must_be_there():
    base, new = recovering([1, 1, 1]), recovering([9, 9, 9])
    assert compared(base, new).outcome == "pass"
    assert "no like figure for time to heal" in compared(base, base, healed=20).detail
    plain = subject([1000] * 3, depth=1)
    assert compared(plain, plain, recovery=20).outcome == "inconclusive"
    both = compare_subjects([plain, base], [plain, new], [], {"recovery": 20})
    assert [step.outcome for step in both] == ["pass", "fail"]


def test_an_unseen_pause_counts_as_none_and_history_shows_the_noise():
    unseen, long = (recovering([s] * 3, "longest_pause_s") for s in (None, 2.0))
    assert compared(unseen, unseen, longest_pause=20).outcome == "pass"
    assert compared(unseen, long, longest_pause=20).outcome == "fail"
    earlier = [recovering([s]) for s in (5, 6, 5, 5, 6)]
    assert compared(recovering([5]), recovering([12]), earlier, recovery=20).outcome == "fail"
    assert compared(recovering([5]), recovering([12]), recovery=20).outcome == "inconclusive"


def test_an_unchanged_recovery_does_not_fail_and_a_doubled_one_does():
    rng = np.random.default_rng(3)

    def outcomes(new_s):
        sides = ([np.ceil(rng.normal(s, 0.7, 3)).tolist() for s in (8, new_s)] for _ in range(100))
        return [compared(*map(recovering, each), recovery=20).outcome for each in sides]

    same = outcomes(8)
    assert "fail" not in same
    assert same.count("pass") >= 90
    assert set(outcomes(16)) == {"fail"}


def test_every_output_gives_the_change_in_seconds():
    tolerances = tolerances_from_flags(["recovery=20%"])
    step = compared(recovering([10, 10, 10]), recovering([16, 16, 16]), **tolerances)
    side = Side(id="a", name="n", status="completed", tags={})
    whole = Comparison(outcome="fail", detail="", base=side, new=side, steps=[step], environment=[])
    assert "recovery +6.0 s (+5.2 s to +6.5 s, tolerance 3.0 s)" in junit.of_comparison(whole)
    assert "| recovery | 10 s | 16 s | +6.0 s |" in markdown.of_comparison(whole)
    rows = csv.DictReader(io.StringIO(spreadsheet.of_comparison(whole)))
    row = next(row for row in rows if row["metric"] == "recovery")
    assert (row["change_s"], row["tolerance_s"], row["outcome"]) == ("6.0", "3.0", "fail")


def test_a_time_of_the_survivors_says_so_and_is_held_only_to_its_like():
    whole, halved = recovering([5, 5, 5]), recovering([5, 5, 5], lost_workers=["vm"])
    assert time_change("recovery", whole, halved, [], 20, 1) is None
    assert time_change("recovery", halved, halved, [], 20, 1).outcome == "pass"
    lossy = summary(impact(recovery_s=5, lost_workers=["vm"]), longest_pause_s=1)
    assert meets(lossy, bound("longest_pause: <= 5s")) is None
    assert fault_words.cells(lossy.faults[0])[2].endswith("without 1 lost worker")
    assert pooled_faults([lossy, summary(impact(recovery_s=5))])[0].lost_workers == 1
