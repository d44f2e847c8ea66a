"""The options in force for one job: variables filled in, aliases resolved, the rest refused."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

from iofleet.importers import fio_values
from iofleet.importers.fio_values import canonical
from iofleet.importers.job_files import fio_options
from iofleet.importers.job_files.fio_syntax import MAX_LINE, JobLine, Section
from iofleet.importers.job_files.model import Choices, Position, Problems
from iofleet_agent.contract.errors import InputError

T = TypeVar("T")

_VARIABLE = re.compile(r"\$\{([^}$]{0,200})\}")
_KEYWORD = re.compile(r"\$(ncpus|mb_memory|pagesize)")
_USUAL_PAGE = "4096"
_TIMES = fio_options.names(
    "runtime ramp_time startdelay thinktime steadystate_duration latency_target"
)
# Their values decide nothing, so their variables need none.
_NEVER_READ = fio_options.KNOWN - fio_options.CARRIED - set(fio_options.UNSUPPORTED)


@dataclass(frozen=True)
class JobOption:
    name: str
    # None for a flag without a value.
    value: str | None
    place: Position
    kb_base: int = 1024

    @property
    def text(self) -> str:
        return self.name[:80] if self.value is None else f"{self.name[:80]}={self.value[:80]}"

    def refusal(self, reason: str) -> InputError:
        return self.place.error(
            f"{self.text} {reason}; remove it, or go without it: --ignore {self.name[:80]}"
        )

    def parse(self, parser: Callable[[str], T]) -> T:
        if not self.value:
            raise self.place.error(f"{self.name} has no value; give it one or remove it")
        try:
            return parser(self.value)
        except ValueError as problem:
            raise self.place.error(f'{self.name} "{self.value[:80]}" {problem}') from None

    def number(self) -> int:
        return self.parse(lambda text: fio_values.number(text, self.kb_base))

    def flag(self) -> bool:
        return self.value is None or self.parse(fio_values.flag)


@dataclass
class FioJob:
    """Its settings are in the order in which fio applies them, globals first."""

    section: Section
    settings: list[JobOption]
    # For its test or group.
    name: str = ""
    notes: list[str] = field(default_factory=list)

    def last(self, *names: str) -> JobOption | None:
        return next((each for each in reversed(self.settings) if each.name in names), None)

    def number(self, name: str, default: int = 0) -> int:
        return setting.number() if (setting := self.last(name)) else default

    def flag(self, name: str, default: bool = False) -> bool:
        return setting.flag() if (setting := self.last(name)) else default

    def text(self, name: str) -> str:
        return (setting.value or "") if (setting := self.last(name)) else ""


@dataclass
class Resolver:
    choices: Choices
    problems: Problems = field(default_factory=Problems)
    used: dict[str, str] = field(default_factory=dict)
    # By reason, the options that were left out.
    dropped: dict[str, dict[str, None]] = field(default_factory=dict)
    decimal: dict[str, None] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)

    def jobs(
        self, sections: Iterable[Section], environment: Mapping[str, str] | None = None
    ) -> list[FioJob]:
        """`environment` is what a script sets. --set outranks it."""
        self.environment = environment or {}
        shared: list[JobOption] = []
        jobs = []
        for section in sections:
            own = [setting for line in section.lines if (setting := self._setting(line))]
            # fio reads a section's kb_base first, but leaves what it has inherited as it was.
            base = FioJob(section, shared + own).last("kb_base")
            if base and base.value not in ("1000", "1024"):
                raise base.place.error(f"{base.text} is neither 1000 nor 1024; write one of those")
            own = [replace(each, kb_base=base.number() if base else 1024) for each in own]
            self.decimal |= {each.text: None for each in own if _is_swapped(each)}
            if section.is_global:
                shared = shared + own
            else:
                # A name in [global] would call every test the same.
                name = FioJob(section, own).text("name") or _VARIABLE.sub(self._known, section.name)
                jobs.append(FioJob(section, shared + own, name))
        for job in jobs:
            if "ioengine" in self.ignored:
                job.settings.append(JobOption("ioengine", "libaio", job.section.place))
            for setting in {each.name: each for each in job.settings}.values():
                self._sort(setting)
        self.problems.raise_any()
        return jobs

    def notes(self) -> list[str]:
        notes = [f"Left out {', '.join(names)}: {why}." for why, names in self.dropped.items()]
        if self.used:
            notes.append(f"Variables: {', '.join(f'{k}={v}' for k, v in self.used.items())}.")
        if unused := [name for name in self.choices.variables if name not in self.used]:
            notes.append(f"--set {', '.join(unused)} changed nothing: no such variable is in use.")
        if self.decimal:
            notes.append(f"In fio, these count in thousands: {', '.join(self.decimal)}.")
        return notes

    def drop(self, reason: str, what: str) -> None:
        self.dropped.setdefault(reason, {})[what] = None

    def _known(self, variable: re.Match[str]) -> str:
        name = variable[1]
        return self.choices.variables.get(name, self.environment.get(name, name))[:200]

    def _setting(self, line: JobLine) -> JobOption | None:
        written = canonical(line.text.partition("=")[0].strip())
        unread = written in _NEVER_READ or written in self.ignored
        text = line.text if unread else self._expanded(line, written)
        name, equals, value = (part.strip() for part in text.partition("="))
        if len(value) > 1 and value[0] == value[-1] and value[0] in "\"'":
            value = value[1:-1]
        setting = JobOption(canonical(name), value if equals else None, line.place)
        if setting.name in self.ignored:
            self.drop("asked for with --ignore, so the load may differ from fio's", setting.text)
            return None
        return setting if text else None

    @cached_property
    def ignored(self) -> set[str]:
        return {canonical(name) for name in self.choices.ignored}

    def _expanded(self, line: JobLine, name: str) -> str:
        def value_of(match: re.Match[str]) -> str:
            key, is_keyword = match[1], match.re is _KEYWORD
            usual = _USUAL_PAGE if key == "pagesize" else self.environment.get(key)
            value = self.choices.variables.get(key, usual)
            if value is not None:
                self.used[key] = value
                return value[: MAX_LINE + 1]
            # A path is replaced anyway, and its variable still tells it from other paths.
            if name not in fio_options.FREE_TEXT:
                why = "depends on the worker" if is_keyword else "has no value"
                fix = f"give it with --set {key}={'N' if is_keyword else 'VALUE'}"
                self.problems.add(line.place.error(f"{match[0]} {why}; {fix}"), f"${key}")
            return match[0]

        text = _VARIABLE.sub(value_of, line.text)
        text, keywords = _KEYWORD.subn(value_of, text[: MAX_LINE + 1])
        if len(text) > MAX_LINE:
            raise line.place.error(f"its variables make the line longer than {MAX_LINE:,}")
        key, _, value = text.partition("=")
        if (
            keywords
            and name not in fio_options.FREE_TEXT
            and re.fullmatch(r"[0-9\s()*/+%^-]+", value)
        ):
            # What can't be worked out is refused by the option's own parser.
            with contextlib.suppress(ValueError):
                return f"{key}={fio_values.arithmetic(value)}"
        return text

    def _sort(self, setting: JobOption) -> None:
        name = setting.name
        harmless = next((why for why, names in fio_options.HARMLESS.items() if name in names), None)
        if harmless:
            self.drop(harmless, name)
        elif name in fio_options.UNSUPPORTED and _asks_for_nothing(setting):
            self.drop("fio's default", setting.text)
        elif name not in self.problems.found and (reason := _objection(setting)):
            self.problems.add(setting.refusal(reason), name)


def _is_swapped(setting: JobOption) -> bool:
    unit = r"[0-9][kmgtp]ib" if setting.kb_base == 1024 else r"[0-9][kmgtp](?!ib)"
    sized = setting.name in fio_options.CARRIED and setting.name not in fio_options.FREE_TEXT
    timed = setting.name in _TIMES
    return sized and not timed and bool(re.search(unit, (setting.value or "").lower()))


def _asks_for_nothing(setting: JobOption) -> bool:
    neutral: Sequence[str] = ("0", "none", fio_options.DEFAULTS.get(setting.name, "0"))
    return setting.value in neutral and setting.name not in fio_options.NO_NEUTRAL_ZERO


def _objection(setting: JobOption) -> str | None:
    name = setting.name
    if name in fio_options.COMMANDS:
        return "runs a command, which iofleet never does for a job file"
    if name in fio_options.PATHS or (name == "mem" and ":" in (setting.value or "")):
        return "names a path, and only a workers file may"
    if name in fio_options.UNSUPPORTED:
        return fio_options.UNSUPPORTED[name]
    if name == "ioengine" and (setting.value or "") not in fio_options.ENGINES:
        if "$" in (setting.value or ""):
            return None
        return "is an engine that loads code or reaches storage other than the fleet's targets"
    if name in fio_options.KNOWN or "${" in name:
        return None
    known = sorted(fio_options.KNOWN | set(fio_values.ALIASES))
    near = difflib.get_close_matches(name[:80].lower(), known, n=1, cutoff=0.75)
    return "is not an option that iofleet knows" + (f' (is it "{near[0]}"?)' if near else "")
