"""Readers for the small fields of a spec."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import TypeVar

from iofleet.model.spec import Selector
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.units import parse_number, parse_seconds

T = TypeVar("T")

LONGEST_S = 7 * 24 * 3600


def optional(entries: Mapping[str, Node], key: str, parser: Callable[[str], T], default: T) -> T:
    return entries[key].parse(parser) if key in entries else default


def parse_name(text: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,200}", text.strip()):
        raise ValueError("must be one line of 1 to 200 characters")
    # macOS stores an accent apart from its letter, and a baseline is found by its name.
    return unicodedata.normalize("NFC", text.strip())


def seconds_from(shortest_s: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        seconds = parse_seconds(text)
        if not shortest_s <= seconds <= LONGEST_S:
            raise ValueError(f"is out of range; use {shortest_s}s to {LONGEST_S // 3600}h")
        return seconds

    return parse


def time_within(whole_s: float) -> Callable[[str], float]:
    """A time, or a percentage of the whole."""

    def parse(text: str) -> float:
        if text.strip().endswith("%"):
            return parse_number(text.strip()[:-1]) * whole_s / 100
        return seconds_from(0)(text)

    return parse


def selector(entries: Mapping[str, Node]) -> Selector:
    # A template's variable that came out empty must not widen a campaign to the whole fleet.
    if "workers" in entries and entries["workers"].value is None:
        raise entries["workers"].error("workers is empty; give labels, or remove it to select all")
    labels = entries["workers"].mapping() if "workers" in entries else {}
    return {
        label: [item.text() for item in node.items() or [node]] for label, node in labels.items()
    }


def target_patterns(entries: Mapping[str, Node]) -> list[str]:
    if "targets" not in entries:
        return []
    if not entries["targets"].items():
        raise entries["targets"].error(
            "targets is empty; give patterns, or remove it to select all"
        )
    return [item.text() for item in entries["targets"].items()]
