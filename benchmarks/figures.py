"""How a benchmark prints what it measured."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np


def show(name: str, value: str) -> None:
    print(f"{name:<44} {value}", flush=True)


def spread(values: Sequence[float], unit: str = "s") -> str:
    low, middle, high = np.percentile(values, [0, 50, 100])
    return f"median {middle:.3g} {unit} ({low:.3g} to {high:.3g}, n = {len(values)})"


def tail(seconds: Sequence[float]) -> str:
    p50, p99, most = 1000 * np.percentile(seconds, [50, 99, 100])
    return f"p50 {p50:,.0f} ms, p99 {p99:,.0f} ms, max {most:,.0f} ms (n = {len(seconds):,})"


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began
