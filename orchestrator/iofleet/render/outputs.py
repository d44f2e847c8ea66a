"""The forms that pipelines take a result or a comparison in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from iofleet.render import junit, markdown, spreadsheet

FileName = Literal["junit.xml", "summary.md", "steps.csv"]


@dataclass(frozen=True)
class Output:
    media_type: str
    of_campaign: Callable[[Mapping[str, Any]], str]
    of_comparison: Callable[[Mapping[str, Any]], str]
    # From the reason why there is none.
    of_no_result: Callable[[str], str]


OUTPUTS: dict[FileName, Output] = {
    "junit.xml": Output(
        "application/xml", junit.of_campaign, junit.of_comparison, junit.of_no_result
    ),
    "summary.md": Output(
        "text/markdown", markdown.of_campaign, markdown.of_comparison, markdown.of_no_result
    ),
    "steps.csv": Output(
        "text/csv", spreadsheet.of_campaign, spreadsheet.of_comparison, lambda _: ""
    ),
}
