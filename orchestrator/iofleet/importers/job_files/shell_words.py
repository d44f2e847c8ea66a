"""Takes the quotes off a shell word and fills in its variables. Nothing is ever run for that.

What has no known value stays as ${NAME}, to be asked for only if the load depends on it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from iofleet.importers import fio_values
from iofleet.importers.job_files.model import Position
from iofleet.importers.job_files.shell_syntax import SUBSTITUTION

# Loops and variables can make far more text than a script has.
_MOST_CHARACTERS = 2**21
_EXPANSION = rf"{SUBSTITUTION.pattern}|\$\{{[^{{}}]*+\}}|\$[A-Za-z_]\w*+|\$[0-9@*]"
_PART = re.compile(rf"""{_EXPANSION}|'[^']*+'|"(?:{SUBSTITUTION.pattern}|\\.|[^"\\])*+"|\\.|.""")
_IN_QUOTES = re.compile(rf"""\\([$`"\\])|{_EXPANSION}""")
_PARAMETER = re.compile(r"(\w+|[@*])(?:\[[@*]\])?(?:(:?[-=?])(.*))?")
_ALL_OF = re.compile(r'"(\$@|\$\{(@|\w+\[@\])\})"')
# It parts words, and no text holds it.
_BREAK = "\0"
UNKNOWN = re.compile(r"\$\{([^{}]*)\}")


@dataclass
class Variables:
    # From --set. They outrank the script's own.
    given: Mapping[str, str]
    used: dict[str, str] = field(default_factory=dict)
    # None for one whose value only running the script would tell.
    own: dict[str, str | None] = field(default_factory=dict)
    # The commands in $(...) that were met since it was last emptied.
    substituted: list[str] = field(default_factory=list)
    # The statement in hand, and the characters read so far.
    place: Position = field(default_factory=lambda: Position("", 1))
    spent: int = 0

    def spend(self, characters: int) -> None:
        self.spent += characters
        if self.spent > _MOST_CHARACTERS:
            raise self.place.error("the script is too long to follow; shorten it, or its loops")

    def words(self, word: str) -> list[str]:
        if _ALL_OF.fullmatch(word):
            word = word[1:-1]
        text = "".join(self._parts(word, splits=True)).replace("\0\0", _BREAK)
        return [each for each in text.split(_BREAK) if each] or ([""] if word[0] in "\"'" else [])

    def text(self, word: str) -> str:
        return "".join(self._parts(word, splits=False))

    def in_quotes(self, text: str) -> str:
        self.spend(len(text))
        return _IN_QUOTES.sub(lambda match: match[1] or self._value(match[0]), text)

    def _parts(self, word: str, *, splits: bool) -> Iterator[str]:
        self.spend(len(word))
        for part in _PART.findall(word):
            if len(part) == 1:
                yield part
            elif part[0] == "'":
                yield part[1:-1]
            elif part[0] == '"':
                yield self.in_quotes(part[1:-1])
            elif part[0] == "\\":
                # A backslash before a space is left from lines that were run together. Before a
                # letter, it is in a Windows path.
                yield _BREAK if splits and part[1] == " " else part[not part[1].isalnum() :]
            else:
                value = self._value(part)
                yield re.sub(r"\s+", _BREAK, value) if splits else value

    def _value(self, expansion: str) -> str:
        if expansion.startswith("$(("):
            return self._sum(expansion[3:-2])
        if SUBSTITUTION.fullmatch(expansion):
            command = expansion.removeprefix("$")[1:-1].strip()
            self.substituted.append(command)
            if numbers := re.fullmatch(r"seq ([0-9]{1,4}) ([0-9]{1,4})", command):
                self.spend(5 * int(numbers[2]))
                return " ".join(map(str, range(int(numbers[1]), int(numbers[2]) + 1)))
            return self._named("ncpus" if command == "nproc" else _name_for(command))
        inner = expansion[1:].strip("{}")
        match = _PARAMETER.fullmatch(inner)
        if not match:
            return self._named(_name_for(inner))
        name, operator, default = match.groups()
        is_unset = name not in self.given and self.own.get(name, "") == ""
        if not (is_unset and operator) or operator.endswith("?"):
            return self._named(name)
        value = self.text(default)
        if operator.endswith("="):
            self.own[name] = value
        return value

    def _named(self, name: str) -> str:
        if name in self.given:
            self.used[name] = self.given[name]
        value = self.given.get(name, self.own.get(name))
        self.spend(len(value or ""))
        return f"${{{name}}}" if value is None else value

    def _sum(self, text: str) -> str:
        plain = re.sub(r"\$?\{?\b([A-Za-z_]\w*)\}?", lambda match: self._named(match[1]), text)
        with contextlib.suppress(ValueError):
            # The shell's ^ is not fio's.
            return str(fio_values.arithmetic(plain.replace("^", "?").replace("**", "^")))
        return unknown[0] if (unknown := UNKNOWN.search(plain)) else self._named(_name_for(text))


def _name_for(text: str) -> str:
    """By which --set can give the value of a command or an expression."""
    return re.sub(r"\W+", "_", text).strip("_")[:40] or "value"
