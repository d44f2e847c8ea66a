"""Each way in which a step with actions can end. The tests play the agents and move the clock."""

import math
from dataclasses import replace

import pytest

from iofleet.engine import back_end_health as health
from iofleet.engine import campaign_lifecycle as lifecycle
from iofleet.engine import holds, scheduler
from iofleet.engine.agents import is_news
from iofleet.engine.import_export import export_archive
from iofleet.engine.live.progress import progress_of
from iofleet.engine.metrics import scrape
from iofleet.engine.results import campaign_document
from iofleet.errors import ConflictError, ForbiddenError, InputError
from iofleet.store import actions, assignments, campaigns, fleet, leases, removal, steps
from iofleet.store.archive.reading import import_archive
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.signals import Signals
from iofleet_agent.contract.actions import ActionOrder, ActionResult, CommandResult
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.messages import Orders, Poll
from tests.engine.test_lifecycle import READ, cluster  # noqa: F401
from tests.support.acting import Acting, action

pytestmark = pytest.mark.xdist_group("lifecycle")

FAULT = "faults: [{at: 3s, action: stop, for: 4s}]"
POWER = "faults: [{at: 3s, action: power, for: 4s}]"


def plan(test, top="", load="rw: randread"):
    return f"{{allow_faults: true, warmup: 1s, duration: 12s, {top} tests: [{{{load}, {test}}}]}}"


@pytest.fixture
def lab(cluster):  # noqa: F811
    """Two hosts with a worker each, and a storage node."""
    db, log = cluster.db, []
    db.execute("TRUNCATE hosts CASCADE")
    drop = action("drop", undo=False)
    own = [action("stop"), action("tune"), action("pin"), action("power", affects=["b"])]
    cluster.a, cluster.b = Acting(db, "a", log, [drop]), Acting(db, "b", log, [drop])
    cluster.node = Acting(db, "node", log, own, workers=False)
    cluster.agents, cluster.log = [cluster.a, cluster.b, cluster.node], log
    return cluster


def ran(lab):
    return [f"{command} {name}" for command, name, _, _ in lab.log]


def when(lab, command, name):
    return next((at for *key, _, at in lab.log if key == [command, name]), math.inf)


def run_until(lab, condition):
    for _ in range(200):
        if condition():
            return
        lab.second()
    raise AssertionError(lab.log)


def begin(lab, text, name="stop"):
    campaign_id = lab.submit(text)
    run_until(lab, lambda: f"do {name}" in ran(lab))
    return campaign_id


def degraded_until(lab, after_undo_s, lag_s=0):
    def conditions(at):
        lacking = when(lab, "do", "stop") <= at < when(lab, "undo", "stop") + after_undo_s
        return ["degraded"] * lacking

    lab.node.back_end, lab.node.lag_s = conditions, lag_s


def test_hooks_and_faults_run_in_their_order_and_all_is_put_back(lab):
    campaign_id = lab.submit(plan(f"before: [tune, drop, pin], after: [drop], {FAULT}"))
    phases = list(dict.fromkeys(lab.until(campaign_id)))
    assert ran(lab) == [
        *("do tune", "do drop", "do drop", "do pin", "do stop", "undo stop"),
        *("do drop", "do drop", "undo pin", "undo tune"),
    ]
    assert (phases[0], phases[-2]) == ("hooks", "undoing")
    (step,) = steps.steps_of(lab.db, campaign_id)
    assert step.status == "completed"
    assert when(lab, "do", "pin") <= step.loaded_at
    assert when(lab, "do", "stop") == step.window.start_at + 3
    assert when(lab, "undo", "tune") > when(lab, "undo", "pin") > step.window.end_at
    told = campaign_document(lab.db, campaign_id).steps[0].actions
    assert [each.role for each in told] == ["before"] * 4 + ["fault"] + ["after"] * 2
    assert (told[4].undo.output, told[4].healed_at) == ("undo stop\n", None)
    assert all(each.settled for each in told)
    assert not leases.in_force(lab.db)


@pytest.mark.parametrize(
    ("broken", "expected"),
    [
        ("pin", ["do tune", "do pin", "undo pin", "undo tune"]),
        ("stop", ["do tune", "do pin", "do stop", "undo stop", "undo pin", "undo tune"]),
    ],
)
def test_an_action_that_fails_fails_the_step(lab, broken, expected):
    lab.node.errors["do", broken] = "exit code 3"
    text = plan(f"before: [tune, pin], after: [drop], {FAULT}", "retries: 1,")
    campaign, (step,) = lab.finish(lab.submit(text))
    assert (campaign.status, step.status, step.summary.verdict) == ("failed", "failed", "invalid")
    assert step.error == f"{broken} on node failed: exit code 3"
    assert ran(lab) == expected
    assert not leases.in_force(lab.db)


def test_a_whole_load_is_no_result_if_its_after_hook_fails(lab):
    lab.b.errors["do", "drop"] = "exit code 1"
    _, (step,) = lab.finish(lab.submit(plan("after: [drop]")))
    assert (step.status, step.summary.verdict) == ("failed", "invalid")


def test_an_order_that_no_agent_takes_is_refused_and_holds_nothing(lab):
    campaign_id = lab.submit(plan(FAULT))
    lab.node.heard = False
    campaign, _ = lab.finish(campaign_id)
    assert "stop on node was refused: its agent did not take the order" in campaign.error
    assert not lab.node.orders(lab.db).actions
    assert not leases.in_force(lab.db)


def test_a_fault_whose_time_passed_in_an_outage_is_not_run_late(lab):
    campaign_id = lab.submit(plan("faults: [{at: 5s, action: stop, for: 4s}]"))
    lab.until(campaign_id, "measuring")
    lab.wait(11)
    assert "its time had passed" in lab.finish(campaign_id)[0].error
    assert not lab.log


@pytest.mark.parametrize(
    ("conditions", "why"),
    [(["degraded"], "is degraded"), (["unhealthy"], "is unhealthy"), (None, "has not answered")],
)
def test_no_fault_begins_on_a_back_end_that_is_not_known_to_be_healthy(lab, conditions, why):
    lab.node.back_end = lambda at: conditions
    campaign, _ = lab.finish(lab.submit(plan(FAULT, "wait_for_clean: 0,")))
    assert why in campaign.error
    assert not lab.log


@pytest.mark.parametrize(
    ("state", "test"), [("scrubbing", ""), ("degraded", "conditions: degraded,")]
)
def test_a_scrub_or_a_condition_that_the_test_names_is_no_obstacle(lab, state, test):
    lab.node.back_end = lambda at: [state]
    campaign, _ = lab.finish(lab.submit(plan(test + FAULT, "wait_for_clean: 0,")))
    assert (campaign.status, ran(lab)) == ("completed", ["do stop", "undo stop"])


def test_a_back_end_whose_only_host_has_gone_silent_is_not_healthy(lab):
    other = Acting(lab.db, "array", lab.log, [], workers=False)
    other.back_end = lambda at: []
    lab.agents.append(other)
    text = plan("faults: [{at: 20s, action: stop, for: 2s}]").replace("12s", "25s")
    campaign_id = lab.submit(text)
    lab.until(campaign_id, "measuring")
    other.heard = False
    assert "the back end of array has not answered" in lab.finish(campaign_id)[0].error
    assert not lab.log


def test_a_fault_is_called_off_if_the_back_end_turns_after_it_was_ordered(lab):
    lab.node.back_end = lambda at: []
    campaign_id = lab.submit(plan(FAULT))
    run_until(lab, lambda: lab.node.orders(lab.db).actions)
    lab.node.back_end = lambda at: ["degraded"]
    assert "stop on node was called off" in lab.finish(campaign_id)[0].error
    assert not lab.log


@pytest.mark.parametrize(("second_at", "status"), [(6, "completed"), (9, "failed")])
def test_a_second_fault_may_meet_the_first_but_not_what_that_left_behind(lab, second_at, status):
    # By its late readings, the back end is still clean when the second is ordered.
    degraded_until(lab, 5, lag_s=7 if status == "failed" else 0)
    faults = f"{{at: 1s, action: stop, for: {7 if status == 'completed' else 3}s}}"
    text = plan(f"faults: [{faults}, {{at: {second_at}s, action: pin, for: 2s}}]")
    assert lab.finish(lab.submit(text))[0].status == status
    assert ("do pin" in ran(lab)) == (status == "completed")


def test_the_load_waits_for_a_recovery_that_a_hook_set_off_and_that_shows_late(lab):
    lab.node.back_end = lambda at: ["recovering"] * (0 <= at - when(lab, "do", "tune") < 10)
    lab.node.lag_s = 7
    _, (step,) = lab.finish(lab.submit(plan("before: [tune]")))
    assert step.loaded_at == when(lab, "do", "tune") + 17


@pytest.mark.parametrize("lag_s", [0, 7])
def test_the_step_waits_for_the_back_end_to_heal_before_its_after_hooks(lab, lag_s):
    degraded_until(lab, 20, lag_s)
    campaign_id = lab.submit(plan(f"after: [drop], {FAULT}"))
    lab.until(campaign_id, "healing")
    assert progress_of(lab.db, campaign_id).waiting_for.startswith("the back end to heal")
    _, (step,) = lab.finish(campaign_id)
    healed_at = actions.of_step(lab.db, step.id)[0].healed_at
    assert healed_at == when(lab, "undo", "stop") + 20 + lag_s < when(lab, "do", "drop")


def test_the_wait_for_healing_is_bounded(lab):
    degraded_until(lab, math.inf)
    _, (step,) = lab.finish(lab.submit(plan(FAULT, "wait_for_clean: 25s,")))
    assert (step.status, step.finished_at) == ("completed", step.window.end_at + 25)
    assert actions.of_step(lab.db, step.id)[0].healed_at is None


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ("....", None),
        ("..xx..", 5),
        # The undo sets off a second recovery.
        (".x..x..", 6),
        ("..xx", None),
        ("x" + " " * 20 + "..", None),
    ],
)
def test_healing_is_the_first_reading_from_which_all_are_whole(readings, expected):
    states = [
        BackEndState(at, {"recovering": ""} if each == "x" else {})
        for at, each in enumerate(readings, 1)
        if each != " "
    ]
    assert health.healed_at([health.System(["node"], states)], 0.5) == expected


def test_a_cancel_waits_for_the_undo_and_a_resume_runs_the_step_anew(lab):
    campaign_id = begin(lab, plan(f"before: [tune], after: [drop], {FAULT}"))
    lab.node.heard = False
    lifecycle.cancel(lab.db, campaign_id)
    for _ in range(20):
        lab.second()
    progress = progress_of(lab.db, campaign_id)
    assert (progress.phase, progress.waiting_for) == ("undoing", "stop on node to be undone")
    assert leases.in_force(lab.db)
    assert not holds.stuck(lab.db)
    lab.node.heard = True
    assert lab.finish(campaign_id)[0].status == "cancelled"
    assert ran(lab) == ["do tune", "do stop", "undo stop", "undo tune"]
    lifecycle.resume(lab.db, campaign_id, 0)
    assert [step.status for step in lab.finish(campaign_id)[1]] == ["cancelled", "completed"]


def test_a_cancel_during_the_hooks_starts_no_load(lab):
    campaign_id = begin(lab, plan("before: [tune, pin, drop]"), "tune")
    lifecycle.cancel(lab.db, campaign_id)
    assert lab.finish(campaign_id)[0].status == "cancelled"
    assert (ran(lab)[-1], "do drop" in ran(lab), lab.a.sent) == ("undo tune", False, {})


def test_a_worker_that_drops_out_elsewhere_calls_the_faults_off(lab):
    campaign_id = lab.submit(plan(FAULT))
    lab.until(campaign_id, "measuring")
    lab.a.restart(lab.db, lab.now_at)
    _, (step,) = lab.finish(campaign_id)
    assert (step.status, lab.log) == ("incomplete", [])


def test_a_fault_that_a_restart_cut_short_is_retried_once_it_is_undone(lab):
    campaign_id = begin(lab, plan(FAULT, "retries: 1,"))
    lab.node.restart(lab.db, lab.now_at)
    campaign, (first, second) = lab.finish(campaign_id)
    assert (campaign.status, first.status, second.status) == (
        "completed",
        "incomplete",
        "completed",
    )
    assert "stop on node was undone early" in first.error
    assert ran(lab) == ["do stop", "undo stop"] * 2


def test_what_one_instance_took_no_other_begins(lab):
    campaign_id = lab.submit(plan(FAULT))
    run_until(lab, lambda: lab.node.orders(lab.db).actions)
    lab.node.restart(lab.db, lab.now_at)
    assert [each.called_off for each in lab.node.orders(lab.db).actions] == [True]
    assert (lab.finish(campaign_id)[0].status, lab.log) == ("failed", [])


def test_only_a_newer_result_from_its_own_host_counts(lab):
    campaign_id = begin(lab, plan(FAULT))
    ((_, begun),) = lab.node.records.values()
    step_id = steps.running_step(lab.db, campaign_id).id
    with pytest.raises(ForbiddenError):
        lab.a.send(lab.db, replace(begun, revision=9, settled=True))
    with pytest.raises(InputError, match="out of range"):
        lab.node.send(lab.db, replace(begun, do=CommandResult(math.nan)))
    forgotten = ActionResult(begun.id, 9, "it is unknown here", settled=True)
    lab.node.send(lab.db, replace(begun, revision=0, settled=True), forgotten, ActionResult("x", 1))
    assert actions.of_step(lab.db, step_id)[0].result == begun
    lab.node.send(lab.db, replace(begun, revision=2, do=replace(begun.do, output="a\0b")), begun)
    assert actions.of_step(lab.db, step_id)[0].result.do.output == "a\ufffdb"
    assert actions.holds(lab.db)


def test_a_failed_undo_holds_the_cluster_until_it_is_released(lab):
    lab.node.errors["undo", "stop"] = "exit code 1"
    campaign_id = begin(lab, plan(f"before: [tune], {FAULT}"))
    lifecycle.cancel(lab.db, campaign_id)
    campaign, _ = lab.finish(campaign_id)
    assert campaign.status == "failed"
    assert "the undo of stop on node failed: exit code 1. The cluster lab is held" in campaign.error
    assert "undo tune" in ran(lab)
    queued = lab.submit(READ)
    fleet.retire_host(lab.db, "node")
    lab.wait(86_400)
    lab.second()
    assert f"`iofleet release {campaign_id}`" in progress_of(lab.db, queued).waiting_for
    with pytest.raises(ConflictError, match="stop on node has not been undone"):
        removal.delete(lab.db, campaign_id)
    lab.wait(0)
    removal.expire(lab.pool, 1)
    held = f'iofleet_cluster_held{{campaign="{campaign_id}",cluster="lab"}} 1.0'
    assert held in scrape(lab.pool).decode()
    lifecycle.release(lab.db, campaign_id, 0)
    assert lab.finish(queued)[0].status == "completed"
    assert not holds.stuck(lab.db)


def test_an_unconfirmed_undo_holds_even_its_own_campaign_until_the_agent_reports(lab):
    campaign_id = begin(lab, plan(FAULT, "retries: 1,"))
    lab.node.heard = False
    lab.until(campaign_id, "undoing")
    lab.wait(50)
    campaign, _ = lab.finish(campaign_id)
    assert "the undo of stop on node is unconfirmed" in campaign.error
    assert campaign.finished_at == when(lab, "do", "stop") + 4 + 5 + 61
    lifecycle.resume(lab.db, campaign_id, 0)
    for _ in range(5):
        lab.second()
    assert "unconfirmed" in progress_of(lab.db, campaign_id).waiting_for
    lab.node.heard = True
    assert lab.finish(campaign_id)[0].status == "completed"
    assert ran(lab) == ["do stop", "undo stop"] * 2


def test_a_fault_of_the_orchestrator_s_own_calls_everything_off(lab, monkeypatch):
    campaign_id = begin(lab, plan(FAULT))
    lab.wait(0)
    with monkeypatch.context() as patched:
        patched.setattr(scheduler, "tick", lambda *_: 1 / 0)
        scheduler.Scheduler(lab.pool, Signals(""), 0, DiskSpace()).round()
    assert "ZeroDivisionError" in campaigns.get(lab.db, campaign_id).error
    assert holds.stuck(lab.db)
    lab.second()
    assert (ran(lab), holds.stuck(lab.db)) == (["do stop", "undo stop"], [])


def test_the_read_back_goes_on_without_a_host_that_a_fault_took_away(lab):
    top = "allow_writes: true, wait_for_clean: 15s,"
    campaign_id = begin(lab, plan(POWER, top, "rw: randwrite, verify: true"), "power")
    lab.b.heard = False
    campaign, (_, step, read_back) = lab.finish(campaign_id)
    assert (campaign.status, step.summary.workers.missing) == ("completed", ["b/w1"])
    assert step.finished_at < step.window.end_at + 15
    assert len(assignments.progress_of_step(lab.db, read_back.id)) == 1
    assert "not read back on every worker (b/w1: its agent" in campaign.notes[-1]
    (integrity,) = (check for check in step.summary.checks if check.name == "integrity")
    assert integrity.notable
    assert "1 target went unread" in integrity.detail


@pytest.mark.parametrize("returns", [True, False])
def test_the_next_step_needs_the_workers_that_a_fault_took_away(lab, returns):
    campaign_id = begin(lab, plan(POWER, "repeats: 2, wait_for_clean: 0,"), "power")
    lab.b.heard = False
    run_until(lab, lambda: not steps.running_step(lab.db, campaign_id))
    assert "a fault took b/w1 away" in progress_of(lab.db, campaign_id).waiting_for
    lab.wait(85)
    if returns:
        lab.b.heard = True
        lab.b.restart(lab.db, lab.now_at)
    campaign, done = lab.finish(campaign_id)
    assert [step.summary.workers.missing for step in done] == [["b/w1"], []][: 1 + returns]
    assert campaign.status == ("completed" if returns else "failed")
    assert returns or "have not come back" in campaign.error


def test_actions_come_back_from_an_archive_and_hold_nothing_there(lab):
    lab.node.errors["undo", "stop"] = "exit code 1"
    campaign_id = lab.submit(plan(f"before: [drop], {FAULT}"))
    lab.finish(campaign_id)
    lab.wait(0)
    before = campaign_document(lab.db, campaign_id).steps[0].actions
    data = export_archive(lab.pool, campaign_id)
    lifecycle.release(lab.db, campaign_id, 0)
    removal.delete(lab.db, campaign_id)
    import_archive(lab.db, data, "a.zip", lambda *_: None)
    assert campaign_document(lab.db, campaign_id).steps[0].actions == before
    assert [each.settled for each in before] == [True, True, False]
    assert not actions.holds(lab.db)
    assert not lab.node.orders(lab.db).actions
    assert campaigns.get(lab.db, campaign_id).status == "failed"


def test_a_poll_is_answered_when_an_action_comes_goes_or_is_called_off():
    order, poll = ActionOrder("x", "stop", 0, 0, 0), Poll("node", "first", [], [])
    knowing = replace(poll, actions=["x"])
    ordered = Orders([], [], actions=[order])
    called_off = Orders([], [], actions=[replace(order, called_off=True)])
    assert is_news(ordered, poll)
    assert is_news(called_off, knowing)
    assert is_news(Orders([], []), knowing)
    assert not is_news(ordered, knowing)
    assert not is_news(called_off, replace(knowing, called_off=["x"]))


def test_no_fault_begins_if_the_host_that_names_the_back_end_was_never_heard(lab):
    monitor = Acting(lab.db, "monitor", lab.log, [], workers=False)
    monitor.kind = "ceph"
    monitor.register(lab.db, monitor.instance)
    lab.db.execute("UPDATE hosts SET seen_at = seen_at - 3600 WHERE name = 'monitor'")
    campaign, _ = lab.finish(lab.submit(plan(FAULT, "wait_for_clean: 0,")))
    assert (campaign.status, ran(lab)) == ("failed", [])
    assert "the back end of monitor has not answered" in campaign.error


@pytest.mark.parametrize(
    ("test", "changed", "why"),
    [
        (POWER, action("power", affects=["a", "b"]), "its `affects` has changed"),
        (FAULT, action("stop", undo=False), "its undo was added or removed"),
        ("before: tune", action("tune", undo=False), "its undo was added or removed"),
    ],
)
def test_an_action_that_is_no_longer_as_the_plan_showed_it_is_refused(lab, test, changed, why):
    campaign_id = lab.submit(plan(test))
    lab.node.offers[changed.name] = changed
    lab.node.restart(lab.db, lab.now_at)
    campaign, _ = lab.finish(campaign_id)
    assert (campaign.status, ran(lab)) == ("failed", [])
    assert why in campaign.error


def test_an_action_that_affects_no_host_excuses_no_lost_worker(lab):
    lab.b.offers["stop"] = lab.node.offers.pop("stop")
    for agent in (lab.b, lab.node):
        agent.restart(lab.db, lab.now_at)
    campaign_id = begin(lab, plan("faults: [{at: 3s, action: stop, for: 1s}]"))
    run_until(lab, lambda: "undo stop" in ran(lab))
    lab.b.heard = False
    _, done = lab.finish(campaign_id)
    assert done[0].status == "incomplete"
