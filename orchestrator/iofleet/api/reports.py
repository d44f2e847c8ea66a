"""Stores agents' reports, those that come together in one transaction."""

from __future__ import annotations

from iofleet.api.batching import in_one_transaction
from iofleet.engine.ingest import ingest
from iofleet.store.database.pool import Pool
from iofleet.store.database.signals import SCHEDULER, Signals
from iofleet_agent.contract.messages import Report

_GATHER_S = 0.04
# A larger report is a backlog, which the other agents should not wait for.
_MOST_SHARED_SAMPLES = 300


class Reports:
    def __init__(self, pool: Pool, signals: Signals) -> None:
        self._signals = signals
        self._store = in_one_transaction(pool, ingest, _GATHER_S)

    async def take(self, token_id: int, report: Report) -> None:
        """It is committed when this returns."""
        backlog = len(report.samples) + len(report.host_samples) > _MOST_SHARED_SAMPLES
        await (self._store.alone if backlog else self._store)((token_id, report))
        self._signals.wake(SCHEDULER)
