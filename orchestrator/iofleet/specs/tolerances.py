"""How much worse than its baseline a figure may be."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from iofleet.specs.bounds import FIGURE_ALIASES
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.errors import InputError, suggestion

# These decide always; any other figure does once it is given a tolerance.
DECIDING = ("iops", "mean")
# These are compared in seconds, and only for loads with faults.
FAULT_TIMES = ("longest_pause", "recovery", "healed")
_FAULT_FACTOR = 4
# The key of a tolerance that was given without a figure.
_ALL = "all"
_USUAL_PCT = 5.0
# How many times the usual tolerance a percentile has, from this one up.
_TAILS = ((99.99, 10), (99.9, 5), (99, 3), (90, 2))
_METRIC = re.compile(r"iops|bytes_per_s|mean|p[1-9][0-9]?(\.[0-9]{1,6})?")


def tolerance_of(metric: str, given: Mapping[str, float]) -> float:
    percentile = float(metric[1:]) if metric.startswith("p") else 0.0
    factor = next((factor for lowest, factor in _TAILS if percentile >= lowest), 1)
    factor = _FAULT_FACTOR if metric in FAULT_TIMES else factor
    return given.get(metric, given.get(_ALL, _USUAL_PCT) * factor)


def parse_tolerances(node: Node) -> dict[str, float]:
    """`5%`, or a mapping such as {all: 3%, p99: 20%}."""
    if not isinstance(node.value, dict):
        return {_ALL: node.parse(_parse_percent)}
    tolerances = {}
    for key, entry in node.mapping().items():
        try:
            tolerances[_parse_metric(key)] = entry.parse(_parse_percent)
        except ValueError as problem:
            raise entry.error(f'"{key[:80]}" {problem}') from None
    return tolerances


def tolerances_from_flags(texts: Sequence[str]) -> dict[str, float]:
    """Each is `5%` or `p99=20%`."""
    tolerances = {}
    for text in texts:
        key, named, value = text.rpartition("=")
        try:
            tolerances[_parse_metric(key) if named else _ALL] = _parse_percent(value)
        except ValueError as problem:
            raise InputError(f'--tolerance "{text[:80]}" {problem}', field="tolerance") from None
    return tolerances


def _parse_metric(text: str) -> str:
    name = FIGURE_ALIASES.get(text.strip().lower(), text.strip().lower())
    if name not in (_ALL, *FAULT_TIMES) and not _METRIC.fullmatch(name):
        known = ("iops", "bandwidth", "mean", "p50", "p95", "p99", "p99.9", *FAULT_TIMES)
        raise ValueError(f"names no figure; {suggestion(name, known)}")
    return name


def _parse_percent(text: str) -> float:
    """The sign is required, since 0.05 could be meant either way."""
    match = re.fullmatch(r"\s*([0-9]{1,4}(?:\.[0-9]{1,6})?)\s*%\s*", text)
    if match is None:
        raise ValueError("is not a percentage; write it like 5%")
    return float(match[1])
