"""Latency from when each I/O was due, for a load with a rate limit.

fio starts an I/O's clock when it issues it. While a job is stuck it issues nothing, and afterwards
it catches up, so the I/Os that were due meanwhile look fast. A client would have waited for each.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.figures import Tallies, Tally
from iofleet.analysis.stalls import FULL_QUEUE, Stalls, lag_before_s
from iofleet.analysis.table import Numbers
from iofleet.model.step import Window

# An I/O that is issued this late was part of a backlog.
BACKLOG_S = 0.25
_EDGES_S = histograms.EDGES_US / 1e6


@dataclass(frozen=True)
class Pace:
    """How a load kept to its rate."""

    # Of its I/Os, those that were issued more than BACKLOG_S after they were due.
    late_share: float
    # The share of its rate that it fell short by, if chance can't explain that.
    miss: float | None


def pace_of(stalls: Stalls | None, span: Window) -> Pace | None:
    """None without a rate limit."""
    if stalls is None or not stalls.demand.iops:
        return None
    shares, _ = _late(stalls, span, np.array([BACKLOG_S]))
    short_s, asked_s = stalls.shortfall_s(span)
    missed = abs(short_s) > stalls.demand.noise_s(np.array(asked_s))
    return Pace(float(shares[0]), short_s / asked_s if missed else None)


def max_lag_s(stalls: Stalls, span: Window) -> float:
    rows = stalls.rows(span)
    lags_s = stalls.lag_s[rows], lag_before_s(stalls.lag_s)[rows], stalls.stall_s[rows]
    return float(np.max(lags_s, initial=0))


def with_due(tallies: Tallies, stalls: Stalls, span: Window) -> Tallies:
    """`tallies` are of the span."""
    if not stalls.demand.iops:
        return tallies
    # A late I/O takes the usual time on top of its wait.
    waits_s = np.maximum(_EDGES_S - stalls.usual_s, 0)
    shares, ios = _late(stalls, span, waits_s)
    mean_wait_s = float(np.diff(waits_s) @ (shares[1:] + shares[:-1]) / 2)
    # In a stall over the whole span, all the I/Os are still owed.
    done = tallies.read.ios + tallies.write.ios
    if tallies.trim.ios and not done:
        due = _due(tallies.trim, round(ios), shares, mean_wait_s)
        return replace(tallies, trim=replace(tallies.trim, due=due))
    reads = tallies.read.ios / done if done else stalls.demand.reads
    read, write = (
        replace(own, due=_due(own, round(part * ios), shares, mean_wait_s))
        for own, part in ((tallies.read, reads), (tallies.write, 1 - reads))
    )
    return replace(tallies, read=read, write=write)


def _due(own: Tally, ios: int, late: Numbers, mean_wait_s: float) -> Tally | None:
    """`late` has, for each edge of a bucket, the share of the I/Os that waiting took beyond it."""
    if not (own.counts.any() if own.ios else ios):
        return None
    beyond, mean_ns = late * ios, mean_wait_s * 1e9
    if own.ios:
        counts = histograms.lengthened(own.counts)
        slower = 1 - np.append(0, counts.cumsum()) / counts.sum()
        # The slow I/Os that held the others up are among the late ones, so waiting only ever adds.
        beyond = np.maximum(slower, late + (1 - late[0]) * slower) * ios * counts.sum() / own.ios
        mean_ns += own.latency_ns / own.ios
    counts = (-np.diff(beyond.round())).clip(0).astype(np.uint64)
    return Tally(ios, latency_ns=ios * mean_ns, counts=counts)


def _late(stalls: Stalls, span: Window, waits_s: Numbers) -> tuple[Numbers, float]:
    """The share of the I/Os that waited for longer than each of `waits_s`, and their number.

    The histograms show every stall, but not a load that stays behind. The counts show that, but not
    a stall that was made up for within its sample. The larger of the two answers holds.
    """
    demand, rows, holdups = stalls.demand, stalls.rows(span), stalls.holdups
    iops = demand.iops or 0.0
    within = (holdups.at >= span.start_at) & (holdups.at < span.end_at)
    # Those that fell due during a holdup waited for anything from all of it to none of it.
    longest_s = np.maximum(holdups.length_s[within] - demand.gap_s / 2 - stalls.usual_s, 0)
    caught = holdups.times[within] * longest_s / demand.gap_s * stalls.catch_up
    by_histograms = _beyond(np.zeros_like(longest_s), longest_s, caught, waits_s)

    ios, first_s = stalls.ios[rows], lag_before_s(stalls.lag_s)[rows]
    # What a stall adds to the lag falls on the I/Os of the next sample.
    last_s = np.maximum(stalls.lag_s[rows] - stalls.stall_s[rows], 0)
    behind = last_s > demand.noise_s(np.ones(1))
    counts = np.where(behind, ios, np.minimum(ios, iops * first_s * stalls.catch_up))
    by_counts = _beyond(np.minimum(first_s, last_s), np.maximum(first_s, last_s), counts, waits_s)

    # Arrivals at random find the queue full now and then, even on a calm disk (as in M/D/c).
    busy = min(stalls.busy, FULL_QUEUE)
    if wait_s := busy * demand.gap_s * demand.variation**2 / (2 * (1 - busy)):
        by_counts = np.maximum(
            by_counts, ios.sum() * busy**demand.depth * np.exp(-waits_s / wait_s)
        )

    # Those that a stall held up beyond the span's end count too.
    owed_s = min(stalls.lag_s[rows][-1:].sum(), stalls.stall_s[rows].max(initial=0))
    total = float(ios.sum() + iops * owed_s)
    return np.minimum(np.maximum(by_histograms, by_counts) / max(total, 1), 1), total


def _beyond(low_s: Numbers, high_s: Numbers, counts: Numbers, waits_s: Numbers) -> Numbers:
    """Of groups of waits that are each spread evenly over a range, how many exceed `waits_s`."""
    used = (counts > 0) & (high_s > 0)
    if not used.any():
        return np.zeros_like(waits_s)
    high_s, counts = high_s[used], counts[used]
    low_s = np.minimum(low_s[used], 0.999 * high_s)
    density = counts / (high_s - low_s)
    corners_s = np.concatenate([high_s, low_s])
    # From the longest wait down, so that rounding errors stay out of the tail.
    order = np.argsort(-corners_s)
    slopes = np.concatenate([density, -density])[order].cumsum()[:-1]
    beyond = np.append(0, (slopes * -np.diff(corners_s[order])).cumsum())
    return np.asarray(np.interp(waits_s, corners_s[order][::-1], beyond[::-1]))
