"""Splits shell text into statements and words. It may be a script, or pasted from a page."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iofleet.importers.job_files.model import Position

# What a page makes of a command's characters.
_TYPESET = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2212", "-")
    | dict.fromkeys("\u2013\u2014", "--")
    | dict.fromkeys("\xa0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\xad\ufeff", "")
)
PROMPT = re.compile(
    r"(\([\w.-]{1,40}\) )?(\[[^\]@]{1,40}@[^\]]{1,200}\] ?[$#]|[\w.-]{1,40}@[\w.-]{1,80}"
    r"([: ][^$#%]{0,200})?[$#%]|(ba)?sh-[0-9.]{1,8}[$#]|[/~]\S{0,200} ?[$#](?= )|"
    r"(PS )?[A-Z]:\\[^>]{0,200}>|[$%\u276f](?= )) *"
)
_QUOTING = re.compile(r"(>+ +)+|>+$")
# The shell's, cmd's and PowerShell's. A page's author may have put a comment after it.
_CONTINUED = re.compile(r"(\\|(?<= )[\^`])( +#.*)?$")
# What bash calls a word, with its quotes still on.
_SUBSTITUTION = r"\$\((?:[^()]|\((?:[^()]|\([^()]*+\))*+\))*+\)|`[^`]*+`"
_QUOTED = rf"""'[^']*+'|"(?:{_SUBSTITUTION}|\\.|[^"\\])*+\""""
_WORD = rf"""(?:{_QUOTED}|{_SUBSTITUTION}|\$\{{[^{{}}]*+\}}|\\.|[^\s;&|()<>'"`\\])++"""
_TOKEN = re.compile(
    rf"(?P<comment>#.*)|(?P<array>\w++\+?=\((?:{_WORD}|\s)*+\))|(?P<definition>\(\s*\))"
    r"|(?P<heredoc><<-?(?!<))|(?P<redirection>[0-9]?(?:<<<|&?>>?&?|<&?))"
    rf"|(?P<end>&&|\|\||\|&|;;|[;&|()])|(?P<word>{_WORD})|(?P<stray>\S)",
    re.DOTALL,
)
_OPEN_VALUE = re.compile(
    r"""((export|local|readonly|declare)( -\w)? )?\w+\+?="""
    r"""("[^"]*+|'[^']*+|"?\$?\([^()]*+)$"""
)
_MOST_JOINED = 1000
_LONGEST = 32_768
SUBSTITUTION = re.compile(_SUBSTITUTION)


@dataclass
class Statement:
    place: Position
    # With their quotes and variables, and without redirections.
    words: list[str] = field(default_factory=list)
    # The operator after it, such as & or |.
    end: str = ""
    # The last file that its output goes to, and the text that << gives it.
    output: str = ""
    document: list[str] | None = None
    # Its text, if a quote is left open. It is then prose, or a mistake.
    broken: str = ""
    # It goes on over lines that no backslash joins.
    wrapped: bool = False


def words_in(text: str) -> list[str]:
    return re.findall(_WORD, text)


def statements(lines: Sequence[str], source: str) -> Iterator[Statement]:
    pending = list(enumerate(lines, 1))[::-1]
    while pending:
        place = Position(source, pending[-1][0])
        text, wrapped = _whole_line(pending, place)
        yield from _split(text, place, wrapped, pending)


def without_prompt(line: str) -> str:
    line = line.translate(_TYPESET).strip()
    for mark in (_QUOTING, PROMPT):
        line = line[match.end() :] if (match := mark.match(line)) else line
    return "" if line.startswith(("```", "~~~")) else line


def _whole_line(pending: list[tuple[int, str]], place: Position) -> tuple[str, bool]:
    """A line that begins with an option can only be the rest of the one before."""
    text, wrapped = without_prompt(pending.pop()[1]), False
    for count in itertools.count():
        if count > _MOST_JOINED or len(text) > _LONGEST:
            raise place.error(
                f"this goes on for more than {_MOST_JOINED:,} lines or {_LONGEST:,} characters; "
                "close its quote, or shorten it"
            )
        mark = None if text.startswith("#") else _CONTINUED.search(text)
        if not (text and pending) or text.startswith("#"):
            break
        gap = _gap(pending)
        following = without_prompt(pending[-1 - gap][1]) if gap < len(pending) else ""
        if re.match(r"--?[a-z]", following):
            wrapped |= not mark and not _OPEN_VALUE.match(text)
            del pending[len(pending) - gap :]
        elif not (mark or _OPEN_VALUE.match(text)):
            break
        rest = without_prompt(pending.pop()[1])
        rest = "" if rest.startswith("#") else rest
        text = text[: mark.start()] if mark else _without_comment(text)
        text += rest if mark and not rest.startswith("-") else f" {rest}"
    return _CONTINUED.sub("", text), wrapped


def _gap(pending: list[tuple[int, str]]) -> int:
    """Pages put empty lines among a command's, and people comment some of them out."""
    for count, (_, line) in enumerate(reversed(pending[-20:])):
        if (text := without_prompt(line)) and not re.match(r"# *--?[a-z]", text):
            return count
    return 0


def _without_comment(text: str) -> str:
    starts = (token.start() for token in _TOKEN.finditer(text) if token.lastgroup == "comment")
    return text[: next(starts, len(text))]


def _split(
    text: str, place: Position, wrapped: bool, pending: list[tuple[int, str]]
) -> list[Statement]:
    found, before = [Statement(place, wrapped=wrapped)], ""
    for token in _TOKEN.finditer(text):
        kind, statement = token.lastgroup, found[-1]
        if kind == "stray":
            return [Statement(place, broken=text)]
        if kind == "end":
            statement.end = token[0]
            found.append(Statement(place, wrapped=wrapped))
        elif kind == "word" and before.startswith("<<") and before != "<<<":
            statement.document = _document(token[0].strip("\"'\\"), pending)
        elif before == ">" and token[0] in ("fio", "sudo") and len(statement.words) < 2:
            # It was a prompt, such as $> or box>.
            statement.words = [token[0]]
        elif kind == "word" and before:
            statement.output = token[0] if before == ">" else statement.output
        elif kind in ("word", "array", "definition"):
            statement.words.append("()" if kind == "definition" else token[0])
        before = token[0] if kind in ("heredoc", "redirection") else ""
    return [statement for statement in found if statement.words]


def _document(last: str, pending: list[tuple[int, str]]) -> list[str]:
    lines = []
    while pending and (line := pending.pop()[1].removeprefix("> ")) != last:
        lines.append(line)
    return lines
