"""Whether an SPDK worker may fill its targets, and the record of those that it filled."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from iofleet_agent.config import Spdk, Target, Worker
from iofleet_agent.contract.messages import Assignment, Outcome
from iofleet_agent.drivers.base import Extent
from iofleet_agent.guard.consents import RefusalError, no_consent, require_writable, select
from iofleet_agent.guard.ledger import Ledger, LedgerError
from iofleet_agent.guard.spdk import describe, fingerprint, inspect_worker, installation_problem


def clear(
    worker: Worker, spdk: Spdk, assignment: Assignment, ledger: Ledger, data_dir: Path
) -> list[Target]:
    """Raises unless the fill may start. Returns what to fill, now marked as unfilled."""
    targets = select(worker, assignment.targets)
    if not targets:
        raise RefusalError("the fill has no targets; give it some")
    require_writable(targets)
    if not assignment.allow_writes:
        raise no_consent(target.path for target in targets)
    if assignment.checksums:
        raise RefusalError("an SPDK worker can't verify; remove that")
    facts = [describe(target, data_dir) for target in targets]
    reasons = [installation_problem(spdk), *(each.problem or each.write_refusal for each in facts)]
    if any(reasons):
        raise RefusalError(". ".join(filter(None, reasons)))
    for target in targets:
        ledger.update(worker.name, target.path, filled_bytes=0)
    return targets


def extent(target: Target) -> Extent:
    """Sectors of an unknown size are taken to be of 4 KiB, which suits smaller ones too."""
    assert target.namespace is not None
    sector_bytes = target.namespace.sector_bytes or 4096
    return Extent(target.path, target.size_bytes or 0, sector_bytes, direct=True)


def record(
    worker: Worker,
    spdk: Spdk,
    outcome: Outcome,
    filled: Mapping[str, int],
    ledger: Ledger,
    data_dir: Path,
) -> Outcome:
    """`filled` has the size of each target that was written in full, by path."""
    try:
        for target in select(worker, filled):
            ledger.update(
                worker.name,
                target.path,
                filled_bytes=filled[target.path],
                fingerprint=fingerprint(spdk, target, data_dir),
            )
    except LedgerError as problem:
        return replace(outcome, status="failed", error=f"the fill was not recorded: {problem}")
    if outcome.status not in ("finished", "failed"):
        return outcome
    return replace(outcome, facts=inspect_worker(worker, spdk, ledger, data_dir))
