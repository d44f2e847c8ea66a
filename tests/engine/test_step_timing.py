from dataclasses import replace

from iofleet.engine import step_timing
from iofleet.model.plan import Shape, StepPlan
from iofleet.model.step import Step
from iofleet.store.assignments import AssignmentState
from iofleet_agent.contract.messages import Outcome

PLAN = StepPlan("k", "measure", "t", 1, {"rw": "read"}, warmup_s=5, duration_s=10)
STARTED = Step("c-1", 1, 1, PLAN, "running", None, 100.0, Shape(2, 2, 2, 2, None))
OPEN = replace(STARTED, window_start_at=108.0)


def worker(first_at=None, last_at=None, status=None):
    return AssignmentState(1, 1, first_at, last_at, 100.0, 160.0, status and Outcome(1, status))


def test_the_warm_up_counts_from_the_last_worker_that_can_still_start():
    assert step_timing.loaded_at([worker(101, 102), worker()]) is None
    assert step_timing.loaded_at([worker(101, 104), worker(103, 104)]) == 103
    assert step_timing.loaded_at([worker(101, 104), worker(status="failed")]) == 101


def test_a_load_that_never_begins_is_stopped_at_the_start_timeout():
    progress = [worker(101, 159), worker()]
    assert not step_timing.should_stop_load(STARTED, progress, 159)
    assert step_timing.should_stop_load(STARTED, progress, 161)


def test_the_load_stays_on_until_all_have_passed_the_end_or_are_overdue():
    late = [worker(101, 119), worker(103, 117.5)]
    assert not step_timing.should_stop_load(OPEN, late, 127)
    assert step_timing.should_stop_load(OPEN, late, 129)
    assert step_timing.should_stop_load(OPEN, [worker(101, 119), worker(103, 118.1)], 119)


def test_a_silent_agent_gets_a_minute_past_the_end_in_which_we_were_listening():
    stopped = replace(OPEN, stopped_at=128.0)
    assert not step_timing.should_give_up(stopped, 177, up_since_at=0, cancelled=False)
    assert step_timing.should_give_up(stopped, 179, up_since_at=0, cancelled=False)
    assert not step_timing.should_give_up(stopped, 500, up_since_at=490, cancelled=False)


def test_an_automatic_warm_up_ends_when_steady_or_else_at_its_bound():
    step = replace(STARTED, plan=replace(PLAN, round_s=2, warmup_s=16))
    falling = [2000, 1700, 1400, 1100, 800, 600, 400, 200]
    assert step_timing.warmed_at(replace(step, rounds=[900] * 4), 101, 110) is None
    assert step_timing.warmed_at(replace(step, rounds=[2000, *[900] * 5]), 101, 114) == 113
    assert step_timing.warmed_at(replace(step, rounds=falling[:7]), 101, 116) is None
    assert step_timing.warmed_at(replace(step, rounds=falling), 101, 118) == 117


def test_a_fill_that_no_agent_took_in_time_is_stopped():
    untaken = worker()._replace(taken=False, host_seen_at=170.0)
    assert not step_timing.should_stop_fill([untaken], 150, up_since_at=0)
    assert step_timing.should_stop_fill([untaken], 171, up_since_at=0)
