"""Keeps a host's actions in line with the orders."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from iofleet_agent.actions import leftovers, records
from iofleet_agent.actions.run import Run
from iofleet_agent.config import Action
from iofleet_agent.contract.actions import ActionFacts, ActionOrder, ActionResult
from iofleet_agent.threads import spawn


class ActionPool:
    def __init__(
        self, actions: Sequence[Action], state: Path, report: Callable[[ActionResult], None]
    ) -> None:
        self.offer(actions)
        self._folder = state / records.FOLDER
        self._report = report
        self._lock = threading.Lock()
        self._running: dict[Run, threading.Thread] = {}
        # Of those that have ended, by the order's folder.
        self._results: dict[Path, ActionResult] = {}
        self._ordered: set[str] = set()
        self._closed = False

    def offer(self, actions: Sequence[Action]) -> None:
        """In place of the old ones. What has begun keeps the undo that it had."""
        self._actions = {action.name: action for action in actions}

    def facts(self) -> list[ActionFacts]:
        return [
            ActionFacts(each.name, each.undo is not None, each.timeout_s, list(each.affects))
            for each in self._actions.values()
        ]

    def take_leftovers(self, known: leftovers.Results) -> None:
        self._results.update(leftovers.gather(self._folder, known))
        self.report_again()

    def report_again(self) -> None:
        """The spool isn't synced, and an orchestrator drops what an unregistered host sends."""
        with self._lock:
            for result in self._results.values():
                self._report(result)

    def obey(self, orders: Sequence[ActionOrder], now: Callable[[], float]) -> None:
        with self._lock:
            if self._closed:
                return
            known = self._results | {run.folder: run.result for run in self._running}
            for order in {each.id: each for each in orders}.values():
                folder = records.folder_of(self._folder, order.id)
                if folder in known:
                    if order.id not in self._ordered and known[folder].revision:
                        self._report(known[folder])
                else:
                    run = Run(folder, order.name, ActionResult(order.id, 0), self._report)
                    if order.called_off:
                        run.call_off()
                    self._running[run] = spawn(self._perform, run, order, now)
            wanted = {order.id for order in orders if not order.called_off}
            self._ordered = {order.id for order in orders}
            unwanted = {r: t for r, t in self._running.items() if r.result.id not in wanted}
        if unwanted:
            spawn(_call_off, unwanted)

    def shut_down(self) -> None:
        """Returns once every undo has ended."""
        with self._lock:
            self._closed = True
            running = dict(self._running)
        _call_off(running)

    def _perform(self, run: Run, order: ActionOrder, now: Callable[[], float]) -> None:
        run.perform(order, self._actions.get(order.name), now)
        with self._lock:
            del self._running[run]
            self._results[run.folder] = run.result
            folders = list(self._results)
        # Only now that the orchestrator is known to have been there to take their results.
        leftovers.remove_old(folders)


def _call_off(runs: dict[Run, threading.Thread]) -> None:
    """Those in force are undone one by one, the latest first: it may rest on the others."""
    in_force = {}
    for run in runs:
        if (do := run.result.do) is not None and do.succeeded:
            in_force[run] = do.start_at
            run.call_off_soon()
        else:
            run.call_off()
    for run in sorted(in_force, key=in_force.__getitem__, reverse=True):
        run.call_off()
        runs[run].join()
    for thread in runs.values():
        thread.join()
