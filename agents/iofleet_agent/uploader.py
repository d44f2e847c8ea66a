"""Sends the spool to the orchestrator."""

from __future__ import annotations

import base64
import contextlib
import logging
import threading
from collections.abc import Iterator
from typing import Any

from iofleet_agent.client import Client, RejectedError, UnansweredError
from iofleet_agent.contract import blocks, counters
from iofleet_agent.contract.messages import EARLY_S, RAREST_REPORTS_S
from iofleet_agent.spool import REJECTED_FILE, Batch, Record, Spool

LINGER_S = 0.15
REPORT_TIMEOUT_S = 30.0

log = logging.getLogger(__name__)


class Uploader:
    def __init__(self, host: str, spool: Spool, client: Client) -> None:
        self._host = host
        self._spool = spool
        self._client = client
        self._sending = threading.Lock()
        self._every_s = 1.0
        # Why samples were rejected, by assignment.
        self._spoiled: dict[object, str] = {}

    def run(self) -> None:
        while True:
            # The first of a second's samples comes about a second after the last report.
            self._spool.wait(LINGER_S + self._every_s - 1, for_one_each=self._every_s == 1)
            self._client.persist(self._send_oldest)

    def flush(self) -> None:
        """Send all that is spooled. Raises UnansweredError if the orchestrator is."""
        while self._send_oldest():
            pass

    def _send_oldest(self) -> bool:
        with self._sending:
            batch = self._spool.oldest()
            if batch is None:
                return False
            if batch.records:
                self._send(batch)
            self._spool.remove(batch)
            return True

    def _send(self, batch: Batch) -> None:
        try:
            rejected = self._post(batch.records)
        except RejectedError as refusal:
            if refusal.status in (401, 403):
                raise
            if refusal.status != 404:
                raise UnansweredError(f"HTTP {refusal.status}: {refusal}") from None
            log.warning("dropped %d spooled records: %s", len(batch.records), refusal)
            return
        if rejected:
            self._spool.set_aside([record for record, _ in rejected])
            log.error(
                "the orchestrator rejected %d records (%s); they are set aside in %s",
                len(rejected),
                rejected[0][1],
                self._spool.folder / REJECTED_FILE,
            )

    def _post(self, records: list[Record]) -> list[tuple[Record, str]]:
        """Returns those rejected for good, with the reasons.

        A rejected request is halved, so that one bad record or a proxy's limit on bodies doesn't
        cost the other workers their samples.
        """
        try:
            answer = self._client.call("/report", self._report(records), REPORT_TIMEOUT_S)
        except RejectedError as refusal:
            if refusal.status not in (400, 413, 422):
                raise
            if len(records) > 1:
                half = len(records) // 2
                return self._post(records[:half]) + self._post(records[half:])
            kind, message = records[0]
            if kind == "samples":
                self._spoiled.setdefault(message.get("assignment"), str(refusal))
            return [(records[0], str(refusal))]
        every_s: Any = (answer or {}).get("every_s")
        known = isinstance(every_s, (int, float)) and 1 <= every_s <= RAREST_REPORTS_S + EARLY_S
        self._every_s = every_s if known else 1.0
        return []

    def _report(self, records: list[Record]) -> dict[str, Any]:
        report: dict[str, Any] = {"host": self._host, "outcomes": [], "facts": []}
        for kind, message in records:
            reason = self._spoiled.get(message.get("assignment")) if kind == "outcomes" else None
            if reason and message.get("status") in ("finished", "stopped"):
                error = f"the orchestrator rejected some of its samples: {reason}"
                message = {**message, "status": "failed", "error": error}
            report.setdefault(kind, []).append(message)
        report["block"] = blocks.text(list(_packed(report.pop("samples", []))))
        block = b""
        for sample in report.pop("host_samples", []):
            with contextlib.suppress(ValueError):
                block += counters.pack_json(sample)
        return report | {"host_counters": base64.b64encode(block).decode()} if block else report


def _packed(samples: list[dict[str, Any]]) -> Iterator[blocks.Packed]:
    """One that is left out leaves a gap in the numbers, which keeps its worker from counting."""
    for sample in samples:
        try:
            yield blocks.pack(sample)
        except ValueError as problem:
            log.error("the spool holds what can't be sent: %s", problem)
