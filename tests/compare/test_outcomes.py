"""The exit code, JUnit and the summary tell one story."""

from xml.etree import ElementTree

import pytest

from iofleet.compare.exit_codes import code_for, code_of, comparison_cases
from iofleet.model import wording
from iofleet.render import junit, markdown
from tests.support.evidence import judged

SIDE = {"id": "c", "name": "n", "status": "completed", "tags": {}}


def step(kind="measure", verdict="valid", status="completed", attempt=1):
    load = {"kind": kind, "test": "t", "repeat": 1, "params": {"rw": "read"}, "swept": []}
    ending = {"status": status, "verdict": verdict, "error": None, "checks": [], "rate": None}
    figures = dict.fromkeys(("total", "read", "write", "groups", "window_s"))
    return load | ending | figures | {"id": kind, "number": 1, "attempt": attempt}


def comparison(outcome, *loads):
    load = {"label": "t", "detail": "", "changes": [], "base_step_ids": [], "new_step_ids": []}
    steps = [load | {"outcome": each} for each in loads]
    sides = {"base": SIDE, "new": SIDE, "environment": []}
    return sides | {"outcome": outcome, "detail": "", "steps": steps}


def gate(outcome, *bounds, baseline=None, baseline_id=None):
    bound = {"step_id": "measure", "test": "t", "bound": "b", "metric": "iops", "measured": 1}
    held = [bound | {"outcome": each, "from_due": False} for each in bounds]
    baseline_id = "b" if baseline else baseline_id
    return {
        "outcome": outcome,
        "expectations": held,
        "baseline": baseline,
        "baseline_id": baseline_id,
    }


def code_by(xml):
    root = ElementTree.fromstring(xml)
    return 3 if int(root.get("errors")) else 1 if int(root.get("failures")) else 0


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize(
    ("found", "codes"),
    [
        ({}, (0, 0)),
        ({"status": "cancelled"}, (3, 3)),
        ({"steps": [step(verdict="suspect")]}, (0, 3)),
        ({"steps": [step("probe", "invalid"), step()]}, (3, 3)),
        ({"steps": [step("probe", "suspect"), step()]}, (0, 3)),
        ({"steps": [step("prepare", "invalid"), step()]}, (0, 0)),
        ({"steps": [step("probe", "invalid", "cancelled"), step("probe", attempt=2)]}, (0, 0)),
        ({"gate": gate("fail", "pass", "fail")}, (1, 1)),
        ({"gate": gate("inconclusive", "inconclusive", "fail")}, (3, 3)),
        ({"gate": gate("inconclusive", baseline_id="removed")}, (3, 3)),
        ({"gate": gate("inconclusive", baseline=comparison("inconclusive"))}, (3, 3)),
        ({"gate": gate("fail", baseline=comparison("fail", "fail", "inconclusive"))}, (1, 1)),
        (
            {"gate": gate("fail", "fail", baseline=comparison("inconclusive", "inconclusive"))},
            (1, 1),
        ),
    ],
)
def test_a_campaign_has_one_outcome(found, codes, strict):
    plain = {"refused": False, "error": None, "steps": [step()], "curves": [], "gate": None}
    campaign = SIDE | plain | {"exit_code": codes[0], "strict": strict} | found
    assert code_for(campaign, strict=strict) == codes[strict]
    assert code_by(junit.of_campaign(campaign)) == codes[strict]
    assert f"(exit code {codes[strict]})" in markdown.of_campaign(campaign)


@pytest.mark.parametrize(
    ("found", "code"),
    [
        (comparison("pass", "pass"), 0),
        (comparison("fail", "fail", "inconclusive"), 1),
        (comparison("inconclusive", "fail", "inconclusive"), 3),
        (comparison("inconclusive"), 3),
    ],
)
def test_a_comparison_has_one_outcome(found, code):
    assert code_of(comparison_cases(found)) == code_by(junit.of_comparison(found)) == code


def test_a_read_back_that_is_owed_is_given_as_the_reason():
    def reasons(summary):
        own = step() | {"checks": [vars(check) for check in summary.checks]}
        return [each["name"] for each in wording.findings([own]) if each["notable"]]

    plain, owed = judged(), judged(checksums=True)
    assert (plain.verdict, reasons(plain)) == ("valid", [])
    assert (owed.verdict, reasons(owed)) == ("suspect", ["integrity"])
