"""Sets Python up for a server with hundreds of requests a second on many threads."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Iterator

_M_ARENA_MAX = -8


@contextlib.contextmanager
def loading() -> Iterator[None]:
    """Imports make next to no garbage, so looking for it only delays the start."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def tune() -> None:
    """Call it once the modules are loaded, and before the threads start."""
    # A full collection stops every request, and most of what it would visit is those modules.
    gc.freeze()
    gc.set_threshold(10_000, 5, 10)
    # glibc keeps a heap for each thread, as large as the most that the thread has ever needed.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
