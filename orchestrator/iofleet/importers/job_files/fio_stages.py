"""Makes a test of each stage of a fio job file: the sections that run at once."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from iofleet.importers.job_files import fio_features, fio_timing
from iofleet.importers.job_files.fio_files import paths_of, writes_new_files
from iofleet.importers.job_files.fio_layout import loads_on_a_target
from iofleet.importers.job_files.fio_settings import FioJob, Resolver
from iofleet.importers.job_files.fio_syntax import Section, read_sections
from iofleet.importers.job_files.model import (
    MAX_TESTS,
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    Problems,
    uncommented,
)
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet_agent.contract.errors import InputError

_START = re.compile(r"""\[[^\[\]{"'].*\]\s*([;#].*)?$|[a-z_]+\s*=|include\s+[^\s:]""")
_SEEDS_APART = 1_000_003


def recognises(lines: Sequence[str]) -> bool:
    return any(_START.match(line[:1000]) for line in uncommented(lines)[:1])


def read(
    lines: Sequence[str], source: str, choices: Choices, includes: Includes
) -> tuple[list[DraftTest], list[str]]:
    sections, top = read_sections(lines, source, includes), Position(source, 1)
    names = [section.name for section in sections if not section.is_global]
    if not names:
        raise top.error("there is no job, only [global]; add a section such as [job]")
    check_chosen(names, choices.sections, top)
    resolver = Resolver(choices)
    return tests_of(stages_of(resolver.jobs(chosen(sections, choices.sections))), resolver)


def check_chosen(names: Sequence[str], wanted: Sequence[str], place: Position) -> None:
    for name in wanted:
        if name not in names:
            known = listing(dict.fromkeys(names), 30)
            raise place.error(f'there is no section "{name[:80]}"; use one of {known}')


def chosen(sections: Sequence[Section], wanted: Sequence[str]) -> list[Section]:
    kept = [each for each in sections if each.is_global or not wanted or each.name in wanted]
    while kept and kept[-1].is_global:
        kept.pop()
    return kept


def stages_of(jobs: Sequence[FioJob]) -> list[list[FioJob]]:
    walled: list[list[FioJob]] = []
    for job in jobs:
        if not walled or job.flag("stonewall"):
            walled.append([])
        walled[-1].append(job)
    return [stage for together in walled for stage in _in_turns(together)]


def _in_turns(jobs: Sequence[FioJob]) -> list[list[FioJob]]:
    """`wait_for` is a stonewall if nothing but the job that it names is running by then."""
    turns: dict[str, int] = {}
    for job in jobs:
        turns[job.section.name] = turns.get(job.text("wait_for"), -1) + 1
    stages = grouped(jobs, lambda job: turns[job.section.name])
    for job in jobs:
        before = stages.get(turns[job.section.name] - 1, [])
        others = [each.section.name for each in before if each.section.name != job.text("wait_for")]
        if others and (setting := job.last("wait_for")):
            raise setting.refusal(
                f"starts this job while {listing(others, 4)} may still run, and a test's groups "
                "start at fixed times"
            )
    return [stages[turn] for turn in sorted(stages)]


def tests_of(
    stages: Sequence[list[FioJob]], resolver: Resolver
) -> tuple[list[DraftTest], list[str]]:
    resolver.problems.raise_any()
    first = stages[0][0].section.place
    if len(stages) > MAX_TESTS:
        raise first.error(f"more than {MAX_TESTS:,} tests; choose some with --section NAME")
    tests, problems = [], Problems()
    for stage in stages:
        try:
            for job in stage:
                if job.flag("create_only"):
                    resolver.drop("with create_only, fio only makes the files", job.name)
            if jobs := [job for job in stage if not job.flag("create_only")]:
                tests.append(_test(jobs))
        except InputError as error:
            problems.add(error)
    problems.raise_any()
    if not tests:
        raise first.error("with create_only, fio only makes the files; remove it")
    notes = [_paths_note(stages), *resolver.notes()]
    if sections := resolver.choices.sections:
        notes.append(f"Only these sections were taken: {', '.join(sections)}.")
    if "ioengine" in resolver.ignored:
        notes.append("With ioengine ignored, the tests use libaio.")
    return tests, notes


def _paths_note(stages: Sequence[list[FioJob]]) -> str:
    paths = dict.fromkeys(path[:80] for s in stages for job in s for path in paths_of(job))
    lead = f"The paths ({listing(paths, 4)}) are replaced by the fleet's targets"
    return (
        f"{lead if paths else 'No path is named, and the fleet gives the targets'}. Each test "
        "runs on every selected target, so two targets get twice the load of one."
    )


def _test(jobs: list[FioJob]) -> DraftTest:
    delays_us = fio_timing.delays_us(jobs)
    loads, notes = loads_on_a_target(jobs, delays_us)
    test = loads[0] if len(loads) == 1 else _side_by_side(loads)
    test.notes += [*notes, *(note for job in jobs for note in job.notes)]
    if any(map(writes_new_files, jobs)):
        test.notes.append(
            "fio's first pass writes into a new file, so the file system also allocates and "
            "journals. Here every write is an overwrite, as with overwrite=1, so speeds may differ."
        )
    fio_timing.add_times(jobs, delays_us, test)
    fio_features.translate(jobs, test)
    return test


def _side_by_side(loads: Sequence[DraftTest]) -> DraftTest:
    names = listing(load.name for load in loads)
    test = DraftTest("+".join(dict.fromkeys(load.name for load in loads))[:60], loads[0].place)
    test.values["share_workers"] = True
    test.groups = [
        replace(load, name=re.sub(r"[^\w-]+", "_", load.name)[:55] or "job") for load in loads
    ]
    for number, group in enumerate(test.groups):
        # Each group is a run of fio, whose first job would begin from the same seed.
        if number and (group.values["randrepeat"] or "randseed" in group.values):
            seed = int(str(group.values.get("randseed", 0))) + number * _SEEDS_APART
            group.values["randseed"] = seed
            group.remarks = group.remarks | {"randseed": "as in fio, each job has its own"}
    test.notes.append(
        f"{names} run at once, as no stonewall parts them. Each is a group with its own figures."
    )
    return test


FORMAT = JobFormat("fio", "fio job file", recognises, read)
