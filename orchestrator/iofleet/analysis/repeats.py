"""Several runs of one point, taken together."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.figures import known_max, known_sum, latency_us, weighted_mean
from iofleet.model.figures import Figures, Measurement
from iofleet.model.result import PointFault
from iofleet.model.summary import GroupResult, Impact, Summary

Repeat = Summary | GroupResult
# The figures of one direction, with the run that they are of.
_Found = Sequence[tuple[Figures, Repeat]]


def pooled(runs: Sequence[Repeat]) -> Measurement:
    """Rates are their mean; latencies are of all their I/Os."""
    results = [run.measurement if isinstance(run, Summary) else run for run in runs]
    if len(runs) == 1:
        return results[0]
    pools = {}
    for way in ("total", "read", "write", "flush", "trim"):
        found = [(f, run) for r, run in zip(results, runs, strict=True) if (f := getattr(r, way))]
        pools[way] = _pooled(found, way, len(runs)) if found else None
    return Measurement(**pools)


def _pooled(found: _Found, way: str, repeats: int) -> Figures:
    """What one imported run lacks is unknown of them all."""
    busy = [own for own, _ in found if own.ios != 0]
    each = [histograms.of_direction(run.histograms, way) for own, run in found if own.ios != 0]
    kinds = {own.percentiles_of for own, _ in found}
    mergeable = each and len(kinds) == 1 and all(counts.any() for counts in each)
    counts = np.sum(each, axis=0) if mergeable else histograms.empty()
    ios = known_sum(own.ios for own, _ in found)
    weights = [own.iops if ios is None else own.ios or 0 for own in busy]
    mean_us = weighted_mean([own.latency_us["mean"] for own in busy], weights)
    bytes_per_s = known_sum(own.bytes_per_s for own, _ in found)
    return Figures(
        ios,
        sum(own.iops for own, _ in found) / repeats,
        None if bytes_per_s is None else bytes_per_s / repeats,
        latency_us(mean_us, counts) | {"max": known_max(own.latency_us["max"] for own in busy)},
        kinds.pop() if mergeable else "total",
        _pooled_due(found, way),
    )


def _pooled_due(found: _Found, way: str) -> dict[str, float | None] | None:
    busy = [(own.due_latency_us, run) for own, run in found if own.ios or own.due_latency_us]
    means = [due["mean"] for due, _ in busy if due]
    if not means or len(means) < len(busy):
        return None
    each = [histograms.of_direction(run.due_histograms, way) for _, run in busy]
    mean_us = weighted_mean(means, [float(counts.sum()) for counts in each])
    return latency_us(mean_us, np.sum(each, axis=0))


def pooled_faults(runs: Sequence[Summary]) -> list[PointFault]:
    """Faults that begin together may do so in any order, so they are matched by name."""
    alike: dict[tuple[str, str | None, int], list[Impact]] = {}
    for run in runs:
        names = [(fault.text, fault.host) for fault in run.faults]
        for index, (name, fault) in enumerate(zip(names, run.faults, strict=True)):
            alike.setdefault((*name, names[:index].count(name)), []).append(fault)
    return list(map(_pooled_fault, alike.values()))


def _pooled_fault(repeats: Sequence[Impact]) -> PointFault:
    """A mean of only the repeats that recovered would flatter."""
    means: dict[str, float | None] = {}
    ci95 = {}
    for name in ("dip_pct", "longest_pause_s", "recovery_s", "healed_s", "errors"):
        values = [getattr(each, name) for each in repeats]
        if name == "longest_pause_s" and any(values):
            values = [value or 0.0 for value in values]
        known = None not in values
        means[name] = statistics.fmean(values) if known else None
        interval = interval_95(values) if known else None
        most = 100.0 if name == "dip_pct" else math.inf
        ci95[name] = interval and (interval[0], min(interval[1], most))
    first, lost = repeats[0], max(len(each.lost_workers) for each in repeats)
    return PointFault(text=first.text, host=first.host, **means, lost_workers=lost, ci95=ci95)


def interval_95(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for the mean. One run has none."""
    if len(values) < 2:
        return None
    # Imported here: it takes longer to load than a warm start does.
    from scipy.special import stdtrit

    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, half = statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * error
    return max(0.0, mean - half), mean + half
