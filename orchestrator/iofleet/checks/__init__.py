"""The checks on a step, and the verdict that they add up to. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from iofleet.analysis.summary import Conclusion, Summary, Verdict
from iofleet.checks import complete
from iofleet.checks.evidence import Evidence
from iofleet_agent.contract.messages import ReadBack

NAMES: tuple[str, ...] = tuple("complete reached_drives prefilled active_set durable_writes steady littles_law generator_cpu ceilings locality balance integrity".split())  # fmt: skip  # noqa


def judge(evidence: Evidence, waivers: Mapping[str, str]) -> Conclusion:
    return judge_unmeasured(evidence.conclusion)


def with_read_back(summary: Summary, found: Mapping[str, ReadBack]) -> Summary:
    return summary


def judge_unmeasured(conclusion: Conclusion) -> Conclusion:
    checks = [complete.check(conclusion)]
    outcomes = {check.outcome for check in checks}
    verdict: Verdict = (
        "invalid" if "fail" in outcomes else "suspect" if "warn" in outcomes else "valid"
    )
    return replace(conclusion, summary=replace(conclusion.summary, checks=checks, verdict=verdict))
