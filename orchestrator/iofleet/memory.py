"""Gives freed memory back to the system."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator


@contextlib.contextmanager
def trimmed() -> Iterator[None]:
    """For work that takes much memory, so that it adds neither to an earlier peak nor to the next.

    glibc keeps what is freed amid its heap, in gaps that serve no large block and no Python object.
    """
    _trim()
    try:
        yield
    finally:
        _trim()


def _trim() -> None:
    # Other C libraries lack it.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
