"""Several runs of one point, taken together."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.figures import known_max, known_sum, latency_us, weighted_mean
from iofleet.model.figures import PERCENTILES, Figures, Measurement
from iofleet.model.summary import GroupResult, Summary


def pooled(runs: Sequence[Summary | GroupResult]) -> Measurement:
    """Rates are their mean; latencies are of all their I/Os."""
    results = [run.measurement if isinstance(run, Summary) else run for run in runs]
    if len(runs) == 1:
        return results[0]
    pools: dict[str, Figures | None] = {}
    for way in ("total", "read", "write"):
        found = [getattr(result, way) for result in results]
        own = _pooled([(f, _texts(r.histograms, way)) for f, r in zip(found, runs, strict=True)])
        due = [(f, _texts(r.due_histograms, way)) for f, r in zip(found, runs, strict=True)]
        pools[way] = own and replace(own, due_latency_us=_pooled_due(due))
    return Measurement(**pools)


def _texts(packed: Mapping[str, str], way: str) -> list[str]:
    return [text for direction, text in packed.items() if way in ("total", direction)]


def _pooled_due(runs: Sequence[tuple[Figures | None, list[str]]]) -> dict[str, float | None] | None:
    busy = [
        (own.due_latency_us, histograms.from_texts(texts))
        for own, texts in runs
        if own and (own.ios or own.due_latency_us)
    ]
    means = [due["mean"] for due, _ in busy if due]
    if not means or len(means) < len(busy):
        return None
    mean_us = weighted_mean(means, [float(counts.sum()) for _, counts in busy])
    return latency_us(mean_us, np.sum([counts for _, counts in busy], axis=0))


def _pooled(runs: Sequence[tuple[Figures | None, list[str]]]) -> Figures | None:
    """What one imported run lacks is unknown of them all."""
    found = [own for own, _ in runs if own]
    if not found:
        return None
    busy = [(own, packed) for own, packed in runs if own and own.ios != 0]
    kinds = {own.percentiles_of for own in found}
    counts = histograms.empty()
    if len(kinds) == 1 and all(any(packed) for _, packed in busy):
        counts = sum((histograms.from_text(text) for _, texts in busy for text in texts), counts)
    ios = known_sum(own.ios for own in found)
    weights = [own.iops if ios is None else own.ios or 0 for own, _ in busy]
    latency = {"mean": weighted_mean([own.latency_us["mean"] for own, _ in busy], weights)}
    latency |= {f"p{p}": histograms.percentile_us(counts, p) for p in PERCENTILES}
    latency["max"] = known_max(own.latency_us["max"] for own, _ in busy)
    bytes_per_s = known_sum(own.bytes_per_s for own in found)
    return Figures(
        ios,
        sum(own.iops for own in found) / len(runs),
        None if bytes_per_s is None else bytes_per_s / len(runs),
        latency,
        kinds.pop() if counts.any() else "total",
    )


def interval_95(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for the mean. One run has none."""
    if len(values) < 2:
        return None
    # Imported here: it takes longer to load than a warm start does.
    from scipy.special import stdtrit

    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, half = statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * error
    return max(0.0, mean - half), mean + half
