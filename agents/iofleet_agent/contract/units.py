"""Numbers as people type them. Each parser raises a ValueError that follows the quoted value."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fractions import Fraction

_QUANTITY = re.compile(r"([0-9]{1,20}(?:_[0-9]{3})*(?:\.[0-9]{1,12})?|\.[0-9]{1,12})\s*(\S*)")
_SIZES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix in ("", "b", "i", "ib")
}
_COUNTS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_NANOSECONDS = {
    name: ns
    for ns, names in {
        1: "ns nsec",
        10**3: "us usec \u00b5s \u03bcs",
        10**6: "ms msec",
        10**9: "s sec secs second seconds",
        60 * 10**9: "m min mins minute minutes",
        3600 * 10**9: "h hr hour hours",
    }.items()
    for name in names.split()
}
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def _scaled(text: str, units: Mapping[str, int], complaint: str) -> Fraction:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if match is None or match[2] not in units:
        raise ValueError(complaint)
    return Fraction(match[1].replace("_", "")) * units[match[2]]


def _whole(value: Fraction, complaint: str) -> int:
    if value.denominator != 1:
        raise ValueError(complaint)
    return int(value)


def parse_size(text: str) -> int:
    """Bytes. `4k`, `4K`, `4KB` and `4KiB` are all 4,096, though fio takes the last for 4,000."""
    size = _scaled(text, _SIZES, "is not a size; write 4k or 4096")
    return _whole(size, "is not a whole number of bytes; write 4k or 4096")


def parse_count(text: str) -> int:
    """A whole number. `1k` is 1,000 and `1M` is 10^6."""
    complaint = "is not a whole number; write 16, 5k or 1M"
    return _whole(_scaled(text, _COUNTS, complaint), complaint)


def parse_number(text: str) -> float:
    return float(_scaled(text, _COUNTS, "is not a number; write 2.5, 5k or 1M"))


def parse_seconds(text: str) -> float:
    """A duration. A bare number is seconds, as in fio."""
    units = _NANOSECONDS | {"": 10**9}
    return float(_scaled(text, units, "is not a duration; write 30s, 5m or 1h") / 10**9)


def parse_microseconds(text: str) -> float:
    """A latency. It needs its unit: people mean ms by a bare number as often as µs."""
    return float(_scaled(text, _NANOSECONDS, "is not a latency; write 500us or 2ms") / 1000)


def parse_flag(text: str) -> bool:
    flag = _FLAGS.get(text.strip().lower())
    if flag is None:
        raise ValueError("is neither true nor false; write one of those")
    return flag


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.4g} {unit}"
