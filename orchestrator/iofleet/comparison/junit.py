"""A result or a comparison as JUnit XML: a test case for each step, bound and compared load."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from iofleet import wording
from iofleet.comparison import phrases

Document = Mapping[str, Any]
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# No answer is an error, and never a skip: a pipeline would show that as green.
_ELEMENTS = {"fail": "failure", "inconclusive": "error"}


@dataclass(frozen=True)
class _Case:
    kind: str
    name: str
    outcome: str
    message: str
    seconds: float = 0.0


def of_campaign(campaign: Document) -> str:
    gate = campaign["gate"] or {"expectations": [], "baseline_id": None, "baseline": None}
    status = campaign["error"] or f"The campaign is {campaign['status']}."
    cases = [_Case("campaign", "completed", _passed(campaign["status"] == "completed"), status)]
    cases += _steps(campaign)
    names = {step["id"]: phrases.step_label(step) for step in campaign["steps"]}
    for each in gate["expectations"]:
        name = f"{names[each['step_id']]}: {each['bound']}"
        cases.append(_Case("expect", name, each["outcome"], phrases.expectation(each)))
    if gate["baseline"]:
        cases += _loads(gate["baseline"])
    elif gate["baseline_id"]:
        cases.append(_Case("baseline", "compared", "inconclusive", "There was no comparison."))
    return _suite(campaign, cases)


def of_comparison(comparison: Document) -> str:
    sides = (comparison["base"], comparison["new"])
    completed = _passed(all(side["status"] == "completed" for side in sides))
    first = _Case("campaign", "completed", completed, comparison["detail"])
    return _suite(comparison["new"], [first, *_loads(comparison)])


def of_no_result(why: str) -> str:
    nothing = {"name": "iofleet", "id": "", "tags": {}}
    return _suite(nothing, [_Case("campaign", "completed", "inconclusive", why)])


def _passed(sound: bool) -> str:
    return "pass" if sound else "inconclusive"


def _steps(campaign: Document) -> Iterator[_Case]:
    # `run --strict` adds that key.
    distrusted = ("invalid", "suspect") if campaign.get("strict") else ("invalid",)
    for step in phrases.last_attempts(campaign["steps"]):
        faults = [c["detail"] for c in step["checks"] if c["outcome"] == "fail" and not c["waived"]]
        total = step["total"] or {}
        figures = f"{wording.iops(total.get('iops'))} IOPS; {step['verdict'] or step['status']}."
        yield _Case(
            "steps",
            phrases.step_label(step),
            _passed(step["status"] == "completed" and step["verdict"] not in distrusted),
            " ".join(faults) or step["error"] or figures,
            step["window_s"] or 0.0,
        )


def _loads(comparison: Document) -> list[_Case]:
    return [_Case("baseline", s["label"], s["outcome"], s["detail"]) for s in comparison["steps"]]


def _suite(campaign: Document, cases: list[_Case]) -> str:
    outcomes = Counter(case.outcome for case in cases)
    counts = {"tests": len(cases), "failures": outcomes["fail"], "errors": outcomes["inconclusive"]}
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=campaign["name"])
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in (("campaign", campaign["id"]), *campaign["tags"].items()):
        ElementTree.SubElement(properties, "property", name=name, value=value)
    seen: Counter[tuple[str, str]] = Counter()
    for case in cases:
        # GitLab shows only the first of several cases with one name.
        seen[case.kind, case.name] += 1
        nth = seen[case.kind, case.name]
        element = ElementTree.SubElement(
            suite,
            "testcase",
            classname=f"iofleet.{case.kind}",
            name=case.name if nth == 1 else f"{case.name} [{nth}]",
            time=f"{case.seconds:g}",
        )
        note = ElementTree.SubElement(element, _ELEMENTS.get(case.outcome, "system-out"))
        note.text = case.message
        if case.outcome != "pass":
            note.set("message", case.message)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_XML.sub(chr(0xFFFD), text)}\n'
