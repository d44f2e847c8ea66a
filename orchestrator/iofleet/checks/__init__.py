"""The checks on a step, and the verdict that they add up to. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import replace

from iofleet.analysis.summary import Conclusion, Verdict
from iofleet.checks import complete


def judge(conclusion: Conclusion) -> Conclusion:
    checks = [complete.check(conclusion)]
    outcomes = {check.outcome for check in checks}
    verdict: Verdict = (
        "invalid" if "fail" in outcomes else "suspect" if "warn" in outcomes else "valid"
    )
    return replace(conclusion, summary=replace(conclusion.summary, checks=checks, verdict=verdict))
