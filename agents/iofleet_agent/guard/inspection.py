"""Puts the observations, the rules and the ledger together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import sleep

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import TargetFacts, WorkerFacts
from iofleet_agent.guard import fio_probe, topology
from iofleet_agent.guard.exclusive import without_own_opens
from iofleet_agent.guard.existing_data import has_no_blank_sample, unexplained, was_written_since
from iofleet_agent.guard.ledger import Entry, Ledger, LedgerError
from iofleet_agent.guard.observations import Observations, WorkerObservations, observe
from iofleet_agent.guard.refusals import passing_uses
from iofleet_agent.guard.shell import ShellError
from iofleet_agent.guard.target_facts import describe, fingerprint, identities, machine_problem

_MOST_TRIES = 4
_BETWEEN_TRIES_S = 0.5


@dataclass(frozen=True)
class TargetState:
    facts: TargetFacts
    # All of it, where `facts` has the part that a load may use. 0 if it is missing.
    whole_bytes: int
    # What must stay the same for a fill in the ledger to count.
    fingerprint: str
    # Tells it from whatever may take its path later.
    instance: str = ""
    # Digests of its sampled sectors that are neither blank nor fio's.
    unexplained: tuple[str, ...] = ()
    # The kernel's count of a device's writes, as in the ledger.
    written: str = ""

    @property
    def is_scratch(self) -> bool:
        return self.facts.kind == "missing" or self.facts.ours

    @property
    def device(self) -> str:
        """Without a serial, only its instance tells a device from the next one of its size."""
        return self.fingerprint if self.facts.identity else f"{self.fingerprint}, {self.instance}"


def unexamined(worker: Worker, problem: str | None = None) -> WorkerFacts:
    return WorkerFacts(
        name=worker.name,
        server=None if worker.server is None else str(worker.server),
        labels=dict(worker.labels),
        targets=[TargetFacts(target.path, target.writable) for target in worker.targets],
        problem=problem,
        spdk=worker.driver.engine,
    )


def machine_facts(worker: Worker, machine: Observations) -> WorkerFacts:
    memory_kib = machine.number("memory_kib")
    return replace(
        unexamined(worker),
        memory_bytes=memory_kib and memory_kib * 1024,
        cores=topology.cores(machine),
        machine=machine.text("boot_id") or None,
    )


def inspect_worker(worker: Worker, targets: Sequence[Target], ledger: Ledger) -> WorkerFacts:
    version, cpus = fio_probe.probe_fio(worker)
    try:
        found = observe_until_settled(worker, targets, thorough=True)
    except IofleetError as problem:
        facts = unexamined(worker, str(problem))
    else:
        facts = replace(
            machine_facts(worker, found.machine),
            targets=[_state(worker, target, found, ledger).facts for target in targets],
            engines=fio_probe.engines(worker),
        )
    return replace(facts, fio_version=version, cpus=cpus)


def examine(
    worker: Worker, targets: Sequence[Target], ledger: Ledger, *, thorough: bool
) -> list[TargetState]:
    """Unless it is thorough, `direct` is unknown and `filled` is false. Raises IofleetError."""
    found = observe_until_settled(worker, targets, thorough=thorough)
    return [_state(worker, target, found, ledger) for target in targets]


def observe_until_settled(
    worker: Worker,
    targets: Sequence[Target],
    *,
    thorough: bool,
    amend: Callable[[WorkerObservations], WorkerObservations] = without_own_opens,
) -> WorkerObservations:
    """Looks again while something has a target open, until that is gone or is seen to stay."""
    before: list[str] = []
    for tries in range(1, _MOST_TRIES + 1):
        found = amend(observe(worker, targets, thorough=thorough))
        if problem := machine_problem(found.machine):
            raise ShellError(problem)
        uses = [
            use
            for target in targets
            if target.writable
            for use in passing_uses(target, found.targets[target.path], found.machine)
        ]
        if not uses or uses == before or tries == _MOST_TRIES:
            break
        before = uses
        sleep(_BETWEEN_TRIES_S)
    return found


def _state(
    worker: Worker, target: Target, found: WorkerObservations, ledger: Ledger
) -> TargetState:
    seen = found.targets[target.path]
    entry, refusal = Entry(), None
    try:
        entry = ledger.entry(worker.name, target.path)
    except LedgerError as problem:
        refusal = str(problem)
    same = entry.fingerprint == fingerprint(seen)
    facts = describe(target, found, entry.filled_bytes if same else 0, entry.expendable)
    if target.writable and facts.kind == "block":
        refusal = refusal or _check_pin(worker, target, seen, entry.pin, facts, ledger)
        facts = replace(facts, write_refusal=facts.write_refusal or refusal)
    state = TargetState(
        facts,
        seen.number("size") or 0,
        fingerprint(seen),
        seen.text("instance") or "",
        tuple(unexplained(seen, facts.size_bytes or 0)),
        seen.text("written") or "",
    )
    waived = target.destroy_existing_data or not target.scan
    if not target.writable or facts.kind != "block" or waived:
        return state
    size = facts.size_bytes or 0
    cleared = entry.cleared_device == state.device and size <= entry.cleared_bytes
    # The record of a shared device's fill is with the worker that made it.
    filled = (target.shared or (same and size <= entry.filled_bytes)) and has_no_blank_sample(seen)
    # Other workers write to a shared device too.
    changed = not target.shared and was_written_since(entry.written, state.written)
    return replace(state, facts=replace(facts, needs_scan=changed or not (cleared or filled)))


def _check_pin(
    worker: Worker, target: Target, seen: Observations, pin: str, facts: TargetFacts, ledger: Ledger
) -> str | None:
    """Pins a device that is new here, or that the owner has named by its serial."""
    if pin in identities(seen):
        return None
    if pin and not target.serial:
        if facts.identity is None:
            accept = f"delete the path's entry in {ledger.file}"
        else:
            accept = f'set serial: "{facts.identity}" on the target'
        return (
            f'{target.path} was the drive "{pin}" and is now another; drives may have been '
            f"renumbered. Correct the path, or if this is the right drive, {accept}"
        )
    if facts.identity and not (target.serial and facts.problem):
        try:
            ledger.update(worker.name, target.path, pin=facts.identity)
        except LedgerError as problem:
            return str(problem)
    return None
