"""Reads a spec from YAML or JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TypeVar

from iofleet.specs import presets
from iofleet.specs.bounds import parse_expectations
from iofleet.specs.loads import LOAD_KEYS, parse_load
from iofleet.specs.model import Spec, Test
from iofleet_agent.contract.document import Node, read_document
from iofleet_agent.contract.errors import InputError, suggestion
from iofleet_agent.contract.options import within
from iofleet_agent.contract.units import parse_count, parse_flag, parse_seconds

T = TypeVar("T")

LONGEST_S = 7 * 24 * 3600
_TIMING_KEYS = ("warmup", "duration", "repeats")
_SPEC_KEYS = ("name", "preset", "workers", "targets", "allow_writes", "tests", *_TIMING_KEYS)
_TEST_KEYS = ("name", "expect", "optional", *_TIMING_KEYS, *LOAD_KEYS)
# fio options that people reach for, and what stands in their place.
_REPLACED = {
    "runtime": "use duration",
    "time_based": "every test is time-based; remove it",
    "ramp_time": "use warmup",
    "filename": "paths come from the workers file; select among them with targets",
    "directory": "paths come from the workers file; select among them with targets",
    "group_reporting": "jobs are always reported together; remove it",
}


@dataclass(frozen=True)
class Overrides:
    """What a command line or a query string changes in a spec."""

    allow_writes: bool = False
    # Only the workers of this host.
    host: str | None = None
    warmup: str | None = None
    duration: str | None = None
    repeats: str | None = None


def parse_spec(data: bytes, source: str, overrides: Overrides | None = None) -> Spec:
    overrides = overrides or Overrides()
    root = read_document(data, source)
    if not isinstance(root.value, dict):
        raise root.error('not a spec; it needs "tests:", a list of loads such as "- rw: randread"')
    entries = root.mapping(_SPEC_KEYS)
    forced = {key: _given(key, getattr(overrides, key)) for key in _TIMING_KEYS}
    if "preset" in entries:
        # Beside a preset, these stand for the flags of the same name.
        forced = {key: node or entries.get(key) for key, node in forced.items()}
        entries = _preset(entries["preset"]) | entries
    if not (entries.get("tests") and entries["tests"].items()):
        raise root.error('the spec has no tests; add "tests:" with a load such as "- rw: randread"')
    defaults = {key: entries[key] for key in _TIMING_KEYS if key in entries}
    tests: list[Test] = []
    for node in entries["tests"].items():
        tests.append(_test(node, defaults, {k: n for k, n in forced.items() if n}, tests))
    spec = Spec(
        name=_optional(entries, "name", _parse_name, PurePath(source).stem[:200]),
        tests=tests,
        workers=_selector(entries["workers"]) if "workers" in entries else {},
        targets=[item.text() for item in entries["targets"].items()]
        if "targets" in entries
        else [],
        allow_writes=_optional(entries, "allow_writes", parse_flag, False)
        or overrides.allow_writes,
    )
    if overrides.host and overrides.host in spec.workers.get("host", [overrides.host]):
        return replace(spec, workers=spec.workers | {"host": [overrides.host]})
    if overrides.host:
        raise entries["workers"].error(f"the selector leaves out {overrides.host}; change its host")
    return spec


def _given(key: str, text: str | None) -> Node | None:
    if text is None:
        return None
    try:
        _TIMING_PARSERS[key](text)
    except ValueError as problem:
        raise InputError(f'--{key} "{text[:80]}" {problem}', field=key) from None
    return Node(text, f"--{key}", 1, key)


def _preset(node: Node) -> dict[str, Node]:
    name = node.text()
    if name not in presets.names():
        raise node.error(f'there is no preset "{name[:80]}"; {suggestion(name, presets.names())}')
    return read_document(presets.source(name), name).mapping()


def _selector(node: Node) -> dict[str, list[str]]:
    return {
        label: [item.text() for item in values.items() or [values]]
        for label, values in node.mapping().items()
    }


def _test(
    node: Node, defaults: Mapping[str, Node], forced: Mapping[str, Node], earlier: list[Test]
) -> Test:
    for key, child in node.mapping().items():
        if key in _REPLACED:
            raise child.error(f'"{key}" can\'t be set in a spec; {_REPLACED[key]}')
    entries = node.mapping(_TEST_KEYS, required=["rw"])
    options, sweeps = parse_load(entries)
    taken = {test.name for test in earlier}
    unnamed = str(options.get("rw", "test"))
    unnamed = f"{unnamed}-{len(earlier) + 1}" if unnamed in taken else unnamed
    name = _optional(entries, "name", _parse_name, unnamed)
    if name in taken:
        raise entries.get("name", node).error(f'two tests are named "{name}"; rename one')
    # All are read, so that a flag doesn't hide a mistake in the file.
    timing = {"warmup": 30.0, "duration": 60.0, "repeats": 1.0}
    for layer in (defaults, entries, forced):
        timing |= {k: layer[k].parse(_TIMING_PARSERS[k]) for k in _TIMING_KEYS if k in layer}
    return Test(
        name=name,
        options=options,
        sweeps=sweeps,
        warmup_s=timing["warmup"],
        duration_s=timing["duration"],
        repeats=int(timing["repeats"]),
        expect=parse_expectations(entries["expect"]) if "expect" in entries else [],
        optional=_optional(entries, "optional", parse_flag, False),
    )


def _optional(entries: Mapping[str, Node], key: str, parser: Callable[[str], T], default: T) -> T:
    return entries[key].parse(parser) if key in entries else default


def _parse_name(text: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,200}", text.strip()):
        raise ValueError("must be one line of 1 to 200 characters")
    return text.strip()


def _seconds_from(shortest_s: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        seconds = parse_seconds(text)
        if not shortest_s <= seconds <= LONGEST_S:
            raise ValueError(f"is out of range; use {shortest_s}s to {LONGEST_S // 3600}h")
        return seconds

    return parse


_TIMING_PARSERS: Mapping[str, Callable[[str], float]] = {
    "warmup": _seconds_from(0),
    "duration": _seconds_from(1),
    "repeats": within(parse_count, 1, 1000),
}
