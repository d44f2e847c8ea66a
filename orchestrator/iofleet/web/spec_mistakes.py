"""Finds all the mistakes in a draft, and the field of each.

The parser and admission stop at the first. So the value at fault is set aside, and the rest is
tried again. What only follows from setting a value aside is no mistake of the user's.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from iofleet.errors import (
    ConflictError,
    InputError,
    IofleetError,
    NotFoundError,
    RefusedError,
    WorkersNotReadyError,
)
from iofleet.model.spec import Spec
from iofleet.planning import actions
from iofleet.planning.placement import BeyondFleetError
from iofleet.specs.parser import parse_spec
from iofleet.web.spec_text import SOURCE, values_of
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.yaml_reader import read_document

REFUSALS = (InputError, RefusedError, NotFoundError, ConflictError)
_CONSENTS = ("allow_writes", "allow_faults")
_MOST_ROUNDS = 24
# Each round reads the whole text, which takes about a second for this much.
_MOST_CHARACTERS = 200_000
_Path = tuple[str | int, ...]


class Mistake(BaseModel):
    detail: str
    field: str | None
    line: int | None


def in_page_words(message: str) -> str:
    message = re.sub(r"see `iofleet list`, or name one .*", "choose one from the list", message)
    message = message.replace(actions.CONSENT, 'tick "Allow faults"')
    return message.replace("add --allow-writes, or allow_writes: true", 'tick "Allow writes"')


def mistake_of(error: IofleetError) -> Mistake:
    field, line = (error.field, error.line) if isinstance(error, InputError) else (None, None)
    detail = re.sub(rf"^({SOURCE}(:\d+)?|workers|targets): ", "", str(error))
    return Mistake(detail=in_page_words(detail), field=field, line=line)


def all_mistakes(
    text: str,
    first: IofleetError,
    check_fleet: Callable[[Spec], object],
    check_baseline: Callable[[str], object],
) -> list[Mistake]:
    """`first` is why `text` was refused. The checks raise as admission does."""
    try:
        draft = _Draft(text)
    except InputError:
        return [mistake_of(first)]

    def check(spec: Spec) -> None:
        if spec.baseline is not None:
            check_baseline(spec.baseline)
        # Without its selector, a spec would be tried on workers that it doesn't want.
        if not any(path[0] == "workers" for path in draft.set_aside):
            check_fleet(spec)

    error, found = first, []
    for _ in range(max(1, min(_MOST_ROUNDS, _MOST_CHARACTERS // len(text)))):
        field = draft.field_of(error)
        path, line = draft.places.get(field or "", (None, None))
        if not draft.explains(error, field):
            mistake = mistake_of(error)
            # Only the first error's own line is one of the user's text.
            line = line or (mistake.line if error is first else None)
            found.append(Mistake(detail=mistake.detail, field=field, line=line))
        if not draft.go_without(field, path):
            break
        try:
            check(draft.spec())
            break
        except REFUSALS as refusal:
            error = refusal
    return found


def _places(node: Node, path: _Path = ()) -> Iterator[tuple[str, tuple[_Path, int]]]:
    if path:
        yield node.field, (path, node.line)
    if isinstance(node.value, dict):
        for key, child in node.value.items():
            yield from _places(child, (*path, key))
    elif isinstance(node.value, list):
        for index, child in enumerate(node.value):
            yield from _places(child, (*path, index))


def _mentions(error: IofleetError, key: object) -> bool:
    return bool(re.search(rf"(?<![\w/.-]){re.escape(str(key))}(?![\w/-])", str(error)))


class _Draft:
    """A spec's values, less those that were found at fault."""

    def __init__(self, text: str) -> None:
        self.values = values_of(text)
        self.places = dict(_places(read_document(text.encode(errors="replace"), SOURCE)))
        self.set_aside: list[_Path] = []

    def spec(self) -> Spec:
        return parse_spec(json.dumps(self.values, ensure_ascii=False).encode(), SOURCE)

    def field_of(self, error: IofleetError) -> str | None:
        if isinstance(error, InputError):
            return error.field or None
        if isinstance(error, NotFoundError | ConflictError):
            return "baseline"
        subject = str(error).partition(": ")[0]
        if subject in ("workers", "targets"):
            return subject
        if subject.startswith('test "'):
            return self._option_of(error)
        # With actions, it may be the host of one that is not ready.
        absent = isinstance(error, WorkersNotReadyError) and "allow_faults" not in self.values
        return "workers" if absent else None

    def _option_of(self, error: IofleetError) -> str | None:
        """Planning knows a test by its name."""
        tests = self.spec().tests
        named = (n for n, t in enumerate(tests) if str(error).startswith(f'test "{t.name}": '))
        index, typed = next(named, None), self.values.get("tests")
        if index is None or not isinstance(typed, list):
            return None
        keys = [key for key in typed[index] if key != "name" and _mentions(error, key)]
        if isinstance(error, BeyondFleetError) and error.option in typed[index]:
            keys = [error.option]
        return f"tests[{index}].{keys[0]}" if keys else f"tests[{index}]"

    def explains(self, error: IofleetError, field: str | None) -> bool:
        """Whether the error may be due to a value that was set aside."""
        if field is None:
            return bool(self.set_aside)
        own = self.places.get(field, ((field,), 0))[0]
        for path in (p for p in self.set_aside if p[0] != "tests" or p[:2] == own[:2]):
            keys = {key for key in path[1:] or path if isinstance(key, str)} - set(own)
            # What held the value may be incomplete without it.
            if path[: len(own)] == own or any(_mentions(error, key) for key in keys):
                return True
        return False

    def go_without(self, field: str | None, path: _Path | None) -> bool:
        """False if the search can't go on."""
        if field in _CONSENTS:
            given, self.values[field] = self.values.get(field), "true"
            return bool(given != "true")
        if path is None and field == "workers":
            path = ("workers",)
        if path is None or path == ("tests",):
            return False
        # Taking one item out of a list would renumber the others.
        while isinstance(path[-1], int) and path[:-1] != ("tests",):
            path = path[:-1]
        if path in self.set_aside:
            return False
        self.set_aside.append(path)
        parent: Any = self.values
        for key in path[:-1]:
            parent = parent[key]
        if isinstance(path[-1], int):
            parent[path[-1]] = {"name": f"set aside {path[-1]}", "rw": "read", "bs": "4k"}
        elif path[-1] == "rw":
            parent["rw"] = "randread"
        else:
            parent.pop(path[-1], None)
        return True
