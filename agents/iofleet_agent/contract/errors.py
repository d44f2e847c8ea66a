"""The errors that both sides raise."""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterable, Iterator


class IofleetError(Exception):
    """The base of our errors. A message says where, what, and what to do."""


class InputError(IofleetError):
    """Something that a person wrote can't be used. Nothing has started."""

    def __init__(self, message: str, *, field: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.field = field
        self.line = line


@contextlib.contextmanager
def os_errors(what: object, fix: str = "") -> Iterator[None]:
    """An OSError within it becomes the InputError "WHAT: the system's reason; FIX"."""
    try:
        yield
    except OSError as problem:
        raise InputError(f"{what}: {problem.strerror}{fix and f'; {fix}'}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """The second half of a message about an unknown word: the near one, or else all of them."""
    choices = sorted(known)
    near = difflib.get_close_matches(word.lower(), choices, n=1)
    return f'did you mean "{near[0]}"?' if near else f"use one of {', '.join(choices)}"
