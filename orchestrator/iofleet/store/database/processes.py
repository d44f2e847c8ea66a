"""Child processes that don't outlive us."""

from __future__ import annotations

import ctypes
import signal
import sys
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def signal_on_our_death(number: signal.Signals) -> Callable[[], object] | None:
    """A `preexec_fn`. Linux ties it to the thread, so start the child from the main one."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(number))
