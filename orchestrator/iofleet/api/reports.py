"""Stores agents' reports, those that come together in one transaction."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.api.batching import in_one_transaction
from iofleet.engine.ingest import ingest
from iofleet.store import fleet
from iofleet.store.database.pool import Connection, Pool
from iofleet.store.database.signals import SCHEDULER, Signals
from iofleet_agent.contract.messages import Report

_GATHER_S = 0.04
# A larger report is a backlog, which the other agents should not wait for.
_MOST_SHARED_SAMPLES = 300
# The id of the sender's token, and what it sent.
_Sent = tuple[int, Report]


class Reports:
    def __init__(self, pool: Pool, signals: Signals) -> None:
        self._signals = signals
        self._store = in_one_transaction(pool, _store, _GATHER_S)

    async def take(self, token_id: int, report: Report) -> None:
        """It is committed when this returns."""
        backlog = len(report.samples) + len(report.host_samples) > _MOST_SHARED_SAMPLES
        await (self._store.alone if backlog else self._store)((token_id, report))
        self._signals.wake(SCHEDULER)


def _store(db: Connection, batch: Sequence[_Sent]) -> list[None]:
    hosts = fleet.own_hosts(db, [(token_id, report.host) for token_id, report in batch])
    ingest(db, [(host, report) for host, (_, report) in zip(hosts, batch, strict=True)])
    return [None] * len(batch)
