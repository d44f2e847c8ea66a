"""Makes a test of each stage of a fio job file: the sections between two stonewalls."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from iofleet.importers.job_files.fio_load import load_of
from iofleet.importers.job_files.fio_ranges import files_of, place_range
from iofleet.importers.job_files.fio_settings import FioJob, JobOption, Resolver
from iofleet.importers.job_files.fio_syntax import Section, read_sections
from iofleet.importers.job_files.model import (
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    Problems,
)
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
    if not names:
        raise Position(source, 1).error(
            "there is no job, only [global]; add a section such as [job]"
        )
    for name in wanted:
        if name not in names:
            raise Position(source, 1).error(
                f'there is no section "{name[:80]}"; use one of {listing(names, 30)}'
            )
    chosen = [each for each in sections if each.is_global or not wanted or each.name in wanted]
    while chosen[-1].is_global:
        chosen.pop()
    return chosen


def _paths_of(job: FioJob) -> tuple[str, ...]:
    return (job.text("directory"), *files_of(job))


def _paths_note(stages: list[list[FioJob]]) -> str:
    paths = dict.fromkeys(path[:80] for s in stages for job in s for path in _paths_of(job) if path)
    lead = f"The file's paths ({listing(paths, 4)}) are replaced by the fleet's targets"
    return (
        f"{lead if paths else 'The file names no path, and the fleet gives the targets'}: each "
        "test runs on every selected target, and numjobs, iodepth, size and rates are per target."
    )


def _stage(jobs: list[FioJob]) -> DraftTest:
    """Sections that run together are one test if every path gets the same load."""
    by_paths: dict[tuple[str, ...], list[FioJob]] = {}
    for job in jobs:
        by_paths.setdefault(_paths_of(job), []).append(job)
    loads = []
    for sharing in by_paths.values():
        for job in sharing:
            loads.append(load := load_of(job))
            place_range(job, load, len(sharing))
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


FORMAT = JobFormat("fio", "fio job file", recognises, read)
