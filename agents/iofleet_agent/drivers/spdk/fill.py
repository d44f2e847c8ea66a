"""Writes targets in full with spdk_nvme_perf.

perf can't begin at an offset, so its fill is one pass and has no chunks. It is ended as soon as the
agent is out of touch.

If the agent itself is suspended, perf writes on to the namespace's end.
"""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Sequence
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import FILL_CHUNK_S, Assignment, Flow, Outcome, Sample
from iofleet_agent.drivers import faults
from iofleet_agent.drivers.base import DriverError, Extent, Filled, Hooks
from iofleet_agent.drivers.spdk.command import Command, Geometry, fill_command, size_command
from iofleet_agent.drivers.spdk.process import WIND_DOWN_S, PerfProcess, read_from
from iofleet_agent.drivers.spdk.settings import Namespace, Spdk, namespace_of, spdk_of
from iofleet_agent.drivers.spdk.tables import geometry_of, require_filled

# For attaching to its drives too.
_STALL_S = 10 * FILL_CHUNK_S


class _FillStoppedError(Exception):
    pass


def run_fill(
    worker: Worker, assignment: Assignment, extents: Sequence[Extent], hooks: Hooks
) -> Filled:
    """perf finds the sizes itself, and writes all of each target."""
    if hooks.now() > assignment.start_by_at:
        error = "the fill could not be started before the step's start_timeout; check the agent"
        return Outcome(assignment.id, "refused", error), {}
    offered = {target.path: namespace_of(target) for target in worker.targets}
    fill = _PerfFill(spdk_of(worker), assignment.id, hooks)
    return fill.run([offered[extent.path] for extent in extents]), fill.filled


class _PerfFill:
    def __init__(self, spdk: Spdk, assignment_id: int, hooks: Hooks) -> None:
        self._spdk = spdk
        self._id = assignment_id
        self._hooks = hooks
        self._samples = 0
        self._sampled_at = hooks.now()
        self._commands: list[str] = []
        self._log = faults.Log()
        self._over = True
        self.filled: dict[str, int] = {}

    def run(self, namespaces: Sequence[Namespace]) -> Outcome:
        try:
            self._fill(namespaces)
            outcome = Outcome(self._id, "finished")
        except _FillStoppedError:
            outcome = Outcome(self._id, "stopped")
        except DriverError as problem:
            outcome = Outcome(self._id, "failed", faults.clean(f"spdk_nvme_perf {problem}"))
        return replace(
            outcome,
            samples=self._samples,
            may_still_run=not self._over,
            job_file="".join(self._commands),
            messages=self._log.lines,
        )

    def _fill(self, namespaces: Sequence[Namespace]) -> None:
        cpus = sorted(os.sched_getaffinity(0))
        # One process has one count of I/Os for all of its namespaces.
        alike: dict[Geometry, list[Namespace]] = {}
        for namespace in namespaces:
            process = self._run_to_end(size_command(self._spdk, namespace, cpus[0]))
            alike.setdefault(geometry_of(namespace, process.text), []).append(namespace)
        for geometry, group in alike.items():
            # A second core on a namespace would write the same blocks again.
            command = fill_command(self._spdk, group, cpus[: len(group)], geometry)
            process = self._run_to_end(command)
            self._log.add(process.messages)
            if re.search(r"(invalid|unrecognized) option", process.text):
                raise DriverError("is too old to fill a target; use SPDK v23.01 or later")
            written = require_filled(command, process.text, geometry.blocks)
            if process.exit_code:
                raise DriverError(f"exited with status {process.exit_code}; see its messages")
            self._pass_on(written - sum(process.seconds), command)
            self.filled |= {str(namespace): geometry.size_bytes for namespace in group}

    def _run_to_end(self, command: Command) -> PerfProcess:
        self._check_may_go_on()
        try:
            process = PerfProcess(command)
        except OSError as problem:
            raise DriverError(
                f"can't start ({problem.strerror}); check the agent's limits"
            ) from None
        self._commands.append(f"{shlex.join(command.arguments)}\n")
        try:
            process.release()
            seen, moved_at = 0, self._hooks.now()
            while process.exit_code is None:
                self._check_may_go_on()
                if self._hooks.now() > moved_at + _STALL_S:
                    raise DriverError(f"wrote nothing for {_STALL_S} s; check the targets")
                read_from([process], self._hooks.now)
                if ios := sum(process.seconds[seen:]):
                    self._pass_on(ios, command)
                    moved_at = self._hooks.now()
                seen = len(process.seconds)
        finally:
            process.interrupt()
            kill_at = time.monotonic() + WIND_DOWN_S
            while process.exit_code is None and time.monotonic() < kill_at:
                read_from([process], self._hooks.now)
            self._over = process.close()
        return process

    def _check_may_go_on(self) -> None:
        if self._hooks.stop.is_set():
            raise _FillStoppedError
        if not self._hooks.in_touch():
            raise DriverError(
                "was ended, since the agent lost touch with the orchestrator; check the network, "
                "and run the campaign again"
            )

    def _pass_on(self, ios: int, command: Command) -> None:
        if ios <= 0:
            return
        start_at, self._sampled_at = self._sampled_at, self._hooks.now()
        flow = Flow(ios, ios * command.block_bytes, 0, "")
        own_s = self._sampled_at - start_at
        self._hooks.emit(
            Sample(self._id, self._samples, start_at, self._sampled_at, own_s, 0, None, flow)
        )
        self._samples += 1
