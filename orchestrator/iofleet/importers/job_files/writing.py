"""Writes converted loads as a spec that a person can read and edit."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Sequence

from iofleet.importers.job_files.model import DraftTest, printable

_PLAIN = re.compile(r"(?!null$)[A-Za-z0-9_]([\w./:-]*\w)?", re.ASCII)


def gathered_notes(loads: Sequence[DraftTest]) -> list[str]:
    """Each note once, with the names of its tests unless it holds for all."""
    owners: dict[str, list[str]] = {}
    for load in loads:
        for note in dict.fromkeys(load.notes):
            owners.setdefault(note, []).append(load.name)
    return [
        note if len(names) == len(loads) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]


def spec_text(name: str, heading: str, notes: Sequence[str], loads: Sequence[DraftTest]) -> str:
    lines = _comment(heading, "# ", "# ")
    for note in notes:
        lines += _comment(note, "# - ", "#   ")
    # At the top, one edit changes them for all tests.
    shared = [key for key in ("warmup", "duration") if len({_line(e, key) for e in loads}) == 1]
    lines += [f"name: {_scalar(name)}", *(_line(loads[0], key) for key in shared), "tests:"]
    for load in loads:
        lines.append(f"  - name: {_scalar(load.name)}")
        lines += [_line(load, key, "    ") for key in load.values if key not in shared]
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
    return json.dumps(value, ensure_ascii=False)
