"""Makes a test of each access specification that an Iometer configuration would run."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

from iofleet.importers.job_files.icf_access import SECTOR, go_without, pattern_of
from iofleet.importers.job_files.icf_syntax import (
    Configuration,
    IcfEntry,
    IcfWorker,
    read_configuration,
)
from iofleet.importers.job_files.model import (
    MAX_TESTS,
    USUAL_DURATION,
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    size_text,
)
from iofleet.model.members import listing

_MOST_STEPS = 256
_DEPTH_CYCLES = ("CYCLE_OUTSTANDING_IOS", "CYCLE_OUTSTANDING_IOS_AND_TARGETS")
_TARGET_CYCLES = ("CYCLE_TARGETS", "CYCLE_OUTSTANDING_IOS_AND_TARGETS")
_FULL_RANDOM = "2"
_PART = re.compile(r"'(TEST SETUP|ACCESS SPECIFICATIONS|MANAGER LIST) *=", re.IGNORECASE)


def recognises(lines: Sequence[str]) -> bool:
    return any(_PART.match(line) for line in lines[:5])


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
                "and a spec gives each worker one load at a time; take one with --section NAME"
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


FORMAT = JobFormat("icf", "Iometer configuration", recognises, read)
