"""Iometer's .icf configuration: a test for each access specification that it would run.

Its keys look like comments, and each is followed by its values.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from iofleet.importers import iometer_values
from iofleet.importers.job_files.model import (
    MAX_TESTS,
    USUAL_DURATION,
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    size_text,
    uncommented,
)
from iofleet.model.members import listing

MAX_LINES = 100_000
MAX_WORKERS = 4096
_MOST_STEPS = 256
_DEPTH_CYCLES = ("CYCLE_OUTSTANDING_IOS", "CYCLE_OUTSTANDING_IOS_AND_TARGETS")
_TARGET_CYCLES = ("CYCLE_TARGETS", "CYCLE_OUTSTANDING_IOS_AND_TARGETS")
_FULL_RANDOM = "2"
_PART = re.compile(r"'(TEST SETUP|ACCESS SPECIFICATIONS|MANAGER LIST) *=", re.IGNORECASE)
# Iometer asks the disk; the file doesn't say.
SECTOR = 512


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
_PART_NAMES = ("test setup", "results display", "access specifications", "manager list")


def read_configuration(lines: Sequence[str], source: str) -> Configuration:
    found, part, manager = Configuration(), None, 0
    entries = _entries(lines, source)
    for before, entry in zip([None, *entries], entries, strict=False):
        key = entry.key
        if key.rstrip("= ") in _PART_NAMES:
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


def recognises(lines: Sequence[str]) -> bool:
    return any(_PART.match(line) for line in uncommented(lines)[:5])


def read(
    lines: Sequence[str], source: str, choices: Choices, _: Includes
) -> tuple[list[DraftTest], list[str]]:
    found, top = read_configuration(lines, source), Position(source, 1)
    disks = [worker for worker in found.workers if _is_for_disks(worker)]
    # A file that is meant as a template leaves the targets to whoever opens it.
    workers = [worker for worker in disks if worker.targets]
    workers = [w for w in workers if w.specs] or [w for w in disks if w.specs][:1] or workers
    names = list(choices.sections) or _assigned(found, workers, top)
    if len(names) > MAX_TESTS:
        raise top.error(f"more than {MAX_TESTS:,} tests; choose some with --section NAME")
    loads = []
    for name in names:
        if name.lower() not in found.specs:
            known = listing((f'"{spec.name}"' for spec in found.specs.values()), 50)
            raise top.error(f'there is no access specification "{name[:80]}"; it has {known}')
        load = pattern_of(found.specs[name.lower()], choices.ignored)
        running = workers
        if choices.sections:
            running = [w for w in workers if name.lower() in map(str.lower, w.specs)] or workers
        _workers(load, running, choices.ignored)
        _cycles(load, found, running, choices.ignored)
        _time(load, found)
        loads.append(load)
    if any(w.specs and w.targets and not _is_for_disks(w) for w in found.workers):
        go_without("network", "there are network workers too", top, loads[0], choices.ignored)
    targets = list(dict.fromkeys(target[:80] for worker in workers for target in worker.targets))
    notes = [
        f"The file's targets ({listing(targets, 4) or 'none'}) are replaced by the fleet's "
        "targets. numjobs is its workers on each target, and iodepth their outstanding I/Os."
    ]
    if choices.variables:
        notes.append("--set changed nothing: an .icf file has no variables.")
    return loads, notes


def _is_for_disks(worker: IcfWorker) -> bool:
    kind = worker.settings.get("worker type")
    return not kind or kind.text.upper().startswith("DISK")


def _assigned(found: Configuration, workers: list[IcfWorker], top: Position) -> list[str]:
    for worker in workers:
        if [name.lower() for name in worker.specs] != [name.lower() for name in workers[0].specs]:
            raise worker.place.error(
                "this worker runs other access specifications than the first, at the same time, "
                "which is not converted; take one with --section NAME"
            )
    names = workers[0].specs if workers else []
    names = names or [spec.name for spec in found.specs.values() if spec.by_default]
    if not (names := [name for name in names if name.lower() != "idle"]):
        known = listing((f'"{spec.name}"' for spec in found.specs.values()), 50) or "none"
        raise top.error(
            f"no access specification is assigned; choose with --section NAME among: {known}"
        )
    return names


def _cells(worker: IcfWorker, key: str) -> list[str]:
    return re.split(r"\s*,\s*", worker.settings[key].text.upper()) if key in worker.settings else []


def _workers(load: DraftTest, workers: list[IcfWorker], ignored: Collection[str]) -> None:
    def shape(worker: IcfWorker) -> tuple[int, ...]:
        depth, extent = map(worker.settings.get, ("number of outstanding ios", "disk maximum size"))
        return (*(depth.numbers(1) if depth else [1]), *(extent.numbers(2) if extent else [0, 0]))

    depth, sectors, first_sector = shape(workers[0]) if workers else (1, 0, 0)
    sharing = Counter((worker.manager, target) for worker in workers for target in worker.targets)
    if len({shape(worker) for worker in workers}) > 1 or len(set(sharing.values())) > 1:
        what = "the workers differ from the first in depth, range or how many share a target"
        go_without("workers", what, workers[-1].place, load, ignored)
    for worker in workers:
        if _cells(worker, "number of outstanding ios")[1:2] == ["ENABLED"]:
            what = "a worker reopens its targets to test the connection rate"
            go_without("connection_rate", what, worker.place, load, ignored)
    jobs = next(iter(sharing.values()), 1)
    load.values |= {"ioengine": "libaio", "direct": True, "iodepth": depth, "numjobs": jobs}
    if not sharing:
        load.notes.append("No worker in the file has a target, so each target here gets one job.")
    load.values |= {"offset": size_text(first_sector * SECTOR)} if first_sector else {}
    load.values |= {"size": size_text(sectors * SECTOR)} if sectors else {}
    if sectors or first_sector:
        load.notes.append(f"The file counts its range in sectors, taken to be {SECTOR} bytes.")
    if any(_cells(worker, "number of outstanding ios")[3:4] == ["ENABLED"] for worker in workers):
        load.values["randrepeat"] = True
    rw = str(load.values["rw"])
    if jobs > 1 and not rw.startswith("rand"):
        load.notes.append(
            "Iometer's sequential workers on one target go over the same blocks. Here each has a "
            "region of its own, so that no cache serves one from another's I/O."
        )
    patterns = [_cells(worker, "disk maximum size")[2:3] for worker in workers]
    if not rw.endswith("read") and patterns.count([_FULL_RANDOM]) < max(1, len(patterns)):
        load.notes.append(
            "Iometer would write data that repeats. This data is random, so storage that "
            "compresses or deduplicates will be slower."
        )


def _cycles(
    load: DraftTest, found: Configuration, workers: list[IcfWorker], ignored: Collection[str]
) -> None:
    entry = found.setup.get("test type")
    if not entry or (kind := entry.text.upper()) in ("NORMAL", "0"):
        return
    cycled = found.setup.get("queue depth cycling")
    if kind in _DEPTH_CYCLES and cycled:
        load.values["iodepth"] = _steps(cycled, *cycled.numbers(3))
    most = max((len(worker.targets) for worker in workers), default=1)
    alike = len({(worker.manager, *worker.targets) for worker in workers}) == 1
    disks = found.setup.get("disk cycling")
    if kind in _TARGET_CYCLES and most > 1 and alike and disks and "test_type" not in ignored:
        start, step = disks.numbers(2)
        load.values["target_count"] = _steps(disks, start, most, step)
        load.notes.append(
            f"The file cycles up to {most} targets, so the fleet needs as many; to load all "
            "targets at once instead, use --ignore test_type."
        )
    elif (kind in _DEPTH_CYCLES and not cycled) or (
        most > 1 if kind in _TARGET_CYCLES else kind not in _DEPTH_CYCLES
    ):
        what = f"the test type {kind[:80]} adds workers or targets in an order of its own"
        go_without("test_type", what, entry.place, load, ignored)


def _steps(entry: IcfEntry, start: int, end: int, step: int) -> list[int]:
    multiplies = "EXPONENTIAL" in entry.text.upper()
    steps = [min(start, end)]
    while steps[-1] < end and len(steps) <= _MOST_STEPS:
        steps.append(min(end, steps[-1] * step if multiplies else steps[-1] + step))
    if len(steps) > _MOST_STEPS:
        raise entry.place.error(f"{entry.key} takes over {_MOST_STEPS} steps; raise its step")
    return steps


def _time(load: DraftTest, found: Configuration) -> None:
    run, ramp = found.setup.get("run time"), found.setup.get("ramp up time")
    hours, minutes, seconds = run.numbers(3) if run else (0, 0, 0)
    seconds += 60 * minutes + 3600 * hours
    load.values["warmup"] = f"{ramp.numbers(1)[0] if ramp else 0}s"
    load.values["duration"] = f"{seconds}s" if seconds else USUAL_DURATION
    if not seconds:
        load.notes.append(f"Iometer would run until stopped. A test runs for {USUAL_DURATION}.")


class _AccessLine(NamedTuple):
    size: int
    share: int
    reads: int
    random: int
    delay: int
    burst: int
    align: int
    reply: int


def go_without(
    name: str, what: str, place: Position, load: DraftTest, ignored: Collection[str]
) -> None:
    if name not in ignored:
        raise place.error(f"{what}, which a spec can't say; go without it: --ignore {name}")
    load.notes.append(f"Left out with --ignore {name}, so the load differs from Iometer's: {what}.")


def pattern_of(spec: AccessSpec, ignored: Collection[str]) -> DraftTest:
    place, called = spec.lines.place, f'"{spec.name[:80]}"'
    lines = [_AccessLine(*spec.lines.numbers(8, row)) for row in spec.lines.rows]
    lines = [line for line in lines if line.share]
    if not lines:
        raise place.error(f"{called} is empty, or defined twice in different ways; mend it")
    if sum(line.share for line in lines) != 100 or any(max(x.reads, x.random) > 100 for x in lines):
        raise place.error(f"the percentages of {called} don't make 100; mend them")
    load = DraftTest(spec.name, place)
    if any(line.delay for line in lines):
        go_without("delay", f"{called} has a delay between bursts", place, load, ignored)
    if any(line.reply for line in lines):
        go_without("reply", f"{called} has a reply to each I/O", place, load, ignored)
    sizes: Counter[int] = Counter()
    read_shares: Counter[int] = Counter()
    for line in lines:
        sizes[line.size] += line.share
        read_shares[line.size] += line.share * line.reads
    if len(lines) > 1 and any(line.burst > 1 for line in lines):
        go_without("burst", f"{called} keeps to one line for a burst", place, load, ignored)
    reads = round(read_shares.total() / 100)
    random = round(sum(line.share * line.random for line in lines) / 100)
    reads_differ = any(read_shares[size] != reads * share for size, share in sizes.items())
    if reads_differ or any(line.random != random for line in lines):
        what = f"the lines of {called} each have their own % reads or % random, not their mean"
        go_without("lines", what, place, load, ignored)
    load.values |= iometer_values.pattern(reads, random)
    if "rwmixread" in load.values and random < 100:
        load.notes.append("Sequential reads and writes each keep their own position in fio.")
    if len(sizes) == 1:
        load.values["bs"] = size_text(lines[0].size)
    else:
        load.values["bssplit"] = ":".join(f"{size_text(s)}/{share}" for s, share in sizes.items())
    alignments = {line.align or SECTOR for line in lines}
    alignment = min(alignments)
    if len(alignments) > 1 or (random < 100 and any(size % alignment for size in sizes)):
        what = f"{called} has alignments that differ by line or leave gaps"
        go_without("align", what, place, load, ignored)
    if random:
        load.values |= {"blockalign": size_text(alignment), "norandommap": True}
        load.remarks["norandommap"] = "Iometer draws each offset afresh"
        if not all(line.align for line in lines):
            load.remarks["blockalign"] = "on sector boundaries"
    return load


FORMAT = JobFormat("icf", "Iometer configuration", recognises, read)
