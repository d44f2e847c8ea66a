"""Reads YAML or JSON, with every scalar as text."""

from __future__ import annotations

import re
from typing import Any

import yaml

from iofleet_agent.contract.document import Node, outside_quotes, typed_text
from iofleet_agent.contract.errors import InputError

MAX_VALUES = 200_000
MAX_DEPTH = 20
_TOO_MUCH = f"more than {MAX_DEPTH} levels or {MAX_VALUES:,} values; simplify it"
_TABBED_INDENT = re.compile(r"^[ -]*\t[ \t-]*", re.MULTILINE)
_TAB_WIDTHS = (2, 4, 8)


def yaml_text(data: bytes, source: str) -> str:
    """`typed_text`, with spaces for the tabs that YAML would refuse. Lines keep their numbers."""
    text = typed_text(data, source)
    if "\t" not in text or _reading(text, source):
        return text
    if not (tabbed := _TABBED_INDENT.search(text)):
        return outside_quotes(text, "\t")
    texts = [_with_tab_stops(text, width) for width in _TAB_WIDTHS]
    readable = [(each, root) for each in texts if (root := _reading(each, source))]
    if any(root != readable[0][1] for _, root in readable):
        # Such a line could belong to either of two entries, and it may be `writable: true`.
        line = text.count("\n", 0, tabbed.start()) + 1
        raise InputError(
            f"{source}:{line}: what this file says depends on the width of a tab; indent it with "
            "spaces",
            line=line,
        )
    return readable[0][0] if readable else texts[0]


def _with_tab_stops(text: str, width: int) -> str:
    indented = _TABBED_INDENT.sub(lambda indent: indent[0].expandtabs(width), text)
    return outside_quotes(indented, "\t")


def _reading(text: str, source: str) -> Node | None:
    try:
        return read_yaml(text, source)
    except InputError:
        return None


def read_document(data: bytes, source: str) -> Node:
    return read_yaml(yaml_text(data, source), source)


def read_yaml(text: str, source: str) -> Node:
    try:
        root = _BoundedLoader(text, source).get_single_node()
    except yaml.MarkedYAMLError as problem:
        line = problem.problem_mark.line + 1 if problem.problem_mark else 1
        raise InputError(f"{source}:{line}: {_syntax_complaint(problem)}", line=line) from None
    except yaml.reader.ReaderError as problem:
        line = text.count("\n", 0, problem.position) + 1
        message = f"{source}:{line}: holds a control character; remove it"
        raise InputError(message, line=line) from None
    except (RecursionError, ValueError, OverflowError):
        raise InputError(f"{source}: nested too deeply, or holds a bad escape") from None
    if root is None:
        raise InputError(f"{source}: the document is empty")
    return _Converter(source).convert(root, "", 0, root.start_mark.line + 1)


class _BoundedLoader(yaml.BaseLoader):
    """Stops at the limits: PyYAML would take a minute over a MiB of nested brackets."""

    def __init__(self, text: str, source: str) -> None:
        super().__init__(text)
        self._source, self._depth, self._values = source, 0, 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        # A key, which is no value, comes with a parent and without an index.
        self._values += index is not None
        if self._depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise InputError(f"{self._source}:{self.line + 1}: {_TOO_MUCH}", line=self.line + 1)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


def _syntax_complaint(problem: yaml.MarkedYAMLError) -> str:
    if "block scalar" in (problem.context or "") or "character '>'" in (problem.problem or ""):
        return 'a value that starts with ">" needs quotes; write ">= 5k"'
    return f"not valid YAML ({problem.problem}); check the indentation, quotes and brackets"


class _Converter:
    """Expands aliases and merge keys, within the limits."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.values = 0

    def convert(self, node: Any, field: str, depth: int, line: int) -> Node:
        here = Node(None, self.source, line, field)
        self.values += 1
        if depth > MAX_DEPTH or self.values > MAX_VALUES:
            raise here.error(_TOO_MUCH)
        if isinstance(node, yaml.SequenceNode):
            members = [
                self.convert(member, f"{field}[{index}]", depth + 1, member.start_mark.line + 1)
                for index, member in enumerate(node.value)
            ]
            return Node(members, self.source, line, field)
        if isinstance(node, yaml.MappingNode):
            return Node(self._entries(node, here, depth), self.source, line, field)
        if not node.style and node.value in ("", "~", "null"):
            return here
        return Node(self._text(node, here), self.source, line, field)

    def _entries(self, node: Any, here: Node, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise here.error("a key must be a plain word; check the brackets")
            key, line = self._text(key_node, here), key_node.start_mark.line + 1
            if key == "<<":
                for base in self.convert(value_node, here.field, depth + 1, line).items():
                    merged = base.mapping() | merged
                continue
            child = self.convert(value_node, f"{here.field}.{key}".lstrip("."), depth + 1, line)
            if key in own:
                raise child.error(f'"{key}" is already set on line {own[key].line}; keep one')
            own[key] = child
        return merged | own

    @staticmethod
    def _text(node: Any, here: Node) -> str:
        # JSON writes a character beyond 16 bits as two escapes, which YAML leaves apart.
        try:
            text = str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeDecodeError:
            raise here.error("holds a broken character escape; remove it") from None
        if "\0" in text:
            raise here.error("holds a NUL character; remove it")
        return text
