"""Reads the fio options of a test, and refuses those that fio would quietly ignore."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import (
    MIXED_PATTERNS,
    SPEC_OPTIONS,
    SYNCHRONOUS_ENGINES,
    Value,
)

LOAD_KEYS = (*SPEC_OPTIONS, "rwmixwrite")
DEFAULTS: Mapping[str, Value] = {
    "bs": 4096,
    "iodepth": 1,
    "numjobs": 1,
    "ioengine": "libaio",
    "direct": True,
    "randrepeat": False,
}
_EXCLUSIVE = (("bs", "bssplit"), ("rwmixread", "rwmixwrite"), ("rate", "rate_iops"))


def parse_load(entries: Mapping[str, Node]) -> tuple[dict[str, Value], dict[str, list[Value]]]:
    """The options that are fixed, with their defaults, and those that are swept."""
    for first, second in _EXCLUSIVE:
        if first in entries and second in entries:
            raise entries[second].error(f"{first} and {second} set the same thing; keep one")
    nodes, values = {}, {}
    for key, node in entries.items():
        if key in LOAD_KEYS:
            name = "rwmixread" if key == "rwmixwrite" else key
            nodes[name], values[name] = node, _values(name, node)
    if "rwmixwrite" in entries:
        values["rwmixread"] = [100 - int(share) for share in values["rwmixread"]]
    for name, default in DEFAULTS.items():
        if name != "bs" or "bssplit" not in values:
            values.setdefault(name, [default])
    _check_combination(values, nodes)
    swept = [name for name, node in nodes.items() if isinstance(node.value, list)]
    fixed = {name: given[0] for name, given in values.items() if name not in swept}
    return {"rw": fixed["rw"]} | fixed if "rw" in fixed else fixed, {n: values[n] for n in swept}


def _values(name: str, node: Node) -> list[Value]:
    if node.value == []:
        raise node.error(f"{node.key} is an empty list; give it values or remove it")
    values: list[Value] = []
    for item in node.items() or [node]:
        value = item.parse(SPEC_OPTIONS[name])
        if value in values:
            raise item.error(f'{node.key} lists "{item.text()}" twice; to repeat, set repeats')
        values.append(value)
    return values


def _check_combination(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    synchronous = [engine for engine in values["ioengine"] if engine in SYNCHRONOUS_ENGINES]
    if set(synchronous) - {"null"} and values["iodepth"] != [1]:
        raise nodes["iodepth"].error(
            f"ioengine {synchronous[0]} keeps one I/O in flight whatever iodepth says; "
            "raise numjobs instead, or use libaio"
        )
    if "rwmixread" in values and not set(values["rw"]) & set(MIXED_PATTERNS):
        raise nodes["rwmixread"].error(
            f"{nodes['rwmixread'].key} has no effect with rw {values['rw'][0]}; use randrw or rw"
        )
    for name in ("percentage_random", "random_distribution"):
        if name in values and not any(str(rw).startswith("rand") for rw in values["rw"]):
            raise nodes[name].error(
                f"{name} has no effect with rw {values['rw'][0]}; use a random pattern"
            )
