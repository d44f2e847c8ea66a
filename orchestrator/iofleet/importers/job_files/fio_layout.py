"""Puts the files of the jobs that run at once onto one target.

Where several paths get the same load, a target stands for each. Otherwise it stands for them all,
and each file has a region of it. Either way, a number of targets gives exactly fio's total.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from iofleet.importers.job_files.fio_files import Extent, Use, uses_of
from iofleet.importers.job_files.fio_load import RATES, largest_block, load_of, rate_text, rates_of
from iofleet.importers.job_files.fio_settings import FioJob
from iofleet.importers.job_files.model import DraftTest, size_text, time_text
from iofleet.model.grouping import grouped
from iofleet.model.members import listing

_PAGE = 4096
_MOST_FILES = 2048
# With these, it matters where a random job's range begins and ends.
_SHAPING = ("random_distribution", "percentage_random", "blockalign")
_BATCHES = ("iodepth_low", "iodepth_batch_submit", "iodepth_batch_complete_min")


@dataclass(frozen=True)
class _Part:
    load: DraftTest
    use: Use

    @property
    def likeness(self) -> str:
        return repr((sorted(self.load.values.items()), self.use.extent, self.use.file_each))


def loads_on_a_target(
    jobs: Sequence[FioJob], delays_us: Sequence[int]
) -> tuple[list[DraftTest], list[str]]:
    """One for each load that is unlike the others, and the notes on them all."""
    whole: list[_Part] = []
    parted: list[_Part] | None = []
    for job, delay_us in zip(jobs, delays_us, strict=True):
        load = load_of(job)
        load.values |= {"start": time_text(delay_us)} if delay_us else {}
        uses = uses_of(job, load)
        if len(whole) + len(uses) > _MOST_FILES:
            raise load.place.error(f"more than {_MOST_FILES:,} files at once; use fewer")
        goes_round = len(uses) > 1 and uses[0].place == uses[0].file
        whole += [_as_one_file(load, uses)] if goes_round else [_Part(load, use) for use in uses]
        own = _divided(load, uses) if goes_round else [_Part(load, use) for use in uses]
        parted = None if parted is None or own is None else parted + own
    by_place = grouped(parted or [], lambda part: part.use.place)
    kinds = {tuple(sorted(part.likeness for part in parts)) for parts in by_place.values()}
    notes = []
    if len(by_place) > 1 and len(kinds) == 1:
        whole = next(iter(by_place.values()))
        notes.append(
            f"fio spreads this load evenly over {len(by_place)} paths ({_listed(by_place)}). A "
            f"target gets the share of one, so {len(by_place)} targets give fio's total."
        )
    elif len(places := grouped(whole, lambda part: part.use.place)) > 1:
        notes.append(
            f"One target stands for all of {_listed(places)}, and gives fio's total. To load "
            "different targets, give each group its own with targets."
        )
    file_each = all(part.use.file_each for part in whole)
    loads = [_finished(*each, file_each=file_each) for each in _merged(_placed(whole, notes))]
    return loads, notes


def _listed(places: Mapping[str, object]) -> str:
    return listing((place[:80] for place in places), 4)


def _divided(load: DraftTest, uses: Sequence[Use]) -> list[_Part] | None:
    """The share of each file that the jobs go round, if jobs or their depth divide evenly."""
    count, extent, values = len(uses), uses[0].extent, dict(load.values)
    if extent.jobs % count == 0 and not extent.step:
        extent = replace(extent, jobs=extent.jobs // count)
    else:
        depth = int(str(values["iodepth"]))
        rates = {name: rates_of(load, name) for name in RATES if name in values}
        amounts = [depth, *(rate for each in rates.values() for rate in each.values())]
        if any(each % count for each in amounts) or values.keys() & {"thinktime", *_BATCHES}:
            return None
        values["iodepth"] = depth // count
        for name, each in rates.items():
            shares = {way: rate_text(name, rate // count) for way, rate in each.items()}
            values[name] = shares if isinstance(values[name], dict) else shares.popitem()[1]
    return [_Part(replace(load, values=values), replace(use, extent=extent)) for use in uses]


def _as_one_file(load: DraftTest, uses: Sequence[Use]) -> _Part:
    extent, name, count = uses[0].extent, ":".join(use.file for use in uses), len(uses)
    if isinstance(extent.size, int) and isinstance(extent.step, int):
        extent = replace(extent, size=extent.size * count, step=extent.step * count)
    note = (
        f"In fio the jobs go round {count} files. Here one target stands for them all and gives "
        f"fio's total, so {count} targets get {count} times the load. To spread fio's total over "
        "all targets, replace iodepth and numjobs with concurrency: "
        f"{extent.jobs * int(str(load.values['iodepth']))}."
    )
    return _Part(replace(load, notes=[*load.notes, note]), Use(name, name, extent))


def _placed(parts: Sequence[_Part], notes: list[str]) -> list[tuple[DraftTest, Extent]]:
    """Each file begins where the one before it ends."""
    by_file = grouped(parts, lambda part: part.use.file)
    unit = max(_PAGE, *(block & -block for block in (largest_block(p.load) for p in parts)))
    lengths = {file: _length(sharing, unit) for file, sharing in by_file.items()}
    in_bytes = all(lengths.values())
    starts, end = {}, 0
    for file, sharing in by_file.items():
        starts[file] = end
        end += lengths[file] * max(p.use.extent.jobs if p.use.file_each else 1 for p in sharing)
    if len(by_file) > 1:
        notes.append(
            f"Each of fio's files is a region of the target, which needs {size_text(end)} in all."
            if in_bytes
            else "fio's files have no size in bytes, so here their jobs go over the same blocks."
        )
    placed = []
    for part in parts:
        extent, file = part.use.extent, part.use.file
        if part.use.file_each:
            extent = replace(extent, step=lengths[file] or None)
        if in_bytes:
            extent = replace(extent, offset=starts[file] + int(extent.offset))
        placed.append((part.load, extent))
    return placed


def _length(sharing: Sequence[_Part], unit: int) -> int:
    """Of their file, in whole units, or 0 if it is not known."""
    ends = []
    for use in (part.use for part in sharing):
        offset, size, step = use.extent.offset, use.extent.size, use.extent.step
        step = 0 if use.file_each else step
        if not (isinstance(offset, int) and isinstance(size, int) and isinstance(step, int)):
            return 0
        ends.append(size and offset + size + step * (use.extent.jobs - 1))
    return -(-max(ends) // unit) * unit if all(ends) else 0


def _merged(placed: Sequence[tuple[DraftTest, Extent]]) -> list[tuple[DraftTest, Extent]]:
    """Like jobs are one load if they have the same bytes, or carry on where the others end."""
    merged: list[tuple[DraftTest, Extent]] = []
    for load, extent in placed:
        for index, (other, before) in enumerate(merged):
            if other.values == load.values and (both := _joined(before, extent)):
                note = f"{load.name} is the same load as {other.name}, so it adds to numjobs."
                notes = [*other.notes, *load.notes, *[note] * (load.name != other.name)]
                merged[index] = replace(other, notes=notes), both
                break
        else:
            merged.append((load, extent))
    return merged


def _joined(first: Extent, second: Extent) -> Extent | None:
    steps = {each.step for each in (first, second) if each.jobs > 1 or each.step is None}
    if first.size != second.size or len(steps) > 1:
        return None
    if first.offset == second.offset and not any(steps):
        step = steps.pop() if steps else 0
        return replace(first, jobs=first.jobs + second.jobs, step=step)
    if not (isinstance(first.offset, int) and isinstance(second.offset, int)):
        return None
    step, rest = divmod(second.offset - first.offset, first.jobs)
    fits = step > 0 and not rest and steps <= {step}
    return replace(first, jobs=first.jobs + second.jobs, step=step) if fits else None


def _is_even(load: DraftTest) -> bool:
    """Whether it takes any block as readily as any other."""
    is_random = str(load.values["rw"]).startswith("rand") and ":" not in str(load.values["rw"])
    return is_random and load.values.keys().isdisjoint(_SHAPING)


def _finished(load: DraftTest, extent: Extent, *, file_each: bool) -> DraftTest:
    """Without offset_increment, sequential jobs split `size`, and random ones share it."""
    load = replace(load, values=load.values | {"numjobs": extent.jobs}, notes=list(load.notes))
    jobs, size, step = extent.jobs, extent.size, extent.step
    sequential = not str(load.values["rw"]).startswith("rand")
    how = "each has a region of it" if sequential else "each ranges over all of it"
    adjoin = isinstance(size, int) and size and size == step and size % largest_block(load) == 0
    if jobs == 1:
        step = None
    elif step is None:
        load.notes.append(
            f"fio gives {jobs} jobs a file each. Here they share a target, and {how}."
        )
    elif adjoin and (sequential or (file_each and _is_even(load))):
        load.notes.append(
            f"fio gives {jobs} jobs a file or region each. Here size is their sum, "
            f"{jobs} × {_text(size)}, and {how}."
        )
        size, step = int(size) * jobs, None
    elif step:
        length = f" of {_text(size)}" if size else ""
        load.notes.append(f"The {jobs} jobs have {jobs} regions{length}, {_text(step)} apart.")
    elif sequential:
        load.notes.append(
            f"As in fio, the {jobs} sequential jobs go over the same blocks, so a cache may serve "
            "one from another's I/O. Without offset_increment: 0, each has a region of its own."
        )
    else:
        step = None
    load.values |= {"offset": _text(extent.offset)} if extent.offset else {}
    load.values |= {"size": _text(size)} if size else {}
    load.values |= {} if step is None else {"offset_increment": _text(step)}
    for name in (name for name in RATES if name in load.values and jobs > 1):
        sums = (
            f"{rate_text(name, n * jobs)} for {way}s" for way, n in rates_of(load, name).items()
        )
        load.notes.append(
            f"{name} is for each job, so a target's {jobs} jobs make {' and '.join(sums)}."
        )
    return load


def _text(amount: int | str) -> str:
    return size_text(amount) if isinstance(amount, int) else amount
