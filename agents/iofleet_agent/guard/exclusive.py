"""Keeps this machine's devices from being mounted or formatted while iofleet writes to them."""

from __future__ import annotations

import errno
import os
from collections.abc import Sequence
from time import sleep

from iofleet_agent.config import Worker
from iofleet_agent.guard.consents import RefusalError
from iofleet_agent.guard.inspection import TargetState

# Another worker's check claims a device for a moment.
_TRIES, _BETWEEN_TRIES_S = 10, 0.1


class ExclusiveOpens:
    """Exclusive opens. The kernel refuses any other, but lets fio's plain ones through."""

    def __init__(self) -> None:
        self._paths: list[str] = []
        self._descriptors: list[int] = []

    def take(self, worker: Worker, states: Sequence[TargetState]) -> None:
        if worker.server is None:
            facts = (each.facts for each in states)
            self._paths = [each.path for each in facts if each.kind == "block" and not each.shared]
        self.take_again()

    def take_again(self) -> None:
        for path in self._paths:
            self._descriptors.append(_open_exclusively(path))

    def release(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _open_exclusively(path: str) -> int:
    tries = _TRIES
    while True:
        try:
            return os.open(path, os.O_RDONLY | os.O_EXCL)
        except OSError as problem:
            tries -= 1
            if problem.errno != errno.EBUSY or not tries:
                raise RefusalError(
                    f"{path} can't be opened exclusively ({problem.strerror}); see what uses it"
                ) from None
        sleep(_BETWEEN_TRIES_S)
