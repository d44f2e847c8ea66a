"""Being told to stop: Ctrl-C, SIGTERM, or a terminal that closes."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class _State:
    deferring: bool = False
    told: bool = False


_state = _State()


def install() -> None:
    """From here on, each of the signals raises KeyboardInterrupt."""
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    # nohup has it ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _handle)


def told_to_stop() -> bool:
    return _state.told


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within, the first signal only sets `told_to_stop`, so that a campaign can be cancelled."""
    _state.deferring = True
    try:
        yield
    finally:
        _state.deferring = False


def wait() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        while not _state.told:
            time.sleep(0.2)


def _handle(*_: object) -> None:
    first, _state.told = not _state.told, True
    if not (first and _state.deferring):
        raise KeyboardInterrupt
