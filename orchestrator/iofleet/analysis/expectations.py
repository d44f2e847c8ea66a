"""Holds a step's figures to the bounds in its test."""

from __future__ import annotations

import math
import operator

from iofleet.analysis import histograms
from iofleet.model.figures import Figures
from iofleet.model.spec import FAULT_METRICS, Bound
from iofleet.model.summary import Impact, Summary

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_OF_SURVIVORS = ("recovery", "longest_pause")


def measured(summary: Summary, bound: Bound) -> float | None:
    """The figure that the bound is about, or None if the step has none.

    With a rate limit, a latency is that from when each I/O was due.
    """
    if bound.metric in FAULT_METRICS:
        least, most = fault_range(summary, bound.metric)
        return least if least == most else None
    group = (summary.groups or {}).get(bound.group or "")
    if bound.group and group is None:
        return None
    if bound.metric == "longest_pause":
        return (group or summary).longest_pause_s
    figures: Figures | None = getattr(group or summary.measurement, bound.direction)
    if figures is None:
        return None
    if bound.metric in ("iops", "bytes_per_s"):
        return figures.iops if bound.metric == "iops" else figures.bytes_per_s
    latency_us = figures.due_latency_us or figures.latency_us
    if bound.metric in latency_us:
        return latency_us[bound.metric]
    own = group or summary
    packed = own.due_histograms if figures.due_latency_us else own.histograms
    counts = histograms.of_direction(packed, bound.direction)
    return histograms.percentile_us(counts, float(bound.metric[1:]))


def fault_range(summary: Summary, metric: str) -> tuple[float, float]:
    """The least and the most that the figure can be for the worst of a step's faults."""
    ranges = [_range(fault, metric) for fault in summary.faults] or [(0.0, math.inf)]
    least, most = (max(ends) for ends in zip(*ranges, strict=True))
    if metric == "errors":
        # The window's errors are those of all its faults, and any from before them.
        least, most = (max(end, summary.errors or 0) for end in (least, most))
    return least, math.inf if metric == "longest_pause" and summary.stalled else most


def _range(fault: Impact, metric: str) -> tuple[float, float]:
    value, least = {
        "recovery": (fault.recovery_s, fault.disturbed_s[-1][1] if fault.disturbed_s else 0),
        "healed": (fault.healed_s, fault.unhealed_s or 0),
        "errors": (fault.errors, 0),
        "dip": (fault.dip_pct, 0),
        "longest_pause": (fault.longest_pause_s or 0, 0),
    }[metric]
    return (least, math.inf) if value is None else (value, value)


def at_least(summary: Summary, bound: Bound) -> float | None:
    """What is known of a fault's figure that was not measured to its end."""
    if bound.metric not in FAULT_METRICS:
        return None
    least, most = fault_range(summary, bound.metric)
    return least if 0 < least < most else None


def unspoken_for(summary: Summary, metric: str) -> int:
    """How many workers a fault took away whose wait the figure leaves out."""
    return sum(len(f.lost_workers) for f in summary.faults) if metric in _OF_SURVIVORS else 0


def meets(summary: Summary, bound: Bound) -> bool | None:
    """None if the step can't tell. A lost worker never came back, so the others can only fail."""
    met = _meets(summary, bound)
    return None if met and unspoken_for(summary, bound.metric) else met


def _meets(summary: Summary, bound: Bound) -> bool | None:
    holds = _COMPARISONS[bound.comparison]
    if bound.metric in FAULT_METRICS:
        ends = fault_range(summary, bound.metric)
        if not any(holds(end, bound.limit) for end in ends):
            return False
        return True if ends[0] == ends[1] else None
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
    met = bool(holds(value, bound.limit))
    return met if met == holds(most, bound.limit) else None
