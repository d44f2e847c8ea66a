"""Reads a load or the groups of a mixed one, and refuses options that fio would quietly ignore."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from iofleet.model.spec import CLUSTER_OPTIONS, Bound, Group
from iofleet.specs import directions, fields
from iofleet.specs.bounds import parse_expectations
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import (
    DIRECTED_OPTIONS,
    ENGINE_OPTIONS,
    MIXED_PATTERNS,
    SPEC_OPTIONS,
    SYNCHRONOUS_ENGINES,
    TRIM_PATTERNS,
    Value,
    pattern_of,
)
from iofleet_agent.contract.units import parse_flag

LOAD_PARSERS = {**SPEC_OPTIONS, **CLUSTER_OPTIONS}
LOAD_KEYS = (*LOAD_PARSERS, "rwmixwrite")
_GROUP_KEYS = ("workers", "targets", "start", "expect", *LOAD_KEYS)
DEFAULTS: Mapping[str, Value] = {
    "bs": 4096,
    "iodepth": 1,
    "numjobs": 1,
    "ioengine": "libaio",
    "direct": True,
    "randrepeat": False,
}
_RATES = ("rate", "rate_iops", "total_iops")
_DATA_SHARES = ("buffer_compress_percentage", "dedupe_percentage")
# fio ignores each of these unless one of the others stands beside it.
NEEDS = {
    "rate_process": (*_RATES, "latency_limit"),
    "thinktime_blocks": ("thinktime",),
    "buffer_compress_chunk": _DATA_SHARES,
    "cpus_allowed_policy": ("cpus_allowed",),
    **dict.fromkeys(("cmdprio", "cmdprio_class"), ("cmdprio_percentage", "cmdprio_bssplit")),
    "dedupe_mode": ("dedupe_percentage",),
    **dict.fromkeys(("dedupe_working_set_percentage", "dedupe_global"), ("dedupe_mode",)),
}
_EXCLUSIVE = (
    ("bs", "bssplit"),
    ("rwmixread", "rwmixwrite"),
    ("rate", "rate_iops"),
    ("rate", "total_iops"),
    ("rate_iops", "total_iops"),
    ("iodepth", "concurrency"),
    ("numjobs", "concurrency"),
    ("cpus_allowed", "cores"),
    ("cpus_allowed_policy", "cores"),
    ("numa_cpu_nodes", "cores"),
    ("numa_cpu_nodes", "cpus_allowed"),
)


def _inherited(test: Mapping[str, Node], own: Mapping[str, Node]) -> dict[str, Node]:
    """A group's options: its own, and those of its test that they leave room for."""
    displaced = {a for pair in _EXCLUSIVE for a, b in (pair, pair[::-1]) if b in own}
    rws = _values("rw", own.get("rw") or test["rw"])
    patterns = set(map(pattern_of, rws))
    if not any(map(_has_runs, rws)):
        displaced.add("rw_sequencer")
    if not patterns & set(MIXED_PATTERNS):
        displaced |= {"rwmixread", "rwmixwrite"}
    if not any(pattern.startswith("rand") for pattern in patterns):
        displaced.add("blockalign")
    present = (test.keys() - displaced) | own.keys()
    displaced |= {name for name, others in NEEDS.items() if present.isdisjoint(others)}
    return {key: node for key, node in test.items() if key not in displaced} | dict(own)


def parse_load(
    entries: Mapping[str, Node], inherited: Collection[str] = ()
) -> tuple[dict[str, Value], dict[str, list[Value]]]:
    """The options that are fixed, with their defaults, and those that are swept.

    The `inherited` ones may name directions that only other groups have.
    """
    for first, second in _EXCLUSIVE:
        if first in entries and second in entries:
            raise entries[second].error(f"{first} and {second} set the same thing; keep one")
    for name, others in NEEDS.items():
        if name in entries and entries.keys().isdisjoint(others):
            raise entries[name].error(
                f"{name} has no effect without {' or '.join(others)}; set that, or remove it"
            )
    nodes: dict[str, Node] = {"rw": entries["rw"]}
    for key, node in entries.items():
        if key in LOAD_KEYS:
            nodes["rwmixread" if key == "rwmixwrite" else key] = node
    values = {name: _values(name, node) for name, node in nodes.items()}
    if "rwmixwrite" in entries:
        values["rwmixread"] = [100 - int(share) for share in values["rwmixread"]]
    displaced = {first for first, second in _EXCLUSIVE if second in values}
    for name, default in DEFAULTS.items():
        if name not in displaced:
            values.setdefault(name, [default])
    _check_engine(values, nodes)
    _check_pace(values, nodes)
    _check_pattern(values, nodes)
    _check_data(values, nodes)
    directions.check(values, nodes, inherited)
    swept = [name for name, node in nodes.items() if isinstance(node.value, list)]
    fixed = {name: given[0] for name, given in values.items() if name not in swept}
    return fixed, {name: values[name] for name in swept}


def _values(name: str, node: Node) -> list[Value]:
    if node.value == []:
        raise node.error(f"{node.key} is an empty list; give it values or remove it")
    values: dict[Value, None] = {}
    for item in node.items() or [node]:
        directed = name in DIRECTED_OPTIONS
        value = directions.parse(name, item) if directed else item.parse(LOAD_PARSERS[name])
        if value in values:
            written = item.value if isinstance(item.value, str) else value
            raise item.error(f'{node.key} lists "{written}" twice; to repeat, set repeats')
        values[value] = None
    return list(values)


def is_synchronous(engine: Value, direct: Value) -> bool:
    """The null engine is listed with those, but it does queue. libaio queues only direct I/O."""
    if engine == "libaio":
        return not direct
    return engine in SYNCHRONOUS_ENGINES and engine != "null"


def one_at_a_time(load: Mapping[str, Value]) -> bool:
    """Whether a job can have only one I/O in flight. fio waits for each trim, with any engine."""
    only_trims = pattern_of(load["rw"]) in TRIM_PATTERNS
    return only_trims or is_synchronous(load["ioengine"], load["direct"])


def _has_runs(rw: Value) -> bool:
    """Whether several I/Os follow from each random offset."""
    return str(rw).startswith("rand") and ":" in str(rw)


def _check_engine(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    if set(map(pattern_of, values["rw"])) & set(TRIM_PATTERNS) and values.get("iodepth", [1]) != [
        1
    ]:
        raise nodes["iodepth"].error(
            "fio sends one trim at a time whatever iodepth says; use numjobs or concurrency instead"
        )
    for engine in values["ioengine"]:
        if is_synchronous(engine, all(values["direct"])) and values.get("iodepth", [1]) != [1]:
            buffered = engine == "libaio"
            raise nodes["iodepth"].error(
                f"ioengine {engine}{' without direct' if buffered else ''} keeps one I/O in flight "
                "whatever iodepth says; use numjobs or concurrency instead, or "
                f"{'io_uring' if buffered else 'libaio'}"
            )
    for name, engines in ENGINE_OPTIONS.items():
        if name in values and not set(values["ioengine"]) <= set(engines):
            raise nodes[name].error(f"{name} needs ioengine {' or '.join(engines)}; set that")
    if "mmap" in values["ioengine"] and any(values["direct"]):
        raise nodes["ioengine"].error(
            "ioengine mmap goes through the page cache whatever direct says; set direct: false, "
            "or use another engine"
        )


def _check_pace(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    for name in {"rate", "rate_iops"} & set(values):
        for other in {"cores", "concurrency"} & set(values):
            raise nodes[name].error(
                f"{name} is for each job, and {other} changes how many there are; use total_iops"
            )
        for_both = any(isinstance(value, int) for value in values[name])
        if for_both and set(values.get("rwmixread", [])) - {0, 50, 100}:
            raise nodes[name].error(
                f"fio holds reads and writes each to {name}, which would undo the mix; "
                f"use total_iops, which keeps it, or write {name}: {{read: ..., write: ...}}"
            )
    for name in _RATES:
        if name in values and any(values.get("thinktime", [])):
            raise nodes["thinktime"].error(
                f"thinktime would hold back the I/Os that {name} asks for; keep one"
            )


def _check_pattern(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    if "rw_sequencer" in values and not any(map(_has_runs, values["rw"])):
        raise nodes["rw_sequencer"].error(
            f"rw_sequencer has no effect with rw {values['rw'][0]}; use a pattern like randread:8"
        )
    if "rwmixread" in values and not set(map(pattern_of, values["rw"])) & set(MIXED_PATTERNS):
        raise nodes["rwmixread"].error(
            f"{nodes['rwmixread'].key} has no effect with rw {values['rw'][0]}; use randrw or rw"
        )
    for name in ("percentage_random", "random_distribution", "blockalign"):
        if name in values and not any(str(rw).startswith("rand") for rw in values["rw"]):
            raise nodes[name].error(
                f"{name} has no effect with rw {values['rw'][0]}; use a random pattern"
            )


def _check_data(values: Mapping[str, list[Value]], nodes: Mapping[str, Node]) -> None:
    for name in _DATA_SHARES:
        if not any(values.get(name, [])):
            continue
        if any(values.get("zero_buffers", [])):
            raise nodes[name].error(f"{name} and zero_buffers both say what is written; keep one")
        if not all(values.get("refill_buffers", [])):
            raise nodes[name].error(
                f"{name} needs new data for each write; remove refill_buffers: false"
            )


@dataclass
class Mix:
    groups: list[Group] = field(default_factory=list)
    options: dict[str, Value] = field(default_factory=dict)
    sweeps: dict[str, list[Value]] = field(default_factory=dict)
    expect: list[Bound] = field(default_factory=list)


def parse_mix(test: Mapping[str, Node], duration_s: float) -> Mix:
    """Each group inherits the test's options. A list on the test is one sweep for all of them."""
    mix = Mix()
    shares = fields.optional(test, "share_workers", parse_flag, False)
    for name, node in test["groups"].mapping().items():
        if not re.fullmatch(r"[\w-]{1,63}", name):
            raise node.error(f'"{name[:80]}" can\'t name a group; use letters, digits, _ and -')
        own = node.mapping(_GROUP_KEYS, required=[] if "rw" in test else ["rw"])
        options, sweeps = parse_load(_inherited(test, own), test.keys() - own.keys())
        written = {key.replace("rwmixwrite", "rwmixread") for key in own}
        mix.options |= {f"{name}.{option}": value for option, value in options.items()}
        mix.sweeps |= {f"{name}.{o}" if o in written else o: v for o, v in sweeps.items()}
        mix.expect += parse_expectations(own["expect"], name) if "expect" in own else []
        start_s = _start_s(own["start"], duration_s) if "start" in own else 0.0
        targets = fields.target_patterns(own)
        mix.groups.append(Group(name, fields.selector(own), start_s, shares, targets))
    if all(group.start_s for group in mix.groups):
        raise test["groups"].error("no group runs from the beginning; leave start out of one")
    return mix


def _start_s(node: Node, duration_s: float) -> float:
    start_s = node.parse(fields.time_within(duration_s))
    if start_s > duration_s - 1:
        raise node.error(
            f'start "{node.text()}" leaves less than 1s of the duration, {duration_s:g}s; '
            "start earlier, or raise the duration"
        )
    return start_s
