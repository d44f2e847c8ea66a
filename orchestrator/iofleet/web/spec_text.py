"""Changes one value in a spec's text, and leaves its comments and layout as they are."""

from __future__ import annotations

import contextlib
import copy
import json
import re
from collections.abc import Sequence
from typing import Any

import yaml

from iofleet.errors import InputError
from iofleet_agent.contract.document import Node, read_document

Path = Sequence[str | int]

SOURCE = "spec"


def values_of(text: str) -> dict[str, Any]:
    """The document as mappings, lists and text."""
    root = read_document(text.encode(errors="replace"), SOURCE)
    return {key: _plain(node) for key, node in root.mapping().items()}


def _plain(node: Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(child) for key, child in node.value.items()}
    return [_plain(item) for item in node.value] if isinstance(node.value, list) else node.value


def edited(text: str, path: Path, value: Any) -> str:
    """None removes the entry, and the mapping that this empties. An index past the end appends."""
    before = values_of(text)
    wanted = copy.deepcopy(before)
    _assign(wanted, path, value)
    if wanted == before:
        return text
    # Anchors can make a change in place mean something else, so the outcome is read back.
    with contextlib.suppress(InputError, LookupError, yaml.YAMLError):
        root = yaml.compose(text, Loader=yaml.BaseLoader)
        spliced = _spliced(text, root, path, wanted)
        if values_of(spliced) == wanted:
            return spliced
    return written(wanted)


def written(values: dict[str, Any]) -> str:
    lines = []
    for key, value in values.items():
        if key == "tests" and value and isinstance(value, list):
            lines += ["tests:", *(f"  - {_inline(test)}" for test in value)]
        else:
            lines.append(f"{_inline(key)}: {_inline(value)}")
    return "\n".join(lines or ["{}"]) + "\n"


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(k)}: {_inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if value is None:
        return "null"
    if value != "null" and re.fullmatch(r"[\w/][\w./%+-]*( [\w./%+-]+)*", value):
        return str(value)
    return json.dumps(value, ensure_ascii=not value.isprintable())


def _assign(parent: Any, path: Path, value: Any) -> None:
    key, rest = path[0], path[1:]
    if isinstance(parent, list) != isinstance(key, int):
        raise InputError("the form can't change this part of the spec; edit the YAML")
    exists = 0 <= key < len(parent) if isinstance(key, int) else key in parent
    if rest:
        child = parent[key] if exists else None
        if not isinstance(child, dict | list):
            child = [] if isinstance(rest[0], int) else {}
        _assign(child, rest, value)
        value = child if child or (exists and isinstance(key, int)) else None
    if value is None:
        if exists:
            del parent[key]
    elif isinstance(key, int) and not exists:
        parent.append(value)
    else:
        parent[key] = value


def _spliced(text: str, node: Any, path: Path, wanted: Any) -> str:
    """`wanted` is what `node` is to become, and differs from it only along `path`."""
    key = path[0]
    if isinstance(node, yaml.MappingNode):
        entries = node.value
        index = next((i for i, (name, _) in enumerate(entries) if name.value == key), None)
        removed = key not in wanted
    else:
        entries = [(item, item) for item in node.value]
        index = key if isinstance(key, int) and key < len(entries) else None
        removed = len(wanted) < len(entries)
    if index is None:
        entry = _inline(wanted[key])
        return _added(
            text, node, entries, entry if isinstance(key, int) else f"{_inline(key)}: {entry}"
        )
    if removed:
        return _removed(text, node, entries, index)
    name, child = entries[index]
    if path[1:] and isinstance(child, yaml.CollectionNode) and child.value:
        return _spliced(text, child, path[1:], wanted[key])
    start, lead = child.start_mark.index, ""
    if name is not child and (child.start_mark.line > name.start_mark.line or not child.value):
        start, lead = name.end_mark.index, ": "
    return text[:start] + lead + _inline(wanted[key]) + text[_end(child) :]


def _added(text: str, node: Any, entries: list[Any], entry: str) -> str:
    end = _end(entries[-1][1])
    if node.flow_style:
        return f"{text[:end]}, {entry}{text[end:]}"
    if isinstance(node, yaml.SequenceNode):
        entry = f"- {entry}"
    elif len(entries) > 1 and entries[-1][0].value == "tests":
        # Settings read best above the tests.
        end = _end(entries[-2][1])
    column = entries[0][0].start_mark.column
    if isinstance(node, yaml.SequenceNode):
        first = entries[0][0].start_mark.index
        column = max(0, text.rfind("-", 0, first) - _line_start(text, first))
    end = _line_end(text, end)
    return f"{text[:end]}\n{' ' * column}{entry}{text[end:]}"


def _removed(text: str, node: Any, entries: list[Any], index: int) -> str:
    start, end = entries[index][0].start_mark.index, _end(entries[index][1])
    line_start = _line_start(text, start)
    shares_a_dash = isinstance(node, yaml.MappingNode) and text[line_start:start].strip()
    if not node.flow_style and not shares_a_dash:
        return text[:line_start] + text[_line_end(text, end) + 1 :]
    if index:
        return text[: _end(entries[index - 1][1])] + text[end:]
    return text[:start] + text[entries[1][0].start_mark.index :]


def _end(node: Any) -> int:
    """PyYAML ends a block at the next token, beyond the comments that belong to that."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)


def _line_start(text: str, index: int) -> int:
    return text.rfind("\n", 0, index) + 1


def _line_end(text: str, index: int) -> int:
    return f"{text}\n".index("\n", index)
