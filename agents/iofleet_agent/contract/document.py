"""A document's values, each as text, with errors that name file, line and field."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

import webencodings

from iofleet_agent.contract.errors import InputError, suggestion

MAX_BYTES = 1024 * 1024
_FENCE = re.compile(r"^```[^`\r\n]*", re.MULTILINE)
# One that is not closed ends with its line, so that no text is gone over twice.
_QUOTED = r""" "(?:[^"\\\n]|\\.)*"?|(?<!\w)'[^'\n]*'? """.strip()

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    """One value of a document, and where it stands. `value` is None where it was left empty."""

    value: str | list[Node] | dict[str, Node] | None
    source: str
    line: int
    field: str

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Node:
        """Of what `asdict` made of one."""
        value = fields["value"]
        if isinstance(value, list):
            value = [cls.from_json(each) for each in value]
        elif isinstance(value, dict):
            value = {key: cls.from_json(each) for key, each in value.items()}
        return cls(**{**fields, "value": value})

    @property
    def key(self) -> str:
        return self.field.rsplit(".", 1)[-1].split("[")[0] or "the document"

    def error(self, message: str) -> InputError:
        return InputError(f"{self.source}:{self.line}: {message}", field=self.field, line=self.line)

    def text(self) -> str:
        if self.value is None:
            raise self.error(f"{self.key} has no value; give it one or remove it")
        if not isinstance(self.value, str):
            raise self.error(f"{self.key} must be a single value, not a list or mapping")
        return self.value

    def parse(self, parser: Callable[[str], T]) -> T:
        text = self.text()
        try:
            return parser(text)
        except ValueError as problem:
            raise self.error(f'{self.key} "{text[:80]}" {problem}') from None

    def items(self) -> list[Node]:
        """The members of a list. Anything else stands for a list of one."""
        if self.value is None:
            return []
        return self.value if isinstance(self.value, list) else [self]

    def mapping(
        self, known: Collection[str] | None = None, required: Collection[str] = ()
    ) -> dict[str, Node]:
        entries = {} if self.value is None else self.value
        if not isinstance(entries, dict):
            raise self.error(f'{self.key} must be a mapping, with lines like "key: value"')
        for key, child in entries.items():
            if known is not None and key not in known:
                raise child.error(f'unknown key "{key[:80]}"; {suggestion(key, known)}')
        for key in required:
            if key not in entries:
                raise self.error(f'{self.key} lacks "{key}"; add it')
        return entries


def to_text(data: bytes, errors: str = "replace") -> str:
    """A file's text: UTF-8, or what its byte-order mark says. Other bytes become U+FFFD."""
    return webencodings.decode(data, webencodings.UTF8, errors)[0]


def decode_text(data: bytes, source: str, errors: str = "strict") -> str:
    """Of a file that a person wrote. It is strict, since a path must never be misread."""
    if len(data) > MAX_BYTES:
        raise InputError(f"{source}: larger than the limit of 1 MiB; is it the right file?")
    try:
        return to_text(data, errors)
    except UnicodeDecodeError as problem:
        line = problem.object.count(b"\n", 0, problem.start) + 1
        raise InputError(f"{source}:{line}: not UTF-8 text; save it as UTF-8", line=line) from None


def typed_text(data: bytes, source: str) -> str:
    """Without the fences and no-break spaces that come with text from a web page or a chat."""
    text = _FENCE.sub("", decode_text(data, source))
    return outside_quotes(text, "\xa0")


def outside_quotes(text: str, blank: str) -> str:
    """With a plain space for each `blank` that is not in a quoted string."""
    if blank not in text:
        return text
    return re.sub(f"({_QUOTED})|{blank}", lambda found: found[1] or " ", text)
