"""The figures of parts that ran at the same time. No percentile is ever averaged."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.figures import known_max, known_sum, weighted_mean
from iofleet.importers.result_files.model import IoFigures, JobResult
from iofleet.model.figures import PERCENTILES, Figures, Measurement
from iofleet_agent.contract.histogram import bucket_of

_WAYS = ("read", "write", "undirected")
# No part of the total.
_BESIDE = ("flush", "trim")
# A flow, and for how long it ran.
_Timed = tuple[IoFigures, float | None]


def measurement_of(parts: Sequence[JobResult]) -> Measurement:
    total = _figures(_flows(parts, *_WAYS))
    # Some of the undirected I/Os are reads, so the others' would be too few.
    ways = _BESIDE if _flows(parts, "undirected") else ("read", "write", *_BESIDE)
    return Measurement(total, **{way: _figures(_flows(parts, way)) for way in ways})


def histograms_of(parts: Sequence[JobResult]) -> dict[str, str]:
    """In fio's buckets. Those of the total are empty unless together they hold every I/O."""
    beside = {way: _packed(own) for way in _BESIDE if _counts(own := _flows(parts, way))}
    return _of_total(parts) | beside


def _of_total(parts: Sequence[JobResult]) -> dict[str, str]:
    flows = _flows(parts, *_WAYS)
    packed = {"read": "", "write": ""}
    if not _counts(flows):
        return packed
    if _flows(parts, "undirected"):
        return packed | {"undirected": _packed(flows)}
    return {way: _packed(_flows(parts, way)) for way in packed}


def _flows(parts: Sequence[JobResult], *ways: str) -> list[_Timed]:
    found = [(getattr(part, way), part.runtime_s) for part in parts for way in ways]
    return [(flow, s) for flow, s in found if flow and (flow.iops or flow.ios or flow.bytes_per_s)]


def _figures(timed: Sequence[_Timed]) -> Figures | None:
    if not timed:
        return None
    flows = [flow for flow, _ in timed]
    percentiles = _percentiles(_counts(timed))
    spread = flows[0].latencies
    if spread and len(flows) == 1:
        percentiles |= {name: us for name, us in spread.printed_us.items() if name in percentiles}
    return Figures(
        known_sum(flow.ios for flow in flows),
        math.fsum(flow.iops for flow in flows),
        known_sum(flow.bytes_per_s for flow in flows),
        {
            "mean": weighted_mean([flow.mean_us for flow in flows], _weights(timed)),
            **percentiles,
            "max": known_max(flow.max_us for flow in flows),
        },
        spread.kind if spread and any(percentiles.values()) else "total",
    )


def _weights(timed: Sequence[_Timed]) -> list[float]:
    """Each one's I/O count, or what is in proportion to it."""
    if all(flow.ios is not None or runtime_s for flow, runtime_s in timed):
        return [flow.ios or flow.iops * (runtime_s or 0) for flow, runtime_s in timed]
    return [flow.iops for flow, _ in timed]


def _counts(timed: Sequence[_Timed]) -> Counter[float]:
    """Empty unless every flow has counts, and all of the same kind of latency."""
    spreads = [flow.latencies for flow, _ in timed if flow.latencies and flow.latencies.counts]
    merged: Counter[float] = Counter()
    if len(spreads) == len(timed) and len({spread.kind for spread in spreads}) == 1:
        for spread in spreads:
            merged.update(spread.counts)
    return +merged


def _percentiles(counts: Counter[float]) -> dict[str, float | None]:
    """In the tool's own buckets, so that they are what it would print."""
    buckets = sorted(counts) or [0.0]
    ios = np.array([counts[bucket] for bucket in buckets], np.uint64)
    found = histograms.percentiles_us(ios, PERCENTILES, np.array(buckets))
    return {f"p{percent}": us for percent, us in zip(PERCENTILES, found, strict=True)}


def _packed(timed: Sequence[_Timed]) -> str:
    counts = histograms.empty()
    for latency_us, count in _counts(timed).items():
        counts[bucket_of(round(latency_us * 1000))] += count
    return histograms.to_text(counts)
