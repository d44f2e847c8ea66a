"""Keeps devices from being mounted or formatted while iofleet writes to them."""

from __future__ import annotations

import errno
import os
import threading
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import sleep

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.guard.observations import Observations, WorkerObservations, call_for_each
from iofleet_agent.host.files import text

# Another worker's check claims a device for a moment.
_TRIES, _BETWEEN_TRIES_S = 10, 0.1
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

# The kernel grants a device one exclusive open, so the workers that share it have duplicates of
# that. These are the descriptors, by MAJOR:MINOR.
_shared: dict[str, list[int]] = {}
_lock = threading.Lock()


class ExclusiveOpens:
    """Exclusive opens. The kernel refuses any other, but lets fio's plain ones through."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._devices: list[TargetFacts] = []
        self._held = ExitStack()

    def take(self, worker: Worker, targets: Sequence[TargetFacts]) -> None:
        self._worker = worker
        self._devices = [each for each in targets if each.kind == "block"]
        self.take_again()

    def take_again(self) -> None:
        if self._worker and self._worker.server:
            _hold_on_server(self._worker, self._devices, self._held)
            return
        for each in self._devices:
            with _lock:
                held = _shared.setdefault(each.device or "", []) if each.shared else []
                held.append(os.dup(held[0]) if held else _open_exclusively(each.path))
                self._held.callback(_close, held, held[-1])

    def release(self) -> None:
        self._held.close()


def without_own_opens(found: WorkerObservations) -> WorkerObservations:
    """This agent's hold on a shared device is no use that keeps its other workers out."""
    with _lock:
        held = {node for node, descriptors in _shared.items() if descriptors}
    if not held or found.machine.text("boot_id") != text(_BOOT_ID):
        return found

    def unclaimed(node: str | None, seen: Observations) -> Observations:
        others = {name: unclaimed(name, other) for name, other in seen.others.items()}
        return Observations(seen.values | ({"claim": ["free"]} if node in held else {}), others)

    targets = dict(found.targets)
    for path in (target.path for target in found.offered if target.shared):
        targets[path] = unclaimed(targets[path].text("node"), targets[path])
    own = tuple(f"{node} {os.getpid()} " for node in held)
    opens = [each for each in found.machine.every("open") if not each.startswith(own)]
    machine = Observations(found.machine.values | {"open": opens})
    return WorkerObservations(found.offered, machine, targets)


def _hold_on_server(worker: Worker, devices: Sequence[TargetFacts], keep: ExitStack) -> None:
    """The holders go when `keep` is closed, or the agent dies."""
    # One worker's hold would be a use that refuses the others.
    paths = {each.path: () for each in devices if not each.shared}
    for path, seen in zip(paths, call_for_each(worker, "hold.sh", "hold", paths, keep)):
        if seen.text("hold") not in ("held", "impossible"):
            raise _not_exclusive(path, seen.text("hold") or "no answer")


def _not_exclusive(path: str, why: str | None) -> IofleetError:
    return IofleetError(f"{path} can't be opened exclusively ({why}); see what uses it")


def _close(held: list[int], descriptor: int) -> None:
    with _lock:
        held.remove(descriptor)
        os.close(descriptor)


def _open_exclusively(path: str) -> int:
    tries = _TRIES
    while True:
        try:
            return os.open(path, os.O_RDONLY | os.O_EXCL)
        except OSError as problem:
            tries -= 1
            if problem.errno != errno.EBUSY or not tries:
                raise _not_exclusive(path, problem.strerror) from None
        sleep(_BETWEEN_TRIES_S)
