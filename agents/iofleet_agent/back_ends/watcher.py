"""Asks a back end on a thread of its own, for which nothing ever waits."""

from __future__ import annotations

import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from iofleet_agent.back_ends.kind import BackEnd, Discovery
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import WorkerFacts
from iofleet_agent.threads import spawn

# After a failure, doubling: each try may start a costly program.
RETRY_S, LONGEST_RETRY_S = 4.0, 30.0
UNANSWERED = "it has not answered yet; check that its commands work on that host"

log = logging.getLogger(__name__)


class Watcher:
    def __init__(
        self,
        back_end: BackEnd,
        workers: Callable[[], Sequence[WorkerFacts]],
        wanted: Callable[[], bool],
    ) -> None:
        self._back_end, self._workers, self._wanted = back_end, workers, wanted
        self._changed = threading.Condition()
        facts = BackEndFacts(back_end.settings.kind, problem=UNANSWERED)
        self._found = Discovery(facts, back_end.likely_devices())
        self._described = self._closed = False
        self._states: list[BackEndState] = []
        self._lag_s = 0.0
        # When the back end will have heard of the end of the last load.
        self._heard_at = math.inf
        spawn(self._run)

    @property
    def found(self) -> Discovery:
        return self._found

    def take(self) -> list[BackEndState]:
        """The readings since the last call. `found` is then at least as new as they are."""
        with self._changed:
            states, self._states = self._states, []
        return states

    def load_ended(self) -> None:
        with self._changed:
            self._heard_at = self._back_end.now() + self._lag_s
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._back_end.close()

    def _run(self) -> None:
        due_at, retry_s, now = 0.0, RETRY_S, self._back_end.now
        while True:
            with self._changed:
                while not self._closed and (left_s := min(due_at, self._heard_at) - now()) > 0:
                    self._changed.wait(left_s)
                if self._closed:
                    return
                if after_load := self._heard_at <= now():
                    self._heard_at = math.inf
            if not self._wanted() or self._ask(after_load):
                due_at, retry_s = now() + self._back_end.period_s, RETRY_S
            else:
                due_at, retry_s = now() + retry_s, min(2 * retry_s, LONGEST_RETRY_S)

    def _ask(self, after_load: bool) -> bool:
        try:
            self._found, self._described = self._back_end.describe(self._workers()), True
            state = self._back_end.read(after_load=after_load)
            self._lag_s = state.lag_s
        except IofleetError as problem:
            state = BackEndState(self._back_end.now(), problem=str(problem))
        except Exception as fault:
            log.debug("the back end's answer can't be read", exc_info=True)
            why = (
                f"its answer can't be read ({type(fault).__name__}); report this, with its version"
            )
            state = BackEndState(self._back_end.now(), problem=why)
        # Closing ends a command midway, which is no fault of the back end.
        if self._closed:
            return False
        if not self._described:
            facts = replace(self._found.facts, problem=state.problem)
            self._found = replace(self._found, facts=facts)
        with self._changed:
            self._states.append(state)
        return state.problem is None
