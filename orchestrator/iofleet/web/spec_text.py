"""Changes one value in a spec's text, and leaves its comments and layout as they are."""

from __future__ import annotations

import contextlib
import copy
import io
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError
from ruamel.yaml.resolver import VersionedResolver
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from iofleet.errors import InputError
from iofleet_agent.contract.document import MAX_BYTES, Node
from iofleet_agent.contract.yaml_reader import read_document

Path = Sequence[str | int]

SOURCE = "spec"
_PLAIN = re.compile(r"[\w/][\w./%+-]*( [\w./%+-]+)*")
# A line, after the comments and empty lines above it.
_LINE = re.compile(r"((?: *(?:#.*)?\n)*)(.*\n|\Z)")


class _TextResolver(VersionedResolver):
    """As in `read_document`, 010, no and 1e3 are text."""

    def add_version_implicit_resolver(
        self, version: Any, tag: Any, regexp: Any, first: Any
    ) -> None:
        if tag.endswith((":null", ":merge")):
            super().add_version_implicit_resolver(version, tag, regexp, first)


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
    # A tag that doesn't fit its value, as in `!!omap x`, raises more than YAML's own errors.
    with contextlib.suppress(InputError, AttributeError, LookupError, ValueError, YAMLError):
        changed = _edited_in_place(text, path, value)
        if values_of(changed) == wanted:
            return changed
    return written(wanted)


def written(values: dict[str, Any]) -> str:
    """A line for each setting and each test."""
    document = _styled(values)
    document.fa.set_block_style()
    if values.get("tests") and isinstance(values["tests"], list):
        document["tests"].fa.set_block_style()
    return _dumped(document)


def _edited_in_place(text: str, path: Path, value: Any) -> str:
    document = _yaml(text).load(text)
    before, keys = _dumped(document, text), list(document)
    _assign(document, path, _styled(value))
    # Settings read best above the tests.
    if keys[-1:] == ["tests"] and "tests" in document:
        document.move_to_end("tests")
    return _with_changes(text, before, _dumped(document, text))


def _with_changes(text: str, before: str, after: str) -> str:
    """Takes only the lines that differ between two dumps.

    ruamel.yaml ties a comment to the value above it, and would delete it with that. It also
    respaces brackets, which would undo columns and turn a doubtful [1,500] into a sweep.
    """
    typed = {_unspaced(line): f"{line}\n" for line in text.splitlines() if line}
    comments, old = zip(*_LINE.findall(before), strict=True)
    new = [line for _, line in _LINE.findall(after)]
    lines: list[str] = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            lines += [comments[i] + typed.get(_unspaced(old[i]), old[i]) for i in range(start, end)]
        else:
            lines += [*comments[start:end], *new[new_start:new_end]]
    return "".join(lines)


def _unspaced(line: str) -> str:
    return re.sub(r"(?<=\S)\s+", "", line)


def _yaml(like: str) -> YAML:
    """It indents as the text `like` does."""
    dash = re.search(r"^( *)- ", like, re.MULTILINE)
    key = re.search(r"^\w+:\s*\n( +)\w", like, re.MULTILINE)
    offset = len(dash[1]) if dash else 2
    yaml = YAML()
    yaml.Resolver, yaml.preserve_quotes, yaml.width = _TextResolver, True, MAX_BYTES
    yaml.brace_single_entry_mapping_in_flow_sequence = True
    yaml.explicit_start = like.startswith("---")
    yaml.indent(mapping=len(key[1]) if key else 2, sequence=offset + 2, offset=offset)
    return yaml


def _dumped(document: Any, like: str = "") -> str:
    text = io.StringIO()
    _yaml(like).dump(document, text)
    return text.getvalue()


def _styled(value: Any) -> Any:
    """A new value goes on one line."""
    if not isinstance(value, dict | list):
        return (
            value if value is None or _PLAIN.fullmatch(value) else DoubleQuotedScalarString(value)
        )
    styled: Any = (
        CommentedMap((_styled(key), _styled(item)) for key, item in value.items())
        if isinstance(value, dict)
        else CommentedSeq(map(_styled, value))
    )
    styled.fa.set_flow_style()
    return styled


def _assign(parent: Any, path: Path, value: Any) -> None:
    key, rest = path[0], path[1:]
    if isinstance(parent, list) != isinstance(key, int):
        raise InputError("the form can't change this part of the spec; edit the YAML")
    exists = 0 <= key < len(parent) if isinstance(key, int) else key in parent
    if rest:
        child = parent[key] if exists else None
        if not isinstance(child, dict | list):
            child = _styled([] if isinstance(rest[0], int) else {})
        elif isinstance(parent, CommentedMap) and key not in dict(parent.non_merged_items()):
            # It came through a merge key, and others share it.
            child = _styled(child)
        _assign(child, rest, value)
        value = child if child or (exists and isinstance(key, int)) else None
    if value is None:
        if exists:
            del parent[key]
    elif isinstance(key, int) and not exists:
        parent.append(value)
    else:
        parent[key] = value
