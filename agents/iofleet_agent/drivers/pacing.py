"""A job's rate, in the terms that every release of fio keeps to."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet_agent.contract.options import Value, direction_iops, mean_block_bytes

RATE_OPTIONS = ("rate", "rate_iops")
_US_PER_S = 10**6


def rate_lines(options: Mapping[str, Value]) -> list[str]:
    """In place of the job's own `rate` or `rate_iops`."""
    asked = direction_iops(options)
    if not asked:
        return []
    if options.get("rate_process") == "poisson":
        # These gaps go by count. fio would turn a rate in bytes into one by the smallest block.
        name, rates = "rate_iops", [_poisson_iops(iops) for iops in asked]
    elif "bssplit" in options or "rate" in options:
        # With mixed sizes, `rate_iops` is that many of the smallest block before 3.42, and has gaps
        # of whole microseconds from then on. Bytes mean the same to all.
        name, rates = "rate", [round(iops * mean_block_bytes(options)) for iops in asked]
    else:
        name, rates = "rate_iops", [round(iops) for iops in asked]
    return [f"{name}={','.join(map(str, rates))}"]


def _poisson_iops(asked: float) -> int:
    """fio rounds the mean gap down to whole microseconds, and then each gap that it draws.

    The second loses half a microsecond on average, so the next longer mean is the nearest.
    """
    mean_gap_us = int(_US_PER_S / asked) + 1
    return _US_PER_S // mean_gap_us if mean_gap_us < 1000 else max(1, round(asked))
