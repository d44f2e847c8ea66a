"""The short cuts that long steps take give what the plain way does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.analysis import figures, histograms
from iofleet.analysis.intervals import condensed, counted, pauses_apart
from iofleet.analysis.series import iops_of_each, levels_of, series_of
from iofleet.analysis.table import READ, Intervals
from iofleet.model.step import Window
from iofleet_agent.contract import histogram
from tests.support.models import grid_over, interval, table

packed = st.builds(
    histogram.pack,
    st.lists(st.sampled_from([0, 1, 255, 256, 65535, 2**32 - 1, 2**40]), max_size=9),
    st.integers(0, histogram.BUCKETS - 9),
)


@st.composite
def workers(draw):
    at, intervals = draw(st.sampled_from([100.0, 100.25])), []
    for length_s in draw(st.lists(st.sampled_from([1, 1, 1, 0.25, 4]), min_size=1, max_size=60)):
        ios, latency_us = draw(st.integers(0, 999)), draw(st.integers(1, 9999))
        intervals.append(interval(at, at + length_s, ios, latency_us))
        at += length_s
    return table(intervals)


@given(st.lists(packed, max_size=5), st.sampled_from([1, 40, 2100]))
def test_stacked_histograms_sum_to_the_single_ones(some, times):
    plain = [times * sum(own) for own in zip(*map(histogram.unpack, [b"", *some]), strict=True)]
    counts = histograms.merged(some * times)
    assert counts.tolist() == plain
    assert histograms.pack(counts) == histogram.pack(plain)


@given(workers(), st.lists(st.integers(396, 700), min_size=2, max_size=4, unique=True))
def test_a_window_between_edges_has_the_same_latencies_once_condensed(intervals, quarters):
    edges = sorted(quarter / 4 for quarter in quarters)
    small = condensed(intervals, edges)
    for window in (Window(edges[0], edges[1]), Window(edges[-2], edges[-1])):
        for inside in (np.inf, window.end_at):
            parts = (counted(each, window) for each in (intervals, small))
            plain, quick = (figures.of_worker(p.where(p.end_at <= inside)).total for p in parts)
            assert plain.counts.sum() == plain.ios
            assert np.array_equal(plain.counts, quick.counts)


def test_condensing_leaves_few_histograms():
    hour = table(interval(n, n + 1, 5) for n in range(3600))
    assert len(condensed(hour, [10.5, 3590.5]).read.packed) == 5


def busy_reads(intervals):
    owned = zip(intervals.read.rows, intervals.read.packed, strict=True)
    return [(intervals.table[row, READ].tolist(), own) for row, own in owned if intervals.ios[row]]


@given(workers())
def test_splitting_off_pauses_keeps_all_time_and_each_histogram_with_its_ios(intervals):
    parts = pauses_apart(intervals, intervals)
    assert parts.whole_s == pytest.approx(intervals.whole_s)
    assert busy_reads(parts) == busy_reads(intervals)


@given(st.lists(workers(), min_size=1, max_size=3))
def test_the_seconds_histograms_hold_every_io(some):
    names = {f"w{n}": f"h{n // 2}" for n in range(len(some))}
    *_, cluster = levels_of(zip(names, some, strict=True), names, grid_over(some))
    whole = figures.merge(map(figures.of_worker, some)).total
    assert np.array_equal(histograms.merged(cluster.histograms), whole.counts)


@given(st.lists(workers() | st.just(Intervals()), min_size=1, max_size=3))
def test_the_heat_map_has_each_workers_own_series(some):
    grid = range(102, 120)
    parts = [pauses_apart(own, own).table for own in some]
    owners = np.repeat(np.arange(len(some)), list(map(len, parts)))
    heat = iops_of_each(Intervals(np.concatenate(parts)), owners, len(some), grid)
    assert heat == [series_of([own], grid).iops for own in some]
