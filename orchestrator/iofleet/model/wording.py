"""Figures and loads in words, with their units."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from iofleet.model.spec import ACTION_SWEEPS, CLUSTER_OPTIONS, FAULT_METRICS, plain
from iofleet_agent.contract.options import (
    DIRECTED_OPTIONS,
    FLUSH_OPTIONS,
    RANGE_OPTIONS,
    Value,
    by_direction,
)
from iofleet_agent.contract.units import format_size

NOTHING = "–"
DUE = "from when due"
_METRIC_NAMES = {
    "iops": "IOPS",
    "bytes_per_s": "bandwidth",
    "mean": "mean latency",
    "longest_pause": "longest pause",
    "healed": "time to heal",
    "errors": "I/O errors",
}


def _three_digits(value: float) -> str:
    return (
        f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"
    )


def iops(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def bandwidth(bytes_per_s: float | None) -> str:
    """In powers of ten, as drives and networks are rated."""
    if bytes_per_s is None:
        return NOTHING
    if bytes_per_s >= 999.5e6:
        return f"{_three_digits(bytes_per_s / 1e9)} GB/s"
    return f"{_three_digits(bytes_per_s / 1e6)} MB/s"


def latency(microseconds: float | None) -> str:
    if microseconds is None:
        return NOTHING
    if microseconds >= 999.5e3:
        return f"{_three_digits(microseconds / 1e6)} s"
    if microseconds >= 999.5:
        return f"{_three_digits(microseconds / 1e3)} ms"
    return f"{_three_digits(microseconds)} µs"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    if minutes:
        return f"{minutes} min {rest:02} s" if rest else f"{minutes} min"
    return f"{seconds:.1f} s" if seconds < 10 and round(seconds, 1) % 1 else f"{rest} s"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def some(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def metric_name(name: str, group: str | None, direction: str = "total") -> str:
    way = None if direction == "total" else direction
    return " ".join(filter(None, [group, way, _METRIC_NAMES.get(name, name)]))


def metric(name: str, value: float | None) -> str:
    """A figure that a bound is about."""
    if name == "longest_pause":
        return NOTHING if value is None else f"{value:.1f} s" if value >= 0.05 else "none seen"
    if value is not None and name in FAULT_METRICS:
        if name == "errors":
            return f"{value:,.1f}".removesuffix(".0")
        return f"{value:.0f}%" if name == "dip" else f"{value:,.1f}".removesuffix(".0") + " s"
    return {"iops": iops, "bytes_per_s": bandwidth}.get(name, latency)(value)


def option(name: str, value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if name in DIRECTED_OPTIONS and "," in str(value):
        parts = by_direction(value).items()
        return ",".join(f"{way}:{option(name, _number(part))}" for way, part in parts)
    pattern, _, stride = str(value).partition(":")
    if name == "rw" and stride and not pattern.startswith("rand"):
        return f"{pattern}:{option('size', _number(stride))}"
    if name in ("bs", "blockalign", "rate", *RANGE_OPTIONS) and isinstance(value, int) and value:
        for unit, power in (("G", 30), ("M", 20), ("k", 10)):
            if value % (1 << power) == 0:
                return f"{value >> power}{unit}"
    return str(value)


def _number(text: str) -> Value:
    return int(text) if re.fullmatch("-?[0-9]{1,20}", text) else text


def load(params: Mapping[str, Value], swept: Sequence[str] = ()) -> str:
    """A step's load in brief, such as "randrw 70/30 4k qd16"."""
    flushes = [name for name in params if plain(name) in FLUSH_OPTIONS and params[name]]
    if any("." in name for name in params):
        groups = {name.split(".")[0]: "" for name in params if "." in name}
        for name in (each for each in flushes if each not in swept and "." in each):
            groups[name.split(".")[0]] += f" ({plain(name)}={params[name]})"
        named = " + ".join(group + flushing for group, flushing in groups.items())
        return " ".join([named, *settings({name: params[name] for name in swept})])
    words = [option("rw", params["rw"])] if "rw" in params else []
    # A rate for one direction overrides the mix.
    overridden = any("," in str(params.get(name)) for name in ("rate", "rate_iops"))
    if "rwmixread" in params and ("rwmixread" in swept or not overridden):
        words.append(f"{params['rwmixread']}/{100 - int(params['rwmixread'])}")
    if "bs" in params:
        words.append(option("bs", params["bs"]))
    if "iodepth" in params:
        words.append(f"qd{params['iodepth']}")
    if params.get("numjobs", 1) != 1 or "numjobs" in swept:
        words.append(f"×{params['numjobs']}")
    shown = ("rw", "rwmixread", "bs", "iodepth", "numjobs")
    notable = (*swept, *flushes, "rate_iops", "rate", *CLUSTER_OPTIONS, *ACTION_SWEEPS)
    rest = {name: value for name, value in params.items() if name in notable and name not in shown}
    return " ".join(words + settings(rest))


def settings(params: Mapping[str, Value]) -> list[str]:
    return [f"{name}={option(plain(name), value)}" for name, value in params.items()]


def percent(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.1f}%"


def capacity(size_bytes: int | None) -> str:
    return NOTHING if size_bytes is None else format_size(size_bytes)


def step_numbers(numbers: Sequence[int]) -> str:
    """Such as "#2–5, 8"."""
    spans = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return "#" + ", ".join(f"{run[0]}–{run[-1]}" if run[1:] else str(run[0]) for run in spans)
