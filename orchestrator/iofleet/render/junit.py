"""A result or a comparison as JUnit XML: a test case for each step, bound and compared load."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from iofleet.compare.exit_codes import Case, campaign_cases, comparison_cases
from iofleet.model import wording
from iofleet.render import comparisons

Document = Mapping[str, Any]
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# No answer is an error, since a pipeline shows a skip as green. What is open has a failure beside.
_ELEMENTS = {"fail": "failure", "inconclusive": "error", "open": "skipped"}


@dataclass(frozen=True)
class _Case:
    kind: str
    name: str
    outcome: str
    message: str
    seconds: float = 0.0


def of_campaign(campaign: Document) -> str:
    labels = {step["id"]: comparisons.step_label(step) for step in campaign["steps"]}
    cases = campaign_cases(campaign, strict=campaign.get("strict", False))
    return _suite(campaign, [_worded(case, labels) for case in cases])


def of_comparison(comparison: Document) -> str:
    whole, *loads = comparison_cases(comparison)
    first = _Case("campaign", "completed", whole.outcome, comparison["detail"])
    return _suite(comparison["new"], [first, *(_worded(case, {}) for case in loads)])


def of_no_result(why: str) -> str:
    nothing = {"name": "iofleet", "id": "", "tags": {}}
    return _suite(nothing, [_Case("campaign", "completed", "inconclusive", why)])


def _worded(case: Case, labels: Mapping[str, str]) -> _Case:
    it, outcome = case.subject, case.outcome
    match case.kind:
        case "campaign":
            status = it["error"] or f"The campaign is {it['status']}."
            return _Case("campaign", "completed", outcome, status)
        case "step":
            return _Case("steps", labels[it["id"]], outcome, _said_of(it), it["window_s"] or 0.0)
        case "expectation":
            name = f"{labels[it['step_id']]}: {it['bound']}"
            return _Case("expect", name, outcome, comparisons.expectation(it))
        case "comparison":
            return _Case("baseline", "compared", outcome, it["detail"])
        case "load":
            return _Case("baseline", it["label"], outcome, it["detail"])


def _said_of(step: Document) -> str:
    iops = wording.iops((step["total"] or {}).get("iops"))
    reasons = [c["detail"] for c in step["checks"] if wording.is_notable(c) and not c["waived"]]
    figures = f"{iops} IOPS; {step['verdict'] or step['status']}."
    return " ".join([figures, *(reasons or filter(None, [step["error"]]))])


def _suite(campaign: Document, cases: list[_Case]) -> str:
    outcomes = Counter(case.outcome for case in cases)
    counts = {"tests": len(cases), "failures": outcomes["fail"], "errors": outcomes["inconclusive"]}
    counts["skipped"] = outcomes["open"]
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
