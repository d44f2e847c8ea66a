"""The pace that a job's options ask for."""

from __future__ import annotations

import math
from collections.abc import Mapping

from iofleet_agent.contract.options import Value, block_shares, direction_iops, mean_block_bytes


def asked_iops(options: Mapping[str, Value]) -> float | None:
    """The I/Os per second of one job on a disk that keeps up, or None without a rate limit."""
    return sum(direction_iops(options)) or None


def gap_variation(options: Mapping[str, Value]) -> float:
    """The standard deviation of the gaps between a rate-limited job's I/Os, over their mean.

    On a disk that keeps up, a count of N I/Os strays from the asked rate by this times the root
    of N. A linear rate is kept in bytes, so with `bssplit` each gap is as long as its block is
    large: the bytes keep exactly to `asked_iops` times `mean_block_bytes`, and the count strays.
    """
    if options.get("rate_process") == "poisson":
        return 1.0
    mean = mean_block_bytes(options)
    return (
        math.sqrt(sum(share * (size - mean) ** 2 for size, share in block_shares(options))) / mean
    )
