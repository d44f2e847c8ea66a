"""What goes into a conversion, and what its readers hand on."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from iofleet_agent.contract.document import decode_text
from iofleet_agent.contract.errors import InputError

# Gives the bytes of an included file, or raises ValueError with the reason why it can't.
Includes = Callable[[str], bytes]
ByDirection = dict[str, int | str]
Values = dict[str, bool | int | str | list[int] | ByDirection]

MAX_TESTS = 1000
USUAL_DURATION = "60s"
_MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Choices:
    """What `--set`, `--section` and `--ignore` say."""

    variables: Mapping[str, str] = field(default_factory=dict)
    sections: Sequence[str] = ()
    ignored: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.variables or self.sections or self.ignored)


@dataclass(frozen=True)
class Position:
    source: str
    line: int

    def error(self, message: str) -> InputError:
        return InputError(printable(f"{self.source}:{self.line}: {message}"), line=self.line)


@dataclass
class DraftTest:
    """One test of the spec that is being made."""

    name: str
    place: Position
    values: Values = field(default_factory=dict)
    # By key, a comment for its line.
    remarks: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Loads that run at once.
    groups: list[DraftTest] = field(default_factory=list)


@dataclass(frozen=True)
class JobFormat:
    # In the API's answer, and in sentences.
    name: str
    title: str
    # It is given the lines that are not empty.
    recognises: Callable[[Sequence[str]], bool]
    # From all lines and the file's name, the tests and the notes on the whole file.
    read: Callable[[Sequence[str], str, Choices, Includes], tuple[list[DraftTest], list[str]]]


@dataclass
class Problems:
    """Gathers refusals, so that one attempt shows all that stands in the way."""

    found: dict[str, InputError] = field(default_factory=dict)

    def add(self, error: InputError, key: str | None = None) -> None:
        self.found.setdefault(key or str(error), error)
        if len(self.found) > _MOST_PROBLEMS:
            self.raise_any()

    def raise_any(self) -> None:
        errors = list(self.found.values())
        if errors:
            lines = [str(error) for error in errors[:_MOST_PROBLEMS]]
            lines += ["and more"] if len(errors) > len(lines) else []
            raise InputError("\n".join(lines), line=errors[0].line)


def lines_of(data: bytes, source: str) -> list[str]:
    """The tools know of no encodings, so a comment may be in any old code page."""
    text = decode_text(data, source, errors="replace")
    return [line.strip().strip("\x1a\ufeff") for line in re.split(r"\r*\n|\r", text)]


def uncommented(lines: Sequence[str]) -> list[str]:
    """Of lines that are not empty. A Markdown fence counts as a comment."""
    return [line for line in lines if not line.startswith((";", "#", "```"))]


def printable(text: str) -> str:
    """A line break in a name would end a comment, and let the rest of the name set keys."""
    return "".join(each if each.isprintable() else " " for each in text)


def size_text(size: int) -> str:
    for power, unit in ((4, "T"), (3, "G"), (2, "M"), (1, "k")):
        if size and size % 1024**power == 0:
            return f"{size // 1024**power}{unit}"
    return str(size)


def time_text(us: int) -> str:
    return f"{us}us" if us % 10**6 else f"{us // 10**6}s"
