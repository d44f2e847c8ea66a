"""Reads an Iometer .icf file: keys that look like comments, each followed by its values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from iofleet.importers.job_files.model import Position

MAX_LINES = 100_000
MAX_WORKERS = 4096


@dataclass
class IcfEntry:
    # In lower case, without its leading quote.
    key: str
    place: Position
    rows: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.rows[0] if self.rows else ""

    def numbers(self, count: int, row: str | None = None) -> list[int]:
        text = self.text if row is None else row
        cells = re.split(r"\s*,\s*|\s+", text)[:count]
        if len(cells) < count or not all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in cells):
            raise self.place.error(
                f'"{self.key[:80]}" needs {count} whole number(s), not "{text[:80]}"; mend it'
            )
        return [int(cell) for cell in cells]


@dataclass
class AccessSpec:
    name: str
    # Iometer gives it to each new disk worker.
    by_default: bool
    lines: IcfEntry


@dataclass
class IcfWorker:
    place: Position
    manager: int
    settings: dict[str, IcfEntry] = field(default_factory=dict)
    specs: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)


@dataclass
class Configuration:
    setup: dict[str, IcfEntry] = field(default_factory=dict)
    # By name in lower case, as Iometer matches them.
    specs: dict[str, AccessSpec] = field(default_factory=dict)
    workers: list[IcfWorker] = field(default_factory=list)


_SETUP = ("run time", "ramp up time", "test type", "queue depth cycling", "disk cycling")
_WORKER = ("worker type", "number of outstanding ios", "disk maximum size")
# These only name the columns of the key before them.
_HEADINGS = re.compile(r"(hours|start)\s")
_PARTS = ("test setup", "results display", "access specifications", "manager list")


def read_configuration(lines: Sequence[str], source: str) -> Configuration:
    found, part, manager = Configuration(), None, 0
    entries = _entries(lines, source)
    for before, entry in zip([None, *entries], entries, strict=False):
        key = entry.key
        if key.rstrip("= ") in _PARTS:
            part = key.rstrip("= ")
        elif key == f"end {part}":
            part = None
        elif part == "test setup":
            found.setup |= {name: entry for name in _SETUP if key.startswith(name)}
        elif part == "access specifications" and key.startswith("size,"):
            if not (before and before.key.startswith("access specification name")):
                raise entry.place.error("these sizes belong to no access specification; name it")
            name, comma, assignment = before.text.rpartition(",")
            name = (name if comma else assignment).strip()
            spec = AccessSpec(name, assignment.strip().upper() in ("ALL", "DISK", "1", "2"), entry)
            if found.specs.setdefault(name.lower(), spec).lines.rows != entry.rows:
                # Refused only if it is used.
                found.specs[name.lower()].lines = IcfEntry(key, entry.place)
        elif part == "manager list":
            manager += key.startswith("manager id")
            if key == "worker":
                if len(found.workers) == MAX_WORKERS:
                    raise entry.place.error(f"more than {MAX_WORKERS:,} workers; keep fewer")
                found.workers.append(IcfWorker(entry.place, manager))
            elif found.workers:
                _describe(found.workers[-1], entry)
    if part:
        raise Position(source, len(lines)).error(
            f'the file is cut short: "\'END {part}" is missing'
        )
    return found


def _describe(worker: IcfWorker, entry: IcfEntry) -> None:
    worker.settings |= {name: entry for name in _WORKER if entry.key.startswith(name)}
    if entry.key == "assigned access specs":
        worker.specs += entry.rows
    elif entry.key == "target":
        worker.targets.append(entry.text)


def _entries(lines: Sequence[str], source: str) -> list[IcfEntry]:
    if len(lines) > MAX_LINES:
        raise Position(source, 1).error(f"more than {MAX_LINES:,} lines; is it the right file?")
    entries: list[IcfEntry] = []
    for number, line in enumerate(lines, 1):
        if re.search(r"[\x00-\x08\x0e-\x1f]", line):
            raise Position(source, number).error("holds a control character; remove it")
        if line.startswith("'"):
            key = " ".join(line[1:].lower().split())
            if not _HEADINGS.match(key):
                entries.append(IcfEntry(key, Position(source, number)))
        elif line and entries:
            entries[-1].rows.append(line)
    return entries
