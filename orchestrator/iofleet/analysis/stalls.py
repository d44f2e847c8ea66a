"""When a worker's jobs stood still, and how far behind their rate they were.

fio reports neither. Both are worked out for each interval, from its count and its histogram.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from iofleet.analysis import histograms
from iofleet.analysis.demand import SHORTEST_PAUSE_S, Demand
from iofleet.analysis.intervals import BUNCHED_S, LATE_S, stretches
from iofleet.analysis.table import FLOW_COLUMNS, OWN_S, Intervals, Numbers, Rows
from iofleet.model.step import Window
from iofleet_agent.contract.histogram import BUCKETS

# An I/O that takes this many times the median holds its job up. Up to there it is ordinary.
_SLOW = 4
_SNAPSHOT_S = 1.0
# A shortfall too small to show in one interval shows in this many together.
_SMOOTHED = 15
FULL_QUEUE = 0.9
# A catch-up that takes longer than this many times its stall shows in the counts.
_LONGEST_CATCH_UP = 20
_MIDPOINTS_S = histograms.LONG_MIDPOINTS_US / 1e6
_LAST_BUCKET_S = _MIDPOINTS_S[BUCKETS - 1]


@dataclass(frozen=True)
class Holdups:
    """Each is a length of time, and how often it stopped one of the jobs, from a time on."""

    at: Numbers
    length_s: Numbers
    times: Numbers


@dataclass(frozen=True)
class Stalls:
    """Each array has a value for each of the worker's samples."""

    demand: Demand
    # The median latency, and the shortest pause that can't have gone unseen.
    usual_s: float
    visible_s: float
    start_at: Numbers
    ios: Numbers
    # By fio's clock, between the moments at which it took its counts.
    span_s: Numbers
    # How much longer than usual it took to reach the agent, where that is all that made it late.
    transit_s: Numbers
    # The longest time for which a job was stuck.
    stall_s: Numbers
    # The rest is for loads with a rate limit. How far behind its rate it was at the sample's end.
    lag_s: Numbers
    holdups: Holdups
    # I/Os are late for this many times a stall's length, since catching up takes time too.
    catch_up: float
    # The share of its queue that is in use in a typical sample.
    busy: float

    def rows(self, span: Window) -> slice:
        first, stop = self.start_at.searchsorted([span.start_at, span.end_at]).tolist()
        return slice(first, stop)

    def misdated_s(self, span: Window) -> float:
        """By how much a run of samples seems too long, since its ends are timed as they arrive."""
        rows = self.rows(span)
        # The very first start is worked out from its sample's arrival, and so is as late as that.
        before, last = (self.transit_s[max(n - 1, 0)] for n in (rows.start, rows.stop))
        return float(last - before)

    def shortfall_s(self, span: Window) -> tuple[float, float]:
        """How many seconds of its load it fell short by, and of how many."""
        rows = self.rows(span)
        asked_s = float(self.span_s[rows].sum())
        return asked_s - float(self.ios[rows].sum()) / (self.demand.iops or np.inf), asked_s


def stalls_of(
    samples: Intervals, joined: Intervals, demand: Demand, edges: Sequence[float]
) -> Stalls:
    """`samples` are as they came, and `joined` the same after `join_bunched`.

    The holdups are merged between the sorted `edges`, as `condensed` merges histograms.
    """
    counts = histograms.merged([*joined.read.packed, *joined.write.packed] or joined.trim.packed)
    usual_s = (histograms.percentile_us(counts, 50) or 0.0) / 1e6
    slow_s = max(_SLOW * usual_s, demand.least_slow_s)
    slow, late_s = _slow_ios(samples, slow_s), _late_s(samples)
    # With a rate limit, fio waits for all that a job has in flight before it lets the job sleep.
    stall_s = _nth_slowest_s(slow, 1 if demand.iops else demand.least_depth, len(samples))
    if not demand.iops and late_s.any():
        stall_s = np.maximum(stall_s, _split_stalls_s(samples, late_s, slow, demand))
    held_s = _held_s(samples, late_s, stall_s, demand)
    span_s = np.maximum(samples.table[:, OWN_S] + np.diff(held_s, prepend=0), 0)
    lag_s, catch_up, holdups = np.zeros(len(samples)), 1.0, Holdups(*np.zeros((3, 0)))
    busy = 0.0
    # A job that is stuck holds the snapshot up, so a stall is shorter than its sample.
    stall_s = np.minimum(stall_s, np.maximum(span_s - SHORTEST_PAUSE_S / 2, held_s))
    if demand.iops:
        latency_s = samples.table[:, [flow.stop - 1 for flow in FLOW_COLUMNS]].sum(axis=1) / 1e9
        lag_s = _lag_s(span_s - samples.ended / demand.iops, span_s, latency_s, demand)
        busy = float(np.median(latency_s / np.maximum(span_s, 1e-3))) / demand.jobs / demand.depth
        untimed_s = _untimed_s(span_s, held_s, lag_s, stall_s, demand)
        stall_s = np.maximum(stall_s, untimed_s)
        stops = _stops(slow, untimed_s, stall_s, span_s, lag_s, usual_s, demand)
        owners = joined.start_at.searchsorted(samples.start_at, "right") - 1
        holdups = _merged(stops, stretches(joined, edges)[owners], samples.start_at)
        catch_up = _catch_up(slow, stops, samples.ios, latency_s, lag_s, usual_s, demand)
    blind = (demand.flushes and not samples.flush.packed) or not counts.any()
    visible_s = max(LATE_S if blind else SHORTEST_PAUSE_S, slow_s)
    if samples.errors.any():
        # A spell of nothing but errors is sure to show only if a whole sample lies in it.
        visible_s = max(visible_s, 2 * _SNAPSHOT_S)
    transit_s = _transit_s(samples, late_s, demand) * (held_s == 0) * (not blind)
    each = samples.start_at.copy(), samples.ios, span_s, transit_s, stall_s, lag_s
    return Stalls(demand, usual_s, visible_s, *each, holdups, catch_up, busy)


@dataclass(frozen=True)
class _Cells:
    """Some of the cells of a table that has a histogram in each row."""

    rows: Rows
    buckets: Rows
    counts: Numbers

    @property
    def length_s(self) -> Numbers:
        return np.take(_MIDPOINTS_S, self.buckets)

    def seconds(self, samples: int, from_s: float = 0.0) -> Numbers:
        """For each row, the summed time of those that are at least that long."""
        summed = self.counts * self.length_s * (self.length_s >= from_s)
        return np.bincount(self.rows, summed, samples).astype(np.float64)


def first_bucket(slow_s: float) -> int:
    """Of those whose I/Os take at least that long."""
    return int(_MIDPOINTS_S.searchsorted(slow_s))


def _slow_ios(samples: Intervals, slow_s: float) -> _Cells:
    first = first_bucket(slow_s)
    found = [np.zeros((3, 0), np.intp)]
    for latencies in samples.latencies:
        reaching = histograms.reaching(latencies.packed, first)
        for which, buckets, matrix in histograms.stacked([latencies.packed[n] for n in reaching]):
            low = max(first, buckets.start)
            part = matrix[:, low - buckets.start :]
            rows, columns = np.nonzero(part)
            cells = latencies.rows[reaching][which[rows]], low + columns, part[rows, columns]
            found.append(np.array(cells, np.intp))
    rows, columns, counts = np.concatenate(found, axis=1)
    return _Cells(rows, columns, counts.astype(np.float64))


def _nth_slowest_s(slow: _Cells, nth: float, samples: int) -> Numbers:
    """0 for a sample that has fewer slow I/Os."""
    if not len(slow.rows):
        return np.zeros(samples)
    order = np.lexsort((-slow.buckets, slow.rows))
    rows, counts = slow.rows[order], slow.counts[order]
    totals = np.bincount(rows, counts, samples)
    reached = counts.cumsum() - (totals.cumsum() - totals)[rows] >= nth
    longest_s = np.zeros(samples)
    np.maximum.at(longest_s, rows[reached], slow.length_s[order][reached])
    return longest_s


def _split_stalls_s(samples: Intervals, late_s: Numbers, slow: _Cells, demand: Demand) -> Numbers:
    """A snapshot that waited for a job comes as its stuck I/Os come back, and may part them."""
    slowest_s, later = _nth_slowest_s(slow, 1, len(samples)), slow.rows > 0
    with_next = _Cells(
        np.append(slow.rows, slow.rows[later] - 1),
        np.append(slow.buckets, slow.buckets[later]),
        np.append(slow.counts, slow.counts[later]),
    )
    both_s = np.minimum(slowest_s, _nth_slowest_s(with_next, demand.least_depth, len(samples)))
    return np.where(_held_s(samples, late_s, slowest_s, demand) > 0, both_s, 0.0)


def _held_s(samples: Intervals, late_s: Numbers, stall_s: Numbers, demand: Demand) -> Numbers:
    """How long each snapshot waited for a job.

    fio reads its clock, waits for every job to come round, and only then takes its counts. So such
    a snapshot arrives late for its time. One that was only slow to arrive has no other sign.
    """
    if not late_s.any():
        return late_s
    own_s = samples.table[:, OWN_S]
    signs = (np.append(own_s[1:], 0) > LATE_S) | (stall_s > 0.8 * late_s)
    if demand.iops:
        signs |= own_s - samples.ended / demand.iops > demand.noise_s(own_s)
    return np.where(signs, late_s, 0.0)


def _transit_s(samples: Intervals, late_s: Numbers, demand: Demand) -> Numbers:
    """The lateness of each snapshot whose counts were taken on time.

    Then the next sample has the I/Os of the wait, and so is no slower by fio's clock.
    """
    if not late_s.any():
        return late_s
    own_s, ios = samples.table[:, OWN_S], samples.ios
    next_s, next_ios = np.append(own_s[1:], 0), np.append(ios[1:], 0)
    kept_pace = (ios > 0) & (next_ios * own_s > ios * (next_s - late_s / 2))
    # At a low rate, a snapshot waits for a job that sleeps. A long wait is a bunch or a stall.
    return np.where(kept_pace & (late_s > 2 * demand.gap_s) & (late_s <= BUNCHED_S), late_s, 0.0)


def _late_s(samples: Intervals) -> Numbers:
    """How much later than its neighbours each snapshot arrived, for its time by fio's clock."""
    own_s = samples.table[:, OWN_S]
    delay_s, near = samples.end_at - own_s.cumsum(), 5
    padded = np.concatenate([np.full(near, np.inf), delay_s, np.full(near, np.inf)])
    least_s = functools.reduce(
        np.minimum, (padded[n : len(padded) - near + 1 + n] for n in range(near))
    )
    # Of the neighbours before and after. Where the delay has changed for good, the longer holds.
    sides_s = np.array([least_s[: -near - 1], least_s[near + 1 :]])
    usual_s = np.where(np.isfinite(sides_s), sides_s, delay_s.min()).max(axis=0)
    late_s = np.clip(delay_s - usual_s, 0, np.append(own_s[1:], 0))
    return np.where(late_s > SHORTEST_PAUSE_S / 2, late_s, 0.0)


def _lag_s(short_s: Numbers, span_s: Numbers, latency_s: Numbers, demand: Demand) -> Numbers:
    """The sum of the shortfalls since the load last kept up.

    A load that is behind runs as fast as it can. So one that did its rate, with room in its queue,
    is not behind. That keeps the chance errors of the counts from adding up.
    """
    noise_s = demand.noise_s(span_s)
    reach = _SMOOTHED // 2
    near_s, near_span_s = (
        sliding_window_view(np.pad(each, reach), _SMOOTHED).sum(axis=1)
        for each in (np.clip(short_s, -noise_s, noise_s), span_s)
    )
    kept_up = (
        (np.abs(short_s) <= noise_s)
        & (np.abs(near_s) <= demand.noise_s(near_span_s))
        & (latency_s < FULL_QUEUE * demand.jobs * demand.depth * span_s)
    )
    lag_s, lags_s = 0.0, []
    for short, level in zip(short_s.tolist(), kept_up.tolist(), strict=True):
        lag_s = 0.0 if level else max(0.0, lag_s + short)
        lags_s.append(lag_s)
    found_s = np.array(lags_s)
    return np.where(found_s > demand.noise_s(np.array(_SNAPSHOT_S)), found_s, 0.0)


def lag_before_s(lag_s: Numbers) -> Numbers:
    """At each sample's start."""
    return np.append(0.0, lag_s[:-1])


def _untimed_s(
    span_s: Numbers, held_s: Numbers, lag_s: Numbers, timed_s: Numbers, demand: Demand
) -> Numbers:
    """A stall that no latency holds: in a flush, of fio itself, or beyond the last bucket."""
    grown_s = np.where(lag_before_s(lag_s) > 0, 0.0, lag_s)
    stall_s = np.maximum.reduce([span_s - _SNAPSHOT_S, held_s, grown_s])
    timed = (timed_s > 0.8 * stall_s) & (timed_s < _LAST_BUCKET_S)
    late = (span_s > LATE_S) | (held_s > 0)
    return np.where(late & ~timed & (stall_s > demand.longest_gap_s), stall_s, 0.0)


def _stops(
    slow: _Cells,
    untimed_s: Numbers,
    stall_s: Numbers,
    span_s: Numbers,
    lag_s: Numbers,
    usual_s: float,
    demand: Demand,
) -> _Cells:
    """How often a job was stopped, and for how long. A stall catches all its I/Os in flight."""
    before_s = lag_before_s(lag_s)
    busy = usual_s / demand.gap_s
    calm = min(
        demand.depth, max(demand.least_depth, busy) + min(demand.variation, 1) * min(busy, 1)
    )
    slow_s = slow.seconds(len(span_s))
    stopped_s = slow_s / np.where(before_s > 0, demand.depth, calm)
    stopped_s = np.maximum(np.minimum(stopped_s, demand.jobs * span_s), stall_s)
    # A job can't have stood still twice for over half of the sample.
    stopped_s = np.where(
        stall_s > span_s / 2, np.minimum(stopped_s, demand.jobs * stall_s), stopped_s
    )
    shares = np.divide(stopped_s, slow_s, out=np.zeros_like(slow_s), where=slow_s > 0)
    shares = np.where(untimed_s > 0, 0.0, np.minimum(shares, 1))
    rows = np.flatnonzero(untimed_s)
    jobs = np.ceil(demand.jobs * (lag_s - before_s)[rows] / untimed_s[rows])
    return _Cells(
        np.append(slow.rows, rows),
        np.append(slow.buckets, histograms.buckets_of(untimed_s[rows] * 1e6)),
        np.append(slow.counts * shares[slow.rows], np.clip(jobs, 1, demand.jobs)),
    )


def _merged(stops: _Cells, stretch: Rows, start_at: Numbers) -> Holdups:
    firsts = stretch.searchsorted(stretch)
    cells, which = np.unique(
        firsts[stops.rows] * histograms.LONG_BUCKETS + stops.buckets, return_inverse=True
    )
    rows, buckets = np.divmod(cells, histograms.LONG_BUCKETS)
    times = np.bincount(which, stops.counts, len(cells)).astype(np.float64)
    return Holdups(start_at[rows], _MIDPOINTS_S[buckets], times)


def _catch_up(
    slow: _Cells,
    stops: _Cells,
    ios: Numbers,
    latency_s: Numbers,
    lag_s: Numbers,
    usual_s: float,
    demand: Demand,
) -> float:
    """While it catches up its queue is full, so the latency that it adds tells for how long."""
    stopped_s = stops.seconds(len(ios), SHORTEST_PAUSE_S) / demand.jobs
    troubled = (stopped_s > 0) | (lag_before_s(lag_s) > 0)
    calm = ~troubled & (ios > 0)
    mean_s = float(np.median(latency_s[calm] / ios[calm])) if calm.any() else usual_s
    depth = demand.jobs * demand.depth
    spare = depth - mean_s * (demand.iops or 0)
    if spare <= 0:
        return 1.0
    added_s = latency_s - slow.seconds(len(ios), SHORTEST_PAUSE_S) - ios * mean_s
    # What a stall has beyond the last bucket is in the sum too.
    added_s = added_s[troubled & (slow.seconds(len(ios), _LAST_BUCKET_S) == 0)]
    added = max(0.0, float(added_s.sum() / stopped_s.sum())) if stopped_s.any() else 0.0
    return min((depth + added) / spare, _LONGEST_CATCH_UP)
