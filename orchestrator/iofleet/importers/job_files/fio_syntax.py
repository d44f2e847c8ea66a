"""Splits a fio job file into its jobs, as fio's `init.c` does."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iofleet.importers.job_files.model import Includes, Position, lines_of

MAX_INCLUDE_DEPTH = 8
MAX_INCLUDES = 2000
MAX_LINES = 100_000
MAX_SECTIONS = 1000
MAX_GLOBAL_OPTIONS = 500
# fio's own.
MAX_LINE = 8192


@dataclass(frozen=True)
class JobLine:
    text: str
    place: Position


@dataclass
class Section:
    name: str
    place: Position
    lines: list[JobLine] = field(default_factory=list)

    @property
    def is_global(self) -> bool:
        return self.name.startswith("global")


def read_sections(lines: Sequence[str], source: str, includes: Includes) -> list[Section]:
    sections: list[Section] = []
    for line in _LineReader(includes).lines(lines, [source]):
        if line.text.startswith("["):
            if not line.text.endswith("]") or len(line.text) < 3:
                raise line.place.error(f'"{line.text[:80]}" is no section header; write [name]')
            if len(sections) == MAX_SECTIONS:
                raise line.place.error(f"more than {MAX_SECTIONS:,} sections; split the file")
            sections.append(Section(line.text[1:-1], line.place))
        elif sections:
            sections[-1].lines.append(line)
        else:
            raise line.place.error(
                f'"{line.text[:80]}" stands before any [section]; if this file is included by '
                "another, convert that one"
            )
    shared = [line for section in sections if section.is_global for line in section.lines]
    if len(shared) > MAX_GLOBAL_OPTIONS:
        raise shared[-1].place.error(f"more than {MAX_GLOBAL_OPTIONS} global options; trim them")
    return sections


@dataclass
class _LineReader:
    includes: Includes
    lines_read: int = 0
    files_read: int = 0

    def lines(self, texts: Sequence[str], chain: list[str]) -> Iterator[JobLine]:
        self.lines_read += len(texts)
        if self.lines_read > MAX_LINES:
            raise Position(chain[-1], 1).error(
                f"more than {MAX_LINES:,} lines in all; split the file"
            )
        for number, whole in enumerate(texts, 1):
            # Quotes don't shield these from fio.
            text = re.split(r"[;#]|^```", whole, maxsplit=1)[0].strip()
            place = Position(chain[-1], number)
            if len(text) > MAX_LINE:
                raise place.error(f"the line is longer than fio's {MAX_LINE:,} characters")
            if text.startswith("[") and len(chain) > 1:
                raise place.error("fio allows no [section] in an included file; move it")
            if included := re.fullmatch(r"include\s+(.+)", text):
                yield from self._included(included[1], place, chain)
            elif text:
                yield JobLine(text, place)

    def _included(self, name: str, place: Position, chain: list[str]) -> Iterator[JobLine]:
        what = f'include "{name[:200]}"'
        if name.startswith("/") or not name.isprintable():
            raise place.error(f"{what} is not a relative path; write it from this file's folder")
        path = posixpath.join(posixpath.dirname(place.source), name)
        if posixpath.normpath(path) in map(posixpath.normpath, chain):
            raise place.error(f"{what} includes itself; break the circle")
        self.files_read += 1
        if len(chain) > MAX_INCLUDE_DEPTH or self.files_read > MAX_INCLUDES:
            raise place.error(
                f"{what} is beyond {MAX_INCLUDE_DEPTH} levels or {MAX_INCLUDES:,} includes; "
                "paste it in"
            )
        try:
            data = self.includes(path)
        except ValueError as problem:
            raise place.error(f"{what} {problem}") from None
        yield from self.lines(lines_of(data, path), [*chain, path])
