"""Admit, advance and close, on real PostgreSQL. The tests play the agents and move the clock."""

import base64
from dataclasses import replace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from iofleet.engine import admission, agents
from iofleet.engine import campaign_lifecycle as lifecycle
from iofleet.engine.campaign_jobs import Runner, run_jobs
from iofleet.engine.ingest import ingest
from iofleet.engine.live.feed import Feed
from iofleet.engine.live.progress import progress_of
from iofleet.engine.metrics import load_metrics
from iofleet.errors import ConflictError, InputError, WorkersNotReadyError
from iofleet.store import campaigns, leases, steps, tokens
from iofleet_agent.contract import histogram
from iofleet_agent.contract.messages import (
    PROTOCOL,
    Farewell,
    Flow,
    Outcome,
    Poll,
    Registration,
    Report,
    Sample,
)
from tests.support import blocks
from tests.support.models import member, spec, target

pytestmark = pytest.mark.xdist_group("lifecycle")

START_AT = 1_800_000_000.0
READ = "{warmup: 2s, duration: 4s, tests: [{rw: randread}]}"
SWEEP = "{warmup: 2s, duration: 4s, tests: [{rw: randread, iodepth: [1, 2]}]}"


class Agent:
    """One host with one worker, which does `iops` while it has a load."""

    cluster = "lab"

    def __init__(self, db, host, iops):
        self.host, self.iops, self.heard = host, iops, True
        # How it answers a load in place of running it.
        self.refusal = None
        self.facts = member(host=host).facts
        self.token_id = tokens.create_token(db, "agent", host)[0].id
        # By assignment, how many samples it has sent.
        self.sent = {}
        self.register(db, "first")

    def register(self, db, instance):
        self.instance = instance
        told = Registration(PROTOCOL, "0", self.host, self.cluster, instance, [self.facts])
        agents.register(db, self.token_id, told)

    def work_a_second(self, db, end_at):
        poll = Poll(self.host, self.instance, [], [])
        (orders,) = agents.orders_for(db, [agents.OrdersRequest(self.token_id, poll, lambda _: 0)])
        report, samples = Report(self.host), []
        for each in orders.assignments:
            if each.action != "load":
                report.outcomes.append(Outcome(each.id, "finished", facts=self.facts))
            elif self.refusal:
                report.outcomes.append(Outcome(each.id, "refused", self.refusal))
            else:
                packed = base64.b64encode(histogram.pack([self.iops], 700)).decode()
                flow = Flow(self.iops, self.iops * 4096, self.iops * 10**5, packed)
                sequence = self.sent.get(each.id, 0)
                self.sent[each.id] = sequence + 1
                samples.append(Sample(each.id, sequence, end_at - 1, end_at, 1, 1, flow, None))
        for key in orders.stopped:
            report.outcomes.append(Outcome(key, "stopped", samples=self.sent.get(key, 0)))
        ingest(db, [(self.token_id, replace(report, block=blocks.text(samples)))])


class Cluster:
    def __init__(self, pool, db):
        self.pool, self.db, self.now_at = pool, db, START_AT
        self.wait(0)
        self.agents = [Agent(db, "fast", 1500), Agent(db, "slow", 500)]
        self.token_id = tokens.create_token(db, "operator", "")[0].id
        db.commit()

    def wait(self, seconds):
        self.now_at += seconds
        self.db.execute("UPDATE clock SET at = %s", (self.now_at,))
        self.db.commit()

    def submit(self, text=READ, key=None):
        self.wait(0.001)
        receipt = campaigns.Receipt(self.token_id, text, text.encode(), key)
        return admission.submit(self.pool, spec(text), receipt, min_workers=0, plan=None)

    def report(self):
        self.wait(1)
        for agent in self.agents:
            if agent.heard:
                agent.work_a_second(self.db, self.now_at)

    def second(self):
        """The agents report, and then the scheduler has its round."""
        self.report()
        for campaign_id in campaigns.active_ids(self.db, 0):
            if lifecycle.tick(self.db, campaign_id, 0, 0) == "job":
                run_jobs(self.db, campaign_id, Runner("test"))

    def until(self, campaign_id, phase="done"):
        """The phases on the way, one for each second."""
        seen = []
        while not seen or seen[-1] != phase:
            assert len(seen) < 200, seen
            self.second()
            seen.append(progress_of(self.db, campaign_id).phase)
        return seen

    def finish(self, campaign_id):
        self.until(campaign_id)
        return campaigns.get(self.db, campaign_id), steps.steps_of(self.db, campaign_id)


@pytest.fixture
def cluster(stopped_clock_pool):
    with stopped_clock_pool.connection() as db:
        db.execute("TRUNCATE campaigns, hosts CASCADE")
        yield Cluster(stopped_clock_pool, db)


def test_a_step_goes_through_its_phases_and_closes_with_the_sum_of_its_workers(cluster):
    campaign_id = cluster.submit()
    phases = list(dict.fromkeys(cluster.until(campaign_id)))
    assert phases == ["starting", "warming", "measuring", "stopping", "done"]
    (step,) = steps.steps_of(cluster.db, campaign_id)
    assert campaigns.get(cluster.db, campaign_id).status == step.status == "completed"
    assert (step.window.start_at - step.loaded_at, step.window.length_s) == (2, 4)
    total = step.summary.measurement.total
    assert (total.ios, total.iops) == (8000, pytest.approx(2000))
    assert not leases.in_force(cluster.db)
    jobs = cluster.db.execute(
        "SELECT task_name FROM procrastinate_jobs WHERE args->>'step_id' = %s", (step.id,)
    )
    assert jobs.fetchall() == [{"task_name": "roll_up"}]


def test_progress_the_charts_and_the_metrics_tell_the_same_second(cluster):
    campaign_id = cluster.submit()
    cluster.until(campaign_id, "measuring")
    families = text_string_to_metric_families(load_metrics(cluster.db).decode())
    metrics = {family.name: family.samples for family in families}
    assert [each.labels["phase"] for each in metrics["iofleet_step_info"]] == ["measuring"]
    assert sum(each.value for each in metrics["iofleet_worker_iops"]) == pytest.approx(2000)
    assert progress_of(cluster.db, campaign_id).live.iops == pytest.approx(2000)
    assert Feed(campaign_id).seconds(cluster.db)["iops"][-1] == pytest.approx(2000)


def test_an_offline_worker_is_a_refusal(cluster):
    slow = cluster.agents[1]
    agents.leave(cluster.db, slow.token_id, Farewell(slow.host, slow.instance))
    with pytest.raises(WorkersNotReadyError, match="1 of 2 workers are online; missing: slow/w1"):
        cluster.submit()
    assert not campaigns.active_ids(cluster.db, 0)


@pytest.mark.parametrize(
    ("visitors", "selector", "expected"),
    [
        (["slow"], "{}", ["fast"]),
        (["slow"], "{cluster: lab}", ["fast"]),
        (["slow"], "{name: [w1]}", ["fast"]),
        (["slow"], "{host: [fast, slow]}", ["fast", "slow"]),
        (["fast", "slow"], "{}", ["fast", "slow"]),
    ],
)
def test_the_workers_of_one_command_join_others_only_by_host(cluster, visitors, selector, expected):
    cluster.db.execute("UPDATE hosts SET transient = name = ANY(%s)", (visitors,))
    campaign_id = cluster.submit(f"{{workers: {selector}, tests: [{{rw: randread}}]}}")
    assert [each.host for each in campaigns.get(cluster.db, campaign_id).members] == expected


def test_a_write_without_consent_is_not_admitted(cluster):
    with pytest.raises(InputError, match="--allow-writes"):
        cluster.submit(READ.replace("randread", "randwrite"))
    assert not campaigns.active_ids(cluster.db, 0)


def test_a_write_is_refused_at_its_turn_if_its_target_is_no_longer_offered(cluster):
    campaign_id = cluster.submit("{allow_writes: true, tests: [{rw: randwrite}]}")
    cluster.agents[0].facts = member(targets=[target(writable=False)]).facts
    campaign, ran = cluster.finish(campaign_id)
    assert (campaign.status, campaign.refused, ran) == ("failed", True, [])
    assert "writable" in campaign.error


def test_an_idempotency_key_stands_for_one_request(cluster):
    assert cluster.submit(key="k") == cluster.submit(key="k")
    with pytest.raises(ConflictError, match="another request"):
        cluster.submit(SWEEP, key="k")


def test_campaigns_take_a_cluster_in_turn(cluster):
    first, second = cluster.submit(), cluster.submit()
    cluster.until(first, "measuring")
    assert f"campaign {first} is using" in progress_of(cluster.db, second).waiting_for
    later, _ = cluster.finish(second)
    assert later.status == "completed"
    assert later.started_at >= campaigns.get(cluster.db, first).finished_at


def test_a_resumed_campaign_runs_only_what_it_lacks(cluster):
    campaign_id = cluster.submit(SWEEP)
    cluster.until(campaign_id, "stopping")
    cluster.until(campaign_id, "measuring")
    lifecycle.cancel(cluster.db, campaign_id)
    assert cluster.finish(campaign_id)[0].status == "cancelled"
    lifecycle.resume(cluster.db, campaign_id, 0)
    campaign, ran = cluster.finish(campaign_id)
    assert campaign.status == "completed"
    assert [(step.plan.params["iodepth"], step.attempt, step.status) for step in ran] == [
        (1, 1, "completed"),
        (2, 1, "cancelled"),
        (2, 2, "completed"),
    ]
    with pytest.raises(ConflictError, match="nothing to resume"):
        lifecycle.resume(cluster.db, campaign_id, 0)
    with pytest.raises(ConflictError, match="nothing to cancel"):
        lifecycle.cancel(cluster.db, campaign_id)


def test_a_load_that_every_agent_refuses_is_a_refused_campaign(cluster):
    for agent in cluster.agents:
        agent.refusal = "the device is mounted"
    campaign, _ = cluster.finish(cluster.submit())
    assert (campaign.status, campaign.refused) == ("failed", True)
    assert "the device is mounted" in campaign.error


def test_a_silent_agent_makes_the_step_incomplete_and_keeps_the_cluster_leased(cluster):
    campaign_id = cluster.submit()
    cluster.until(campaign_id, "warming")
    cluster.agents[1].heard = False
    cluster.until(campaign_id, "stalled")
    campaign, (step,) = cluster.finish(campaign_id)
    assert (campaign.status, step.status, step.summary.verdict) == (
        "failed",
        "incomplete",
        "invalid",
    )
    assert step.summary.workers.missing == ["slow/w1"]
    assert [lease.renewed for lease in leases.in_force(cluster.db)] == [False]
    lifecycle.release(cluster.db, campaign_id, 0)
    assert not leases.in_force(cluster.db)


def test_a_retry_waits_until_the_lost_job_must_have_ended(cluster):
    campaign_id = cluster.submit(READ.replace("{", "{retries: 1, ", 1))
    cluster.until(campaign_id, "warming")
    cluster.agents[1].register(cluster.db, "restarted")
    campaign, (lost, retry) = cluster.finish(campaign_id)
    assert (campaign.status, lost.status, retry.attempt) == ("completed", "incomplete", 2)
    # The lost job's runtime is the start time-out, the warm-up, the duration and 10 s.
    assert retry.started_at > lost.loaded_at + 60 + 2 + 4 + 10


def test_a_campaign_that_another_orchestrator_is_advancing_is_left_alone(cluster):
    campaign_id = cluster.submit()
    with cluster.pool.connection() as other:
        assert campaigns.lock_active(other, campaign_id)
        cluster.second()
        assert campaigns.get(cluster.db, campaign_id).status == "queued"
    cluster.second()
    assert campaigns.get(cluster.db, campaign_id).status == "running"
