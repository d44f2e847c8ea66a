"""Turns a job file into a spec, and makes sure that the spec can be read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from iofleet.importers.job_files import fio_stages, iometer_icf
from iofleet.importers.job_files.model import (
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    lines_of,
    printable,
)
from iofleet.importers.job_files.writing import gathered_notes, spec_text
from iofleet.specs.parser import parse_spec
from iofleet_agent.contract.document import MAX_BYTES
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.options import READ_PATTERNS

FORMATS = (fio_stages.FORMAT, iometer_icf.FORMAT)


@dataclass(frozen=True)
class Conversion:
    format: str
    # YAML, with the notes as its first comments. It never holds consent to write.
    spec: str
    notes: list[str]


def format_of(data: bytes) -> JobFormat | None:
    lines = [line for line in lines_of(data[:MAX_BYTES], "") if line and line[0] not in ";#"]
    return next((form for form in FORMATS if lines and form.recognises(lines)), None)


def convert(data: bytes, source: str, choices: Choices, includes: Includes) -> Conversion:
    source = printable(source)
    lines, form = lines_of(data, source), format_of(data)
    if not any(lines):
        raise InputError(f"{source}: the file is empty")
    if form is None:
        titles = " nor ".join(each.title for each in FORMATS)
        raise InputError(f"{source}: neither a {titles}; a spec needs no converting")
    loads, notes = form.read(lines, source, choices, includes)
    _name_apart(loads)
    for load in loads:
        _check(load)
        if load.values["rw"] not in READ_PATTERNS:
            load.notes.append("Writing needs --allow-writes, which a conversion never gives.")
    notes = [printable(note) for note in (*notes, *gathered_notes(loads))]
    path = PurePath(source)
    heading = f"Converted from the {form.title} {path.name}."
    spec = spec_text(path.stem.strip()[:200] or form.name, heading, notes, loads)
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
        parse_spec(spec_text("check", "", [], [load]).encode(), "spec")
    except InputError as error:
        reason = re.sub(r"^spec:\d+: ", "", str(error))
        raise load.place.error(f'"{load.name}" can\'t become a test: {reason}') from None
