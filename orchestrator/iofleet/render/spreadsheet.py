"""A result or a comparison as CSV. What was not measured is an empty cell."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence

from iofleet.compare.outcome import ResultOutcome
from iofleet.model.comparison import Comparison
from iofleet.model.result import CampaignDocument

MEDIA_TYPE = "text/csv"
_LATENCIES = ("mean", "p50", "p95", "p99", "p99.9", "p99.99", "max")
_RATE = ("asked_iops", "delivered_pct", "max_lag_s")
_STEP = ("number", "kind", "test", "repeat", "attempt", "status", "verdict", "window_s")
_FAULT = (
    *("text", "host", "dip_pct", "longest_pause_s"),
    *("recovery_s", "undone_s", "healed_s", "errors"),
)
_CHANGE = ("group", "metric", "base", "new", "change_pct", "tolerance_pct", "decides", "outcome")


def of_campaign(campaign: CampaignDocument, _outcome: ResultOutcome) -> str:
    """A row for each step."""
    rows = []
    for step in campaign.loads:
        row = {"campaign": campaign.id, "name": campaign.name, **_fields(step, _STEP)}
        row["workers"] = step.workers.reported
        # Only a load with a set rate fills these, so they come last.
        paced = _fields(step.rate, _RATE)
        for prefix, figures in (("", step.total), ("read_", step.read), ("write_", step.write)):
            own, due = (figures.latency_us, figures.due_latency_us or {}) if figures else ({}, {})
            row |= _fields(figures, ("ios", "iops", "bytes_per_s"), prefix)
            row |= {f"{prefix}{name}_us": own.get(name) for name in _LATENCIES}
            paced |= {f"{prefix}due_{name}_us": due.get(name) for name in _LATENCIES}
        tags = {f"tag.{name}": value for name, value in campaign.tags.items()}
        rows.append({**row, **step.params, **tags, "error": step.error, **paced})
        for prefix, figures in (("flush_", step.flush), ("trim_", step.trim)):
            if figures:
                rows[-1] |= _fields(figures, ("ios", "iops", "bytes_per_s"), prefix)
                rows[-1] |= {f"{prefix}{n}_us": figures.latency_us.get(n) for n in _LATENCIES}
        for number, fault in enumerate(step.faults, 1):
            rows[-1] |= _fields(fault, _FAULT, f"fault{number}_")
            rows[-1][f"fault{number}_lost_workers"] = len(fault.lost_workers)
        rows[-1] |= {"scope": step.scope} | _fields(step.derived, ["write_amplification"])
    return _written(rows, ("campaign", "name", *_STEP), ("scope", "write_amplification"))


def of_comparison(comparison: Comparison) -> str:
    """A row for each figure of each load."""
    rows = []
    for step in comparison.steps:
        for change in step.changes or (None,):
            low, high = change.interval_pct if change and change.interval_pct else (None, None)
            rows.append(
                {"test": step.test, "load": step.label, **_fields(change, _CHANGE)}
                | {"low_pct": low, "high_pct": high}
                | {"load_outcome": step.outcome, "detail": step.detail}
                | _fields(change, ["from_due"])
                | {"speed": step.speed}
                | _fields(step.base_runs, ("verdict", "scope"), "base_")
                | _fields(step.new_runs, ("verdict", "scope"), "new_")
            )
            if change and change.direction != "total":
                # A reader that goes by `metric` must not take it for the total's.
                rows[-1]["metric"] = f"{change.direction}.{change.metric}"
            if change and change.seconds:
                low_s, high_s = (change.interval_pct and change.seconds.interval) or (None, None)
                rows[-1] |= {"change_s": change.seconds.change, "low_s": low_s, "high_s": high_s}
                rows[-1] |= {"tolerance_s": change.seconds.tolerance}
                rows[-1] |= _fields(change.seconds, ["at_least"])
    return _written(rows, ("test", "load", *_CHANGE))


def of_no_result(_why: str) -> str:
    return ""


def _fields(source: object, names: Sequence[str], prefix: str = "") -> dict[str, object]:
    return {prefix + name: None if source is None else getattr(source, name) for name in names}


def _written(
    rows: Sequence[Mapping[str, object]], first: Sequence[str], last: Sequence[str] = ()
) -> str:
    text = io.StringIO()
    between = (name for row in rows for name in row if name not in last)
    columns = dict.fromkeys([*first, *between, *last])
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")):  # noqa: RUF001
        return f"'{value}"
    return str(value).lower() if isinstance(value, bool) else value
