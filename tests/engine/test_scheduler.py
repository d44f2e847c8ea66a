"""The scheduler and its jobs, on real threads. The tests play the agents and move the clock."""

import multiprocessing
import os
import random
import signal
import threading
import time
from dataclasses import replace

import pytest

from iofleet.engine import action_timing, back_end_waits, closing, step_timing
from iofleet.engine import campaign_lifecycle as lifecycle
from iofleet.engine import scheduler as scheduler_module
from iofleet.engine.campaign_jobs import MOST_ATTEMPTS, Runner, run_jobs
from iofleet.engine.scheduler import Scheduler
from iofleet.planning import fitting
from iofleet.planning.jobs import Work
from iofleet.store import assignments, campaigns, claims, leases, steps
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.pool import open_pool
from iofleet.store.database.signals import Signals
from iofleet_agent.contract.messages import Assignment
from tests.engine.test_lifecycle import READ, SWEEP, Agent, cluster  # noqa: F401

pytestmark = pytest.mark.xdist_group("lifecycle")


@pytest.fixture
def lab(cluster):  # noqa: F811
    return cluster


def scheduler_of(lab):
    return Scheduler(lab.pool, Signals(""), 0, DiskSpace())


def second(lab, *schedulers):
    lab.report()
    lab.db.commit()
    for each in schedulers:
        each.round()


def ready_to_close(lab, text=READ):
    campaign_id = lab.submit(text)
    lab.until(campaign_id, "stopping")
    while lifecycle.tick(lab.db, campaign_id, 0, 0) != "job":
        second(lab)
    lab.db.commit()
    return campaign_id


def statuses(lab, campaign_id):
    return [step.status for step in steps.steps_of(lab.db, campaign_id)]


class Held:
    """Holds the first call of a function up, until it is let go."""

    def __init__(self, monkeypatch, stack, module, name):
        self.calls, self.reached, self.go = 0, threading.Event(), threading.Event()
        real = getattr(module, name)

        def held(*arguments):
            self.calls += 1
            if self.calls == 1:
                self.reached.set()
                assert self.go.wait(120)
            return real(*arguments)

        monkeypatch.setattr(module, name, held)
        stack.callback(self.go.set)


def test_one_round_closes_a_step_and_begins_the_next_with_no_queue_between(lab):
    campaign_id, scheduler = ready_to_close(lab, SWEEP), scheduler_of(lab)
    scheduler.round()
    scheduler.await_jobs()
    assert statuses(lab, campaign_id) == ["completed", "running"]


def test_no_campaign_waits_for_another_s_closing(lab, monkeypatch, stack):
    slow, scheduler = ready_to_close(lab), scheduler_of(lab)
    held = Held(monkeypatch, stack, closing, "conclude_step")
    scheduler.round()
    assert held.reached.wait(60)
    lab.agents.append(type("Elsewhere", (Agent,), {"cluster": "other"})(lab.db, "far", 100))
    quick = lab.submit(READ.replace("{", "{workers: {cluster: other}, ", 1))
    while campaigns.is_active(lab.db, quick):
        second(lab, scheduler)
        if job := scheduler._jobs.get(quick):
            job.join()
    assert (statuses(lab, quick), statuses(lab, slow)) == (["completed"], ["running"])
    held.go.set()
    scheduler.await_jobs()
    assert statuses(lab, slow) == ["completed"]


def test_campaigns_that_only_wait_don_t_take_every_job_s_place(lab, monkeypatch):
    monkeypatch.setattr(scheduler_module, "MOST_JOBS", 1)
    waiting, scheduler = lab.submit(), scheduler_of(lab)
    monkeypatch.setattr(
        back_end_waits, "before_step", lambda _, campaign, *__: campaign.id == waiting
    )
    lab.second()
    lab.agents.append(type("Elsewhere", (Agent,), {"cluster": "other"})(lab.db, "far", 100))
    later = lab.submit(READ.replace("{", "{workers: {cluster: other}, ", 1))
    for _ in range(8):
        second(lab, scheduler)
        scheduler.await_jobs()
    assert statuses(lab, later)
    assert (campaigns.get(lab.db, waiting).status, statuses(lab, waiting)) == ("running", [])


def test_a_slow_closing_keeps_its_cluster_and_is_not_begun_again(lab, monkeypatch, stack):
    campaign_id, first, other = ready_to_close(lab), scheduler_of(lab), scheduler_of(lab)
    held = Held(monkeypatch, stack, closing, "conclude_step")
    first.round()
    assert held.reached.wait(60)
    for _ in range(max(claims.RENEWAL_S, leases.RENEWAL_S) + 2):
        second(lab, first, other)
        other.await_jobs()
    assert held.calls == 1
    assert leases.is_renewed(lab.db, campaign_id)
    held.go.set()
    first.await_jobs()
    assert campaigns.get(lab.db, campaign_id).status == "completed"


def test_a_frozen_orchestrator_s_closing_is_taken_over_and_counts_once(lab, monkeypatch, stack):
    campaign_id, frozen, other = ready_to_close(lab, SWEEP), scheduler_of(lab), scheduler_of(lab)
    held = Held(monkeypatch, stack, closing, "conclude_step")
    frozen.round()
    assert held.reached.wait(60)
    lab.wait(claims.RENEWAL_S + 1)
    second(lab, other)
    other.await_jobs()
    closed = steps.steps_of(lab.db, campaign_id)
    assert [step.status for step in closed] == ["completed", "running"]
    lab.wait(1)
    held.go.set()
    frozen.await_jobs()
    assert steps.steps_of(lab.db, campaign_id) == closed


def close_and_die(url, campaign_id):
    steps.close_step = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    with open_pool(url) as own, own.connection() as db:
        run_jobs(db, campaign_id, Runner("killed"))


@pytest.mark.long
def test_a_closing_survives_its_orchestrator_s_kill(lab):
    campaign_id = ready_to_close(lab)
    spawning = multiprocessing.get_context("spawn")
    victim = spawning.Process(target=close_and_die, args=(lab.pool.conninfo, campaign_id))
    victim.start()
    victim.join()
    assert (victim.exitcode, statuses(lab, campaign_id)) == (-signal.SIGKILL, ["running"])
    campaign, (step,) = lab.finish(campaign_id)
    assert (campaign.status, step.summary.measurement.total.ios) == ("completed", 8000)


@pytest.mark.long
def test_a_closing_may_compute_for_longer_than_a_transaction_may_idle(lab, monkeypatch):
    campaign_id, real = ready_to_close(lab), closing.conclude_step
    monkeypatch.setattr(closing, "conclude_step", lambda *given: time.sleep(32) or real(*given))
    assert lab.finish(campaign_id)[0].status == "completed"


def test_a_closing_that_raises_ends_its_campaign_and_frees_the_cluster(lab, monkeypatch):
    campaign_id = ready_to_close(lab, SWEEP)
    monkeypatch.setattr(closing, "conclude_step", lambda *_: 1 / 0)
    campaign, (step,) = lab.finish(campaign_id)
    assert (campaign.status, step.status) == ("failed", "failed")
    assert campaign.error.startswith("step 1 could not be closed: ")
    assert "ZeroDivisionError" in campaign.error
    assert not leases.in_force(lab.db)


def test_a_closing_that_no_orchestrator_survives_is_given_up(lab):
    campaign_id = ready_to_close(lab)
    for attempt in range(1, MOST_ATTEMPTS + 1):
        assert claims.take(lab.db, campaign_id, f"died-{attempt}") == attempt
        lab.wait(claims.RENEWAL_S + 1)
    assert "died or froze in each of 5 attempts" in lab.finish(campaign_id)[0].error


def test_a_cancel_does_not_wait_for_preflight_and_no_step_follows(lab, monkeypatch, stack):
    campaign_id, scheduler = lab.submit(), scheduler_of(lab)
    held = Held(monkeypatch, stack, fitting, "fit_and_check")
    while not held.reached.wait(0.02):
        second(lab, scheduler)
    lifecycle.cancel(lab.db, campaign_id)
    second(lab, scheduler)
    assert campaigns.get(lab.db, campaign_id).status == "cancelled"
    held.go.set()
    scheduler.await_jobs()
    assert (campaigns.get(lab.db, campaign_id).status, statuses(lab, campaign_id)) == (
        "cancelled",
        [],
    )


def inspecting(lab):
    lab.wait(5)
    campaign_id = lab.submit()
    lab.second()
    assert assignments.awaits_inspections(lab.db, campaign_id)
    return campaign_id


def test_an_outage_during_the_inspection_does_not_fail_the_campaign(lab):
    campaign_id = inspecting(lab)
    lab.wait(300)
    restarted = scheduler_of(lab)
    # The agents are heard, but their orders have run out.
    second(lab, restarted)
    restarted.await_jobs()
    assert lab.finish(campaign_id)[0].status == "completed"


def test_an_inspection_that_is_not_answered_while_we_listen_is_a_refusal(lab):
    campaign_id = inspecting(lab)
    lab.wait(300)
    campaign, ran = lab.finish(campaign_id)
    assert (campaign.refused, ran) == (True, [])
    assert "doesn't answer" in campaign.error
    assert not assignments.has_inspection(lab.db, campaign_id)


def decisions(step, progress, now_at):
    return (
        step_timing.loaded_at(progress),
        step_timing.loaded_at(step_timing.leading(progress)),
        step_timing.reported_until(progress),
        step_timing.should_stop_load(step, progress, now_at),
        step_timing.should_stop_fill(progress, now_at, 0),
        {each.delay_s for each in step_timing.due_to_join(step, progress, now_at)},
        action_timing.is_broken(step, progress),
    )


def test_a_few_cohorts_lead_to_the_same_decisions_as_all_assignments(lab):
    lab.agents += [Agent(lab.db, f"more{number}", 100) for number in range(4)]
    campaign_id = lab.submit()
    lab.until(campaign_id, "measuring")
    step, dice = steps.running_step(lab.db, campaign_id), random.Random(1)
    members = campaigns.get(lab.db, campaign_id).members
    work = [Work(m.id, Assignment(0, "w1", "load"), None, n % 2) for n, m in enumerate(members)]
    seen = set()
    for _ in range(60):
        with lab.db.transaction(force_rollback=True):
            lab.db.execute("DELETE FROM assignments")
            ids = assignments.assign(
                lab.db, work, lab.now_at, campaign_id=campaign_id, step_id=step.id
            )
            lab.db.execute("UPDATE assignments SET taken_by = 'agent'")
            for key in ids:
                times = [dice.choice([None, *[lab.now_at + dice.uniform(0, 30)] * 9]) for _ in "ab"]
                status = dice.choice([None, None, None, "lost", "stopped"])
                lab.db.execute(
                    "UPDATE assignments SET (first_at, last_at, outcome) = (%s, %s, %s) "
                    "WHERE id = %s",
                    (*times, status and f'{{"assignment": 1, "status": "{status}"}}', key),
                )
            rows = assignments.progress_of_step(lab.db, step.id)
            cohorts = assignments.cohorts_of_step(lab.db, step.id)
            for each in (step, replace(step, window_start_at=None)):
                expected = decisions(each, rows, lab.now_at + 1)
                assert decisions(each, cohorts, lab.now_at + 1) == expected
                seen.add(expected[3])
    assert seen == {True, False}
