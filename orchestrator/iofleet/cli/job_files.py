"""Job files on this machine and fio commands, for `convert` and `run`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

from iofleet.cli.terminal import say
from iofleet.errors import InputError
from iofleet.importers.job_files.conversion import TYPED, Conversion, convert, format_of
from iofleet.importers.job_files.model import Choices, printable
from iofleet_agent.contract.document import MAX_BYTES
from iofleet_agent.contract.errors import os_errors


def choices_of(
    variables: Sequence[str] | None, sections: Sequence[str] | None, ignored: Sequence[str] | None
) -> Choices:
    values = {}
    for pair in variables or ():
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise InputError(f'--set "{pair[:80]}" is not NAME=VALUE; write it like --set BS=4k')
        values[name] = value
    names = [name.strip() for each in ignored or () for name in each.split(",")]
    return Choices(values, sections or (), names)


def read_capped(path: Path) -> bytes:
    """One byte over the limit is enough for the parser to refuse it."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def names_a_file(word: str) -> bool:
    try:
        return Path(word).exists()
    except OSError:
        # A command may be too long for a name.
        return False


def typed_command(words: Sequence[str]) -> tuple[bytes, str] | None:
    """The text and source of a fio command among iofleet's arguments. None for a file's name."""
    if len(words) == 1 and (" -" not in words[0] or names_a_file(words[0])):
        return None
    text = words[0] if len(words) == 1 else shlex.join(map(printable, words))
    data = text.encode(errors="replace")
    if format_of(data) is None:
        raise InputError(
            f'"{printable(text)[:80]}" is neither one file nor a fio command; put iofleet\'s '
            "flags first, and then -- fio --rw=randread ..."
        )
    return data, TYPED


def convert_arguments(words: Sequence[str], choices: Choices) -> Conversion:
    if command := typed_command(words):
        return convert(*command, choices, _included)
    path = Path(words[0])
    with os_errors(path, "give a job file, a file of fio commands, or -- fio OPTIONS"):
        data = read_capped(path)
    return convert(data, str(path), choices, _included)


def as_spec(data: bytes, source: str, choices: Choices) -> bytes:
    """A spec as it is, or a job file converted, with its notes shown."""
    if format_of(data) is None:
        if choices:
            raise InputError(f"{source} is not a job file; leave out --set, --section and --ignore")
        return data
    conversion = convert(data, source, choices, _included)
    show_notes(conversion)
    return conversion.spec.encode()


def show_notes(conversion: Conversion) -> None:
    for note in conversion.notes:
        say(f"Note: {note}")


def _included(name: str) -> bytes:
    path = Path(name)
    try:
        # A device or a pipe is never opened on a job file's word.
        if not path.is_file():
            raise ValueError(f"is not a file at {path}; put it there")
        return read_capped(path)
    except OSError as problem:
        raise ValueError(f"can't be read ({problem.strerror}); check {path}") from None
