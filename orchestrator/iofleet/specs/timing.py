"""Reads how long and how often a test runs. A flag outranks the test, and the test the spec."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from iofleet.model.summary import ROUNDS
from iofleet.specs.fields import seconds_from
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.options import within
from iofleet_agent.contract.units import parse_count

_AUTOMATIC = math.inf
_DEFAULTS = {"warmup": 30.0, "duration": 60.0, "repeats": 1.0, "warmup_round": 10.0}
# SNIA's bound.
MOST_ROUNDS = 25


def _parse_warmup(text: str) -> float:
    try:
        return _AUTOMATIC if text.strip().lower() == "auto" else seconds_from(0)(text)
    except ValueError as problem:
        raise ValueError(f"{problem}, or auto") from None


_PARSERS: Mapping[str, Callable[[str], float]] = {
    "warmup": _parse_warmup,
    "duration": seconds_from(1),
    "repeats": within(parse_count, 1, 1000),
    "warmup_round": seconds_from(1),
    "warmup_max": seconds_from(1),
}
TIMING_KEYS = tuple(_PARSERS)


@dataclass(frozen=True)
class SpecTiming:
    warmup_s: float
    duration_s: float
    repeats: int
    round_s: float | None


def from_flag(key: str, text: str) -> Node:
    try:
        _PARSERS[key](text)
    except ValueError as problem:
        raise InputError(f'--{key} "{text[:80]}" {problem}', field=key) from None
    return Node(text, f"--{key}", 1, key)


def parse_timing(layers: Sequence[Mapping[str, Node]]) -> SpecTiming:
    """Later layers win. All are read, so that a flag doesn't hide a mistake in the file."""
    values, nodes = dict(_DEFAULTS), {}
    for layer in layers:
        for key in TIMING_KEYS:
            if key in layer:
                values[key], nodes[key] = layer[key].parse(_PARSERS[key]), layer[key]
    duration_s, repeats = values["duration"], int(values["repeats"])
    if values["warmup"] != _AUTOMATIC:
        return SpecTiming(values["warmup"], duration_s, repeats, None)
    round_s = values["warmup_round"]
    bound_s = values.get("warmup_max", MOST_ROUNDS * round_s)
    if bound_s < ROUNDS * round_s:
        raise nodes["warmup_max"].error(
            f"warmup_max is shorter than the {ROUNDS} rounds of {round_s:g}s that it needs; "
            "raise it, or lower warmup_round"
        )
    return SpecTiming(bound_s, duration_s, repeats, round_s)
