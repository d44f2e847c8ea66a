"""How an orchestrator is to run."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet.server.tls import Identity


@dataclass(frozen=True)
class Settings:
    # Without it, campaigns that were queued before the start are left as they are.
    continue_old: bool = True
    grafana_url: str | None = None
    tls: Identity | None = None
    # Campaigns that ended longer ago are deleted.
    retain_s: float | None = None
