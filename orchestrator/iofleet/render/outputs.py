"""The forms that pipelines take a result or a comparison in."""

from __future__ import annotations

from typing import Literal, Protocol

from iofleet.compare.outcome import ResultOutcome
from iofleet.model.comparison import Comparison
from iofleet.model.result import CampaignDocument
from iofleet.render import junit, markdown, spreadsheet

FileName = Literal["junit.xml", "summary.md", "steps.csv"]


class FileFormat(Protocol):
    MEDIA_TYPE: str

    def of_campaign(self, campaign: CampaignDocument, outcome: ResultOutcome, /) -> str: ...
    def of_comparison(self, comparison: Comparison, /) -> str: ...
    def of_no_result(self, why: str, /) -> str: ...


OUTPUTS: dict[FileName, FileFormat] = {
    "junit.xml": junit,
    "summary.md": markdown,
    "steps.csv": spreadsheet,
}
