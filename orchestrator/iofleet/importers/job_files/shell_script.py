"""Finds the fio commands that a shell script would run, by following its variables and loops."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from iofleet.importers.job_files.model import MAX_TESTS, Position
from iofleet.importers.job_files.shell_syntax import Statement, statements, words_in
from iofleet.importers.job_files.shell_words import UNKNOWN, Variables

# Enough to tell a command from a sentence about fio.
MENTION = re.compile(
    r"(?<![\w.-])(fio(\.exe)?|\$\{?\w{0,20}fio\w{0,20}\}?)[\"']?\s+"
    r"(--?[a-z]|- +<<|[\\^`]$|\S{1,200}\.(fio|job|ini)\b|[\"$]|'-)|^(sudo )?fio \S+$",
    re.IGNORECASE,
)
_PROGRAM = re.compile(r"(.*[/\\])?fio(\.exe)?|\$\{fio(_?(bin|cmd|path|exe))?\}", re.IGNORECASE)
_LOAD_OPTION = re.compile(r"--?(name|rw|readwrite|bs|filename)\b")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_DECLARERS = ("export", "local", "readonly", "declare")
_PRINTERS = ("echo", "printf", "log", "logger", "alias")
_SHELLS = ("sh", "bash", "ssh", "su", "eval")
# These run the rest of their line as it is, and change nothing of its load.
_PLAIN_WRAPPERS = ("sudo", "doas", "time", "nohup", "env", "exec", "command")
_OPENERS = ("for", "while", "until", "if", "case", "{")
_CLOSERS = ("done", "fi", "esac", "}")
# What following a statement or one turn of a loop counts as, in characters.
_STEP = 20
_MOST_LEADING_WORDS = 100
_DEEPEST = 20


@dataclass(frozen=True)
class FioCommand:
    place: Position
    arguments: list[str]
    # What fio would find in its environment.
    variables: Mapping[str, str]
    # The values of the loops around it.
    turn: tuple[str, ...]
    # The command before it was left running.
    joins: bool
    # By name, the files that the script has written so far. Standard input is "-".
    files: Mapping[str, list[str]]
    notes: list[str]


@dataclass(frozen=True)
class _Scope:
    depth: int = 0
    turn: tuple[str, ...] = ()
    # Only running the script would tell whether, or how often, it gets here.
    unsure: bool = False
    background: bool = False

    def inner(self, *turn: str, unsure: bool = False) -> _Scope:
        return _Scope(self.depth + 1, (*self.turn, *turn), self.unsure or unsure, self.background)


@dataclass
class Script:
    variables: Variables
    commands: list[FioCommand] = field(default_factory=list)
    functions: dict[str, list[Statement]] = field(default_factory=dict)
    files: dict[str, list[str]] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)
    left_running: bool = False
    notes: list[str] = field(default_factory=list)

    def read(self, lines: Sequence[str], source: str) -> None:
        self._follow(list(_keywords_apart(statements(lines, source))), _Scope())
        # They may be called in a way that is not followed here, or from another file.
        for name, body in list(self.functions.items()):
            if name not in self.called:
                self._follow(body, _Scope(unsure=True))

    def _follow(self, block: Sequence[Statement], scope: _Scope) -> None:
        self.variables.spend(_STEP * (1 + len(block)))
        index, ends = 0, _block_ends(block)
        while index < len(block):
            statement, end = block[index], index
            self.variables.place = statement.place
            if scope.depth > _DEEPEST:
                raise statement.place.error(f"the script nests over {_DEEPEST} deep; flatten it")
            name = _defined(statement.words)
            start = index + bool(name)
            if last := ends.get(start):
                end, body = last, list(block[start + 1 : last])
                if name:
                    self.functions[name] = body
                else:
                    self._compound(statement, body, scope)
            elif statement.broken and MENTION.search(statement.broken):
                raise statement.place.error("a quote in this fio command is not closed; close it")
            elif index and block[index - 1].end in ("&&", "||"):
                with self._perhaps():
                    self._simple(statement, scope)
            else:
                self._simple(statement, scope)
            index = end + 1

    @contextlib.contextmanager
    def _perhaps(self) -> Iterator[None]:
        """What is set in here is not known afterwards."""
        own = self.variables.own
        self.variables.spend(len(own))
        before = dict(own)
        yield
        own |= dict.fromkeys(name for name, value in own.items() if before.get(name) != value)

    def _compound(self, head: Statement, body: list[Statement], scope: _Scope) -> None:
        if head.words[0] == "{":
            self._follow(body, scope.inner())
            return
        if head.words[0] != "for" or head.words[2:3] != ["in"]:
            with self._perhaps():
                self._follow(body, scope.inner(unsure=True))
            return
        name = head.words[1]
        values = [each for word in head.words[3:] for each in self._loop_values(word)]
        for value in values[:1] if name in self.variables.given else values:
            unknown = bool(UNKNOWN.search(value) or "*" in value)
            self.variables.own[name] = value
            self._follow(body, scope.inner(unsure=True) if unknown else scope.inner(value))

    def _loop_values(self, word: str) -> list[str]:
        if span := re.fullmatch(r"\{([0-9]{1,4})\.\.([0-9]{1,4})\}", word):
            self.variables.spend(int(span[2]))
            return [str(number) for number in range(int(span[1]), int(span[2]) + 1)]
        if choices := re.fullmatch(r"([\w/]*)\{(\w*,[\w,]*)\}(\w*)", word):
            return [f"{choices[1]}{each}{choices[3]}" for each in choices[2].split(",")]
        return self.variables.words(word)

    def _simple(self, statement: Statement, scope: _Scope) -> None:
        raw = list(statement.words)
        declares = bool(raw) and raw[0] in _DECLARERS
        raw = [word for word in raw[1:] if _ASSIGNMENT.match(word)] if declares else raw
        assigned: dict[str, str] = {}
        while raw and (match := _ASSIGNMENT.fullmatch(raw[0])):
            name, adds, value = match.groups()
            parts = words_in(value[1:-1]) if value.startswith("(") else [value]
            before = [self.variables.text(f"${name}")] if adds else []
            joint = " " if value.startswith("(") else ""
            assigned[name] = joint.join([*before, *map(self.variables.text, parts)])
            del raw[0]
        words = [each for word in raw for each in self.variables.words(word)]
        inner, self.variables.substituted = self.variables.substituted, []
        scope = replace(scope, background=scope.background or statement.end == "&")
        for text in inner:
            self._nested(text, statement, scope)
        if words:
            self._command(words, assigned, statement, scope)
        for name, value in () if words else assigned.items():
            # One that holds a command's output is asked for under its own name.
            self.variables.own[name] = None if inner and UNKNOWN.search(value) else value

    def _nested(self, text: str, statement: Statement, scope: _Scope) -> None:
        if MENTION.search(text) or text.partition(" ")[0] in self.functions:
            found = _keywords_apart(statements([text], statement.place.source))
            self._follow([replace(each, place=statement.place) for each in found], scope.inner())

    def _command(
        self, words: list[str], assigned: dict[str, str], statement: Statement, scope: _Scope
    ) -> None:
        program = words[0]
        document = [self.variables.in_quotes(line) for line in statement.document or ()]
        if program in self.functions and program != "fio":
            self._call(words, scope)
        elif program == "wait":
            self.left_running = False
        elif program == "read":
            self.variables.own |= dict.fromkeys(words[1:])
        elif program == "shift":
            self.variables.own |= dict.fromkeys("123456789@*")
        elif document and {"cat", "tee"} & set(words[:2]):
            self.files[self.variables.text(statement.output) or words[-1]] = document
        elif program not in _PRINTERS:
            places = range(min(len(words), _MOST_LEADING_WORDS))
            start = next((n for n in places if _runs_fio(words, n)), None)
            if start is not None:
                self._add(words, start, assigned, document, statement, scope)
            elif set(_SHELLS) & set(words):
                for text in (*words[1:], *document):
                    self._nested(text, statement, scope)
            elif any(MENTION.search(word) and _LOAD_OPTION.search(word) for word in words):
                line = statement.place.line
                self.notes.append(f"Line {line} is left out: its fio command is only quoted text.")

    def _call(self, words: list[str], scope: _Scope) -> None:
        own, rest = self.variables.own, " ".join(words[1:])
        arguments = dict(zip("123456789", words[1:] + [""] * 9, strict=False))
        arguments |= {"@": rest, "*": rest}
        outer = {name: own[name] for name in arguments if name in own}
        own |= arguments
        self.called.add(words[0])
        self._follow(self.functions[words[0]], scope.inner())
        for name in arguments:
            own.pop(name, None)
        own |= outer

    def _add(
        self,
        words: list[str],
        start: int,
        assigned: dict[str, str],
        document: list[str],
        statement: Statement,
        scope: _Scope,
    ) -> None:
        if len(self.commands) == MAX_TESTS:
            raise statement.place.error(f"more than {MAX_TESTS:,} fio commands; split the file")
        given = [match for word in words[:start] if (match := _ASSIGNMENT.fullmatch(word))]
        known = {name: value for name, value in self.variables.own.items() if value is not None}
        known |= assigned | {match[1]: match[3] for match in given}
        lead = [word for word in words[:start] if not _ASSIGNMENT.match(word)]
        notes = []
        if any(word not in _PLAIN_WRAPPERS and word[:1] != "-" for word in lead):
            notes.append(f"Left out what stands before fio: {' '.join(lead)[:100]}.")
        if scope.unsure:
            notes.append("The script may run this command never or many times. It is taken once.")
        if statement.wrapped:
            notes.append("Lines that begin with an option were joined to the command above them.")
        files = self.files | {"-": document} if document else dict(self.files)
        arguments, joins = words[start + 1 :], self.left_running
        self.commands.append(
            FioCommand(statement.place, arguments, known, scope.turn, joins, files, notes)
        )
        self.left_running |= scope.background


def _runs_fio(words: Sequence[str], index: int) -> bool:
    """After other words, fio may be a package, a folder or a container's name."""
    if not _PROGRAM.fullmatch(words[index]) or index + 1 == len(words):
        return False
    first = words[index + 1]
    if first == "--" or _PROGRAM.fullmatch(first):
        return False
    if index == 0 or words[0] in _PLAIN_WRAPPERS:
        lead = [word for word in words[:index] if word[:1] != "-" and "=" not in word]
        if set(lead) <= set(_PLAIN_WRAPPERS):
            return first[:1] in "-$" or index + 2 == len(words) or "." in first or "/" in first
    rest = words[index + 1 :]
    return first.endswith(".fio") or (first[:1] in "-$" and any(map(_LOAD_OPTION.match, rest)))


def _keywords_apart(found: Iterable[Statement]) -> Iterator[Statement]:
    """Gives each word that opens a block a statement of its own, and drops `do` and `then`."""
    for statement in found:
        words = statement.words
        while words:
            heading = 1 + (words[2:3] == ["()"]) + 1 if words[0] == "function" else 2
            if _defined(words[:heading]):
                yield replace(statement, words=words[:heading], end="")
                words = words[heading:]
                continue
            if words[0] in ("if", "while", "until", "{"):
                yield replace(statement, words=words[:1], end="")
            elif words[0] not in ("do", "then", "else", "elif", "!"):
                break
            words = words[1:]
        if words or statement.broken:
            yield replace(statement, words=words)


def _defined(words: Sequence[str]) -> str:
    """The name of the function whose definition these words begin."""
    if len(words) > 1 and words[0] == "function":
        return words[1]
    return words[0] if words[1:] == ["()"] else ""


def _block_ends(block: Sequence[Statement]) -> dict[int, int]:
    """By where each begins. A sentence that begins with "for" has no end."""
    ends, open_at = {}, []
    for index, statement in enumerate(block):
        first = "".join(statement.words[:1])
        if first in _OPENERS:
            open_at.append(index)
        elif first in _CLOSERS and open_at:
            ends[open_at.pop()] = index
    return ends
