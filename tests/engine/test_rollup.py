import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.product import measured, paced, wait_for
from iofleet.analysis import histograms
from iofleet.store import rollups
from tests.support.lab import scratch_worker
from tests.support.models import Interval, Traffic, table
from tests.support.rollups import unpack_intervals

numbers = st.floats(0, 2e9)
traffic = st.builds(Traffic, st.integers(0, 2**50), st.integers(0, 2**50), numbers)


@given(
    st.lists(
        st.builds(Interval, numbers, numbers, numbers, st.integers(0, 10**6), traffic, traffic),
        min_size=1,
    )
)
def test_packed_intervals_come_back_exactly(intervals):
    packed = rollups.pack_intervals(table(intervals))
    assert unpack_intervals(packed).table.tolist() == table(intervals).table.tolist()


def count(packed):
    return int(histograms.merged([packed]).sum())


def test_a_finished_step_keeps_its_series_and_histograms_without_its_samples(lab):
    workers = [scratch_worker(lab.directory, name) for name in ("w1", "w2")]
    campaign = lab.run(paced(), workers).json()
    (step,) = measured(campaign)
    with psycopg.connect(lab.server.database_url, autocommit=True) as db:

        def select(query):
            return db.execute(f"{query} step_id = %s", (step["id"],)).fetchall()

        wait_for(lambda: select("SELECT 1 FROM series WHERE"), "the roll-up")
        assert not select("SELECT 1 FROM blocks WHERE")
        kept = select("SELECT intervals, read_histogram FROM assignments WHERE")
        ((seconds,),) = select("SELECT histograms FROM series WHERE scope = 'cluster' AND")
    all_ios = sum(unpack_intervals(packed).ios.sum() for packed, _ in kept)
    # fio may count an I/O and its latency either side of a snapshot.
    assert sum(count(window) for _, window in kept) == pytest.approx(step["total"]["ios"], abs=4)
    assert sum(map(count, rollups.unpack_histograms(seconds))) == pytest.approx(all_ios, rel=0.05)
    series = lab.server.get(f"campaigns/{campaign['id']}/steps/{step['id']}/series")
    assert list(series["workers"]) == ["w1", "w2"]
    assert sum(iops or 0 for iops in series["cluster"]["iops"]) == pytest.approx(all_ios, abs=0.1)
    assert any(series["cluster"]["p99_us"])
