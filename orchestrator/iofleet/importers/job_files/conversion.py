"""Turns a job file into a spec that a person can edit, and makes sure that it can be read."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from iofleet.importers.job_files import fio_commands, fio_stages, iometer_icf
from iofleet.importers.job_files.model import (
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    lines_of,
    printable,
)
from iofleet.model.members import listing
from iofleet.specs.parser import parse_spec
from iofleet_agent.contract.document import MAX_BYTES
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.options import writes

FORMATS = (fio_commands.FORMAT, fio_stages.FORMAT, iometer_icf.FORMAT)
# The source of text that was typed or pasted. Its first test names the spec.
TYPED = "command"
_PLAIN = re.compile(r"(?!null$)[A-Za-z0-9_]([\w./:-]*\w)?", re.ASCII)


@dataclass(frozen=True)
class Conversion:
    format: str
    # YAML, with the notes as its first comments. It never holds consent to write.
    spec: str
    notes: list[str]


def format_of(data: bytes) -> JobFormat | None:
    lines = [line for line in lines_of(data[:MAX_BYTES], "") if line]
    return next((form for form in FORMATS if form.recognises(lines)), None)


def convert(data: bytes, source: str, choices: Choices, includes: Includes) -> Conversion:
    source = printable(source)
    lines, form = lines_of(data, source), format_of(data)
    if not any(lines):
        raise InputError(f"{source}: the file is empty")
    if form is None:
        titles = listing(each.title for each in FORMATS)
        raise InputError(f"{source}: not a known format ({titles}); a spec needs no converting")
    loads, notes = form.read(lines, source, choices, includes)
    _name_apart(loads)
    for load in loads:
        _name_apart(load.groups)
        _check(load)
        load.notes += _gathered_notes(load.groups)
        if any(writes({"rw": str(each.values["rw"])}) for each in load.groups or [load]):
            load.notes.append("Writing needs --allow-writes, which a conversion never gives.")
    notes = [printable(note) for note in (*notes, *_gathered_notes(loads))]
    path = PurePath(source)
    if source == TYPED:
        name, heading = loads[0].name, f"Converted from a {form.title}."
    else:
        name, heading = path.stem.strip()[:200], f"Converted from the {form.title} {path.name}."
    spec = _spec_text(name or form.name, heading, notes, loads)
    parse_spec(spec.encode(), f"{source}, as a spec")
    return Conversion(form.name, spec, notes)


def _name_apart(loads: Sequence[DraftTest]) -> None:
    taken: set[str] = set()
    for load in loads:
        name = load.name = printable(load.name).strip()[:180].strip() or "job"
        number = 1
        while load.name in taken:
            number += 1
            load.name = f"{name}-{number}"
        taken.add(load.name)


def _check(load: DraftTest) -> None:
    """One at a time, so that a value beyond a spec's limits is blamed on the job file's line."""
    try:
        parse_spec(_spec_text("check", "", [], [load]).encode(), "spec")
    except InputError as error:
        reason = re.sub(r"^spec:\d+: ", "", str(error))
        raise load.place.error(f'"{load.name}" can\'t become a test: {reason}') from None


def _gathered_notes(loads: Sequence[DraftTest]) -> list[str]:
    """Each note once, with the names of its tests unless it holds for all."""
    owners: dict[str, list[str]] = {}
    for load in loads:
        for note in dict.fromkeys(load.notes):
            owners.setdefault(note, []).append(load.name)
    return [
        note if len(names) == len(loads) else f"{listing(names)}: {note}"
        for note, names in owners.items()
    ]


def _spec_text(name: str, heading: str, notes: Sequence[str], loads: Sequence[DraftTest]) -> str:
    lines = _comment(heading, "# ", "# ")
    for note in notes:
        lines += _comment(note, "# - ", "#   ")
    # At the top, one edit changes them for all tests.
    shared = [key for key in ("warmup", "duration") if len({_line(e, key) for e in loads}) == 1]
    lines += [f"name: {_scalar(name)}", *(_line(loads[0], key) for key in shared), "tests:"]
    for load in loads:
        lines.append(f"  - name: {_scalar(load.name)}")
        lines += [_line(load, key, "    ") for key in load.values if key not in shared]
        lines += ["    groups:"] if load.groups else []
        for group in load.groups:
            lines.append(f"      {_scalar(group.name)}:")
            lines += [_line(group, key, "        ") for key in group.values]
    return "\n".join(lines) + "\n"


def _line(load: DraftTest, key: str, indent: str = "") -> str:
    line = f"{indent}{key}: {_scalar(load.values[key])}"
    return f"{line:31} # {load.remarks[key]}" if key in load.remarks else line


def _comment(text: str, first: str, rest: str) -> list[str]:
    return textwrap.wrap(
        printable(text), 100, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _scalar(value: object) -> str:
    if isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {_scalar(each)}' for key, each in value.items())}}}"
    return json.dumps(value, ensure_ascii=False)
