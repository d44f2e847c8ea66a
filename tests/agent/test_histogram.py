import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet_agent.contract.histogram import BUCKETS, bucket_of, layout, midpoint_ns, pack, unpack

histograms = st.dictionaries(
    st.integers(0, BUCKETS - 1), st.integers(0, 300) | st.integers(0, 2**64 - 1), max_size=20
).map(lambda used: [used.get(bucket, 0) for bucket in range(BUCKETS)])


@given(histograms)
def test_packing_loses_nothing(counts):
    assert unpack(pack(counts)) == counts


@pytest.mark.parametrize(("count", "width"), [(255, 1), (256, 2), (2**16, 4), (2**32, 8)])
def test_packing_keeps_only_the_used_buckets_at_the_least_width(count, width):
    assert layout(pack([0, 0, count, 0, 1, 0], first=700)) == (702, width, 3)


def test_an_empty_histogram_packs_to_nothing():
    assert pack([0] * BUCKETS) == b""


@pytest.mark.parametrize(
    "packed", [b"\0", b"\0\0\1", b"\0\0\3abc", b"\0\0\2abc", b"\x3f\x07\1ab", b"\xff\xff\1a"]
)
def test_a_malformed_histogram_is_refused(packed):
    with pytest.raises(ValueError, match="not a packed histogram"):
        unpack(packed)


def test_every_midpoint_lies_in_its_own_bucket():
    assert [bucket_of(midpoint_ns(bucket)) for bucket in range(BUCKETS)] == list(range(BUCKETS))


@given(st.integers(0, 2**34 - 1))
def test_a_midpoint_is_within_a_128th_of_the_latency(latency_ns):
    assert abs(midpoint_ns(bucket_of(latency_ns)) - latency_ns) * 128 <= latency_ns


def test_latencies_beyond_17_seconds_share_the_last_bucket():
    assert midpoint_ns(bucket_of(10**12)) == 17_112_760_320
