"""A result or a comparison as CSV. What was not measured is an empty cell."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

Document = Mapping[str, Any]
_LATENCIES = ("mean", "p50", "p95", "p99", "p99.9", "p99.99", "max")
_WAYS = (("total", ""), ("read", "read_"), ("write", "write_"))
_RATE = ("asked_iops", "delivered_pct", "max_lag_s")
_STEP = ("number", "kind", "test", "repeat", "attempt", "status", "verdict", "window_s")
_CHANGE = ("group", "metric", "base", "new", "change_pct", "tolerance_pct", "decides", "outcome")


def of_campaign(campaign: Document) -> str:
    """A row for each step."""
    rows = []
    for step in (step for step in campaign["steps"] if step["kind"] != "prepare"):
        row = {"campaign": campaign["id"], "name": campaign["name"]}
        row |= {name: step[name] for name in _STEP} | {"workers": step["workers"]["reported"]}
        for way, prefix in _WAYS:
            figures = step[way] or {"latency_us": {}}
            row |= {prefix + name: figures.get(name) for name in ("ios", "iops", "bytes_per_s")}
            row |= {f"{prefix}{name}_us": figures["latency_us"].get(name) for name in _LATENCIES}
        tags = {f"tag.{name}": value for name, value in campaign["tags"].items()}
        rows.append(row | step["params"] | tags | {"error": step["error"]} | _paced(step))
    return _written(rows, ("campaign", "name", *_STEP))


def _paced(step: Document) -> dict[str, object]:
    """The columns that only a load with a set rate fills."""
    row = {name: (step["rate"] or {}).get(name) for name in _RATE}
    for way, prefix in _WAYS:
        due = (step[way] and step[way]["due_latency_us"]) or {}
        row |= {f"{prefix}due_{name}_us": due.get(name) for name in _LATENCIES}
    return row


def of_comparison(comparison: Document) -> str:
    """A row for each figure of each load."""
    rows = []
    for step in comparison["steps"]:
        for change in step["changes"] or [{}]:
            low, high = change.get("interval_pct") or (None, None)
            rows.append(
                {"test": step["test"], "load": step["label"]}
                | {name: change.get(name) for name in _CHANGE}
                | {"low_pct": low, "high_pct": high}
                | {"load_outcome": step["outcome"], "detail": step["detail"]}
                | {"from_due": change.get("from_due")}
            )
    return _written(rows, ("test", "load", *_CHANGE))


def _written(rows: Sequence[Document], first: Sequence[str]) -> str:
    text = io.StringIO()
    columns = dict.fromkeys([*first, *(name for row in rows for name in row)])
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@＝＋－＠")):  # noqa: RUF001
        return f"'{value}"
    return str(value).lower() if isinstance(value, bool) else value
