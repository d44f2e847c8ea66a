"""fio command lines: one, or a file of them. Each becomes the tests that its job file would."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Sequence

from iofleet.importers.job_files import fio_stages
from iofleet.importers.job_files.fio_arguments import Arguments, read_arguments
from iofleet.importers.job_files.fio_settings import FioJob, Resolver
from iofleet.importers.job_files.fio_syntax import MAX_LINES, Section, read_sections
from iofleet.importers.job_files.model import (
    Choices,
    DraftTest,
    Includes,
    JobFormat,
    Position,
    lines_of,
    uncommented,
)
from iofleet.importers.job_files.shell_script import MENTION, FioCommand, Script
from iofleet.importers.job_files.shell_syntax import PROMPT, without_prompt
from iofleet.importers.job_files.shell_words import Variables
from iofleet.model.members import listing

_SPEC_KEY = re.compile(r"""[{"'\s]*(tests|preset)["']?\s*:""")
_ROOT_PROMPT = re.compile(r"# ?(?=(sudo +)?(\S*/)?fio +(--?[a-z]|\\$|\S+\.fio\b))")


def recognises(lines: Sequence[str]) -> bool:
    live = uncommented(lines)
    if any(map(_SPEC_KEY.match, live)) or any(line[0] == "{" and ":" in line for line in live[:1]):
        return False
    if fio_stages.recognises(lines) and live[0][0] == "[" and not PROMPT.match(live[0]):
        return False
    plain = (without_prompt(line[:10_000]) for line in lines[:MAX_LINES] if "fio" in line.lower())
    return any(_ROOT_PROMPT.match(x) if x[:1] == "#" else MENTION.search(x) for x in plain)


def read(
    lines: Sequence[str], source: str, choices: Choices, includes: Includes
) -> tuple[list[DraftTest], list[str]]:
    top = Position(source, 1)
    if len(lines) > MAX_LINES:
        raise top.error(f"more than {MAX_LINES:,} lines; split the file")
    resolver = Resolver(choices)
    script, notes = _script(lines, source, resolver)

    def counted(path: str) -> bytes:
        script.variables.spend(len(data := includes(path)))
        return data

    stages: list[list[FioJob]] = []
    names: list[str] = []
    last_count = 0
    for command in script.commands:
        arguments = read_arguments(command.arguments, command.place)
        script.variables.spend(
            sum(len("".join(command.files.get(f, ()))) for f in arguments.job_files)
        )
        if arguments.no_load:
            notes.append(f"Line {command.place.line} is left out: {arguments.no_load} is no load.")
            continue
        own = _stages(command, arguments, resolver, counted, names)
        if command.joins and own and last_count:
            if max(len(own), last_count) > 1:
                raise command.place.error(
                    "this command runs beside the one before, which & left running, and their "
                    "stages would overlap; remove the &, or put wait between them"
                )
            stages[-1] += own[0]
            own[0][0].notes.append("The commands that & leaves running are one test with the next.")
        else:
            stages += own
            last_count = len(own)
    fio_stages.check_chosen(names, choices.sections, top)
    if not stages:
        raise top.error("no fio command here runs a job; write one, like fio --name=a --rw=read")
    tests, more = fio_stages.tests_of(stages, resolver)
    return tests, [*more, *dict.fromkeys([*script.notes, *notes])]


def _script(lines: Sequence[str], source: str, resolver: Resolver) -> tuple[Script, list[str]]:
    """A # before fio is root's prompt, unless other commands show it to begin a comment."""

    def followed(texts: Sequence[str]) -> Script:
        script = Script(Variables(resolver.choices.variables, resolver.used))
        script.read(texts, source)
        return script

    marks = [_ROOT_PROMPT.match(without_prompt(line)) for line in lines]
    marked = listing(str(number) for number, mark in enumerate(marks, 1) if mark)
    script = followed(lines)
    if not marked:
        return script, []
    if not all(read_arguments(each.arguments, each.place).no_load for each in script.commands):
        return script, [f"Taken for comments, and left out: the commands after # (line {marked})."]
    bare = [m.string[m.end() :] if m else line for line, m in zip(lines, marks, strict=True)]
    return followed(bare), ["The # before fio was taken for a prompt."]


def _stages(
    command: FioCommand,
    arguments: Arguments,
    resolver: Resolver,
    includes: Includes,
    names: list[str],
) -> list[list[FioJob]]:
    """`names` gains those of its jobs. Only the first job file has the command's global options."""
    files = [_job_file(name, command, includes) for name in arguments.job_files]
    parts = [arguments.sections + (files[0] if files else []), *files[1:]]
    if not files and all(section.is_global for section in arguments.sections):
        parts[0].append(Section("job", command.place))
    own = [section.name for part in parts for section in part if not section.is_global]
    fio_stages.check_chosen(own, arguments.chosen, command.place)
    names += own
    stages = []
    for part in parts:
        for wanted in (arguments.chosen, resolver.choices.sections):
            part = fio_stages.chosen(part, wanted)
        stages += fio_stages.stages_of(resolver.jobs(part, command.variables))
    for option in arguments.output_options:
        resolver.drop("no effect but on fio's report", option)
    if arguments.clients:
        resolver.drop("the fleet gives the workers", "--client")
    for job in (job for stage in stages for job in stage):
        if arguments.read_only and not re.match("(rand)?read(:|$)", job.text("rw") or "read"):
            raise command.place.error(
                f"fio refuses rw={job.text('rw')[:80]} with --readonly; remove one of the two"
            )
        job.notes += command.notes
        turn = [value for value in command.turn if value not in job.name]
        job.name = "-".join([job.name, *(value.rpartition("/")[2] for value in turn)])
    return stages


def _job_file(name: str, command: FioCommand, includes: Includes) -> list[Section]:
    if name in command.files:
        return read_sections(command.files[name], f"{command.place.source}, {name}", includes)
    path = posixpath.join(posixpath.dirname(command.place.source), name)
    try:
        data = includes(path)
    except ValueError as problem:
        raise command.place.error(
            f'fio takes "{name[:200]}" for a job file, and that {problem}'
        ) from None
    return read_sections(lines_of(data, path), path, includes)


FORMAT = JobFormat("fio-command", "fio command line", recognises, read)
