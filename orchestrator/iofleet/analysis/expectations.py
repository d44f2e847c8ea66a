"""Holds a step's figures to the bounds in its test."""

from __future__ import annotations

import operator

from iofleet.analysis import histograms
from iofleet.analysis.figures import Figures
from iofleet.analysis.summary import Summary
from iofleet.specs.model import Bound

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def measured(summary: Summary, bound: Bound) -> float | None:
    """The figure that the bound is about, or None if the step has none."""
    group = (summary.groups or {}).get(bound.group or "")
    if bound.group and group is None:
        return None
    if bound.metric == "longest_pause":
        return (group or summary).longest_pause_s
    figures: Figures | None = getattr(group or summary.measurement, bound.direction)
    if figures is None:
        return None
    if bound.metric in ("iops", "bytes_per_s"):
        return float(getattr(figures, bound.metric))
    if bound.metric in figures.latency_us:
        return figures.latency_us[bound.metric]
    counts = histograms.empty()
    for direction, text in (group or summary).histograms.items():
        if bound.direction in ("total", direction):
            counts += histograms.from_text(text)
    return histograms.percentile_us(counts, float(bound.metric[1:]))


def holds(bound: Bound, value: float) -> bool:
    return bool(_COMPARISONS[bound.comparison](value, bound.limit))
