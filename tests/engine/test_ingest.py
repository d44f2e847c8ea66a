"""From a report's block to the live view, the metrics and the result."""

import base64
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from iofleet.analysis import histograms
from iofleet.engine.ingest import ingest
from iofleet.engine.live import running_step
from iofleet.engine.live.feed import Feed
from iofleet.engine.live.progress import progress_of
from iofleet.engine.live.seconds import _second
from iofleet.engine.metrics import load_metrics
from iofleet.engine.rollup import roll_up
from iofleet.engine.series import step_series
from iofleet.errors import ConflictError, InputError
from iofleet.store import assignments, steps
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import Flow, Outcome, Pace, Report, Sample
from tests.engine import test_lifecycle
from tests.engine.test_lifecycle import cluster  # noqa: F401
from tests.support import blocks

pytestmark = pytest.mark.xdist_group("lifecycle")

WAYS = ("total", "trim", "flush")


def flow(ios, latency_ns):
    packed = histogram.pack([ios], histogram.bucket_of(latency_ns))
    return Flow(ios, 4096 * ios, ios * latency_ns, base64.b64encode(packed).decode())


def finished(cluster, campaign_id):  # noqa: F811
    cluster.until(campaign_id)
    step = steps.steps_of(cluster.db, campaign_id, breakdown=True)[-1]
    cluster.db.commit()
    roll_up(cluster.pool, campaign_id, step.id)
    return step, step_series(cluster.db, campaign_id, step.id)


def test_flushes_and_trims_have_their_own_figures_and_stay_out_of_the_total(cluster, monkeypatch):  # noqa: F811
    def sample(*fields):
        return Sample(*fields, trim=flow(30, 10**6), flush=flow(20, 10**7))

    monkeypatch.setattr(test_lifecycle, "Sample", sample)
    campaign_id = cluster.submit()
    cluster.until(campaign_id, "measuring")
    live = progress_of(cluster.db, campaign_id).live
    assert (live.iops, live.trim_iops, live.flush_iops) == (2000, 60, 40)
    assert live.p99_us < 100
    assert live.flush_p50_us == live.flush_p99_us == pytest.approx(10_000, rel=0.01)
    assert Feed(campaign_id).seconds(cluster.db)["flush_p99_us"][-1] == live.flush_p99_us
    step, series = finished(cluster, campaign_id)
    found = step.summary.measurement
    assert (found.total.iops, found.trim.iops, found.flush.iops) == (2000, 60, 40)
    assert (found.trim.bytes_per_s, found.flush.bytes_per_s) == (60 * 4096, None)
    assert found.flush.latency_us["p99"] == pytest.approx(10_000, rel=0.01)
    counted = {way: histograms.of_direction(step.summary.histograms, way).sum() for way in WAYS}
    assert counted == {"total": 8000, "trim": 240, "flush": 160}
    assert (series.cluster.trim_iops[3], series.cluster.flush_iops[3]) == (60, 40)


def test_a_load_that_only_trims_has_its_series_and_its_stalls(cluster, monkeypatch):  # noqa: F811
    def sample(*fields):
        stuck = fields[1] == 4
        return Sample(*fields[:6], None, None, trim=flow(30, 4 * 10**8 if stuck else 10**6))

    monkeypatch.setattr(test_lifecycle, "Sample", sample)
    step, series = finished(cluster, cluster.submit())
    assert (step.status, step.summary.measurement.main.iops) == ("completed", 60)
    assert step.summary.longest_pause_s == pytest.approx(0.4, rel=0.01)
    assert series.cluster.iops[3] == 60


def test_a_worker_with_two_loads_is_their_sum_and_counts_once(cluster):  # noqa: F811
    groups = "groups: {one: {rw: randread}, two: {rw: read}}, share_workers: true"
    campaign_id = cluster.submit(f"{{warmup: 2s, duration: 4s, tests: [{{name: t, {groups}}}]}}")
    cluster.until(campaign_id, "measuring")
    progress = progress_of(cluster.db, campaign_id)
    assert (progress.live.iops, progress.live.workers, progress.step.workers) == (4000, 2, 2)
    assert sorted(own[-1] for own in Feed(campaign_id).seconds(cluster.db)["heat"]) == [1000, 3000]
    families = text_string_to_metric_families(load_metrics(cluster.db).decode())
    (rates,) = (each for each in families if each.name == "iofleet_worker_iops")
    assert sorted(each.value for each in rates.samples) == [1000, 3000]
    step, series = finished(cluster, campaign_id)
    assert step.summary.workers.expected == 2
    assert [each.total.iops for each in step.breakdown.workers] == [3000, 1000]
    assert [group.total.iops for group in step.summary.groups.values()] == [2000, 2000]
    assert (series.cluster.iops[3], series.cluster.workers[3]) == (4000, 2)


@pytest.fixture
def running(cluster):  # noqa: F811
    """A step under load, and a function that sends the next sample of its fast worker."""
    campaign_id, agent = cluster.submit("{duration: 1h, tests: [{rw: read}]}"), cluster.agents[0]
    for _ in range(6):
        cluster.second()
    (key,) = agent.sent

    def send(length_s, ios, **more):
        times = cluster.now_at, cluster.now_at + length_s, length_s
        sample = Sample(key, agent.sent[key], *times, 1, flow(ios, 10**5), None)
        report = replace(Report(agent.host, blocks.text([sample])), **more)
        return ingest(cluster.db, [(agent.token_id, report)])[0]

    return steps.running_step(cluster.db, campaign_id), send


def test_a_live_second_in_a_stall_has_neither_ios_nor_latencies(cluster, running):  # noqa: F811
    step, send = running
    send(5, 1500)
    busy, stalled = (_second(cluster.db, step.id, int(cluster.now_at) + n) for n in (0, 3))
    assert busy.iops[0] == pytest.approx(1500, rel=0.01)
    assert (stalled.iops, stalled.p99_us) == ([0], [None])


def test_a_large_fleet_is_told_to_report_less_often_until_its_work_ends(running, monkeypatch):
    _, send = running
    assert send(1, 5) is None
    monkeypatch.setattr(running_step, "_WORKERS_PER_S", 0.5)
    assert send(1, 5) == Pace(4)
    assert send(1, 5, outcomes=[Outcome(1, "stopped")]) is None


def test_an_idle_host_keeps_the_pace_unless_it_has_a_back_end(cluster, running, monkeypatch):  # noqa: F811
    _, send = running
    assert send(1, 5, block="") is None
    monkeypatch.setattr(running_step, "_WORKERS_PER_S", 0.5)
    assert send(1, 5, block="") == Pace(4)
    cluster.db.execute("UPDATE hosts SET back_end = 'ceph'")
    assert send(1, 5, block="") is None


def test_an_old_agent_and_a_damaged_block_are_refused_by_name(cluster, running):  # noqa: F811
    step, send = running
    before = assignments.progress_of_step(cluster.db, step.id)
    with pytest.raises(ConflictError, match="the agent on fast is of an earlier release"):
        send(1, 5, samples=[])
    with pytest.raises(InputError, match="the block of samples can't be read: it is cut short"):
        send(1, 5, block="AAAAAQ==")
    with pytest.raises(InputError, match=r"sample \d+ of .*: its times are not those"):
        send(10**6, 5)
    assert assignments.progress_of_step(cluster.db, step.id) == before
