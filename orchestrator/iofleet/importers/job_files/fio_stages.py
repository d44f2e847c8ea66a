"""Makes a test of each stage of a fio job file: the sections between two stonewalls.

The jobs' files, and the parts of them that they load, are mapped onto each of the fleet's targets.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from iofleet.importers.job_files.fio_load import load_of
from iofleet.importers.job_files.fio_settings import FioJob, JobOption, Resolver
from iofleet.importers.job_files.fio_syntax import Section, read_sections
from iofleet.importers.job_files.model import (
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    Problems,
    size_text,
)
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet_agent.contract.errors import InputError

_START = re.compile(r"""\[[^\[\]{"'].*\]\s*([;#].*)?$|[a-z_]+\s*=|include\s+[^\s:]""")


def recognises(lines: Sequence[str]) -> bool:
    return bool(_START.match(lines[0][:1000]))


def read(
    lines: Sequence[str], source: str, choices: Choices, includes: Includes
) -> tuple[list[DraftTest], list[str]]:
    resolver = Resolver(choices)
    sections = read_sections(lines, source, includes)
    stages: list[list[FioJob]] = []
    for job in resolver.jobs(_chosen(sections, source, choices.sections)):
        if "ioengine" in resolver.ignored:
            job.settings.append(JobOption("ioengine", "libaio", job.section.place))
        if not stages or job.flag("stonewall"):
            stages.append([])
        stages[-1].append(job)
    loads, problems = [], Problems()
    for stage in stages:
        try:
            loads.append(_stage(stage))
        except InputError as error:
            problems.add(error)
    problems.raise_any()
    notes = [_paths_note(stages), *resolver.notes()]
    if choices.sections:
        notes.append(f"Only these sections were taken: {', '.join(choices.sections)}.")
    if "ioengine" in choices.ignored:
        notes.append("With ioengine ignored, the tests use libaio.")
    return loads, notes


def _chosen(sections: list[Section], source: str, wanted: Sequence[str]) -> list[Section]:
    names = [section.name for section in sections if not section.is_global]
    top = Position(source, 1)
    if not names:
        raise top.error("there is no job, only [global]; add a section such as [job]")
    for name in wanted:
        if name not in names:
            raise top.error(f'there is no section "{name[:80]}"; use one of {listing(names, 30)}')
    chosen = [each for each in sections if each.is_global or not wanted or each.name in wanted]
    while chosen[-1].is_global:
        chosen.pop()
    return chosen


def _paths_of(job: FioJob) -> tuple[str, ...]:
    return (job.text("directory"), *_files_of(job))


def _paths_note(stages: list[list[FioJob]]) -> str:
    paths = dict.fromkeys(path[:80] for s in stages for job in s for path in _paths_of(job) if path)
    lead = f"The file's paths ({listing(paths, 4)}) are replaced by the fleet's targets"
    return (
        f"{lead if paths else 'The file names no path, and the fleet gives the targets'}: each "
        "test runs on every selected target, and numjobs, iodepth, size and rates are per target."
    )


def _stage(jobs: list[FioJob]) -> DraftTest:
    """Sections that run together are one test if every path gets the same load."""
    by_paths = grouped(jobs, _paths_of)
    loads = []
    for sharing in by_paths.values():
        for job in sharing:
            loads.append(load := load_of(job))
            _place_range(job, load, len(sharing))
            _check_alike(jobs[0], loads[0], job, load)
    if len(jobs) == 1:
        return loads[0]
    names = listing(job.section.name for job in jobs)
    how = (
        f"on {len(by_paths)} paths, so they are one test; as many targets give the same total"
        if len(by_paths) > 1
        else "in one place, so they are one test, and numjobs is their sum"
    )
    notes = [note for load in loads for note in load.notes]
    return replace(loads[0], notes=[f"{names} run the same load at once {how}.", *notes])


def _check_alike(first_job: FioJob, first: DraftTest, job: FioJob, load: DraftTest) -> None:
    ours = first.values | {"startdelay": first_job.text("startdelay")}
    theirs = load.values | {"startdelay": job.text("startdelay")}
    if differing := [key for key in ours | theirs if ours.get(key) != theirs.get(key)]:
        one, other = first_job.section.name[:80], job.section.name[:80]
        raise load.place.error(
            f"[{other}] runs at the same time as [{one}], with another {listing(differing, 4)}, "
            "and a spec gives each worker one load at a time; take one with --section NAME, put "
            "stonewall in each to run them in turn, or give each its own workers with groups"
        )


def _files_of(job: FioJob) -> list[str]:
    """A drive letter's colon parts nothing, even where it was left unescaped."""
    names = re.sub(r"(^|:)([A-Za-z]):(?=\\)", r"\1\2\\:", job.text("filename"))
    return [name.replace("\\:", ":") for name in re.split(r"(?<!\\):", names) if name]


def _place_range(job: FioJob, load: DraftTest, sections: int) -> None:
    """`sections` of this job run at once on the same files, or in the same folder."""
    files, clones = _files_of(job), job.number("numjobs", 1)
    jobs = load.values["numjobs"] = clones * sections
    offset, size = _offset(job), _size(job, load, files, clones)
    is_random = str(load.values["rw"]).startswith("rand")
    apart = not files
    if (increment := job.last("offset_increment")) and clones > 1 and increment.value != "0":
        if apart or sections > 1 or len(files) > 1 or not _tiles(job, increment, size, clones):
            raise increment.refusal("doesn't give the jobs adjoining regions of their size")
        apart = True
    if jobs > 1 and apart:
        whole = f"size is their sum, {jobs} × {size_text(size)}" if size else "they share a target"
        how = "each ranges over all of it" if is_random else "each has a region of it"
        load.notes.append(f"fio gives {jobs} jobs a file or region each. Here {whole}, and {how}.")
        size *= jobs
    elif jobs > 1 and not is_random:
        load.notes.append(
            f"In fio the {jobs} sequential jobs go over the same blocks. Here each has a region "
            "of its own, so that no cache serves one from another's I/O."
        )
    if len(files) > 1:
        depth = load.values["iodepth"]
        load.notes.append(
            f"In fio, {jobs} job(s) of depth {depth} go round {len(files)} files and share size "
            f"among them. Here every target gets that many jobs, and any rate, so {len(files)} "
            f"targets have {len(files)} times the load. For fio's total, replace iodepth and "
            f"numjobs with concurrency: {jobs * int(str(depth))}."
        )
    elif not files and job.number("nrfiles", 1) > 1:
        load.notes.append(
            f"nrfiles={job.number('nrfiles')}: one target stands for all of a job's files, so "
            "the file system has fewer to open and lock."
        )
    load.values |= {"offset": size_text(offset)} if offset else {}
    load.values |= {"size": size_text(size)} if size else {}


def _percent(setting: JobOption | None) -> int | None:
    match = re.fullmatch(r"([0-9]{1,3})%", setting.value or "") if setting else None
    return int(match[1]) if match else None


def _offset(job: FioJob) -> int:
    setting = job.last("offset")
    if setting and _percent(setting):
        raise setting.refusal("is a share of the device, and a spec takes bytes")
    return 0 if _percent(setting) == 0 else job.number("offset")


def _size(job: FioJob, load: DraftTest, files: list[str], clones: int) -> int:
    """What one job covers on one target, or 0 for all of it."""
    size, each_file = job.last("size"), job.last("filesize")
    if each_file:
        if re.search(r"[-:]", each_file.value or "") and "(" not in (each_file.value or ""):
            raise each_file.refusal("gives files random sizes, which targets don't have")
        if size and size.value != each_file.value:
            load.notes.append(
                f"size is taken from {each_file.text}, which is what fio ranges over; "
                f"{size.text} only bounds the amount of I/O."
            )
        span = each_file.number() - _offset(job)
        if span <= 0:
            raise each_file.refusal("leaves nothing beyond the offset")
        return span * (1 if files else job.number("nrfiles", 1))
    share = _percent(size)
    if size and share is not None:
        tiled = share * clones == 100 and _percent(job.last("offset_increment")) == share
        if share != 100 and not tiled:
            raise size.refusal("is a share of the device, and a spec takes bytes, or all of it")
        return 0
    return job.number("size") // max(1, len(files))


def _tiles(job: FioJob, increment: JobOption, size: int, clones: int) -> bool:
    share = _percent(increment)
    if share is None:
        return increment.number() == size
    return not size and share * clones == 100 and _percent(job.last("size")) == share


FORMAT = JobFormat("fio", "fio job file", recognises, read)
