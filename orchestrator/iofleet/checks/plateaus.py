"""Limits that show in the shape of a load's IOPS over time."""

from __future__ import annotations

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.table import Numbers
from iofleet.analysis.throughput import ios_between
from iofleet.checks.arrival import mean_latency_s
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording
from iofleet.model.summary import ROUNDS

FEWEST_SECONDS = 3
# Half of the parts lie this near to their median. A throttle is exact; the level that is left
# after a burst need only be steady.
FLAT, LEVEL = 0.005, 0.05
# A burst is this much above what follows it.
BURST = 1.4
# The mean latency over the median: a throttle makes a few I/Os wait, and lets the others through.
THROTTLED_MEAN, SURELY_THROTTLED = 3, 20


def burst_ended(step: MeasuredStep) -> str | None:
    """The warm-up counts too, since that is where most credits are spent."""
    if step.evidence.plan.groups or any(load.rate_limited for load in step.loads):
        return None
    iops = _seconds(step, max(load.worker.throughput.span.start_at for load in step.loads))
    if len(iops) < 2 * FEWEST_SECONDS:
        return None
    # A series that steps down once is furthest ahead of its mean at the step.
    cut = int(np.cumsum(iops - iops.mean()).argmax()) + 1
    before, after = iops[:cut], iops[cut:]
    if min(len(before), len(after)) < FEWEST_SECONDS or _spread(after) > LEVEL:
        return None
    high, low = float(np.median(before)), float(np.median(after))
    if high < BURST * low or after[1:].max() > (high + low) / 2:
        return None
    return (
        f"burst credits or a write cache that ran out; after {wording.duration(cut)} of load, IOPS "
        f"fell from {wording.iops(high)} to {wording.iops(low)} and stayed there"
    )


def cap(step: MeasuredStep) -> str | None:
    iops = _seconds(step, step.span.start_at)
    if len(iops) < FEWEST_SECONDS:
        return None
    # A throttle hands out I/Os in slices, which even out over several seconds.
    rounds = np.array_split(iops, min(len(iops), ROUNDS))
    spread = _spread(np.array([each.mean() for each in rounds]))
    moved = step.rates.bytes or sum(load.total.bytes_per_s for load in step.loads)
    level = f"{wording.iops(step.iops)} IOPS ({wording.bandwidth(moved)})"
    mean_us = 1e6 * mean_latency_s(step.loads)
    counts = histograms.merged([load.worker.histogram for load in step.loads])
    median_us = histograms.percentile_us(counts, 50)
    waits = mean_us / median_us if median_us else 0.0
    if (spread <= FLAT and waits > THROTTLED_MEAN) or (
        spread <= LEVEL and waits > SURELY_THROTTLED
    ):
        return (
            f"a cap; the load stayed at {level}, though most I/Os took "
            f"{wording.latency(median_us)} and the mean was {wording.latency(mean_us)}"
        )
    if spread <= FLAT and step.queued:
        return (
            f"a cap, or the most that the storage can do; the load stayed at {level}, with "
            f"{sum(load.depth for load in step.loads):,} I/Os waiting"
        )
    return None


def _seconds(step: MeasuredStep, start_at: float) -> Numbers:
    edges = np.arange(start_at, step.span.end_at + 0.01, 1.0)
    return ios_between((load.worker.throughput for load in step.loads), edges)


def _spread(iops: Numbers) -> float:
    median = float(np.median(iops))
    return float(np.median(np.abs(iops - median))) / median if median else np.inf
