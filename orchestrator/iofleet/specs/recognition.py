"""Tells job files from specs, by their content."""

from __future__ import annotations

import re
from typing import Literal

from iofleet_agent.contract.document import MAX_BYTES, decode_text

Format = Literal["fio", "icf"]
_FIO_START = re.compile(r"""\[[^\[\]{"'].*\]\s*([;#].*)?$|[a-z_]+\s*=|include\s+[^\s:]""")
_ICF_PART = re.compile(r"'(TEST SETUP|ACCESS SPECIFICATIONS|MANAGER LIST) *=", re.IGNORECASE)


def lines_of(data: bytes, source: str) -> list[str]:
    """Neither tool knows of encodings, so a comment may be in any old code page."""
    text = decode_text(data, source, errors="replace")
    return [line.strip().strip("\x1a\ufeff") for line in re.split(r"\r*\n|\r", text)]


def format_of(data: bytes) -> Format | None:
    lines = [line for line in lines_of(data[:MAX_BYTES], "") if line and line[0] not in ";#"]
    if lines and _FIO_START.match(lines[0][:1000]):
        return "fio"
    return "icf" if any(_ICF_PART.match(line) for line in lines[:5]) else None
