"""The agent's side of one order: it starts a keeper, and another whenever that one dies."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

from iofleet_agent.actions import keeper, records
from iofleet_agent.actions.command import environment
from iofleet_agent.actions.records import KeptClock, Record
from iofleet_agent.config import Action
from iofleet_agent.contract.actions import ActionOrder, ActionResult, CommandResult

# How long ahead of `do` its keeper is started. Until then the agent's own clock counts.
LEAD_S = 2.0
# After this many have died, the agent runs the undo itself.
KEEPERS = 4

# A folder, or the one-file agent.
_IMPORT_PATH = str(Path(__file__).absolute().parents[2])
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); "
    "from iofleet_agent.actions.keeper import main; main(*sys.argv[2:])"
)

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self, folder: Path, name: str, result: ActionResult, report: Callable[[ActionResult], None]
    ) -> None:
        self.folder = folder
        self.result = result
        self._name = name
        self._report = report
        self._called_off = threading.Event()
        self._lock = threading.Lock()
        self._keeper: subprocess.Popen[bytes] | None = None

    def call_off(self) -> None:
        with self._lock:
            if not self._called_off.is_set():
                self._called_off.set()
                self._tell_keeper()

    def call_off_soon(self) -> None:
        with self._lock:
            self._tell_keeper(keeper.SOON)

    def perform(self, order: ActionOrder, action: Action | None, now: Callable[[], float]) -> None:
        while (left_s := order.start_at - LEAD_S - now()) > 0 and action is not None:
            if self._called_off.wait(min(left_s, 1.0)):
                break
        refusal = self._refusal(order, action, now())
        refused = replace(self.result, revision=1, refusal=refusal, settled=True)
        record = Record(
            order.name,
            list(action.do) if action else [],
            list(action.undo) if action and action.undo else None,
            action.directory if action else "/",
            action.timeout_s if action else 0.0,
            order.start_at,
            order.start_by_at,
            order.hold_s,
            KeptClock.set_to(now()),
            refused if refusal else self.result,
        )
        try:
            records.create(self.folder, record)
        except OSError as problem:
            if isinstance(problem, FileExistsError) and (self.folder / records.FILE).exists():
                self._give_up("it has a record that can't be read", now())
                return
            refusal = refusal or keeper.unrecorded(self.folder, problem)
        if refusal:
            self._take(replace(refused, refusal=refusal))
        else:
            self._see_through("begin", now)

    def replay(self, record: Record) -> None:
        """Undo what an earlier agent began."""
        log.warning("action %s was left by an earlier agent; putting it back", self._name)
        self._see_through("undo", record.clock.now)

    def _refusal(self, order: ActionOrder, action: Action | None, now_at: float) -> str | None:
        if self._called_off.is_set():
            return keeper.CALLED_OFF
        if action is None:
            return f'the workers file has no action "{order.name}"'
        if order.hold_s and action.undo is None:
            return "it was ordered with an undo, but the workers file no longer gives it one"
        for argv in (action.do, action.undo):
            if argv and not os.access(argv[0], os.X_OK):
                return f"{argv[0]} has gone, or may no longer be executed"
        return keeper.TOO_LATE if now_at > order.start_by_at else None

    def _see_through(self, duty: keeper.Duty, now: Callable[[], float]) -> None:
        for _ in range(KEEPERS):
            try:
                code = self._follow_keeper(duty)
            except OSError as problem:
                log.error("action %s: its keeper can't be started: %s", self._name, problem)
                break
            if code == 0 or self.result.settled:
                return
            log.warning("action %s: its keeper ended with status %d", self._name, code)
            duty = "undo" if duty == "undo" else "resume"
        try:
            keeper.keep(self.folder, "undo", keeper.Calls(), self._take, detached=False)
        except (OSError, ValueError) as problem:
            self._give_up(f"its record can't be read: {problem}", now())

    def _follow_keeper(self, duty: keeper.Duty) -> int:
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _START, _IMPORT_PATH, duty, str(self.folder)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Whoever reads the agent's would wait for the keeper's end too.
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=environment(),
            start_new_session=True,
        )
        with child:
            with self._lock:
                self._keeper = child
                if self._called_off.is_set():
                    self._tell_keeper()
            try:
                for line in cast(IO[bytes], child.stdout):
                    if line.endswith(b"\n"):
                        self._take(records.read_result(json.loads(line)))
            finally:
                with self._lock:
                    self._keeper = None
        return child.returncode

    def _tell_keeper(self, byte: bytes = b"!") -> None:
        if self._keeper is not None and self._keeper.stdin is not None:
            with contextlib.suppress(OSError):
                os.write(self._keeper.stdin.fileno(), byte)

    def _give_up(self, reason: str, now_at: float) -> None:
        failed = CommandResult(now_at, now_at, f"{reason}; see {self.folder}")
        revision = self.result.revision + keeper.REVISION_GAP
        self._take(replace(self.result, revision=revision, undo=failed))

    def _take(self, result: ActionResult) -> None:
        before, self.result = self.result, result
        self._report(result)
        if result.refusal:
            log.info("action %s is refused: %s", self._name, result.refusal)
        for what, old, new in (("do", before.do, result.do), ("undo", before.undo, result.undo)):
            if new is None or new == old:
                continue
            if new.error:
                log.error("action %s: its %s failed: %s", self._name, what, new.error)
            else:
                state = "succeeded" if new.succeeded else "began"
                log.info("action %s: its %s %s", self._name, what, state)
