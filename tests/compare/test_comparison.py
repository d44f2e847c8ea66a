"""The gate's statistics, and which steps it will compare."""

import csv
import io
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

from iofleet.cli.outputs import Files
from iofleet.compare.loads import compare_subjects
from iofleet.compare.statistics import judge, noise_of
from iofleet.compare.subjects import Subject, subjects_of
from iofleet.errors import InputError
from iofleet.model.comparison import Comparison
from iofleet.model.figures import Figures, Measurement
from iofleet.model.plan import Shape, StepPlan
from iofleet.model.step import Step
from iofleet.model.summary import Attendance, Summary
from iofleet.render import junit, markdown, spreadsheet
from iofleet.specs.parser import Overrides, parse_spec
from iofleet.specs.tolerances import tolerance_of


def subject(iops, test="read", depth=16, p99=None, verdict="valid", waits=None, **setting):
    params = {"rw": "randread", "bs": 4096, "iodepth": depth}

    def step(number, rate):
        latency = {"mean": depth / rate * 1e6, "p50": 1.0, "p95": 2.0, "p99": p99, "p99.9": 9e9}
        due = waits and {name: own and own * waits for name, own in latency.items()}
        total = Measurement(Figures(1, rate, rate * 4096, latency, due_latency_us=due))
        summary = Summary(Attendance(1, 1, []), total, verdict=verdict)
        plan = StepPlan("", "measure", test, number, params)
        shape = Shape(1, 1, 1, depth, None)
        return Step(f"s{number}", number, 1, plan, "completed", None, 0, shape, summary=summary)

    steps = [step(number, rate) for number, rate in enumerate(iops, 1)]
    return Subject(test, test, params, False, steps, {"the worker count": "1"} | setting)


def compared(base, new, earlier=(), **tolerances):
    (step,) = compare_subjects([base], [new], [[each] for each in earlier], tolerances)
    return step


STEADY = [1000, 1005, 995]


def test_a_latency_with_waits_is_not_held_to_one_that_was_measured_without():
    assert compared(subject(STEADY), subject(STEADY, waits=1.001)).outcome == "pass"
    unlike = compared(subject(STEADY), subject(STEADY, waits=2))
    assert (unlike.outcome, "no like figure" in unlike.detail) == ("inconclusive", True)
    assert compared(subject(STEADY, waits=1), subject(STEADY, waits=2)).outcome == "fail"


def with_apart(runs, way, means_us, *, alone=False):
    """Each run gains flushes or trims of that latency."""

    def changed(step, mean_us):
        own = Figures(1, 1e6 / mean_us, None, {"mean": mean_us, "p50": 1.0, "p95": 2.0, "p99": 3.0})
        before = Measurement() if alone else step.summary.measurement
        return replace(
            step, summary=replace(step.summary, measurement=replace(before, **{way: own}))
        )

    return replace(runs, steps=list(map(changed, runs.steps, means_us)))


def test_slower_flushes_fail_though_the_writes_are_the_same():
    slow = [2 * each for each in STEADY]
    base, new = (with_apart(subject(STEADY), "flush", means) for means in (STEADY, slow))
    found = compared(base, new)
    assert (found.outcome, found.speed) == ("fail", "slower")
    assert found.speed_detail == "2.0 times the flush mean latency"
    assert compared(base, base).outcome == "pass"
    # A baseline from before flushes were a figure.
    assert compared(subject(STEADY), new).outcome == "pass"


def test_a_load_that_only_trims_is_compared_by_its_trims():
    slow = [2 * each for each in STEADY]
    base, new = (with_apart(subject(STEADY), "trim", m, alone=True) for m in (STEADY, slow))
    assert compared(base, base).outcome == "pass"
    assert compared(base, new).speed_detail == "50% fewer trim IOPS"


def test_a_run_after_a_hook_is_unlike_one_without():
    def after(hooks):
        steps = [replace(s, plan=replace(s.plan, before=hooks)) for s in subject([1000]).steps]
        campaign = SimpleNamespace(members=[], spec=SimpleNamespace(tests=[]))
        return subjects_of(campaign, steps)[0]

    assert "unlike" not in compared(after([]), after([])).detail
    assert "was empty, and is drop-caches" in compared(after([]), after(["drop-caches"])).detail


def runs(rng, count):
    """The means of 60 s runs: 2% of AR(1) noise each second, and 1% between runs."""
    noise = rng.normal(0, 0.02, count)
    total = np.zeros(count)
    for _ in range(60):
        noise = 0.8 * noise + rng.normal(0, 0.02 * (1 - 0.8**2) ** 0.5, count)
        total += noise
    return 1 + total / 60 + rng.normal(0, 0.01, count)


@pytest.mark.parametrize("trials", [40, pytest.param(400, marks=pytest.mark.long)])
@pytest.mark.parametrize("drop", [0, 0.1])
def test_seven_noisy_steps_pass_when_unchanged_and_fail_when_one_drops_a_tenth(drop, trials):
    rates = 1e4 * runs(np.random.default_rng(7), trials * 70).reshape(trials, 2, 7, 5)
    rates[:, 1, 3] *= 1 - drop
    outcomes = Counter()
    for sides in rates.tolist():
        base, new = ([subject(r, depth=n) for n, r in enumerate(side, 1)] for side in sides)
        found = [step.outcome for step in compare_subjects(base, new, [], {})]
        outcomes["fail" if "fail" in found else "pass" if set(found) == {"pass"} else "open"] += 1
        outcomes["named"] += found[3] == "fail" and found.count("fail") == 1
    print(drop, outcomes)
    if drop:
        assert outcomes["named"] >= 0.95 * trials
    else:
        assert outcomes["fail"] < 0.01 * trials
        assert outcomes["pass"] >= 0.9 * trials


def test_a_change_right_at_the_tolerance_seldom_fails_however_many_are_compared():
    pairs = runs(np.random.default_rng(3), 200 * 20 * 6).reshape(200, 20, 2, 3) * [[1], [0.95]]
    failed = sum(
        any(
            judge("iops", b, n, noise_of("iops", b, n, [], 5), 5, 20).outcome == "fail"
            for b, n in one
        )
        for one in pairs.tolist()
    )
    assert failed <= 0.08 * 200


@pytest.mark.parametrize(
    ("new", "outcome"),
    [
        ([1002, 998, 990], "pass"),
        ([1500, 1505, 1490], "pass"),
        ([850, 855, 845], "fail"),
        ([950, 960, 945], "inconclusive"),
        ([700, 1300, 1000], "inconclusive"),
    ],
)
def test_the_outcome_follows_the_interval(new, outcome):
    step = compared(subject(STEADY), subject(new))
    iops = step.changes[0]
    assert (step.outcome, iops.noise_from) == (outcome, "repeats")
    assert iops.interval_pct[0] < iops.change_pct < iops.interval_pct[1]


def test_single_runs_take_their_noise_from_earlier_campaigns_or_say_what_to_add():
    alone = compared(subject([1000]), subject([500]))
    assert (alone.outcome, alone.changes[0].interval_pct) == ("inconclusive", None)
    assert "--repeats 3" in alone.detail
    earlier = [subject([iops]) for iops in (1000, 1004, 993, 998)]
    assert compared(subject([1000]), subject([500]), earlier).outcome == "fail"
    same = compared(subject([1000]), subject([999]), earlier)
    assert (same.outcome, same.changes[0].noise_from) == ("pass", "history")
    unusable = [subject([1000], verdict="invalid"), subject([1000], depth=1), *earlier[:2]]
    assert compared(subject([1000]), subject([999]), unusable).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("history", "new", "outcome"),
    [
        ([1000, 1002, 999, 1001, 800], 801, "fail"),
        ([1001, 800, 801, 799, 802, 800], 801, "fail"),
        ([1000, 1002, 999, 800, 801, 1001, 1000], 999, "pass"),
        ([1000, 1002, 999, 800, 801, 1001, 1000, 802], 800, "fail"),
        ([1000, 1002, 999, 1500, 1501], 900, "fail"),
        ([1000, 800, 1150, 870, 1080], 800, "inconclusive"),
        ([1000, 1001, 800, 801, 1000, 999, 800, 801, 1002, 1000], 800, "inconclusive"),
    ],
)
def test_a_change_of_the_system_is_no_noise_but_constant_change_is(history, new, outcome):
    earlier = [subject([iops]) for iops in history]
    assert compared(subject([1000]), subject([new]), earlier).outcome == outcome


@pytest.mark.parametrize("spread", [0.01, 0.03, 0.1])
def test_noise_in_the_history_is_seldom_taken_for_a_change_of_the_system(spread):
    failed = 0
    for b, n, *earlier in np.random.default_rng(5).lognormal(0, spread, (1000, 7)).tolist():
        noise = noise_of("iops", [b], [n], earlier, 5)
        failed += judge("iops", [b], [0.95 * n], noise, 5, 1).outcome == "fail"
    assert failed <= 70


def test_a_tail_decides_only_once_it_is_named():
    base, new = subject(STEADY, p99=100), subject(STEADY, p99=200)
    assert compared(base, new).outcome == "pass"
    assert compared(base, new, p99=20).outcome == "fail"
    assert compared(base, subject(STEADY), p99=20).outcome == "inconclusive"
    assert [tolerance_of(m, {"all": 2}) for m in ("iops", "p50", "p99", "p99.99")] == [2, 2, 6, 20]


def test_invalid_and_unlike_steps_never_pass():
    base = subject(STEADY)
    assert compared(base, subject(STEADY, verdict="invalid")).obstacle == "invalid"
    assert compared(replace(base, steps=[]), base).obstacle == "invalid"
    wider = compared(base, subject(STEADY, **{"the worker count": "2"}))
    assert (wider.outcome, wider.obstacle) == ("inconclusive", "unlike")
    assert "the worker count was 1, and is 2" in wider.detail
    assert {change.outcome for change in wider.changes} == {"inconclusive"}
    deeper, lacking = compare_subjects([base], [subject(STEADY, depth=32)], [], {})
    assert (deeper.obstacle, lacking.obstacle) == ("unmatched", "unmatched")
    assert "iodepth was 16, and is 32" in deeper.detail
    assert compared(base, subject(STEADY, test="renamed")).outcome == "pass"


def test_a_baseline_makes_three_repeats_unless_the_spec_says_otherwise():
    def repeats(text, **flags):
        spec = f"{text}\ntests: [{{rw: read}}]".encode()
        return parse_spec(spec, "s", Overrides(**flags)).tests[0].repeats

    assert repeats("") == 1
    assert repeats("", baseline="main") == repeats("baseline: main") == 3
    assert repeats("repeats: 5", baseline="main") == repeats("baseline: a", repeats="5") == 5


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tolerance: 0.05", "write it like 5%"),
        ("tolerance: {ipos: 5%}", '"iops"'),
        ("tags: {a b: c}", "letters, digits"),
        ("baseline:", "has no value"),
    ],
)
def test_mistakes_are_named(line, words):
    with pytest.raises(InputError, match=words):
        parse_spec(f"{line}\ntests: [{{rw: read}}]".encode(), "s")


def test_names_stay_text_in_every_output():
    name = '=cmd|"<b>\x1b[x](y)'
    step = compared(subject(STEADY, test=name), subject([850, 855, 845], test=name))
    side = {"id": "1", "name": name, "status": "completed", "tags": {"commit": name}}
    found = {"outcome": "fail", "detail": "", "base": side, "new": side, "environment": []}
    found = Comparison(**found, steps=[step])
    root = ElementTree.fromstring(junit.of_comparison(found))
    assert (root.get("failures"), root.get("errors")) == ("1", "0")
    assert root.find(".//failure/..").get("name") == name.replace("\x1b", "\ufffd")
    row = next(csv.DictReader(io.StringIO(spreadsheet.of_comparison(found))))
    assert (row["test"], float(row["change_pct"])) == (f"'{name}", pytest.approx(-15, abs=0.1))
    assert r'| =cmd\|"\<b\> \[x\](y) | IOPS | 1,000 | 850 | -15.0% |' in markdown.of_comparison(
        found
    )


def imported(own, *lacking, percentiles_of="total"):
    def step(each):
        total = replace(each.summary.measurement.total, percentiles_of=percentiles_of)
        summary = replace(each.summary, measurement=Measurement(total))
        return replace(each, plan=replace(each.plan, files=["a.json"]), summary=summary)

    params = {name: value for name, value in own.params.items() if name not in lacking}
    return replace(own, params=params, steps=[step(each) for each in own.steps])


def test_an_import_that_does_not_show_its_load_never_passes():
    whole, vague = imported(subject(STEADY)), imported(subject(STEADY), "rw")
    assert compared(whole, whole).outcome == "pass"
    assert compared(vague, vague).obstacle == "unlike"


def test_percentiles_of_completion_are_not_held_to_those_of_total_latency():
    total = imported(subject(STEADY, p99=100))
    completion = imported(total, percentiles_of="completion")
    assert compared(total, completion).outcome == "pass"
    assert compared(total, completion, p99=20).outcome == "inconclusive"


@pytest.mark.parametrize(("iops", "outcome"), [(980, "pass"), (930, "inconclusive"), (850, "fail")])
def test_a_search_does_not_fail_for_where_it_happened_to_stop(iops, outcome):
    base, new = (replace(subject([rate] * 3), searched=True) for rate in (1000, iops))
    assert compared(base, new).outcome == outcome


def test_green_files_do_not_survive_a_refusal(tmp_path):
    paths = [tmp_path / name for name in ("j.xml", "s.md", "s.csv")]
    for path in paths:
        path.write_text("green")
    with Files(*paths).awaited():
        assert not any("green" in path.read_text() for path in paths)
    with pytest.raises(InputError), Files(*paths).awaited():
        raise InputError("no workers")
    assert ElementTree.parse(paths[0]).find(".//error").text == "no workers"
