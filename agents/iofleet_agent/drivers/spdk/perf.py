"""The perf driver: a spdk_nvme_perf for each job, from assignment to outcome.

perf times its own warm-up and window. Its progress becomes samples without latency, and its
tables become the outcome's totals.
"""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment, Flow, Outcome, ProcessTotals, Sample
from iofleet_agent.contract.options import WRITE_PATTERNS
from iofleet_agent.drivers import faults
from iofleet_agent.drivers.base import DriverError, Hooks
from iofleet_agent.drivers.spdk.command import commands_for
from iofleet_agent.drivers.spdk.process import WIND_DOWN_S, PerfProcess, read_from
from iofleet_agent.drivers.spdk.tables import totals_of

_NAME = "spdk_nvme_perf"


def run_load(worker: Worker, assignment: Assignment, hooks: Hooks) -> Outcome:
    try:
        commands = commands_for(worker, assignment)
    except InputError as problem:
        return Outcome(assignment.id, "refused", str(problem))
    if hooks.stop.is_set():
        return Outcome(assignment.id, "stopped")
    if hooks.now() > assignment.start_by_at:
        error = f"{_NAME} could not be started before the step's start_timeout; check the agent"
        return Outcome(assignment.id, "refused", error)
    processes: list[PerfProcess] = []
    try:
        try:
            for command in commands:
                processes.append(PerfProcess(command))
        except OSError as problem:
            error = f"can't start {_NAME} ({problem.strerror}); check the agent's limits"
            return Outcome(assignment.id, "refused", error)
        outcome = _Run(assignment, processes, hooks).run_to_end()
    finally:
        over = [process.close() for process in processes]
    log = faults.Log()
    for process in processes:
        log.add(process.messages)
    return replace(
        outcome,
        may_still_run=not all(over),
        job_file="".join(f"{shlex.join(command.arguments)}\n" for command in commands),
        messages=log.lines,
    )


class _Run:
    def __init__(
        self, assignment: Assignment, processes: Sequence[PerfProcess], hooks: Hooks
    ) -> None:
        self._assignment = assignment
        self._processes = processes
        self._hooks = hooks
        self._samples = 0
        self._origin_at = 0.0
        self._totals: dict[PerfProcess, ProcessTotals] = {}
        self._faults: dict[PerfProcess, str] = {}

    def run_to_end(self) -> Outcome:
        stop = self._hooks.stop
        for process in self._processes:
            process.release()
        deadline = time.monotonic() + self._assignment.runtime_s - WIND_DOWN_S
        self._follow(lambda: bool(self._faults) or stop.is_set() or time.monotonic() > deadline)
        # What follows is our doing, and not the cause.
        fault = next(iter(self._faults.values()), None)
        for process in self._unjudged():
            process.interrupt()
        kill_at = time.monotonic() + WIND_DOWN_S
        self._follow(lambda: time.monotonic() > kill_at)
        # One that is only slow to let go of its drives has printed its tables.
        for process in self._unjudged():
            self._judge(process)
        if not self._faults:
            totals = [self._totals[process] for process in self._processes]
            return Outcome(self._assignment.id, "finished", samples=self._samples, totals=totals)
        if fault is None and stop.is_set():
            return Outcome(self._assignment.id, "stopped", samples=self._samples)
        fault = fault or f"did not end within {self._assignment.runtime_s} s; check the targets"
        return Outcome(self._assignment.id, "lost", faults.clean(f"{_NAME} {fault}"), self._samples)

    def _unjudged(self) -> list[PerfProcess]:
        return [p for p in self._processes if p not in self._totals and p not in self._faults]

    def _follow(self, enough: Callable[[], bool]) -> None:
        while (running := self._unjudged()) and not enough():
            read_from(running, self._hooks.now)
            self._pass_on()
            for process in running:
                if process.exit_code is not None:
                    self._judge(process)

    def _judge(self, process: PerfProcess) -> None:
        command = process.command
        start_at = process.loaded_at + command.warmup_s if process.measuring else None
        code = 0 if process.ended_by_us and (process.exit_code or 0) <= 0 else process.exit_code
        try:
            if code and code < 0:
                raise DriverError(f"was killed by signal {-code}; find out what ended it")
            totals = totals_of(command, process.text, start_at)
            if code:
                raise DriverError(f"exited with status {code}; see its messages")
            self._totals[process] = totals
        except DriverError as problem:
            self._faults[process] = str(problem)

    def _pass_on(self) -> None:
        """A sample is the same second of every process, dated by the one that began last."""
        while all(len(process.seconds) > self._samples for process in self._processes):
            second = self._samples
            if not second:
                self._origin_at = max(process.loaded_at for process in self._processes)
            ios = sum(process.seconds[second] for process in self._processes)
            flow = Flow(ios, ios * self._processes[0].command.block_bytes, 0, "") if ios else None
            writing = self._assignment.jobs[0].options["rw"] in WRITE_PATTERNS
            self._hooks.emit(
                Sample(
                    self._assignment.id,
                    second,
                    start_at=self._origin_at + second,
                    end_at=self._origin_at + (second + 1),
                    own_s=1.0,
                    cpu_ms=0,
                    read=None if writing else flow,
                    write=flow if writing else None,
                )
            )
            self._samples += 1
