"""Being told to stop: Ctrl-C, SIGTERM, or a terminal that closes."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass
class _State:
    deferring: bool = False
    told: bool = False
    raised: bool = False


_state = _State()


def install() -> None:
    """From here on, each of the signals raises KeyboardInterrupt."""
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    # nohup has it ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _handle)
    sys.unraisablehook = _repeat_if_lost


def uninstall() -> None:
    """From here on they end the process, as nothing is left to catch an exception."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def raised() -> bool:
    return _state.raised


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
        _state.raised = True
        raise KeyboardInterrupt


def _repeat_if_lost(lost: sys.UnraisableHookArgs) -> None:
    """Python drops what is raised in a finalizer, and every import runs one."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    _state.told = False
    again = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
    again.daemon = True
    again.start()
