"""Reads limits such as `p99: "<= 2ms"`."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import cast

from iofleet.model.spec import FAULT_METRICS, Bound, Comparison, Direction
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import suggestion
from iofleet_agent.contract.units import parse_microseconds, parse_number, parse_seconds, parse_size

_KEY = re.compile(r"(?:(read|write|trim|flush)[._])?(.*)", re.DOTALL)
_PERCENTILE = re.compile(r"p[0-9]{1,2}(\.[0-9]{1,6})?")
_LIMIT = re.compile(r"\s*(>=|<=|>|<|≥|≤)(.*)", re.DOTALL)
_NO_LATENCIES = ("iops", "bytes_per_s", "longest_pause", *FAULT_METRICS)
FIGURE_ALIASES = {"bandwidth": "bytes_per_s", "bw": "bytes_per_s"}


def _parse_bandwidth(text: str) -> float:
    """MB/s and GB/s are powers of ten, as in our tables. Anything else is read as a size."""
    decimal = re.fullmatch(r"(.*[kmg])b/s", text.strip().lower())
    return parse_number(decimal[1]) if decimal else parse_size(text.strip().removesuffix("/s"))


def _parse_dip(text: str) -> float:
    """The sign is required, since 0.5 could be meant either way."""
    match = re.fullmatch(r"\s*([0-9]{1,3}(?:\.[0-9]{1,6})?)\s*%\s*", text)
    if match is None or float(match[1]) > 100:
        raise ValueError("is not a percentage from 0 to 100; write it like 50%")
    return float(match[1])


_PARSERS: dict[str, Callable[[str], float]] = {
    "iops": parse_number,
    "bytes_per_s": _parse_bandwidth,
    "mean": parse_microseconds,
    "max": parse_microseconds,
    "longest_pause": parse_seconds,
    "recovery": parse_seconds,
    "healed": parse_seconds,
    "errors": parse_number,
    "dip": _parse_dip,
}


def parse_expectations(
    node: Node, group: str | None = None, *, faults: bool = False
) -> list[Bound]:
    """A figure may have a list of bounds, to hold it from both sides."""
    bounds = []
    for key, entry in node.mapping().items():
        bounds += [_bound(key, item, group) for item in entry.items() or [entry]]
        metric = bounds[-1].metric
        if metric not in FAULT_METRICS:
            continue
        if group or bounds[-1].direction != "total":
            raise entry.error(
                f"{metric} is a figure of the whole load; put it, without read. or write., "
                "in the test's own expect"
            )
        if not faults:
            raise entry.error(
                f"{metric} is a figure of a fault; give the test faults, or remove it"
            )
    return bounds


def parse_latency_limits(node: Node) -> list[Bound]:
    if not node.mapping():
        raise node.error("latency_limit is empty; write it like {p99: 1ms}")
    limits = []
    for key, entry in node.mapping().items():
        text = entry.text().strip().removeprefix("<=").removeprefix("≤").strip()
        bound = _bound(key, replace(entry, value=f"<= {text}"))
        if bound.metric in _NO_LATENCIES or not bound.limit:
            raise entry.error(f'{key} "{text[:80]}" is no latency limit; write mean or p99, as 1ms')
        limits.append(bound)
    return limits


def _bound(key: str, node: Node, group: str | None = None) -> Bound:
    way, name = cast(re.Match[str], _KEY.fullmatch(key.lower())).groups()
    metric = FIGURE_ALIASES.get(name, name)
    is_percentile = _PERCENTILE.fullmatch(metric) and float(metric[1:]) > 0
    parser = parse_microseconds if is_percentile else _PARSERS.get(metric)
    if parser is None:
        known = [*_PARSERS, "bandwidth", "p50", "p95", "p99", "p99.9", "p99.99"]
        raise node.error(f'unknown figure "{key[:80]}"; {suggestion(metric, known)}')
    if way in ("trim", "flush") and metric == "longest_pause":
        raise node.error(f"a pause is the whole load's; write longest_pause, or {way}.max")
    if (way, metric) == ("flush", "bytes_per_s"):
        raise node.error("a flush moves no bytes; bound flush.iops, or a latency such as flush.p99")
    text = node.text().strip()
    match = _LIMIT.fullmatch(text)
    if match is None:
        raise node.error(f'{key} "{text[:80]}" has no comparison; write ">= 5k" or "<= 2ms"')
    try:
        limit = parser(match[2])
    except ValueError as problem:
        raise node.error(f'{key} "{match[2].strip()[:80]}" {problem}') from None
    comparison = cast(Comparison, {"≥": ">=", "≤": "<="}.get(match[1], match[1]))
    return Bound(f"{key} {text}", cast(Direction, way or "total"), metric, comparison, limit, group)
