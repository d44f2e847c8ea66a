"""Carries out one assignment. Every write that the agent causes is decided here."""

from __future__ import annotations

import logging
import queue
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Assignment, Outcome, Sample, WorkerFacts
from iofleet_agent.contract.options import writes
from iofleet_agent.drivers.base import Extent, Hooks
from iofleet_agent.drivers.checksums import require_whole_units
from iofleet_agent.drivers.fill import block_size
from iofleet_agent.drivers.run import run_verify
from iofleet_agent.drivers.table import runner_of
from iofleet_agent.guard import fio_probe, spdk, spdk_fills, spdk_loads
from iofleet_agent.guard.consents import (
    RefusalError,
    no_consent,
    require_within,
    require_writable,
    select,
)
from iofleet_agent.guard.exclusive import ExclusiveOpens
from iofleet_agent.guard.inspection import TargetState, examine, inspect_worker, unexamined
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.guard.observations import Change, Discard, change_scratch_files
from iofleet_agent.guard.read_only import ReadOnlyOffers
from iofleet_agent.guard.records import give_up_data, is_scratch, note_writes
from iofleet_agent.guard.target_facts import SMALLEST_SECTOR
from iofleet_agent.purge import run_purge
from iofleet_agent.state_folder import data_dir_of

log = logging.getLogger(__name__)

T = TypeVar("T")
_TICK_S = 0.05


class _StoppedError(Exception):
    """The assignment was called off before any load began."""


class Executor:
    """Its methods never raise, and may be called for several workers at once."""

    def __init__(self, data_dir: Path) -> None:
        self._ledger = Ledger(data_dir / "ledger.json")
        self._data_dir = data_dir_of(data_dir)
        self._read_only = ReadOnlyOffers(lambda worker: inspect_worker(worker, self._ledger))

    def inspect(self, worker: Worker) -> WorkerFacts:
        """Writes nothing to any target."""
        try:
            if worker.spdk:
                return spdk.inspect_worker(worker, worker.spdk, self._ledger, self._data_dir)
            facts = inspect_worker(worker, self._ledger)
            self._read_only.note(worker, facts)
            return replace(facts, targets=self._read_only.protect(worker, facts.targets))
        except Exception as problem:
            log.exception("inspecting %s failed", worker.name)
            return unexamined(worker, _our_fault(problem))

    def reachable(self, worker: Worker) -> bool:
        if worker.spdk:
            return spdk.installation_problem(worker.spdk) is None
        return fio_probe.answers(worker)

    def perform(
        self,
        worker: Worker,
        assignment: Assignment,
        *,
        now: Callable[[], float],
        emit: Callable[[Sample], None],
        stop: threading.Event,
        in_touch: Callable[[], bool],
        ended_late: Callable[[], None] = lambda: None,
    ) -> Outcome:
        samples, begun, opens = 0, False, ExclusiveOpens()

        def counted(sample: Sample) -> None:
            nonlocal samples
            emit(sample)
            samples += 1

        hooks, runner = Hooks(now, counted, stop, in_touch, ended_late), runner_of(worker)
        try:
            if assignment.action == "inspect":
                facts = _unless_stopped(stop, lambda: self.inspect(worker))
                return Outcome(assignment.id, "finished", facts=facts)
            if assignment.action == "load":
                written = self._clear_load(worker, assignment, stop)
                opens.take(worker, written)
                begun = True
                outcome = runner.load(worker, assignment, hooks)
                opens.release()
                note_writes(worker, written, outcome, self._ledger)
                return outcome
            if worker.spdk and assignment.action == "fill":
                state = self._ledger, self._data_dir
                targets = spdk_fills.clear(worker, worker.spdk, assignment, *state)
                begun = True
                extents = [spdk_fills.extent(target) for target in targets]
                outcome, filled = runner.fill(worker, assignment, extents, hooks)
                return spdk_fills.record(worker, worker.spdk, outcome, filled, *state)
            if worker.spdk:
                raise RefusalError(f"an SPDK worker can't {assignment.action}; do without that")
            if assignment.action == "purge":
                written = self._clear_purge(worker, assignment, stop)
                ranges = [_offered_range(state) for state in written]
                begun = True
                targets = select(worker, (each.path for each in ranges))
                # blkdiscard claims a device by itself.
                may_go_on = self._guarded_after_a_pause(worker, targets, stop, in_touch, opens)
                outcome = run_purge(
                    worker, assignment, ranges, now=now, emit=counted, stop=stop, in_touch=may_go_on
                )
                note_writes(worker, written, outcome, self._ledger)
                if outcome.status not in ("finished", "failed"):
                    return outcome
                return replace(outcome, facts=self.inspect(worker))
            if assignment.action == "verify":
                extents = self._clear_verify(worker, assignment, stop)
                begun = True
                return run_verify(worker, assignment, extents, hooks)
            if assignment.action != "fill":
                raise RefusalError(f'this agent does not know "{assignment.action}"; upgrade it')
            states = self._clear_fill(worker, assignment, stop)
            engines = _unless_stopped(stop, lambda: fio_probe.engines(worker))
            extents = [_extent(state, engines) for state in states]
            opens.take(worker, states)
            begun = True
            targets = select(worker, (extent.path for extent in extents))
            may_go_on = self._guarded_after_a_pause(worker, targets, stop, in_touch, opens)
            outcome, _ = runner.fill(
                worker, assignment, extents, replace(hooks, in_touch=may_go_on)
            )
            opens.release()
            return self._conclude_fill(worker, states, outcome)
        except _StoppedError:
            return Outcome(assignment.id, "stopped", samples=samples)
        except Exception as problem:
            error, foreseen = str(problem), isinstance(problem, IofleetError)
            if not foreseen:
                log.exception("assignment %s on %s failed", assignment.id, worker.name)
                error = _our_fault(problem)
            if not begun:
                return Outcome(assignment.id, "refused", error)
            return Outcome(assignment.id, "failed", error, samples, may_still_run=not foreseen)
        finally:
            opens.release()

    def _clear_load(
        self, worker: Worker, assignment: Assignment, stop: threading.Event
    ) -> list[TargetState]:
        """Raises unless the load may start. Returns what it writes through the kernel."""
        used = select(worker, (path for job in assignment.jobs for path in job.targets))
        if worker.spdk and (
            reasons := list(spdk_loads.refusals(worker.spdk, assignment, used, self._data_dir))
        ):
            raise RefusalError(_together(dict.fromkeys(reasons)))
        writers = [job for job in assignment.jobs if writes(job.options)]
        if not writers:
            return []
        targets = select(worker, (path for job in writers for path in job.targets))
        require_writable(targets)
        if not assignment.allow_writes:
            raise no_consent(target.path for target in targets)
        if worker.spdk is None:
            states = self._guard(worker, targets, stop, thorough=False)
        else:
            # perf's targets have no size: all of each is offered.
            states = {t.path: spdk.as_stated(t, self._data_dir) for t in targets if t.size_bytes}
        for job in writers:
            for path in job.targets:
                if worker.spdk is None or path in states:
                    require_within(job, states[path])
        written = [] if worker.spdk else list(states.values())
        changes = [Change("begin_write", each.facts.path, 0) for each in written if each.facts.ours]
        self._begin_writes(worker, written, changes, stop)
        return written

    def _clear_fill(
        self, worker: Worker, assignment: Assignment, stop: threading.Event
    ) -> list[TargetState]:
        """Raises unless the fill may start. Returns what to fill, all of it there at full size."""
        block_size(assignment.block_bytes)
        targets = select(worker, assignment.targets)
        require_writable(targets)
        states = list(self._guard(worker, targets, stop, thorough=True).values())
        if assignment.checksums:
            _require_whole_units(states)
            filled = [each.facts.path for each in states if each.facts.filled]
            if filled and not assignment.allow_writes:
                raise no_consent(filled)
        if not assignment.allow_writes:
            if foreign := [each.facts.path for each in states if not is_scratch(each)]:
                raise no_consent(foreign)
            states = [each for each in states if not each.facts.filled]
        for state in states:
            if not is_scratch(state):
                self._ledger.update(worker.name, state.facts.path, filled_bytes=0)
        changes = [
            Change("make_sparse", each.facts.path, each.facts.size_bytes or 0)
            for each in states
            if is_scratch(each)
        ]
        self._begin_writes(worker, states, changes, stop)
        return states

    def _clear_verify(
        self, worker: Worker, assignment: Assignment, stop: threading.Event
    ) -> list[Extent]:
        """Raises unless all that is offered can be read. What forbids a write doesn't matter."""
        targets = [replace(each, writable=False) for each in select(worker, assignment.targets)]
        if not targets:
            raise RefusalError("the read-back has no targets; give it some")
        states = list(self._guard(worker, targets, stop, thorough=True).values())
        _require_whole_units(states)
        engines = _unless_stopped(stop, lambda: fio_probe.engines(worker))
        return [_extent(state, engines) for state in states]

    def _clear_purge(
        self, worker: Worker, assignment: Assignment, stop: threading.Event
    ) -> list[TargetState]:
        """Raises unless the purge may start. Returns what to discard, now marked as unfilled."""
        targets = select(worker, assignment.targets)
        require_writable(targets)
        if not assignment.allow_writes:
            raise no_consent(target.path for target in targets)
        found = self._guard(worker, targets, stop, thorough=False).values()
        states = [each for each in found if each.facts.kind != "missing"]
        if unable := [_no_discards(each) for each in states if each.facts.discards is False]:
            raise RefusalError(_together(unable))
        for state in states:
            self._ledger.update(worker.name, state.facts.path, filled_bytes=0)
        changes = [Change("forget_fill", each.facts.path, 0) for each in states if each.facts.ours]
        self._begin_writes(worker, states, changes, stop)
        return states

    def _begin_writes(
        self,
        worker: Worker,
        states: Sequence[TargetState],
        changes: Sequence[Change],
        stop: threading.Event,
    ) -> None:
        if complaints := _unless_stopped(stop, lambda: change_scratch_files(worker, changes)):
            raise RefusalError(_together(complaints))
        give_up_data(worker, states, self._ledger)

    def _guard(
        self, worker: Worker, targets: Sequence[Target], stop: threading.Event, *, thorough: bool
    ) -> Mapping[str, TargetState]:
        states = _unless_stopped(
            stop, lambda: examine(worker, targets, self._ledger, thorough=thorough)
        )
        facts = _unless_stopped(
            stop,
            lambda: self._read_only.protect(worker, [each.facts for each in states.values()]),
        )
        reasons = [each.problem or each.write_refusal for each in facts]
        if any(reasons):
            raise RefusalError(_together(filter(None, reasons)))
        return states

    def _guarded_after_a_pause(
        self,
        worker: Worker,
        targets: Sequence[Target],
        stop: threading.Event,
        in_touch: Callable[[], bool],
        opens: ExclusiveOpens,
    ) -> Callable[[], bool]:
        """Work that is out of touch waits with its targets closed, and they may find new uses."""
        paused = False

        def may_go_on() -> bool:
            nonlocal paused
            if stop.is_set() or not in_touch():
                paused = True
                opens.release()
            elif paused:
                self._guard(worker, targets, stop, thorough=False)
                opens.take_again()
                paused = False
            return not paused

        return may_go_on

    def _conclude_fill(
        self, worker: Worker, states: Sequence[TargetState], outcome: Outcome
    ) -> Outcome:
        if outcome.status != "finished":
            note_writes(worker, states, outcome, self._ledger)
        if outcome.status == "failed":
            return replace(outcome, facts=self.inspect(worker))
        if outcome.status != "finished":
            # Someone waits for this answer, and the worker may be gone.
            return outcome
        changes = []
        try:
            for state in states:
                path, size = state.facts.path, state.facts.size_bytes or 0
                if is_scratch(state):
                    changes.append(Change("record_filled", path, size))
                else:
                    self._ledger.update(
                        worker.name, path, filled_bytes=size, fingerprint=state.fingerprint
                    )
            if complaints := change_scratch_files(worker, changes):
                outcome = replace(outcome, status="failed", error=_together(complaints))
        except IofleetError as problem:
            return replace(outcome, status="failed", error=f"the fill was not recorded: {problem}")
        note_writes(worker, states, outcome, self._ledger)
        return replace(outcome, facts=self.inspect(worker))


def _require_whole_units(states: Iterable[TargetState]) -> None:
    for state in states:
        require_whole_units(f"the size of {state.facts.path}", state.facts.size_bytes or 0)


def _no_discards(state: TargetState) -> str:
    needs = "a file system that can punch holes, and util-linux's fallocate"
    if state.facts.kind == "block":
        needs = "a device that takes discards (see lsblk --discard), and blkdiscard"
    return f"{state.facts.path} can't be purged, which needs {needs}; do without the purge"


def _offered_range(state: TargetState) -> Discard:
    facts = state.facts
    end = min(facts.size_bytes or 0, state.whole_bytes)
    if facts.kind == "block":
        end -= end % (facts.sector_bytes or SMALLEST_SECTOR)
    return Discard(facts.path, state.instance, 0, end)


def _extent(state: TargetState, engines: Sequence[str]) -> Extent:
    facts = state.facts
    sector_bytes = facts.sector_bytes or SMALLEST_SECTOR
    # A direct fill uses libaio, which some distributions package apart from fio.
    direct = bool(facts.direct) and (not engines or "libaio" in engines)
    return Extent(facts.path, facts.size_bytes or 0, sector_bytes, direct)


def _together(reasons: Iterable[str]) -> str:
    return ". ".join(reasons)


def _our_fault(problem: Exception) -> str:
    return f"the agent failed with {problem!r}; please report this, with the agent's log"


def _unless_stopped(stop: threading.Event, task: Callable[[], T]) -> T:
    """Waits for `task`, or else for `stop`. A task that is left behind ends by its own time-out."""
    results: queue.SimpleQueue[tuple[T] | Exception] = queue.SimpleQueue()

    def attempt() -> None:
        try:
            results.put((task(),))
        except Exception as problem:
            results.put(problem)

    if not stop.is_set():
        threading.Thread(target=attempt, name="guard", daemon=True).start()
    while not stop.is_set():
        try:
            result = results.get(timeout=_TICK_S)
        except queue.Empty:
            continue
        if isinstance(result, Exception):
            raise result
        return result[0]
    raise _StoppedError
