"""The agent's loop over real HTTP, with a stand-in for fio that does as each test says."""

import dataclasses
import errno
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from iofleet_agent import clock, lifecycle
from iofleet_agent.actions.pool import ActionPool
from iofleet_agent.config import HostConfig, Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Assignment, Outcome, Sample, WorkerFacts
from iofleet_agent.http_client import HttpClient
from iofleet_agent.spool import Spool
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually

CONFIG = HostConfig("node1", "lab", tuple(Worker(name, (Target("/none"),)) for name in "ab"))


def sample(assignment, sequence, at=0.0):
    return Sample(assignment, sequence, at, at, 1.0, 0, None, None)


def load(number, worker="a"):
    return Assignment(number, worker, "load")


class FakeExecutor:
    def __init__(self):
        self.up = True
        self.began = []
        self.emitted = {}
        self.stops = {}
        self.in_touch = None
        self.may_end = threading.Event()
        self.may_end.set()

    def inspect(self, worker):
        return WorkerFacts(worker.name, None, {}, [], problem=None if self.up else "down")

    def reachable(self, worker):
        return self.up

    def perform(self, worker, assignment, hooks):
        self.stops[assignment.id], self.in_touch = hooks.stop, hooks.in_touch
        self.now = hooks.now
        self.emitted[assignment.id] = count = 0
        self.began.append(assignment.id)
        if assignment.action == "inspect":
            return Outcome(assignment.id, "finished")
        while not hooks.stop.wait(0.02):
            hooks.emit(sample(assignment.id, count, hooks.now()))
            self.emitted[assignment.id] = count = count + 1
        self.may_end.wait()
        return Outcome(assignment.id, "stopped", samples=count)


class Bench:
    def __init__(self, mock, folder, pool):
        self.mock, self.pool = mock, pool
        self.spool = Spool(folder)
        self.tools = FakeExecutor()
        self.link = DiscreetLink(lambda: mock.url, TOKEN)

    def start(self, **options):
        actions = ActionPool((), self.spool.folder, self.spool.add)
        self.agent = lifecycle.Agent(CONFIG, self.link, self.spool, self.tools, actions, **options)
        self.running = self.pool.submit(self.agent.run)

    def start_load(self, number=1):
        self.start()
        self.mock.assign(load(number))
        eventually(lambda: self.mock.sequences(number))

    def end(self):
        self.agent.ask_to_end()
        return self.running.exception(30)


class DiscreetLink(HttpClient):
    """A real agent's threads end with its process. These outlive a test, so they are cut off."""

    closed = False

    def call(self, *arguments):
        if self.closed:
            raise IofleetError("the test is over")
        try:
            return super().call(*arguments)
        finally:
            if self.closed:
                self.close()


@pytest.fixture
def mock():
    with MockOrchestrator() as mock:
        yield mock


@pytest.fixture
def bench(mock, tmp_path, monkeypatch):
    monkeypatch.setattr("iofleet_agent.client.MAX_BACKOFF_S", 0.1)
    monkeypatch.setattr(lifecycle, "PAUSE_S", 0.02)
    for name in ("STOP_TIMEOUT_S", "FLUSH_TIMEOUT_S", "LEAVE_TIMEOUT_S"):
        monkeypatch.setattr(lifecycle, name, 20)
    with ThreadPoolExecutor(1) as pool:
        bench = Bench(mock, tmp_path / "spool", pool)
        yield bench
        bench.tools.may_end.set()
        bench.end()
        bench.link.closed = True
        bench.link.close()
        bench.spool.close()


def test_a_load_is_timed_on_the_orchestrators_clock_and_stops_when_told(bench, mock):
    before_at = mock.now()
    bench.start_load()
    mock.stop(1)
    outcome = mock.outcome(1)
    assert outcome["status"] == "stopped"
    assert mock.sequences(1) == list(range(bench.tools.emitted[1]))
    assert outcome["samples"] == bench.tools.emitted[1]
    assert before_at - 1 < mock.samples[1, 0]["end_at"] < mock.now() + 1
    assert bench.tools.in_touch()
    eventually(lambda: not list(bench.spool.folder.iterdir()))


@pytest.mark.parametrize("by_s", [1, -1])
def test_a_load_and_its_host_follow_a_drift_together(bench, mock, monkeypatch, by_s):
    # Hours of drift, made up in two seconds.
    monkeypatch.setattr(lifecycle, "CLOCK_EVERY_S", 0.05)
    monkeypatch.setattr(clock, "SLEW", 0.5)
    mock.record(7)
    bench.start_load()
    eventually(lambda: mock.recorded(7))
    mock.set_clock(by_s)
    clocks = [bench.tools.now, bench.agent._recorder._current._now]
    eventually(lambda: all(abs(now() - mock.now()) < 0.05 for now in clocks))
    mock.stop(1)
    mock.outcome(1)
    loaded = [mock.samples[1, sequence]["end_at"] for sequence in mock.sequences(1)]
    recorded = [each["end_at"] for each in mock.recorded(7)]
    assert all(a < b for times in (loaded, recorded) for a, b in pairwise(times))


@pytest.mark.parametrize(("by_s", "recording"), [(600, 7), (-600, 8)])
def test_a_clock_that_was_set_is_right_for_later_work(bench, mock, monkeypatch, by_s, recording):
    monkeypatch.setattr(lifecycle, "CLOCK_EVERY_S", 0.05)
    mock.record(7)
    bench.start_load()
    mock.set_clock(by_s)
    mock.wait_for_calls("/clock", 3 * clock.ROUND_TRIPS)
    assert mock.now() - bench.tools.now() == pytest.approx(by_s, abs=30)
    mock.stop(1)
    mock.outcome(1)
    mock.record(recording)
    mock.assign(load(2))
    eventually(lambda: mock.sequences(2))
    assert mock.samples[2, 0]["end_at"] == pytest.approx(mock.now(), abs=30)
    eventually(lambda: any(abs(s["end_at"] - mock.now()) < 30 for s in mock.recorded(recording)))


@pytest.mark.parametrize("fault", [503, 429, "hang up", "proxy's page"])
def test_a_load_outlasts_an_absent_orchestrator_and_loses_nothing(bench, mock, fault):
    bench.start_load()
    mock.faults = dict.fromkeys(("/poll", "/report"), lambda _: fault)
    mock.wait_for_calls("/report", 3)
    mock.wait_for_calls("/poll", 3)
    assert not bench.tools.stops[1].is_set()
    mock.faults = {}
    mock.stop(1)
    assert mock.outcome(1)["status"] == "stopped"
    assert mock.sequences(1) == list(range(bench.tools.emitted[1]))
    assert len(mock.registrations) == 1


def test_it_is_out_of_touch_once_polls_go_unanswered(bench, mock, monkeypatch):
    bench.start_load()
    monkeypatch.setattr(lifecycle, "FILL_CHUNK_S", 0.3)
    mock.faults["/poll"] = lambda _: 503
    eventually(lambda: not bench.tools.in_touch())


def test_it_waits_for_an_orchestrator_that_is_not_up_yet(bench, mock):
    mock.fail("/clock", "hang up", 502)
    mock.fail("/register", 503)
    bench.start_load()


def test_an_old_spool_is_sent_before_registering(bench, mock):
    bench.spool.add_sample(sample(7, 0))
    bench.spool.add(Outcome(7, "stopped", samples=1))
    bench.spool.close()
    bench.spool = Spool(bench.spool.folder)
    bench.start_load()
    assert mock.calls.index("/report") < mock.calls.index("/register")
    assert mock.sequences(7) == [0]
    assert mock.outcomes[7]["samples"] == 1


def test_an_old_spool_is_dropped_if_the_host_is_unknown(bench, mock):
    bench.spool.add_sample(sample(7, 0))
    mock.fail("/report", 404)
    bench.start_load()
    assert mock.sequences(7) == []


def test_an_old_spool_does_not_lock_out_a_new_token(bench, mock):
    bench.spool.add_sample(sample(7, 0))
    mock.faults["/report"] = lambda _: None if mock.registrations else 403
    bench.start_load()
    assert mock.sequences(7) == [0]


def test_an_assignment_runs_once_however_often_it_is_ordered(bench, mock):
    mock.retires = False
    bench.start()
    mock.assign(Assignment(1, "a", "inspect"), from_a_later_release=True)
    mock.outcome(1)
    mock.wait_for_calls("/poll")
    mock.fail("/poll", 404)
    eventually(lambda: len(mock.registrations) == 2)
    mock.wait_for_calls("/poll")
    assert bench.tools.began == [1]


def test_a_new_database_may_use_an_old_id(bench, mock):
    bench.start()
    mock.assign(Assignment(1, "a", "inspect"))
    mock.outcome(1)
    mock.fail("/poll", 404)
    eventually(lambda: len(mock.registrations) == 2)
    mock.assign(Assignment(1, "a", "inspect"))
    eventually(lambda: bench.tools.began == [1, 1])


def test_a_worker_never_has_two_loads(bench, mock):
    bench.tools.may_end.clear()
    bench.start_load()
    mock.stop(1)
    for assignment in (load(2), load(3), load(4, "b")):
        mock.assign(assignment)
    eventually(lambda: mock.sequences(4))
    mock.stop(2)
    assert mock.outcome(2)["status"] == "stopped"
    assert bench.tools.began == [1, 4]
    bench.tools.may_end.set()
    eventually(lambda: bench.tools.began == [1, 4, 3])


def test_what_cannot_or_need_not_begin_is_answered(bench, mock):
    mock.stop(1)
    mock.assign(load(2, "nobody"))
    mock.assign(Assignment(3, "a", "trim"))
    bench.start()
    assert mock.outcome(1)["status"] == "stopped"
    assert 'no worker "nobody"' in mock.outcome(2)["error"]
    assert mock.outcome(3)["status"] == "refused"
    assert bench.tools.began == []


@pytest.mark.parametrize(
    ("path", "status"), [("/poll", 409), ("/poll", 401), ("/poll", 403), ("/report", 401)]
)
def test_a_displaced_or_barred_agent_stops_its_loads_and_says_why(bench, mock, path, status):
    bench.start_load()
    mock.faults[path] = lambda _: status
    assert f"mock refusal {status}" in str(bench.running.exception(30))
    assert bench.tools.stops[1].is_set()
    assert "/leave" not in mock.calls


def test_a_shutdown_reports_its_loads_as_lost_and_then_leaves(bench, mock):
    bench.start_load()
    assert bench.end() is None
    outcome = mock.outcomes[1]
    assert (outcome["status"], outcome["may_still_run"]) == ("lost", False)
    assert outcome["error"] == "the agent on node1 was shut down"
    assert mock.sequences(1) == list(range(outcome["samples"]))
    assert [call for call in mock.calls if call != "/poll"][-1] == "/leave"


def test_a_load_that_will_not_stop_may_still_run(bench, mock, monkeypatch):
    monkeypatch.setattr(lifecycle, "STOP_TIMEOUT_S", 0.1)
    bench.tools.may_end.clear()
    bench.start_load()
    assert bench.end() is None
    assert (mock.outcomes[1]["status"], mock.outcomes[1]["may_still_run"]) == ("lost", True)


def test_a_fault_in_a_driver_is_an_outcome(bench, mock):
    bench.tools.perform = lambda *_, **__: 1 / 0
    bench.start()
    mock.assign(load(1))
    assert "ZeroDivisionError" in mock.outcome(1)["error"]
    assert mock.outcome(1)["may_still_run"]


def test_a_full_disk_stops_the_load_with_a_named_error(bench, mock, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    bench.start_load()
    monkeypatch.setattr(bench.spool, "_write", full)
    outcome = mock.outcome(1)
    assert (outcome["status"], outcome["unsound"]) == ("failed", True)
    assert "can't write its spool" in outcome["error"]
    assert "No space left" in outcome["error"]
    assert mock.sequences(1) == list(range(outcome["samples"]))


def test_a_rejected_sample_is_set_aside_and_fails_only_its_own_assignment(bench, mock, caplog):
    bad = dataclasses.asdict(sample(1, 2))
    mock.faults["/report"] = lambda report: 422 if bad in report["samples"] else None
    for sequence in range(5):
        bench.spool.add_sample(sample(1, sequence))
        bench.spool.add_sample(sample(2, sequence))
    for number in (1, 2):
        bench.spool.add(Outcome(number, "stopped", samples=5))
    bench.start_load(3)
    assert (mock.sequences(1), mock.outcomes[1]["status"]) == ([0, 1, 3, 4], "failed")
    assert (mock.sequences(2), mock.outcomes[2]["status"]) == ([0, 1, 2, 3, 4], "stopped")
    kept = (bench.spool.folder / "rejected.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in kept[1:]] == [["samples", bad]]
    assert "rejected 1 records (mock refusal 422)" in caplog.text


def test_a_limit_on_bodies_loses_nothing(bench, mock):
    mock.faults["/report"] = lambda report: 413 if len(report["samples"]) > 10 else None
    for sequence in range(100):
        bench.spool.add_sample(sample(7, sequence))
    bench.start_load()
    assert mock.sequences(7) == list(range(100))


def test_workers_that_go_and_come_back_are_reported(bench, mock, monkeypatch):
    monkeypatch.setattr(lifecycle, "PROBE_EVERY_S", 0.02)
    bench.start()
    eventually(lambda: mock.registrations)
    bench.tools.up = False
    eventually(lambda: len(mock.facts) == 2)
    bench.tools.up = True
    eventually(lambda: [facts["problem"] for facts in mock.facts] == ["down", "down", None, None])


def test_a_transient_agent_waits_its_turn_and_says_so_once(bench, mock, caplog):
    mock.fail("/register", 423, 423)
    registered = threading.Event()
    bench.start(transient=True, on_registered=registered.set)
    eventually(registered.is_set)
    assert mock.registrations[-1]["transient"]
    assert caplog.text.count("waiting for another run") == 1
