"""A figure's change in words."""

from __future__ import annotations

from iofleet.model import wording
from iofleet.model.comparison import Change

_NAMES = {"iops": "IOPS", "bytes_per_s": "bandwidth", "mean": "mean latency"}


def metric_name(metric: str, group: str | None) -> str:
    return f"{group or ''} {_NAMES.get(metric, metric)}".lstrip()


def figure_name(found: Change) -> str:
    name = metric_name(found.metric, found.group)
    return f"{name} {wording.DUE}" if found.from_due else name


def interval(found: Change) -> str:
    if found.interval_pct is None:
        return wording.NOTHING
    return " to ".join(f"{end:+.1f}%" if end < 1000 else "far more" for end in found.interval_pct)


def change(found: Change) -> str:
    name = figure_name(found)
    tolerance = f"tolerance {found.tolerance_pct:g}%"
    return f"{name} {found.change_pct:+.1f}% ({interval(found)}, {tolerance})"
