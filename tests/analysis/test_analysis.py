from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.analysis import figures, histograms
from iofleet.analysis.conclusion import conclude_load
from iofleet.analysis.intervals import join_bunched
from iofleet.analysis.series import series_of
from iofleet.model.step import Window
from iofleet_agent.contract.histogram import bucket_of
from tests.support.models import grid_over, interval, member, steady, table, worker_run

WINDOW = Window(103.0, 113.0)


def conclude(*runs, cancelled=False):
    return conclude_load(runs, WINDOW, cancelled=cancelled)


def test_rates_add_up_and_what_lies_outside_the_window_does_not_count():
    early = steady(90.3, 12, 9000) + steady(102.3, 12, 500) + steady(114.3, 2, 9000)
    step = conclude(
        worker_run(member(1), early),
        worker_run(member(2), steady(101.9, 13, 1000)),
        worker_run(member(3, host="h2"), steady(102.0, 12, 1500)),
    )
    total = step.summary.measurement.total
    assert (step.status, total.ios) == ("completed", 30_000)
    assert total.iops == pytest.approx(3000)
    assert total.bytes_per_s == pytest.approx(3000 * 4096)
    assert step.summary.measurement.write is None
    assert {h.host: round(h.total.iops) for h in step.breakdown.hosts} == {"h1": 1500, "h2": 1500}


def test_percentiles_come_from_the_merged_histogram():
    step = conclude(
        worker_run(member(1), steady(100, 15, 980, latency_us=100)),
        worker_run(member(2), steady(100, 15, 20, latency_us=50_000)),
    )
    latency = step.summary.measurement.total.latency_us
    assert latency["mean"] == pytest.approx(0.98 * 100 + 0.02 * 50_000)
    assert latency["p95"] == pytest.approx(100, rel=0.0078)
    assert latency["p99"] == latency["max"] == pytest.approx(50_000, rel=0.0078)


def test_a_whole_rank_is_not_rounded_up():
    counts = histograms.empty()
    counts[[100, 110]] = 9990, 10
    assert histograms.percentile_us(counts, 99.9) == 0.1


@pytest.mark.parametrize(
    ("stall_at", "expected_s"), [(101, 12), (106, 10), (111, 12)], ids=["start", "within", "end"]
)
def test_a_stall_stays_in_the_denominator_wherever_it_falls(stall_at, expected_s):
    intervals = [
        *steady(95, stall_at - 95, 1000),
        interval(stall_at, stall_at + 4, 1000),
        *steady(stall_at + 4, 12, 1000),
    ]
    summary = conclude(worker_run(member(), intervals)).summary
    assert summary.measurement.total.iops == pytest.approx(1000 * (expected_s - 3) / expected_s)
    assert summary.longest_pause_s == pytest.approx(3)


def test_snapshots_that_an_agent_read_late_are_neither_a_dip_nor_a_pause():
    bunch = [interval(112, 115, 1000, own_s=1)] + [interval(115, 115, 1000, own_s=1)] * 2
    intervals = join_bunched(table(steady(100, 12, 1000) + bunch + steady(115, 2, 1000)))
    summary = conclude(worker_run(member(), intervals)).summary
    assert summary.measurement.total.iops == pytest.approx(1000)
    assert summary.longest_pause_s is None


@pytest.mark.parametrize(
    ("faulty", "status", "words"),
    [
        (worker_run(member(2), steady(100, 6, 7), "lost", "it vanished"), "incomplete", "vanished"),
        (worker_run(member(2), steady(100, 15, 7), "failed", "disk full"), "failed", "disk full"),
        (worker_run(member(2), []), "incomplete", "never began"),
        (worker_run(member(2), steady(100, 6, 7), "finished"), "incomplete", "ended before"),
        (
            replace(worker_run(member(2), steady(100, 15, 7)), contiguous=False),
            "incomplete",
            "never arrived",
        ),
    ],
)
def test_a_worker_without_the_whole_window_is_named_and_the_others_are_kept(faulty, status, words):
    step = conclude(worker_run(member(1), steady(100, 15, 1000)), faulty)
    assert step.status == status
    assert step.error.startswith("w2: ")
    assert words in step.error
    assert (step.summary.workers.reported, step.summary.workers.missing) == (1, ["w2"])
    assert step.summary.measurement.total.iops == pytest.approx(1000)


def test_what_was_not_measured_is_null():
    step = conclude(worker_run(member(), steady(100, 5, 1000)), cancelled=True)
    assert step.status == "cancelled"
    assert step.summary.measurement.total is None
    assert step.summary.window_s is None


def test_unaligned_workers_make_no_sawtooth():
    uneven = [interval(100.4 + 1.25 * n, 100.4 + 1.25 * (n + 1), 1250) for n in range(9)]
    workers = [table(uneven), table(steady(100.9, 11, 500))]
    series = series_of(workers, grid_over(workers))
    assert series.iops[1:11] == pytest.approx([1500] * 10)
    assert series.workers[0] == pytest.approx(0.7)


_workers = st.lists(
    st.lists(st.tuples(st.integers(1, 10**7), st.integers(1, 10**7)), min_size=1, max_size=6).map(
        lambda ticks: table(interval(0.3 + n, 1.3 + n, *tick) for n, tick in enumerate(ticks))
    ),
    min_size=1,
    max_size=6,
)


@given(_workers, st.randoms(use_true_random=False))
def test_merge_order_and_grouping_do_not_matter(workers, random):
    tallies = [figures.of_worker(intervals) for intervals in workers]
    straight = figures.merge(tallies).total
    random.shuffle(tallies)
    cut = random.randint(0, len(tallies))
    grouped = figures.merge([figures.merge(tallies[cut:]), figures.merge(tallies[:cut])]).total
    assert np.array_equal(straight.counts, grouped.counts)
    assert straight.ios == grouped.ios == straight.counts.sum()
    assert straight.iops == pytest.approx(grouped.iops)
    assert straight.figures().latency_us == pytest.approx(grouped.figures().latency_us)


@given(_workers)
def test_a_series_sums_to_its_samples(workers):
    ios = sum(intervals.ios.sum() for intervals in workers)
    assert sum(series_of(workers, grid_over(workers)).iops) == pytest.approx(ios, abs=0.1)


@given(st.lists(st.integers(128, 10**10), min_size=1), st.sampled_from([50, 99, 99.9, 100]))
def test_a_percentile_is_within_the_buckets_width_of_the_true_one(latencies_ns, percent):
    counts = histograms.empty()
    for latency_ns in latencies_ns:
        counts[bucket_of(latency_ns)] += 1
    true_ns = np.percentile(latencies_ns, percent, method="inverted_cdf")
    assert histograms.percentile_us(counts, percent) * 1000 == pytest.approx(true_ns, rel=1 / 128)
