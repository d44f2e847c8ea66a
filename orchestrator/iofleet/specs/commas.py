"""Refuses a number with a comma in it, which YAML would read as two."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

import yaml

from iofleet.specs.directions import as_mapping
from iofleet.specs.loads import LOAD_PARSERS
from iofleet_agent.contract.document import Node

# 1,500 and 2,5k. web/static/new-form.js leaves the same ones whole.
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+[a-zA-Z]*")
_DECIMAL = re.compile(r"[0-9]{1,2},[0-9][a-zA-Z]+")


def check_commas(text: str, source: str) -> None:
    """`text` has passed `read_yaml`. JSON is exempt: programs write lists without spaces."""
    if not re.search(r"[0-9],[0-9]", text):
        return
    with contextlib.suppress(ValueError):
        json.loads(text)
        return
    _check(yaml.compose(text, Loader=yaml.BaseLoader), text, Node(None, source, 1, ""))


def _check(node: Any, text: str, place: Node) -> None:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            _check(item, text, Node(None, place.source, 1, f"{place.field}[{index}]"))
    if not isinstance(node, yaml.MappingNode):
        return
    for key, value in node.value:
        field = f"{place.field}.{key.value}".lstrip(".")
        here = Node(None, place.source, key.start_mark.line + 1, field)
        start, end = value.start_mark.index, value.end_mark.index
        if node.flow_style and (rest := re.match(r"[0-9](,[0-9]+)+\w*", text[end - 1 : end + 40])):
            cut = text[start : end - 1] + rest[0]
            raise here.error(
                f'{key.value} "{cut[:80]}" ends at its comma; write a number without one, '
                f"and other text in quotes{_or_by_direction(key.value, cut)}"
            )
        if key.value in LOAD_PARSERS and not _has_mapping(value):
            _check_option(value, text[start:end], here)
        else:
            _check(value, text, here)


def _has_mapping(value: Any) -> bool:
    items = value.value if isinstance(value, yaml.SequenceNode) else [value]
    return any(isinstance(item, yaml.MappingNode) for item in items)


def _check_option(value: Any, written: str, place: Node) -> None:
    split = isinstance(value, yaml.SequenceNode) and not any(
        "," in str(i.value) for i in value.value
    )
    for word in re.findall(r"\b\w+(?:,\w+)+", re.sub(r"#.*", "", written)):
        whole = word.replace(",", "." if _DECIMAL.fullmatch(word) else "")
        if not (_GROUPED.fullmatch(word) or _DECIMAL.fullmatch(word)) or _reads(place.key, word):
            continue
        # Lists such as [70,100] for a percentage and [64,128] can be nothing else.
        if not split or (_reads(place.key, whole) and not _powers_of_two(word)):
            raise place.error(
                f'{place.key} "{word[:80]}" could be one value or a list; write {whole[:80]} for '
                f"one, or a list with spaces for a sweep: {word[:80].replace(',', ', ')}"
                + _or_by_direction(place.key, word)
            )


def _or_by_direction(option: str, text: str) -> str:
    return f"; {advice}" if (advice := as_mapping(option, text)) else ""


def _reads(option: str, text: str) -> bool:
    try:
        LOAD_PARSERS[option](text)
    except ValueError:
        return False
    return True


def _powers_of_two(word: str) -> bool:
    return all(
        part.isdigit() and part[0] != "0" and int(part).bit_count() == 1 for part in word.split(",")
    )
