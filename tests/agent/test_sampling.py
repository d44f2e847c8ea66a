import base64
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet_agent.contract.histogram import BUCKETS, unpack
from iofleet_agent.drivers.base import JobStats, Snapshot, Totals
from iofleet_agent.drivers.sampling import Sampler

USED_BUCKETS = (0, 900, BUCKETS - 1)


def snapshot(runtime_ms, ios, size=0, latency_ns=0, cpu_ms=0, *counts):
    histogram = [0] * BUCKETS
    for bucket, count in zip(USED_BUCKETS, counts, strict=False):
        histogram[bucket] = count
    totals = Totals(ios, ios, 0, size, latency_ns, histogram if ios else ())
    return Snapshot([JobStats("job", runtime_ms=runtime_ms, cpu_ms=cpu_ms, read=totals)])


@st.composite
def runs(draw):
    """Eight counters at several moments. Before the last, each may be stale by any amount."""
    final = [draw(st.integers(1, 20) | st.integers(1, 2**40)) for _ in range(8)]
    moment = st.tuples(*(st.just(value) | st.integers(0, value) for value in final))
    return [*draw(st.lists(moment, max_size=6)), tuple(final)]


@given(runs(), st.sampled_from([0, 1]))
def test_samples_sum_to_the_final_totals_and_never_run_backwards(moments, seconds_apart):
    sampler = Sampler(7)
    samples = [
        sampler.add(snapshot(*counters), 1.8e9 + index * seconds_apart)
        for index, counters in enumerate(moments)
    ]
    samples = [sample for sample in [*samples, sampler.finish()] if sample]
    flows = [sample.read for sample in samples if sample.read]
    histograms = [unpack(base64.b64decode(flow.histogram)) for flow in flows]
    columns = [
        [round(sample.own_s * 1000) for sample in samples],
        [flow.ios for flow in flows],
        [flow.bytes for flow in flows],
        [flow.latency_sum_ns for flow in flows],
        [sample.cpu_ms for sample in samples],
        *([histogram[bucket] for histogram in histograms] for bucket in USED_BUCKETS),
    ]
    assert tuple(map(sum, columns)) == moments[-1]
    assert min(map(min, columns)) >= 0
    assert [sample.sequence for sample in samples] == list(range(len(samples)))
    assert all(sample.end_at > sample.start_at and sample.write is None for sample in samples)
    assert all(one.end_at == two.start_at for one, two in itertools.pairwise(samples))


def test_the_first_sample_begins_when_the_io_began():
    sampler = Sampler(7, sequence=5)
    assert sampler.add(snapshot(0, 0), 100.0) is None
    first = sampler.add(snapshot(750, 10), 101.0)
    assert (first.sequence, first.start_at, first.end_at, first.own_s) == (5, 100.25, 101.0, 0.75)


def test_a_run_without_io_has_no_samples():
    sampler = Sampler(7)
    assert sampler.add(snapshot(0, 0, cpu_ms=3), 100.0) is None
    assert sampler.finish() is None


def test_an_idle_interval_is_a_sample_without_flows():
    sampler = Sampler(7)
    sampler.add(snapshot(1000, 10), 1.0)
    idle = sampler.add(snapshot(2000, 10), 2.0)
    assert (idle.start_at, idle.end_at, idle.read, idle.write) == (1.0, 2.0, None, None)


def test_a_repeated_final_snapshot_adds_nothing():
    sampler = Sampler(7)
    sampler.add(snapshot(1000, 10), 1.0)
    assert sampler.add(snapshot(1000, 10), 1.1) is None
    assert sampler.finish() is None


@pytest.mark.parametrize(("block_bytes", "expected"), [(4096, 40_960), (None, 8192)])
def test_bytes_follow_the_ios_where_the_block_size_is_fixed(block_bytes, expected):
    sample = Sampler(7, {"read": block_bytes} if block_bytes else {}).add(
        snapshot(1000, 10, size=8192), 1.0
    )
    assert sample.read.bytes == expected


def test_the_jobs_of_a_snapshot_are_added_up():
    jobs = [*snapshot(900, 1, 10, 100, 2, 1).jobs, *snapshot(1000, 2, 20, 200, 3, 1, 1).jobs]
    sample = Sampler(7).add(Snapshot(jobs), 1.0)
    assert (sample.own_s, sample.cpu_ms) == (1.0, 5)
    assert (sample.read.ios, sample.read.bytes, sample.read.latency_sum_ns) == (3, 30, 300)
    histogram = unpack(base64.b64decode(sample.read.histogram))
    assert [histogram[bucket] for bucket in USED_BUCKETS] == [2, 1, 0]
