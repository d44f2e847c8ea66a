"""Holds a step's figures to the bounds in its test."""

from __future__ import annotations

import math
import operator

from iofleet.analysis import histograms
from iofleet.model.figures import Figures
from iofleet.model.spec import Bound
from iofleet.model.summary import Summary

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}


def measured(summary: Summary, bound: Bound) -> float | None:
    """The figure that the bound is about, or None if the step has none.

    With a rate limit, a latency is that from when each I/O was due.
    """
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
    latency_us = figures.due_latency_us or figures.latency_us
    if bound.metric in latency_us:
        return latency_us[bound.metric]
    packed = (group or summary).due_histograms or (group or summary).histograms
    counts = histograms.of_direction(packed, bound.direction)
    return histograms.percentile_us(counts, float(bound.metric[1:]))


def meets(summary: Summary, bound: Bound) -> bool | None:
    """None if the step can't tell."""
    value = measured(summary, bound)
    most = value
    if bound.metric == "longest_pause" and summary.visible_pause_s:
        # A longer one than any that was seen may have gone unseen.
        value, most = value or 0, max(value or 0, summary.visible_pause_s)
    if value is None or most is None:
        return None
    if summary.stalled and bound.metric not in ("iops", "bytes_per_s"):
        # The I/Os that are still stuck may take any time.
        most = math.inf
    holds = _COMPARISONS[bound.comparison]
    met = bool(holds(value, bound.limit))
    return met if met == holds(most, bound.limit) else None
