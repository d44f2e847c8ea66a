"""Advances every active campaign: when woken, and twice a second."""

from __future__ import annotations

import logging
import threading
import time

import psycopg

from iofleet.engine.campaign_lifecycle import advance_campaign, end_campaign
from iofleet.store import actions, assignments, campaigns, steps
from iofleet.store.database.disk_space import DiskSpace
from iofleet.store.database.pool import Pool, now
from iofleet.store.database.signals import SCHEDULER, Signals

log = logging.getLogger(__name__)

TICK_S = 0.5
# Reports from many agents share one round.
_REST_S = 0.05
# With thousands of workers, rounds would otherwise take the CPU that their reports need.
_REST_FACTOR, _LONGEST_REST_S = 20, 1
# After a longer gap between rounds, agents may have been silent because we were down.
_OUTAGE_S = 10


def run_scheduler(pool: Pool, signals: Signals, since_at: float, disk_space: DiskSpace) -> None:
    woken = threading.Event()
    up_since_at = last_round_at = 0.0
    with signals.calling(SCHEDULER, woken.set):
        while not signals.closing.is_set():
            woken.clear()
            began_s = time.thread_time()
            try:
                with pool.connection() as db:
                    now_at, active = now(db), campaigns.active_ids(db, since_at)
                # An agent whose reports can't be stored is not silent.
                if now_at - last_round_at > _OUTAGE_S or disk_space.warning:
                    up_since_at = now_at
                last_round_at = now_at
                for campaign_id in active:
                    _advance_one(pool, campaign_id, since_at, up_since_at)
            except psycopg.Error as error:
                if not disk_space.explain(error):
                    log.warning(
                        "the scheduler can't use the database, and will try again: %s", error
                    )
                signals.closing.wait(1)
            spent_s = time.thread_time() - began_s
            signals.closing.wait(min(max(_REST_S, _REST_FACTOR * spent_s), _LONGEST_REST_S))
            woken.wait(TICK_S)


def _advance_one(pool: Pool, campaign_id: str, since_at: float, up_since_at: float) -> None:
    try:
        with pool.connection() as db:
            advance_campaign(db, campaign_id, since_at, up_since_at)
    except (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout):
        raise
    except Exception as error:
        # The same fault would come each round, and hold the cluster for ever.
        log.exception("campaign %s can't be advanced", campaign_id)
        reason = f"iofleet hit a fault of its own ({type(error).__name__}); see its log"
        with pool.connection() as db:
            step_id = steps.fail_running_step(db, campaign_id, reason)
            running = assignments.progress_of_step(db, step_id) if step_id else []
            assignments.stop(db, [each.id for each in running])
            if step_id:
                actions.close_step(db, step_id)
            end_campaign(db, campaign_id, "failed", reason)
