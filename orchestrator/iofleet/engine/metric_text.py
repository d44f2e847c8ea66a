"""Prometheus's text format, for the families that have a series for each worker.

prometheus_client escapes each label of each line anew, which takes seconds for a large fleet.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


def labelled(**labels: str) -> str:
    return ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items())


class Family:
    """Labels are those of `labelled`, and values are finite Python floats."""

    def __init__(self, name: str, kind: Literal["gauge", "counter", "histogram"], about: str):
        self._name = name
        self.text = bytearray(f"# HELP {name} {about}\n# TYPE {name} {kind}\n".encode())

    def add(self, labels: str, value: float) -> None:
        self.text += f"{self._name}{{{labels}}} {value}\n".encode()

    def add_histogram(
        self, labels: str, bounds: Iterable[str], below: Sequence[float], total: float
    ) -> None:
        """`below` has the count up to each bound, and last that of all."""
        name, buckets = self._name, zip([*bounds, "+Inf"], below, strict=True)
        lines = [f'{name}_bucket{{{labels},le="{bound}"}} {count}\n' for bound, count in buckets]
        lines.append(f"{name}_count{{{labels}}} {below[-1]}\n{name}_sum{{{labels}}} {total}\n")
        self.text += "".join(lines).encode()
