"""Reads fio's command line as its `getopt_long_only` does, into the sections of a job file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iofleet.importers.fio_values import ALIASES
from iofleet.importers.job_files import fio_options
from iofleet.importers.job_files.fio_syntax import MAX_LINE, MAX_SECTIONS, JobLine, Section
from iofleet.importers.job_files.model import Position
from iofleet.importers.job_files.shell_words import UNKNOWN
from iofleet.model.members import listing

_names = fio_options.names
# The program's own options, which no job file has.
_OUTPUT = _names(
    "output output-format minimal append-terse terse-version bandwidth-log eta eta-interval "
    "eta-newline status-interval debug warnings-fatal max-jobs alloc-size aux-path idle-prof"
)
_NO_LOAD = _names(
    "version help cmdhelp enghelp showcmd parse-only server daemonize cpuclock-test crctest "
    "memcpytest inflate-log merge-blktrace-only"
)
_ALL = fio_options.KNOWN.union(ALIASES, _OUTPUT, _NO_LOAD, ("readonly", "section", "client"))
# These take a value only after "=". Every other option takes the next word if it has none.
_BARE = (_NO_LOAD - {"daemonize", "inflate-log"}) | _names(
    "minimal append-terse bandwidth-log warnings-fatal readonly bs_unaligned blocksize_unaligned "
    "norandommap time_based verify_only exitall exitall_on_error stonewall wait_for_previous "
    "new_group thread group_reporting zero_buffers refill_buffers hipri fixedbufs registerfiles "
    "sqthread_poll userspace_reap"
)
_LETTERS = {"o": "output", "m": "minimal", "r": "readonly", "x": "section", "v": "version"}


@dataclass
class Arguments:
    # The first holds the options before any --name, which are global.
    sections: list[Section]
    job_files: list[str] = field(default_factory=list)
    # From --section.
    chosen: list[str] = field(default_factory=list)
    clients: list[str] = field(default_factory=list)
    output_options: list[str] = field(default_factory=list)
    read_only: bool = False
    # The option with which fio would do something else than run the jobs.
    no_load: str = ""


def read_arguments(words: Sequence[str], place: Position) -> Arguments:
    found = Arguments([Section("global", place)])
    for name, value in _options(words, place):
        if not name:
            found.job_files.append(value or "")
        elif name in _OUTPUT:
            found.output_options.append(f"--{name}")
        elif name in _NO_LOAD:
            found.no_load = f"--{name}"
        elif name == "readonly":
            found.read_only = True
        elif name in ("section", "client"):
            (found.chosen if name == "section" else found.clients).append(value or "")
        elif name == "name":
            if len(found.sections) > MAX_SECTIONS:
                raise place.error(f"more than {MAX_SECTIONS:,} jobs; split the command")
            found.sections.append(Section(value or "job", place))
        else:
            text = name if value is None else f"{name}={value}"
            found.sections[-1].lines.append(JobLine(text, place))
    return found


def _options(words: Sequence[str], place: Position) -> Iterator[tuple[str, str | None]]:
    """A word that is no option has no name."""
    rest = list(reversed(words))
    while rest:
        word = rest.pop()
        if len(word) > MAX_LINE:
            raise place.error(f"a word is longer than fio's {MAX_LINE:,} characters")
        if word == "--":
            yield from (("", each) for each in reversed(rest))
            return
        if unknown := UNKNOWN.fullmatch(word):
            raise place.error(
                f"${unknown[1][:80]} may hold options, and has no value; give it with "
                f"--set {unknown[1][:80]}=VALUE, which may be empty"
            )
        if word == "-" or not word.startswith("-"):
            yield "", word
            continue
        written, equals, value = word.lstrip("-").partition("=")
        name = _full_name(written, place)
        if equals or name in _BARE or name not in _ALL:
            yield name, value if equals else None
            # An option that is not known is refused later, and its value is no job file.
            if name not in _ALL and not equals and rest and not rest[-1].startswith("-"):
                rest.pop()
        elif rest and not rest[-1].startswith("-"):
            yield name, rest.pop()
        else:
            taken = f", so fio would take {rest[-1][:80]} for it" if rest else ""
            raise place.error(f"{word[:80]} has no value{taken}; write --{name}=VALUE")


def _full_name(written: str, place: Position) -> str:
    """Any beginning that only one option has will do."""
    if written in _ALL or written in _LETTERS:
        return _LETTERS.get(written, written)
    fitting = sorted(name for name in _ALL if name.startswith(written))
    if len(fitting) > 1:
        raise place.error(f"--{written} could be {listing(fitting, 6)}; write it out")
    return fitting[0] if fitting else written
