"""Reads the groups of a mixed load."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from iofleet.model.spec import Bound, Group
from iofleet.specs import fields
from iofleet.specs.bounds import parse_expectations
from iofleet.specs.loads import LOAD_KEYS, inherited, parse_load
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import Value
from iofleet_agent.contract.units import parse_number

_GROUP_KEYS = ("workers", "start", "expect", *LOAD_KEYS)


@dataclass
class Mix:
    groups: list[Group] = field(default_factory=list)
    options: dict[str, Value] = field(default_factory=dict)
    sweeps: dict[str, list[Value]] = field(default_factory=dict)
    expect: list[Bound] = field(default_factory=list)


def parse_mix(test: Mapping[str, Node], duration_s: float) -> Mix:
    """Each group inherits the test's options. A list on the test is one sweep for all of them."""
    mix = Mix()
    for name, node in test["groups"].mapping().items():
        if not re.fullmatch(r"[\w-]{1,63}", name):
            raise node.error(f'"{name[:80]}" can\'t name a group; use letters, digits, _ and -')
        own = node.mapping(_GROUP_KEYS, required=[] if "rw" in test else ["rw"])
        options, sweeps = parse_load(inherited(test, own))
        written = {key.replace("rwmixwrite", "rwmixread") for key in own}
        mix.options |= {f"{name}.{option}": value for option, value in options.items()}
        mix.sweeps |= {f"{name}.{o}" if o in written else o: v for o, v in sweeps.items()}
        mix.expect += parse_expectations(own["expect"], name) if "expect" in own else []
        start_s = _start_s(own["start"], duration_s) if "start" in own else 0.0
        mix.groups.append(Group(name, fields.selector(own), start_s))
    if all(group.start_s for group in mix.groups):
        raise test["groups"].error("no group runs from the beginning; leave start out of one")
    return mix


def _start_s(node: Node, duration_s: float) -> float:
    def parse(text: str) -> float:
        if text.strip().endswith("%"):
            return parse_number(text.strip()[:-1]) / 100 * duration_s
        return fields.seconds_from(0)(text)

    start_s = node.parse(parse)
    if start_s > duration_s - 1:
        raise node.error(
            f'start "{node.text()}" leaves less than 1s of the duration, {duration_s:g}s; '
            "start earlier, or raise the duration"
        )
    return start_s
