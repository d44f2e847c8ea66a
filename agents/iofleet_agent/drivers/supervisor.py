"""Sees one run of fio through to its end, whichever driver carries it."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Optional

from iofleet_agent.config import Worker
from iofleet_agent.drivers import faults
from iofleet_agent.drivers.base import (
    DriverError,
    Exit,
    JobStats,
    Launch,
    Session,
    SilenceError,
    Snapshot,
    Text,
)
from iofleet_agent.drivers.local import LocalSession
from iofleet_agent.drivers.wire.session import WireSession
from iofleet_agent.threads import spawn

# How soon a deadline is noticed: once it is near, and before that, when snapshots alone wake us.
TICK_S = 0.35
LULL_S = 1.2
# How long fio may be silent once it has been asked to end, and how long it may take in all.
ANSWER_S = 3.0
WIND_DOWN_S = 10.0
# How long fio may take to begin, and to report once its runtime is up.
START_UP_S = 10.0
OVERRUN_S = 2.0
# The most of its runtime that may go unreported when fio aborts at its end.
LAST_REPORT_S = 1.5

# Looks at each snapshot of a running fio for a fault that fio keeps quiet about.
Audit = Callable[[Sequence[JobStats]], Optional[str]]


@dataclass(frozen=True)
class Ending:
    """unstarted: fio never got the job.     ended: it came to an end by itself.
    overran:   it had to be ended.        stalled: it was told to end, and waits for its storage.
    The others are as in an Outcome.
    """

    kind: Literal["unstarted", "ended", "overran", "stalled", "stopped", "failed", "lost"]
    error: str | None = None
    may_still_run: bool = False
    # The last snapshot.
    jobs: Sequence[JobStats] = ()
    # It came to its end, but without a last snapshot.
    aborted: bool = False


def session_for(worker: Worker, ended_late: Callable[[], None]) -> Session:
    if worker.server is not None:
        return WireSession(worker.server, ended_late)
    return LocalSession()


def supervise(
    session: Session,
    launch: Launch,
    *,
    runtime_s: float,
    overrun_s: float,
    may_start: Callable[[], bool],
    stop: threading.Event,
    on_snapshot: Callable[[Snapshot], None],
    log: faults.Log,
    audit: Audit,
) -> Ending:
    try:
        if not session.start(launch, lambda: may_start() and not stop.is_set()):
            return Ending("stopped" if stop.is_set() else "unstarted")
    except DriverError as problem:
        return Ending(_blame(problem), str(problem))
    watch = _Watch(session, runtime_s, overrun_s, log, audit)
    trouble = None
    try:
        watch.follow(stop, on_snapshot)
    except DriverError as problem:
        trouble = problem
    finally:
        watch.let_go()
        over = session.close()
    log.end()

    end = watch.end
    if (fault := faults.diagnose(session.name, watch.jobs, log, end)) is not None:
        return Ending("failed", fault, not over, watch.jobs)
    if watch.finding is not None:
        return Ending("failed", f"{session.name} failed: {watch.finding}", not over, watch.jobs)
    if isinstance(trouble, _StallError):
        # It has been told to stop, so it begins no more I/O when the storage is back.
        return Ending("stalled", str(trouble), False, watch.jobs)
    if trouble is not None:
        return Ending(_blame(trouble), str(trouble), not over, watch.jobs)
    if end is not None and end.signal == signal.SIGABRT and launch.may_abort:
        left_s = runtime_s - max((job.runtime_ms for job in watch.jobs), default=0) / 1000
        if watch.reason == "stopped" or left_s <= LAST_REPORT_S:
            return Ending(watch.reason, jobs=watch.jobs, aborted=True)
    if end is not None and end.signal:
        return Ending("failed", faults.explain_signal(session.name, end.signal), False, watch.jobs)
    return Ending(watch.reason, jobs=watch.jobs)


class _StallError(DriverError):
    pass


def _blame(problem: DriverError) -> Literal["failed", "lost"]:
    return "lost" if isinstance(problem, SilenceError) else "failed"


class _Watch:
    def __init__(
        self, session: Session, runtime_s: float, overrun_s: float, log: faults.Log, audit: Audit
    ) -> None:
        self._session = session
        self._limit_s = runtime_s + overrun_s
        self._log = log
        self._audit = audit
        self.finding: str | None = None
        self._heard = self._reported = time.monotonic()
        self._deadline = self._heard + START_UP_S + runtime_s
        self._interrupted: float | None = None
        self._interrupting = threading.Lock()
        self._following = True
        self.jobs: Sequence[JobStats] = ()
        self.end: Exit | None = None
        self.reason: Literal["ended", "overran", "stopped", "failed"] = "ended"

    def follow(self, stop: threading.Event, on_snapshot: Callable[[Snapshot], None]) -> None:
        spawn(self._pass_on, stop)
        while self.end is None:
            if self._interrupted is None:
                self._interrupt_if_due(stop.is_set())
            else:
                self._insist_on_an_answer(self._interrupted)
            for event in self._session.read(self._wait_s()):
                self._heard = time.monotonic()
                if isinstance(event, Snapshot):
                    self._note(event)
                    on_snapshot(event)
                elif isinstance(event, Text):
                    self._log.add(event.text)
                else:
                    self.end = event

    def let_go(self) -> None:
        with self._interrupting:
            self._following = False

    def _pass_on(self, stop: threading.Event) -> None:
        """At once, though `follow` may be waiting for fio. The next step waits for this one."""
        while self._following:
            if stop.wait(WIND_DOWN_S):
                self._interrupt_if_due(True)
                return

    def _wait_s(self) -> float:
        lull = self._interrupted is None and time.monotonic() < self._deadline - LULL_S
        return LULL_S if lull else TICK_S

    def _note(self, snapshot: Snapshot) -> None:
        self.jobs, self._reported = snapshot.jobs, self._heard
        if self._interrupted is None:
            self.finding = self.finding or self._audit(self.jobs)
        if done_ms := max((job.runtime_ms for job in self.jobs), default=0):
            self._deadline = min(self._deadline, self._heard - done_ms / 1000 + self._limit_s)

    def _interrupt_if_due(self, stopped: bool) -> None:
        with self._interrupting:
            if self._interrupted is not None or self.end is not None or not self._following:
                return
            if self.finding or faults.has_failed(self.jobs, self._log):
                self.reason = "failed"
            elif stopped:
                self.reason = "stopped"
            elif time.monotonic() > self._deadline:
                self.reason = "overran"
            else:
                return
            self._interrupted = time.monotonic()
            self._session.interrupt()

    def _insist_on_an_answer(self, interrupted: float) -> None:
        now = time.monotonic()
        # fio is silent while its queues drain, which takes about as long as one I/O does.
        latencies_s = (
            totals.latency_sum_ns / totals.ios / 1e9
            for job in self.jobs
            for totals in (job.read, job.write)
            if totals.ios
        )
        timeout_s = ANSWER_S + 2 * max(latencies_s, default=0)
        if self.reason == "failed":
            timeout_s = WIND_DOWN_S
        if now > max(interrupted, self._heard) + timeout_s:
            if self._session.took_interrupt():
                raise _StallError(
                    f"its storage has not answered for {now - self._reported:.0f} s, though "
                    f"{self._session.name} is alive; check the storage"
                )
            raise SilenceError(
                f"{self._session.name} stopped answering {now - self._heard:.0f} s ago (frozen or "
                "cut off?); check its machine, its storage and the network"
            )
        if now > interrupted + WIND_DOWN_S:
            raise SilenceError(
                f"{self._session.name} did not end within {WIND_DOWN_S:g} s of being told to; "
                "check its storage, and end it by hand"
            )
