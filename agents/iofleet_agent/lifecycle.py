"""An agent's lifecycle: send what was left, register, take orders, leave."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import queue
import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from iofleet_agent import clock
from iofleet_agent.actions.pool import ActionPool
from iofleet_agent.client import Client, RejectedError, UnansweredError
from iofleet_agent.config import HostConfig
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.actions import ActionOrder
from iofleet_agent.contract.errors import InputError, IofleetError
from iofleet_agent.contract.messages import (
    FILL_CHUNK_S,
    POLL_S,
    PROTOCOL,
    Assignment,
    Farewell,
    Job,
    Orders,
    Poll,
    Registration,
    WorkerFacts,
)
from iofleet_agent.executor import Executor
from iofleet_agent.host.recorder import Recorder, RecorderSettings
from iofleet_agent.spool import Spool
from iofleet_agent.task_pool import TaskPool
from iofleet_agent.threads import spawn
from iofleet_agent.uploader import Uploader

PROBE_EVERY_S = 15.0
CLOCK_EVERY_S = 30.0
# The least time between two polls that bring no news.
PAUSE_S = 0.25
# For how long an idle host is recorded while the orchestrator is away.
RECORD_ALONE_S = 600.0
# These four bound a shutdown, but for the undo of actions.
STOP_TIMEOUT_S = 3.0
RECORDER_TIMEOUT_S = 1.0
FLUSH_TIMEOUT_S = 1.2
LEAVE_TIMEOUT_S = 0.6

T = TypeVar("T")

log = logging.getLogger(__name__)


class Agent:
    def __init__(
        self,
        config: HostConfig,
        client: Client,
        spool: Spool,
        executor: Executor,
        actions: ActionPool,
        *,
        transient: bool = False,
        on_registered: Callable[[], None] = lambda: None,
        changes: Callable[[], tuple[HostConfig, Executor] | None] = lambda: None,
    ) -> None:
        self._config = config
        self._client = client
        self._actions = actions
        self._transient = transient
        self._on_registered = on_registered
        self._changes = changes
        self._spool = spool
        self._instance = secrets.token_hex(8)
        self._uploader = Uploader(config.host, spool, client)
        self._tasks, self._recorder = self._equip(config, executor)
        self._offset: clock.Offset
        self._clock: clock.SlewedClock
        self._heard_s = -math.inf
        self._orders = Orders([], [])
        self._may_be_registered = False
        self.has_registered = False
        self._leaving = threading.Event()
        self._endings: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def ask_to_end(self) -> None:
        """Safe in a signal handler, as setting an Event is not."""
        self._endings.put(None)

    def facts(self) -> list[WorkerFacts]:
        return self._tasks.facts()

    def run(self) -> None:
        """Work until asked to end. Raises the reason if it ends for any other."""
        self._spawn(self._serve)
        problem = self._wait_for_ending()
        self._leaving.set()
        undoing = spawn(self._actions.shut_down)
        reason = f"the agent on {self._config.host} was shut down"
        self._tasks.shut_down(f"{reason} ({problem})" if problem else reason, STOP_TIMEOUT_S)
        self._recorder.close(RECORDER_TIMEOUT_S)
        undoing.join()
        if self._may_be_registered:
            farewell = dataclasses.asdict(Farewell(self._config.host, self._instance))
            _try_for(FLUSH_TIMEOUT_S, self._uploader.flush)
            if not isinstance(problem, IofleetError):
                _try_for(LEAVE_TIMEOUT_S, lambda: self._client.call("/leave", farewell))
        if problem is not None:
            raise problem

    def _equip(self, config: HostConfig, executor: Executor) -> tuple[TaskPool, Recorder]:
        tasks = TaskPool(config.workers, executor, self._spool, self._in_touch, self._cut_sample)
        settings = RecorderSettings(config, self._spool, tasks.facts, self._worth_recording)
        return tasks, Recorder(settings)

    def _take_up_changes(self) -> None:
        """Of the workers file. Call it only between campaigns."""
        if self._tasks.has_work() or (changed := self._changes()) is None:
            return
        self._recorder.follow(None, self._offset.now)
        tasks, recorder = self._equip(*changed)
        tasks.follow(self._tasks)
        tasks.inspect_all()
        if not self._leaving.is_set():
            self._config, self._tasks, self._recorder = changed[0], tasks, recorder
            self._actions.offer(self._config.actions)
            log.info("the workers file has changed, and is taken up")
            self._register()

    def _wait_for_ending(self) -> Exception | None:
        # A signal that lands on another thread is handled only once this one wakes.
        while True:
            with contextlib.suppress(queue.Empty):
                return self._endings.get(timeout=0.25)

    def _spawn(self, duty: Callable[[], None]) -> None:
        def run() -> None:
            try:
                duty()
            except RejectedError as refusal:
                fix = "; check the agent's token" if refusal.status == 401 else ""
                self._endings.put(IofleetError(f"{self._client.url} refused: {refusal}{fix}"))
            except Exception as problem:
                self._endings.put(problem)

        spawn(run)

    def _serve(self) -> None:
        self._offset = self._client.persist(self._first_offset)
        self._send_leftovers()
        self._tasks.inspect_all()
        if self._register():
            # The other agent's campaign will have changed the targets.
            self._tasks.inspect_all()
            self._register()
        if self._leaving.is_set():
            return
        for facts in self._tasks.facts():
            if facts.problem:
                log.info("%s: %s", facts.name, facts.problem)
        self._on_registered()
        for duty in (self._uploader.run, self._keep_time, self._watch_workers):
            self._spawn(duty)
        self._take_orders()

    def _send_leftovers(self) -> None:
        """Before registering, which gives up on whatever the last instance had running."""
        try:
            self._client.persist(self._uploader.flush)
        except RejectedError as refusal:
            # A new token has the host only once it has registered. The spool waits until then.
            if refusal.status != 403:
                raise

    def _register(self) -> bool:
        """Returns whether it had to wait for another agent."""
        waited = False
        while not self._leaving.is_set():
            try:
                self._client.persist(self._send_registration)
            except RejectedError as refusal:
                self._may_be_registered = False
                if refusal.status != 423 or not self._transient:
                    raise
                if not waited:
                    log.warning("waiting for another run on %s to end", self._config.host)
                waited = True
                self._leaving.wait(0.5)
            else:
                log.info("%s is registered with %s", self._config.host, self._client.url)
                self._actions.report_again()
                self.has_registered = True
                break
        return waited

    def _send_registration(self) -> None:
        if self._leaving.is_set():
            return
        exporter = self._config.node_exporter
        registration = Registration(
            protocol=PROTOCOL,
            version=VERSION,
            host=self._config.host,
            cluster=self._config.cluster,
            instance=self._instance,
            workers=self._tasks.facts(),
            transient=self._transient,
            back_end=self._config.back_end.kind if self._config.back_end else None,
            node_exporter=str(exporter) if exporter else None,
            actions=self._actions.facts(),
        )
        self._may_be_registered = True
        self._client.call("/register", dataclasses.asdict(registration))

    def _take_orders(self) -> None:
        last = Poll(self._config.host, self._instance, [], [])
        while not self._leaving.is_set():
            asked_s = clock.steady_s()
            orders = self._next_orders(last)
            news = False
            if orders is not None:
                # Also as a campaign begins: a consent that was withdrawn just before it must count.
                if orders.recording is None or orders.recording != last.recording:
                    self._take_up_changes()
                self._set_clock(orders.recording, last.recording)
                self._actions.obey(orders.actions, self._clock.now)
                self._recorder.follow(orders.recording, self._clock.now)
                self._tasks.obey(orders, self._clock.now)
                ids = [assignment.id for assignment in orders.assignments]
                poll = Poll(last.host, last.instance, ids, orders.stopped, orders.recording)
                poll = dataclasses.replace(
                    poll,
                    actions=[order.id for order in orders.actions],
                    called_off=[order.id for order in orders.actions if order.called_off],
                )
                news, last = poll != last, poll
            else:
                last = dataclasses.replace(last, recording=None)
            if not news:
                time.sleep(max(0, asked_s + PAUSE_S - clock.steady_s()))

    def _set_clock(self, recording: int | None, before: int | None) -> None:
        """Only a new clock can be behind the last. What has begun keeps the one that it has."""
        if recording is None or recording != before:
            self._clock = clock.SlewedClock(lambda: self._offset)
        elif not self._tasks.has_work():
            self._clock.catch_up()

    def _next_orders(self, poll: Poll) -> Orders | None:
        try:
            return self._client.persist(lambda: self._poll(poll))
        except RejectedError as refusal:
            if refusal.status != 404:
                raise
        self._actions.obey([], self._offset.now)
        self._tasks.start_afresh()
        self._recorder.follow(None, self._offset.now)
        self._offset = self._client.persist(self._measure_offset)
        self._register()
        return None

    def _poll(self, poll: Poll) -> Orders | None:
        if self._leaving.is_set():
            return None
        asked_s = clock.steady_s()
        ahead_s, error_s = time.time() - self._offset.now(), self._offset.error_s
        poll = dataclasses.replace(poll, clock_ahead_s=ahead_s, clock_error_s=error_s)
        answer = self._client.call("/poll", dataclasses.asdict(poll), POLL_S + 5)
        if answer is not None or not poll.assignments:
            self._orders = _orders(answer)
        # The time of asking: the orchestrator heard from us no earlier, and reckons from then.
        self._heard_s = asked_s
        return self._orders

    def _in_touch(self) -> bool:
        return clock.steady_s() - self._heard_s < FILL_CHUNK_S

    def _worth_recording(self) -> bool:
        return self._tasks.has_work() or clock.steady_s() - self._heard_s < RECORD_ALONE_S

    def _cut_sample(self) -> None:
        self._recorder.cut()

    def _first_offset(self) -> clock.Offset:
        try:
            return self._measure_offset()
        except RejectedError as refusal:
            if refusal.status != 404:
                raise
            raise InputError(f"{self._client.url} has no iofleet API; check the URL") from None

    def _measure_offset(self) -> clock.Offset:
        def ask() -> float:
            try:
                return float(self._client.call("/clock")["now_at"])
            except (KeyError, TypeError, ValueError):
                raise UnansweredError("its clock's answer holds no time") from None

        return clock.measure(ask)

    def _keep_time(self) -> None:
        while not self._leaving.wait(CLOCK_EVERY_S):
            measured = self._client.persist(self._measure_offset)
            self._offset = clock.better(self._offset, measured)

    def _watch_workers(self) -> None:
        while not self._leaving.wait(PROBE_EVERY_S):
            self._tasks.probe_all()


def _try_for(timeout_s: float, action: Callable[[], object]) -> None:
    def run() -> None:
        with contextlib.suppress(IofleetError):
            action()

    spawn(run).join(timeout_s)


def _assignment(entry: Any) -> Assignment:
    jobs = {key: [_build(Job, job) for job in entry.get(key, [])] for key in ("jobs", "beside")}
    return _build(Assignment, {**entry, **jobs})


def _orders(document: Any) -> Orders:
    try:
        assignments = [_assignment(entry) for entry in document["assignments"]]
        actions = [_build(ActionOrder, entry) for entry in document.get("actions", [])]
        return Orders(assignments, list(document["stopped"]), document.get("recording"), actions)
    except (AttributeError, KeyError, TypeError) as problem:
        raise UnansweredError(f"its orders can't be read: {problem!r}") from None


def _build(message: type[T], fields: dict[str, Any]) -> T:
    """A message from the fields that this release knows."""
    return message(**{k: v for k, v in fields.items() if k in message.__annotations__})
