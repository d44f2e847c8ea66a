"""Carries out one assignment. Every write that the agent causes is decided here."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Assignment, Outcome, Sample, WorkerFacts
from iofleet_agent.contract.options import writes
from iofleet_agent.drivers.base import Extent, Hooks
from iofleet_agent.drivers.checksums import require_whole_units
from iofleet_agent.drivers.fill import block_size
from iofleet_agent.drivers.jobfile import trimmed_paths
from iofleet_agent.drivers.table import runner_of
from iofleet_agent.guard.clearances import Clearances
from iofleet_agent.guard.consents import (
    RefusalError,
    refuse,
    require_consent,
    require_within,
    select,
    select_writable,
)
from iofleet_agent.guard.exclusive import ExclusiveOpens
from iofleet_agent.guard.inspection import TargetState, unexamined
from iofleet_agent.guard.ledger import LEDGER_FILE, Ledger
from iofleet_agent.guard.read_only import ReadOnlyOffers
from iofleet_agent.purge import purge_refusal, run_purge
from iofleet_agent.scan import run_scan
from iofleet_agent.state_folder import data_dir_of
from iofleet_agent.targets.kind import TargetKind
from iofleet_agent.targets.table import KINDS
from iofleet_agent.threads import spawn

log = logging.getLogger(__name__)

T = TypeVar("T")
_TICK_S = 0.05
# How long an outcome waits for the record of its writes.
_RECORD_S = 5.0


class _StoppedError(Exception):
    """The assignment was called off before any load began."""


class Executor:
    """Its methods never raise, and may be called for several workers at once."""

    def __init__(self, data_dir: Path, ledger: Ledger | None = None) -> None:
        ledger = ledger or Ledger(data_dir / LEDGER_FILE)
        self._kinds = {name: kind(ledger, data_dir_of(data_dir)) for name, kind in KINDS.items()}
        self.read_only = ReadOnlyOffers(self._inspect_alone)
        self._clearances: dict[str, Clearances] = {}

    def clearances(self, worker: Worker) -> Clearances:
        return self._clearances.setdefault(worker.name, Clearances())

    def by_kind(self, targets: Sequence[Target]) -> list[tuple[TargetKind, list[Target]]]:
        names = dict.fromkeys(target.kind for target in targets) or ["path"]
        return [(self._kinds[name], [t for t in targets if t.kind == name]) for name in names]

    def inspect(self, worker: Worker) -> WorkerFacts:
        """Writes nothing to any target."""
        try:
            facts = self._inspect_alone(worker)
            self.read_only.note(worker, facts)
            return replace(facts, targets=self.read_only.protect(worker, facts.targets))
        except Exception as problem:
            log.exception("inspecting %s failed", worker.name)
            return unexamined(worker, _our_fault(problem))

    def _inspect_alone(self, worker: Worker) -> WorkerFacts:
        try:
            parts = [kind.inspect(worker, some) for kind, some in self.by_kind(worker.targets)]
        except IofleetError as problem:
            return unexamined(worker, str(problem))
        if troubled := [part for part in parts if part.problem]:
            return troubled[0]
        found = {facts.path: facts for part in parts for facts in part.targets}
        return replace(parts[0], targets=[found[target.path] for target in worker.targets])

    def reachable(self, worker: Worker) -> bool:
        return all(kind.reachable(worker) for kind, _ in self.by_kind(worker.targets))

    def perform(self, worker: Worker, assignment: Assignment, hooks: Hooks) -> Outcome:
        work = _Execution(self, worker, assignment, hooks)
        try:
            outcome = work.run()
            if outcome.status in ("failed", "lost") or outcome.stalled or outcome.may_still_run:
                for kind, some in self.by_kind(worker.targets):
                    kind.note_fault(some)
            return outcome
        except _StoppedError:
            return Outcome(assignment.id, "stopped", samples=work.samples)
        except Exception as problem:
            error, foreseen = str(problem), isinstance(problem, IofleetError)
            if not foreseen:
                log.exception("assignment %s on %s failed", assignment.id, worker.name)
                error = _our_fault(problem)
            if not work.begun:
                return Outcome(assignment.id, "refused", error)
            return Outcome(assignment.id, "failed", error, work.samples, may_still_run=not foreseen)
        finally:
            work.opens.release()


class _Execution:
    """Until `begun` is set, whatever is raised is a refusal."""

    def __init__(
        self, executor: Executor, worker: Worker, assignment: Assignment, hooks: Hooks
    ) -> None:
        def counted(sample: Sample) -> None:
            hooks.emit(sample)
            self.samples += 1

        self._executor, self._worker, self._assignment = executor, worker, assignment
        self._hooks = replace(hooks, emit=counted)
        self.samples, self.begun, self.opens = 0, False, ExclusiveOpens()

    def run(self) -> Outcome:
        action, driver = self._assignment.action, self._worker.driver
        if action == "inspect":
            facts = self._unless_stopped(lambda: self._executor.inspect(self._worker))
            return Outcome(self._assignment.id, "finished", facts=facts)
        if action == "scan":
            targets = select_writable(self._worker, self._assignment.targets)
            return self._scan(self._guard(targets, thorough=False), self._hooks)
        run = {"load": self._load, "fill": self._fill, "purge": self._purge, "verify": self._verify}
        if action not in run:
            raise RefusalError(f'this agent does not know "{action}"; upgrade it')
        for needed in (action, *(["verify"] if self._assignment.checksums else [])):
            if needed not in ("load", *driver.actions):
                raise RefusalError(f"{driver.name} can't {needed}; do without that")
        return run[action]()

    def _load(self) -> Outcome:
        worker, assignment = self._worker, self._assignment
        used = select(worker, (path for job in assignment.jobs for path in job.targets))
        for kind, some in self._executor.by_kind(used):
            kind.check_load(worker, assignment, some)
        clearances = self._executor.clearances(worker)
        outcome = Outcome(assignment.id, "lost")
        try:
            with clearances.lock:
                self._clear(clearances, [target.path for target in used])
            self.begun = True
            outcome = runner_of(worker).load(worker, assignment, self._hooks)
            return outcome
        finally:
            with clearances.lock:
                settled = _settled(outcome) or not self.begun
                over = clearances.leave(assignment.id, settled=settled)
                self._end_write(over, outcome)

    def _clear(self, clearances: Clearances, used: Sequence[str]) -> None:
        """Guards and holds those of its targets that it, or a load beside it, writes to."""
        worker, assignment = self._worker, self._assignment
        jobs = (*assignment.jobs, *assignment.beside)
        written = [(j, p) for j in jobs if writes(j.options) for p in j.targets if p in used]
        targets = select_writable(worker, (path for _, path in written))
        require_consent(assignment, [target.path for target in targets])
        joined = clearances.join(assignment.id, (target.path for target in targets))
        by_path = {each.facts.path: each for each in joined}
        new = [target for target in targets if target.path not in by_path]
        states = self._guard(new, thorough=False) if new else []
        by_path |= {each.facts.path: each for each in states}
        # A driver that goes over whole targets is offered only whole ones.
        if not worker.driver.self_timed:
            for job, path in written:
                require_within(job, by_path[path])
        self._begin_write(states)
        for kind, some in self._by_kind([by_path[p] for p in trimmed_paths(assignment.jobs)]):
            self._unless_stopped(partial(kind.forget_fill, worker, some))
        self._hold(states)
        if self._hooks.stop.is_set():
            raise _StoppedError
        clearances.add(assignment.id, states, self.opens)
        self.opens = ExclusiveOpens()

    def _fill(self) -> Outcome:
        worker, assignment = self._worker, self._assignment
        block_size(assignment.block_bytes)
        states = self._guard(select_writable(worker, assignment.targets), thorough=True)
        if assignment.checksums:
            _require_whole_units(states)
            require_consent(assignment, [each.facts.path for each in states if each.facts.filled])
        require_consent(assignment, [each.facts.path for each in states if not each.is_scratch])
        if not assignment.allow_writes:
            states = [each for each in states if not each.facts.filled]
        self._begin_write(states)
        extents = self._extents(states)
        self._hold(states)
        self.begun = True
        hooks = self._guarded_after_a_pause(states)
        outcome, filled = runner_of(worker).fill(worker, assignment, extents, hooks)
        self.opens.release()
        try:
            for kind, some in self._by_kind([each for each in states if each.facts.path in filled]):
                kind.record_fill(worker, some, filled)
        except IofleetError as problem:
            outcome = replace(
                outcome, status="failed", error=f"the fill was not recorded: {problem}"
            )
        self._end_write(states, outcome)
        return self._with_facts(outcome)

    def _purge(self) -> Outcome:
        worker, assignment = self._worker, self._assignment
        targets = select_writable(worker, assignment.targets)
        require_consent(assignment, [target.path for target in targets])
        states = [s for s in self._guard(targets, thorough=False) if s.facts.kind != "missing"]
        refuse(purge_refusal(each.facts) for each in states)
        self._begin_write(states)
        # blkdiscard opens a device exclusively by itself.
        self.begun = True
        # The kinds that one worker can mix discard alike.
        discard = self._executor.by_kind(targets)[0][0].discard
        outcome = run_purge(
            worker, assignment, states, self._guarded_after_a_pause(states), discard
        )
        self._end_write(states, outcome)
        return self._with_facts(outcome)

    def _verify(self) -> Outcome:
        """All that is offered must be readable. What forbids a write doesn't matter."""
        targets = select(self._worker, self._assignment.targets)
        if not targets:
            raise RefusalError("the read-back has no targets; give it some")
        states = self._guard([replace(each, writable=False) for each in targets], thorough=True)
        _require_whole_units(states)
        extents = self._extents(states)
        self.begun = True
        verify = runner_of(self._worker).verify
        assert verify is not None
        return verify(self._worker, self._assignment, extents, self._hooks)

    def _scan(self, states: Sequence[TargetState], hooks: Hooks) -> Outcome:
        unread = [each for each in states if each.facts.needs_scan]
        outcome = run_scan(self._worker, self._assignment, unread, hooks)
        if outcome.status == "finished":
            for kind, some in self._by_kind([s for s in states if s.facts.kind == "block"]):
                kind.record_cleared(self._worker, some)
        return outcome

    def _guard(self, targets: Sequence[Target], *, thorough: bool) -> list[TargetState]:
        def examine() -> list[TargetState]:
            states = [
                state
                for kind, some in self._executor.by_kind(targets)
                for state in kind.guard(self._worker, some, thorough=thorough)
            ]
            facts = self._executor.read_only.protect(self._worker, [each.facts for each in states])
            refuse(each.problem or each.write_refusal for each in facts)
            return states

        return self._unless_stopped(examine)

    def _guarded_after_a_pause(self, states: Sequence[TargetState]) -> Hooks:
        """Work that is out of touch waits with its targets closed, and they may find new uses."""
        paused = False

        def may_go_on() -> bool:
            nonlocal paused
            if self._hooks.stop.is_set() or not self._hooks.in_touch():
                paused = True
                self.opens.release()
            elif paused:
                self._guard(select(self._worker, (s.facts.path for s in states)), thorough=False)
                self.opens.take_again()
                paused = False
            return not paused

        return replace(self._hooks, in_touch=may_go_on)

    def _by_kind(self, states: Sequence[TargetState]) -> list[tuple[TargetKind, list[TargetState]]]:
        by_path = {each.facts.path: each for each in states}
        groups = self._executor.by_kind(select(self._worker, by_path))
        return [(kind, [by_path[t.path] for t in some]) for kind, some in groups if some]

    def _extents(self, states: Sequence[TargetState]) -> list[Extent]:
        groups = self._by_kind(states)
        return self._unless_stopped(
            lambda: [each for kind, some in groups for each in kind.extents(self._worker, some)]
        )

    def _begin_write(self, states: Sequence[TargetState]) -> None:
        # Large devices have had a step for this. Its reads are no samples of the write.
        quietly = replace(self._hooks, emit=lambda sample: None)
        scan = self._unless_stopped(lambda: self._scan(states, quietly))
        if scan.status != "finished":
            raise RefusalError(scan.error) if scan.error else _StoppedError
        if scan.samples:
            # Nothing held the targets meanwhile.
            self._guard(select(self._worker, (s.facts.path for s in states)), thorough=False)
        for kind, some in self._by_kind(states):
            self._unless_stopped(
                partial(kind.begin_write, self._worker, some, self._assignment.action)
            )

    def _hold(self, states: Sequence[TargetState]) -> None:
        def take() -> None:
            try:
                self.opens.take(self._worker, [each.facts for each in states])
            finally:
                # After a stop, nobody waits for this.
                if self._hooks.stop.is_set():
                    self.opens.release()

        if states:
            self._unless_stopped(take)

    def _end_write(self, states: Sequence[TargetState], outcome: Outcome) -> None:
        def record() -> None:
            for kind, some in self._by_kind(states):
                with contextlib.suppress(IofleetError):
                    kind.end_write(self._worker, some)

        self.opens.release()
        if states and _settled(outcome):
            spawn(record).join(_RECORD_S)

    def _with_facts(self, outcome: Outcome) -> Outcome:
        if outcome.status not in ("finished", "failed"):
            # Someone waits for this answer, and the worker may be gone.
            return outcome
        return replace(outcome, facts=self._executor.inspect(self._worker))

    def _unless_stopped(self, task: Callable[[], T]) -> T:
        """Waits for `task`, or else for a stop. One that is left behind has its own time-out."""
        result: Future[T] = Future()

        def attempt() -> None:
            try:
                result.set_result(task())
            except Exception as problem:
                result.set_exception(problem)

        if not self._hooks.stop.is_set():
            spawn(attempt)
        while not self._hooks.stop.is_set():
            if wait([result], _TICK_S).done:
                return result.result()
        raise _StoppedError


def _settled(outcome: Outcome) -> bool:
    """Whether its I/O is known to be over."""
    return not (outcome.may_still_run or outcome.stalled or outcome.status == "lost")


def _require_whole_units(states: Iterable[TargetState]) -> None:
    for each in states:
        require_whole_units(f"the size of {each.facts.path}", each.facts.size_bytes or 0)


def _our_fault(problem: Exception) -> str:
    return f"the agent failed with {problem!r}; please report this, with the agent's log"
