"""A result or a comparison as JUnit XML: a test case for each step, bound and compared load."""

from __future__ import annotations

import re
from collections import Counter
from xml.etree import ElementTree

from iofleet.compare.outcome import ResultOutcome, comparison_outcome
from iofleet.model.comparison import Comparison, Side
from iofleet.model.result import CampaignDocument
from iofleet.render.comparisons import WordedCase, worded

MEDIA_TYPE = "application/xml"
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# No answer is an error, since a pipeline shows a skip as green. What is open has a failure beside.
_ELEMENTS = {"pass": "system-out", "fail": "failure", "open": "skipped"}


def of_campaign(campaign: CampaignDocument, outcome: ResultOutcome) -> str:
    return _suite(campaign, [worded(case, campaign.by_id) for case in outcome.cases])


def of_comparison(comparison: Comparison) -> str:
    cases = comparison_outcome(comparison).cases
    return _suite(comparison.new, [worded(case, {}) for case in cases])


def of_no_result(why: str) -> str:
    nothing = Side(id="", name="iofleet", status="failed", tags={})
    return _suite(nothing, [WordedCase("campaign", "completed", "inconclusive", why)])


def _suite(campaign: CampaignDocument | Side, cases: list[WordedCase]) -> str:
    tags = [_ELEMENTS.get(case.outcome, "error") for case in cases]
    counts = {"tests": len(cases), "failures": tags.count("failure"), "errors": tags.count("error")}
    counts["skipped"] = tags.count("skipped")
    totals = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name=campaign.name)
    properties = ElementTree.SubElement(suite, "properties")
    for name, value in (("campaign", campaign.id), *campaign.tags.items()):
        ElementTree.SubElement(properties, "property", name=name, value=value)
    seen: Counter[tuple[str, str]] = Counter()
    for case, tag in zip(cases, tags, strict=True):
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
        note = ElementTree.SubElement(element, tag)
        note.text = case.message
        if case.outcome != "pass":
            note.set("message", case.message)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{_NOT_XML.sub(chr(0xFFFD), text)}\n'
