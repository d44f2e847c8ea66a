"""The process that sees one order through: its `do`, the wait, and its undo.

It has a session of its own and needs nothing of the agent, so it works the same whether or not the
agent lives. It writes each new result to the record, and as a line to standard output. A byte on
standard input, or SIGTERM, calls the order off. It needs only the standard library.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from iofleet_agent.actions import records
from iofleet_agent.actions.command import GRACE_S, run_command
from iofleet_agent.actions.records import Record
from iofleet_agent.actions.succession import Lock, open_lock
from iofleet_agent.contract.actions import ActionResult, CommandResult
from iofleet_agent.threads import spawn

# begin: run it all.   resume: take a dead keeper's place.   undo: the same, but at once.
Duty = Literal["begin", "resume", "undo"]

# Before each attempt at the undo.
UNDO_PAUSES_S = (0.0, 0.5, 2.0)
# How long ahead of `do` the record says that it has begun, so that the sync doesn't delay it.
RECORD_AHEAD_S = 0.5
# A dead keeper may have told of revisions that never reached its record.
REVISION_GAP = 100
# The one byte that calls it off only if the agent dies: its turn to be undone is still to come.
SOON = b"?"
CALLED_OFF = "it was called off before it began"
TOO_LATE = "it could not be begun in time"
_TELL_TIMEOUT_S = 5.0


class Calls:
    """Hears whether the order is called off, and whether the agent has died."""

    def __init__(self, *sources: int) -> None:
        self._sources = list(sources)
        # With no source, nobody could call it off later.
        self.called_off = not sources
        self.orphaned = self._soon = False

    def listen(self, wait_s: float) -> None:
        # A long wait is less exact, and doesn't count the time for which the host is suspended.
        for source in select.select(self._sources, [], [], max(0, min(wait_s, 0.5)))[0]:
            data = os.read(source, 1)
            if data == SOON:
                self._soon = True
            elif data:
                self.called_off = True
            else:
                self.orphaned = True
                self.called_off |= self._soon
                self._sources.remove(source)


class _Outbox:
    """Delivers in a thread: the fault may have stalled the very disk that the record is on."""

    def __init__(self, deliver: Callable[[Record], None]) -> None:
        self._queue: queue.SimpleQueue[Record | None] = queue.SimpleQueue()
        self._thread = spawn(self._work, deliver)
        self.put = self._queue.put

    def close(self, timeout_s: float | None) -> None:
        self._queue.put(None)
        self._thread.join(timeout_s)

    def _work(self, deliver: Callable[[Record], None]) -> None:
        while (record := self._queue.get()) is not None:
            with contextlib.suppress(OSError):
                deliver(record)


def keep(
    folder: Path, duty: Duty, calls: Calls, tell: Callable[[ActionResult], None], *, detached: bool
) -> None:
    """Returns once the order is settled, or its undo has failed for good."""
    with open_lock(folder) as lock:
        lock.take(hurry=duty == "undo")
        record = records.load(folder)
        if record.result.settled:
            tell(record.result)
            return
        lock.outwait_commands(record.timeout_s)
        keeper = _Keeper(folder, record, calls, tell)
        try:
            if duty == "begin" and record.result.do is None:
                keeper.begin(lock)
            else:
                keeper.take_over(lock if detached else None)
            keeper.undo(at_once=duty == "undo")
        finally:
            keeper.close()


class _Keeper:
    def __init__(
        self, folder: Path, record: Record, calls: Calls, tell: Callable[[ActionResult], None]
    ) -> None:
        self._folder = folder
        self._record = record
        self._result = record.result
        self._calls = calls
        self._now = record.clock.now
        self._to_disk = _Outbox(lambda changed: records.save(folder, changed))
        self._to_agent = _Outbox(lambda changed: tell(changed.result))

    def begin(self, lock: Lock) -> None:
        record = self._record
        try:
            lock.sign(self._longest_s())
            refusal = self._wait_to_begin(record.start_at - RECORD_AHEAD_S)
            if refusal is None:
                begun = replace(self._result, do=CommandResult(max(record.start_at, self._now())))
                records.save(self._folder, replace(record, result=begun))
                refusal = self._wait_to_begin(record.start_at)
        except OSError as problem:
            refusal = unrecorded(self._folder, problem)
        if refusal is not None:
            self._change(refusal=refusal, settled=True)
            return
        done = self._run(record.do, lambda running: self._change(do=running))
        self._change(do=done, settled=record.undo is None)

    def take_over(self, lock: Lock | None) -> None:
        if lock is not None:
            with contextlib.suppress(OSError):
                lock.sign(self._longest_s())
        self._result = replace(self._result, revision=self._result.revision + REVISION_GAP)
        do = self._result.do
        if do is None:
            self._change(refusal="its agent or keeper ended before it began", settled=True)
            return
        if do.end_at is None:
            error = "its keeper was killed or its host went down, so its end was not seen"
            do = replace(do, end_at=max(do.start_at, self._now()), error=error)
        self._change(do=do, settled=self._record.undo is None)

    def undo(self, *, at_once: bool) -> None:
        do, argv = self._result.do, self._record.undo
        if self._result.settled or do is None or argv is None:
            return
        if do.succeeded and self._result.undo is None and not at_once:
            due_at = do.start_at + self._record.hold_s
            while not self._calls.called_off and self._now() < due_at:
                self._calls.listen(due_at - self._now())
        for pause_s in UNDO_PAUSES_S:
            time.sleep(pause_s)
            attempt = self._run(argv, self._undo_began)
            if attempt.succeeded:
                break
        # Only now: a failure holds the cluster, which one that the next attempt mends must not.
        self._change(undo=attempt, settled=attempt.succeeded)

    def close(self) -> None:
        self._to_disk.close(None)
        self._to_agent.close(_TELL_TIMEOUT_S)

    def _undo_began(self, running: CommandResult) -> None:
        # A failure stands until a success replaces it.
        if not self._result.undo_failed:
            self._change(undo=running)

    def _wait_to_begin(self, until_at: float) -> str | None:
        """Returns why it must not begin."""
        while True:
            self._calls.listen(until_at - self._now())
            if self._calls.called_off:
                return CALLED_OFF
            if self._calls.orphaned:
                return "its agent ended before it began"
            if (now_at := self._now()) >= until_at:
                return TOO_LATE if now_at > self._record.start_by_at else None

    def _run(self, argv: list[str], on_start: Callable[[CommandResult], None]) -> CommandResult:
        do = self._result.do
        # After a reboot the time is the wall clock's, which may have been set back.
        start_at = max(self._now(), do.end_at or do.start_at) if do else self._now()
        error, output = run_command(
            argv,
            self._record.directory,
            self._record.timeout_s,
            lambda: on_start(CommandResult(start_at)),
        )
        return CommandResult(start_at, max(start_at, self._now()), error, output)

    def _longest_s(self) -> float:
        record = self._record
        commands_s = (1 + len(UNDO_PAUSES_S)) * (record.timeout_s + 2 * GRACE_S)
        waits_s = max(0, record.start_by_at - self._now()) + record.hold_s + sum(UNDO_PAUSES_S)
        return commands_s + waits_s

    def _change(self, **fields: Any) -> None:
        self._result = replace(self._result, revision=self._result.revision + 1, **fields)
        for outbox in (self._to_disk, self._to_agent):
            outbox.put(replace(self._record, result=self._result))


def unrecorded(folder: Path, problem: OSError) -> str:
    return f"it can't be recorded in {folder.parent}: {problem.strerror}"


def _print(result: ActionResult) -> None:
    data = json.dumps(asdict(result)).encode() + b"\n"
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(1, data) :]


def main(duty: Duty, folder: str) -> None:
    signalled, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    keep(Path(folder), duty, Calls(signalled, sys.stdin.fileno()), _print, detached=True)
