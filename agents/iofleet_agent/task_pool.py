"""Runs each assignment on a thread, and keeps what is known of each worker."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from iofleet_agent.clock import steady_s
from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment, Orders, Outcome, Sample, WorkerFacts
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.executor import Executor
from iofleet_agent.spool import Spool, SpoolError
from iofleet_agent.threads import each_at_once, spawn

MAX_INSPECTIONS_AT_ONCE = 32
REMEMBERED_IDS = 50_000

log = logging.getLogger(__name__)


@dataclass
class _Task:
    assignment: Assignment
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    samples: int = 0
    # Why the agent itself stopped it, if it did.
    spool_error: str | None = None
    shutdown: str | None = None


def _go_together(running: _Task, new: Assignment) -> bool:
    """Whether they are loads of one step, whose groups share a worker."""
    old = running.assignment
    expected = bool(new.jobs) and all(job in old.beside for job in new.jobs)
    return expected and old.action == new.action == "load" and not running.stop.is_set()


class TaskPool:
    def __init__(
        self,
        workers: Sequence[Worker],
        executor: Executor,
        spool: Spool,
        in_touch: Callable[[], bool],
        after_load: Callable[[], None],
    ) -> None:
        self._workers = {worker.name: worker for worker in workers}
        self._executor = executor
        self._spool = spool
        self._in_touch = in_touch
        self._after_load = after_load
        self._lock = threading.Lock()
        self._busy = {name: threading.Lock() for name in self._workers}
        self._facts: dict[str, WorkerFacts] = {}
        self._reachable: dict[str, bool] = {}
        self._tasks: dict[int, _Task] = {}
        # The ids that were taken up, oldest first, each with its `start_by_at`.
        self._seen: dict[int, float | None] = {}
        self._seen_before: dict[int, float | None] = {}
        self._closed = False

    def facts(self) -> list[WorkerFacts]:
        return [self._facts[name] for name in self._workers]

    def has_work(self) -> bool:
        return bool(self._tasks)

    def inspect_all(self) -> None:
        def inspect(worker: Worker) -> None:
            self._facts[worker.name] = self._executor.inspect(worker)

        each_at_once(inspect, self._workers.values(), MAX_INSPECTIONS_AT_ONCE)

    def probe_all(self) -> None:
        """Report the workers that came or went. It leaves them alone while any has work."""
        each_at_once(self._probe, self._workers.values(), MAX_INSPECTIONS_AT_ONCE)

    def obey(self, orders: Orders, now: Callable[[], float]) -> None:
        wanted = {assignment.id for assignment in orders.assignments} - set(orders.stopped)
        with self._lock:
            if self._closed:
                return
            for task in self._tasks.values():
                if task.assignment.id not in wanted:
                    task.stop.set()
            for called_off in orders.stopped:
                if called_off not in self._seen and called_off not in self._seen_before:
                    self._remember(called_off, None)
                    self._spool.add(Outcome(called_off, "stopped"))
            for assignment in orders.assignments:
                if assignment.id in wanted and self._is_new(assignment):
                    self._start(assignment, now)

    def follow(self, earlier: TaskPool) -> None:
        """Take the place of one that has no work, and never repeat what that took up."""
        self._seen, self._seen_before = earlier._seen, earlier._seen_before

    def start_afresh(self) -> None:
        """The orchestrator has forgotten this host. With a new database it uses old ids again."""
        with self._lock:
            if self._seen:
                self._seen_before, self._seen = self._seen, {}

    def shut_down(self, reason: str, timeout_s: float) -> None:
        """Stop all work. Every assignment has its Outcome in the spool when this returns."""
        with self._lock:
            self._closed = True
            tasks = list(self._tasks.values())
            for task in tasks:
                if not task.stop.is_set():
                    task.shutdown = reason
                    task.stop.set()
        deadline_s = steady_s() + timeout_s
        for task in tasks:
            if not task.ended.wait(max(0, deadline_s - steady_s())):
                error = f"{reason} before fio had stopped"
                self._end(task, Outcome(task.assignment.id, "lost", error, may_still_run=True))

    def _is_new(self, assignment: Assignment) -> bool:
        return (
            assignment.id not in self._seen
            and assignment.id not in self._tasks
            and self._seen_before.get(assignment.id) != assignment.start_by_at
        )

    def _remember(self, assignment_id: int, start_by_at: float | None) -> None:
        self._seen[assignment_id] = start_by_at
        if len(self._seen) > REMEMBERED_IDS:
            del self._seen[next(iter(self._seen))]

    def _start(self, assignment: Assignment, now: Callable[[], float]) -> None:
        self._remember(assignment.id, assignment.start_by_at)
        if assignment.worker not in self._workers:
            error = f'this agent has no worker "{assignment.worker}"; check its workers file'
        elif assignment.action not in ("inspect", "scan", "fill", "purge", "load", "verify"):
            error = f'this agent doesn\'t know the action "{assignment.action}"; upgrade it'
        else:
            earlier = [t for t in self._tasks.values() if t.assignment.worker == assignment.worker]
            earlier = [other for other in earlier if not _go_together(other, assignment)]
            task = self._tasks[assignment.id] = _Task(assignment)
            spawn(self._work, task, earlier, now)
            return
        self._spool.add(Outcome(assignment.id, "refused", error))

    def _work(self, task: _Task, earlier: list[_Task], now: Callable[[], float]) -> None:
        assignment = task.assignment
        for other in earlier:
            while not task.stop.is_set() and not other.ended.wait(0.05):
                pass
        busy = self._busy[assignment.worker]
        while not task.stop.is_set():
            # A probe that began before this task may still be looking at the worker.
            if busy.acquire(timeout=0.05):
                busy.release()
                outcome = self._perform(task, now)
                if assignment.action == "load":
                    self._after_load()
                self._end(task, outcome)
                return
        self._end(task, Outcome(assignment.id, "stopped"))

    def _perform(self, task: _Task, now: Callable[[], float]) -> Outcome:
        assignment = task.assignment
        log.info("%s: %s %d begins", assignment.worker, assignment.action, assignment.id)
        hooks = Hooks(
            now,
            emit=lambda sample: self._emit(task, sample),
            stop=task.stop,
            in_touch=self._in_touch,
            ended_late=lambda: self._ended_late(task),
        )
        try:
            return self._executor.perform(self._workers[assignment.worker], assignment, hooks)
        except Exception as problem:
            log.exception("%s: assignment %d broke", assignment.worker, assignment.id)
            error = f"a fault in the agent: {problem!r}"
            return Outcome(assignment.id, "lost", error, task.samples, may_still_run=True)

    def _emit(self, task: _Task, sample: Sample) -> None:
        # Samples have no gaps, so after one is lost the rest are of no use.
        if task.spool_error is not None or task.ended.is_set():
            return
        try:
            self._spool.add_sample(sample)
        except SpoolError as problem:
            log.error("%s", problem)
            task.spool_error = str(problem)
            task.stop.set()
        else:
            task.samples += 1

    def _end(self, task: _Task, outcome: Outcome) -> None:
        outcome = replace(outcome, samples=task.samples)
        if task.spool_error is not None:
            outcome = replace(outcome, status="failed", error=task.spool_error, unsound=True)
        elif task.shutdown is not None and outcome.status == "stopped":
            outcome = replace(outcome, status="lost", error=task.shutdown)
        assignment = task.assignment
        with self._lock:
            if task.ended.is_set():
                return
            if outcome.facts is not None:
                self._facts[assignment.worker] = outcome.facts
            self._spool.add(outcome)
            del self._tasks[assignment.id]
            task.ended.set()
        ending = f"{outcome.status}: {outcome.error}" if outcome.error else outcome.status
        log.info("%s: %s %d %s", assignment.worker, assignment.action, assignment.id, ending)

    def _ended_late(self, task: _Task) -> None:
        """A second outcome changes nothing of the first, but frees the cluster."""
        task.ended.wait()
        with self._lock:
            if not self._closed and task.assignment.id in self._seen:
                self._spool.add(Outcome(task.assignment.id, "stopped"))

    def _probe(self, worker: Worker) -> None:
        if self._tasks:
            return
        reachable = self._executor.reachable(worker)
        changed = self._reachable.get(worker.name, reachable) != reachable
        # The facts may date from a moment between two probes, or from a problem since mended.
        doubtful = reachable == (self._facts[worker.name].problem is not None)
        with self._busy[worker.name]:
            if self._tasks:
                return
            self._reachable[worker.name] = reachable
            if changed or doubtful:
                facts = self._executor.inspect(worker)
                if facts != self._facts[worker.name]:
                    log.info("%s: %s", worker.name, facts.problem or "ready")
                    self._facts[worker.name] = facts
                    self._spool.add(facts)
