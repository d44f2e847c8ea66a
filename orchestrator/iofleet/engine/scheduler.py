"""Ticks every active campaign, when woken and twice a second, and gives each job a thread."""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Sequence

import psycopg

from iofleet.engine.campaign_jobs import Runner, run_jobs
from iofleet.engine.campaign_lifecycle import fail_campaign, tick
from iofleet.engine.step_lifecycle import Need
from iofleet.store import campaigns, claims
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.pool import Pool, is_outage, now
from iofleet.store.database.signals import REPORTS, SCHEDULER, Signals

log = logging.getLogger(__name__)

TICK_S = 0.5
# Each takes one of the pool's connections.
MOST_JOBS = 6
# With thousands of workers, rounds would otherwise take the CPU that their reports need.
_REST_FACTOR, _LONGEST_REST_S = 8, 1
# After a longer gap between rounds, agents may have been silent because we were down.
_OUTAGE_S = 10


class Scheduler:
    def __init__(
        self, pool: Pool, signals: Signals, since_at: float, disk_space: DiskSpace
    ) -> None:
        self._pool, self._signals, self._disk_space = pool, signals, disk_space
        self._name = secrets.token_hex(8)
        self._since_at = since_at
        self._up_since_at = self._last_round_at = 0.0
        self._woken = threading.Event()
        self._awaits_reports = True
        # By campaign id.
        self._jobs: dict[str, threading.Thread] = {}
        self._passed_over: list[str] = []

    def run(self) -> None:
        signals = self._signals
        with signals.calling(SCHEDULER, self._woken.set), signals.calling(REPORTS, self._reported):
            while not signals.closing.is_set():
                self._woken.clear()
                began_s = time.monotonic(), time.thread_time()
                try:
                    self.round()
                except psycopg.Error as error:
                    self._wait_out(error)
                self._rest(*began_s)
                self._woken.wait(TICK_S)
        self.await_jobs()

    def round(self) -> None:
        self._awaits_reports = True
        self._jobs = {key: thread for key, thread in self._jobs.items() if thread.is_alive()}
        with self._pool.connection() as db:
            now_at, active = now(db), campaigns.active_ids(db, self._since_at)
            if self._jobs:
                claims.renew(db, list(self._jobs), self._name)
        # An agent whose reports can't be stored is not silent.
        full = bool(self._disk_space.warning)
        if now_at - self._last_round_at > _OUTAGE_S or full:
            self._up_since_at = now_at
        self._last_round_at = now_at
        runner = Runner(self._name, self._since_at, self._up_since_at, full)
        needs = {campaign_id: self._tick(campaign_id) for campaign_id in active}
        self._awaits_reports = bool(set(needs.values()) - {"time"})
        self._start([key for key, need in needs.items() if need == "job"], runner)

    def _start(self, campaign_ids: Sequence[str], runner: Runner) -> None:
        """A campaign that waits for its back end needs a job in every round, so they take turns."""
        due = [key for key in (*self._passed_over, *campaign_ids) if key in campaign_ids]
        due = [key for key in dict.fromkeys(due) if key not in self._jobs]
        room = MOST_JOBS - len(self._jobs)
        self._passed_over = due[room:]
        for campaign_id in due[:room]:
            thread = threading.Thread(target=self._work, args=(campaign_id, runner), daemon=True)
            thread.start()
            self._jobs[campaign_id] = thread

    def await_jobs(self) -> None:
        for thread in self._jobs.values():
            thread.join()

    def _reported(self) -> None:
        if self._awaits_reports:
            self._woken.set()

    def _tick(self, campaign_id: str) -> Need:
        try:
            with self._pool.connection() as db:
                return tick(db, campaign_id, self._since_at, self._up_since_at)
        except Exception as error:
            self._fail(campaign_id, error)
            return "time"

    def _work(self, campaign_id: str, runner: Runner) -> None:
        began_s = time.monotonic(), time.thread_time()
        try:
            try:
                with self._pool.connection() as db:
                    moved = run_jobs(db, campaign_id, runner)
            except Exception as error:
                self._fail(campaign_id, error)
                return
        except psycopg.Error as error:
            self._wait_out(error)
            return
        if moved:
            self._woken.set()
        else:
            self._rest(*began_s)

    def _fail(self, campaign_id: str, error: Exception) -> None:
        """The same fault would come each round, and hold the cluster for ever."""
        if is_outage(error):
            raise error
        log.error("campaign %s can't be advanced", campaign_id, exc_info=error)
        reason = f"iofleet hit a fault of its own ({type(error).__name__}); see its log"
        with self._pool.connection() as db:
            if campaigns.lock_active(db, campaign_id, wait=True):
                fail_campaign(db, campaign_id, reason)

    def _wait_out(self, error: psycopg.Error) -> None:
        if not self._disk_space.explain(error):
            log.warning("the scheduler can't use the database, and will try again: %s", error)
        self._signals.closing.wait(1)

    def _rest(self, began_s: float, cpu_began_s: float) -> None:
        """The database's work counts, but not all of a wait for a busy machine."""
        cpu_s = time.thread_time() - cpu_began_s
        spent_s = max(cpu_s, (time.monotonic() - began_s) / 4)
        self._signals.closing.wait(min(_REST_FACTOR * spent_s, _LONGEST_REST_S))
