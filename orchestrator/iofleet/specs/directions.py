"""Reads values by direction, such as `bs: {read: 4k, write: 64k}`.

fio's `400,100` is never read as that, since it could be one number or a sweep.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from iofleet.model.spec import directions_among
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import (
    DIRECTED_OPTIONS,
    DIRECTIONS,
    SPEC_OPTIONS,
    TRIM_PATTERNS,
    TRIM_WRITE_PATTERNS,
    Value,
    block_sizes,
    by_direction,
    directed,
    pattern_of,
)

_RATES = ("rate", "rate_iops")
_SKEWS = ("zipf", "pareto", "normal")


def parse(name: str, node: Node) -> Value:
    """One value of one of DIRECTED_OPTIONS."""
    if not isinstance(node.value, dict):
        if isinstance(node.value, str) and (advice := as_mapping(name, node.value)):
            raise node.error(
                f'{name} "{node.value[:80]}" has a comma; {advice}, or for a sweep a list in '
                "brackets, with a space after each comma"
            )
        return node.parse(SPEC_OPTIONS[name])
    if not node.value:
        raise node.error(f"{name} is empty; give it a value, or one for each of read and write")
    parts = node.mapping(DIRECTIONS)
    return directed({way: part.parse(SPEC_OPTIONS[name]) for way, part in parts.items()})


def as_mapping(name: str, text: str) -> str | None:
    """Advice for someone who wrote fio's READ,WRITE,TRIM, if the text can be that."""
    if name not in DIRECTED_OPTIONS or not 0 < text.count(",") < len(DIRECTIONS):
        return None
    parts = {way: part.strip() for way, part in by_direction(text).items()}
    try:
        for part in parts.values():
            SPEC_OPTIONS[name](part)
    except ValueError:
        return None
    pairs = ", ".join(f"{way}: {part[:80]}" for way, part in parts.items())
    return f"for a value by direction write {{{pairs}}}" if pairs else None


def check(
    values: Mapping[str, list[Value]], nodes: Mapping[str, Node], inherited: Collection[str]
) -> None:
    used, patterns = directions_among(values), set(map(pattern_of, values["rw"]))
    for name in DIRECTED_OPTIONS:
        for value in (each for each in values.get(name, []) if "," in str(each)):
            given = by_direction(value)
            unused = [way for way in given if way not in used]
            if unused and name not in inherited:
                raise nodes[name].error(
                    f"this load has no {unused[0]}s; remove {unused[0]} from {name}, or change rw"
                )
            if lacking := [way for way in DIRECTIONS if way in used and way not in given]:
                _check_lacking(name, lacking[0], values, nodes[name])
            if name in _RATES and "trim" in given and patterns.isdisjoint(TRIM_PATTERNS):
                _refuse_paced_trims(patterns, nodes[name])
    if patterns & set(TRIM_WRITE_PATTERNS):
        _check_trims_before_writes(patterns, values, nodes)
    if patterns & {"randrw"} and "blockalign" not in values:
        _check_one_grid(values, nodes)


def _check_one_grid(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    """These draw a block's number for the smallest size, and a larger one takes it for its own."""
    drawn = [
        name
        for name, kinds in (("random_generator", "lfsr"), ("random_distribution", _SKEWS))
        if any(str(value).startswith(kinds) for value in values.get(name, []))
    ]
    blocks = "bssplit" if "bssplit" in values else "bs"
    for value in values[blocks] if drawn else ():
        load = {blocks: value}
        smallest = {min(block_sizes(load, way)) for way in by_direction(value)}
        if len(smallest) > 1:
            raise nodes[drawn[0]].error(
                f"with this {drawn[0]}, fio would place the larger blocks beyond their range, and "
                f"stop; set blockalign: {min(smallest)}, or give each direction a group"
            )


def _check_lacking(name: str, way: str, values: Mapping[str, list[Value]], node: Node) -> None:
    """A direction without a rate has no limit."""
    if name not in _RATES:
        raise node.error(f"{name} has no value for this load's {way}s; add {way}: to it")
    if "poisson" in values.get("rate_process", []) and way != "trim":
        raise node.error(f"a Poisson rate needs a value for the {way}s too; add {way}: to {name}")


def _refuse_paced_trims(patterns: set[str], node: Node) -> None:
    if patterns & set(TRIM_WRITE_PATTERNS):
        raise node.error("each trim goes with a write, and only those have a rate; remove trim")


def _check_trims_before_writes(
    patterns: set[str], values: Mapping[str, list[Value]], nodes: Mapping[str, Node]
) -> None:
    """fio trims again only when a write begins where the last trim did."""
    if "bssplit" in values:
        raise nodes["bssplit"].error("fio's trims and writes would part with bssplit; use bs")
    in_order = "randtrimwrite" not in patterns and not any(":" in str(rw) for rw in values["rw"])
    for sizes in map(by_direction, values["bs"]):
        write, trim = int(sizes["write"]), int(sizes["trim"])
        if trim % write or (trim != write and not in_order):
            raise nodes["bs"].error(
                "a trim must be as large as its write or, with plain trimwrite, a multiple of it; "
                "change bs"
            )
