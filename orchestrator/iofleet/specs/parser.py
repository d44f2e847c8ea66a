"""Reads a spec from YAML or JSON."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import cast, get_args

from iofleet.model.spec import (
    FAULT_METRICS,
    WAIT_FOR_CLEAN_S,
    Bound,
    Precondition,
    Search,
    Spec,
    Test,
)
from iofleet.specs import fields, presets
from iofleet.specs.actions import ACTION_KEYS, NO_COMMANDS, FaultFlags, with_actions
from iofleet.specs.bounds import parse_expectations, parse_latency_limits
from iofleet.specs.commas import check_commas
from iofleet.specs.loads import LOAD_KEYS, Mix, is_synchronous, parse_load, parse_mix
from iofleet.specs.system import parse_system, parse_waivers
from iofleet.specs.tags import checked_tags, parse_tags, tags_from_flags
from iofleet.specs.timing import TIMING_KEYS, from_flag, parse_timing
from iofleet.specs.tolerances import parse_tolerances, tolerances_from_flags
from iofleet_agent.contract.back_ends import CONDITIONS
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError, suggestion
from iofleet_agent.contract.options import (
    READ_PATTERNS,
    TRIM_PATTERNS,
    WRITE_PATTERNS,
    pattern_of,
    skipped_bytes,
    within,
)
from iofleet_agent.contract.units import parse_count, parse_flag
from iofleet_agent.contract.yaml_reader import read_document, read_yaml, yaml_text

_SPEC_KEYS = (
    "name",
    "preset",
    "workers",
    "targets",
    "allow_writes",
    "allow_faults",
    "precondition",
    "fit",
    "system",
    "retries",
    "tags",
    "baseline",
    "tolerance",
    "wait_for_clean",
)
# These may stand on the spec or on a test.
_SHARED_KEYS = ("verify", "conditions", "waive", "waive_failures", *ACTION_KEYS, *TIMING_KEYS)
_SEARCH_KEYS = ("latency_limit", "probe_duration", "max_depth")
_TEST_KEYS = ("name", "expect", "optional", "axis", "groups", "share_workers")
# fio options that people reach for, and what stands in their place.
_REPLACED = {
    "runtime": "use duration",
    "time_based": "every test is time-based; remove it",
    "ramp_time": "use warmup",
    "filename": "paths come from the workers file; select among them with targets",
    "directory": "paths come from the workers file; select among them with targets",
    "group_reporting": "jobs are always reported together; remove it",
    "latency_target": "use latency_limit",
    "steadystate": "use warmup: auto",
}
# A job file sets values with "=", and has no such key.
_YAML_KEY = re.compile(r"""^[-\t {"']*[a-z_]+["']? *:""")
_REPEATS_FOR_BASELINE = "3"
_OF_ANY_LOAD = ("longest_pause", *FAULT_METRICS)
_SEARCHED = ("iodepth", "concurrency", "rate", "rate_iops", "total_iops", "thinktime")


@dataclass(frozen=True)
class Overrides:
    """What a command line or a query string changes in a spec."""

    allow_writes: bool = False
    # Only the workers of these hosts, with commas between.
    host: str | None = None
    warmup: str | None = None
    duration: str | None = None
    repeats: str | None = None
    name: str | None = None
    baseline: str | None = None
    tag: Sequence[str] = ()
    tolerance: Sequence[str] = ()
    allow_faults: bool = False
    # The action, host and `for` of every fault.
    fault: str | None = None
    fault_host: str | None = None
    fault_for: str | None = None


def parse_spec(data: bytes, source: str, overrides: Overrides | None = None) -> Spec:
    overrides = overrides or Overrides()
    text = yaml_text(data, source)
    if "=" in text and not any(map(_YAML_KEY.match, text.splitlines())):
        raise InputError(
            f"{source}: this looks like a job file, not a spec; turn it into one with "
            '`iofleet convert`, POST /api/v1/workloads or "Load a job file"'
        )
    root = read_yaml(text, source)
    if not isinstance(root.value, dict):
        raise root.error('not a spec; it needs "tests:", a list of loads such as "- rw: randread"')
    check_commas(text, source)
    if "actions" in root.value:
        raise root.value["actions"].error(NO_COMMANDS)
    own = root.mapping((*_SPEC_KEYS, "tests", *_SHARED_KEYS))
    entries = _preset(own["preset"]) | own if "preset" in own else own
    if not ("tests" in entries and entries["tests"].items()):
        raise root.error('the spec has no tests; add "tests:" with a load such as "- rw: randread"')
    entries |= {
        k: Node(v, f"--{k}", 1, k)
        for k in ("name", "baseline")
        if (v := vars(overrides)[k]) is not None
    }
    if "baseline" in entries:
        entries = {"repeats": from_flag("repeats", _REPEATS_FOR_BASELINE)} | entries
    flags = {k: from_flag(k, v) for k, v in vars(overrides).items() if k in TIMING_KEYS and v}
    # Beside a preset, the spec's own timing outranks the tests' as flags do.
    forced = (own if "preset" in own and "tests" not in own else {}) | flags
    fault_flags = FaultFlags(overrides.fault, overrides.fault_host, overrides.fault_for)
    tests: dict[str, Test] = {}
    for node in entries["tests"].items():
        test = _test(node, entries, forced, fault_flags, tests)
        tests[test.name] = test
    fault_flags.check(list(tests.values()))
    spec = Spec(
        name=fields.optional(entries, "name", fields.parse_name, PurePath(source).stem[:200]),
        tests=list(tests.values()),
        workers=fields.selector(entries),
        targets=fields.target_patterns(entries),
        allow_writes=fields.optional(entries, "allow_writes", parse_flag, False)
        or overrides.allow_writes,
        allow_faults=fields.optional(entries, "allow_faults", parse_flag, False)
        or overrides.allow_faults,
        precondition=fields.optional(entries, "precondition", _parse_precondition, "none"),
        fit=fields.optional(entries, "fit", parse_flag, False),
        system=parse_system(entries),
        retries=fields.optional(entries, "retries", within(parse_count, 0, 10), 0),
        tags=checked_tags(
            (parse_tags(entries["tags"]) if "tags" in entries else {})
            | tags_from_flags(overrides.tag)
        ),
        baseline=fields.optional(entries, "baseline", fields.parse_name, None),
        tolerances=(parse_tolerances(entries["tolerance"]) if "tolerance" in entries else {})
        | tolerances_from_flags(overrides.tolerance),
        wait_for_clean_s=fields.optional(
            entries, "wait_for_clean", fields.seconds_from(0), WAIT_FOR_CLEAN_S
        ),
    )
    if overrides.host is None:
        return spec
    given = overrides.host.split(",")
    if not (hosts := [host for host in given if host in spec.workers.get("host", given)]):
        raise entries["workers"].error(f"the selector leaves out {overrides.host}; change its host")
    return replace(spec, workers=spec.workers | {"host": hosts})


def _preset(node: Node) -> dict[str, Node]:
    name = node.text()
    if name not in presets.names():
        raise node.error(f'there is no preset "{name[:80]}"; {suggestion(name, presets.names())}')
    return read_document(presets.source(name), name).mapping()


def _parse_precondition(text: str) -> Precondition:
    name = text.strip().lower()
    if name not in get_args(Precondition):
        raise ValueError(f"is not known; {suggestion(name, get_args(Precondition))}")
    return cast(Precondition, name)


def _test(
    node: Node,
    spec: Mapping[str, Node],
    forced: Mapping[str, Node],
    fault_flags: FaultFlags,
    earlier: Mapping[str, Test],
) -> Test:
    for key, child in node.mapping().items():
        if key in _REPLACED:
            raise child.error(f'"{key}" can\'t be set in a spec; {_REPLACED[key]}')
    mixed = "groups" in node.mapping()
    known = (*_TEST_KEYS, *_SEARCH_KEYS, *LOAD_KEYS, *_SHARED_KEYS)
    entries = node.mapping(known, required=[] if mixed else ["rw"])
    if "share_workers" in entries and not mixed:
        raise entries["share_workers"].error("share_workers has no effect without groups; add them")
    timing = parse_timing([spec, entries, forced])
    mix = parse_mix(entries, timing.duration_s) if mixed else Mix([], *parse_load(entries))
    unnamed = pattern_of(mix.options.get("rw", "test"))
    unnamed = f"{unnamed}-{len(earlier) + 1}" if unnamed in earlier else unnamed
    name = fields.optional(entries, "name", fields.parse_name, unnamed)
    if name in earlier:
        raise entries.get("name", node).error(f'two tests are named "{name}"; rename one')
    axis = entries["axis"].text() if "axis" in entries else None
    test = Test(
        name=name,
        options=mix.options,
        sweeps=mix.sweeps,
        **vars(timing),
        expect=_expectations({**spec, **entries}) + mix.expect,
        optional=fields.optional(entries, "optional", parse_flag, False),
        axis=axis,
        groups=mix.groups,
        verify=fields.optional({**spec, **entries}, "verify", parse_flag, False),
        waive=parse_waivers(spec, "waive") | parse_waivers(entries, "waive"),
        waive_failures=parse_waivers(spec, "waive_failures")
        | parse_waivers(entries, "waive_failures"),
        conditions=_conditions({**spec, **entries}),
        names_engine=_names_engine(node),
    )
    test = with_actions(test, {**spec, **entries}, fault_flags)
    if axis is not None and axis not in test.sweeps:
        raise entries["axis"].error(f'axis "{axis[:80]}" is not swept; name an option with a list')
    fixed_data = test.values("buffer_compress_percentage") + test.values("dedupe_percentage")
    if test.verify and fixed_data:
        raise node.error("checksums would undo the data's compress or dedupe percentage; keep one")
    if test.verify and any(test.values("zero_buffers")):
        raise node.error("checksums would replace the zeros of zero_buffers; keep one")
    if test.verify and "trim" in test.directions():
        raise node.error("trims would erase the checksums; set verify: false on this test")
    if test.verify and test.faults and any(skipped_bytes({"rw": rw}) for rw in test.values("rw")):
        raise node.error("a sequential stride can't have both verify and faults; leave one out")
    test = replace(test, search=_search(entries, test))
    for bound in [*test.expect, *(test.search.limits if test.search else [])]:
        _check_figure(bound, test, node)
    return test


def _check_figure(bound: Bound, test: Test, node: Node) -> None:
    ways = test.directions(bound.group)
    if bound.direction == "flush" and "flush" not in ways:
        why = "this load has no flushes; give it writes, and fsync or fdatasync"
    elif bound.direction == "trim" and "trim" not in ways:
        why = "this load has no trims; change rw"
    elif ways == {"trim"} and bound.direction == "total" and bound.metric not in _OF_ANY_LOAD:
        why = f"trims are no part of the total; write trim.{bound.text}"
    else:
        return
    raise node.error(f'"{bound.text[:80]}" can\'t be judged: {why}')


def _expectations(entries: Mapping[str, Node]) -> list[Bound]:
    faults = "faults" in entries and bool(entries["faults"].items())
    return parse_expectations(entries["expect"], faults=faults) if "expect" in entries else []


def _conditions(entries: Mapping[str, Node]) -> list[str]:
    nodes = entries["conditions"].items() if "conditions" in entries else []
    return list(dict.fromkeys(node.parse(_parse_condition) for node in nodes))


def _parse_condition(text: str) -> str:
    name = text.strip().lower()
    if name not in CONDITIONS:
        raise ValueError(f"is not known; {suggestion(name, CONDITIONS)}")
    return name


def _names_engine(node: Node) -> bool:
    """On a test, or on any of its groups."""
    if isinstance(node.value, dict):
        return "ioengine" in node.value or any(map(_names_engine, node.value.values()))
    return isinstance(node.value, list) and any(map(_names_engine, node.value))


def _search(entries: Mapping[str, Node], test: Test) -> Search | None:
    if "latency_limit" not in entries:
        for key in set(_SEARCH_KEYS) & set(entries):
            raise entries[key].error(f"{key} has no effect without latency_limit; remove it")
        return None
    patterns = set(map(pattern_of, test.values("rw")))
    synchronous = not patterns.isdisjoint(TRIM_PATTERNS) or any(
        is_synchronous(e, all(test.values("direct"))) for e in test.values("ioengine")
    )
    for key in (*_SEARCHED, *(["numjobs"] if synchronous else []), "groups", "axis"):
        if key in entries:
            raise entries[key].error(
                f"{key} can't stand beside latency_limit, which chooses the load by itself; "
                "remove it (max_depth bounds the search)"
            )
    limits = parse_latency_limits(entries["latency_limit"])
    for limit in limits:
        lacking = {"read": WRITE_PATTERNS, "write": READ_PATTERNS}.get(limit.direction, ())
        if set(lacking) & patterns:
            raise entries["latency_limit"].error(
                f"this load has no {limit.direction}s to limit; leave out the direction"
            )
    usual_s = min(test.duration_s, max(5.0, test.duration_s / 4))
    probe_s = fields.optional(entries, "probe_duration", fields.seconds_from(1), usual_s)
    return Search(
        limits,
        min(probe_s, test.duration_s),
        fields.optional(entries, "max_depth", within(parse_count, 1, 65536), 1024),
    )
