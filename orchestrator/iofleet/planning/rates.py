"""The pace that a job's options ask for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from iofleet.analysis.stalls import Demand
from iofleet_agent.contract.messages import Job
from iofleet_agent.contract.options import (
    MIXED_PATTERNS,
    WRITE_PATTERNS,
    Value,
    block_shares,
    direction_iops,
    mean_block_bytes,
    writes,
)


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


def demand_of(sections: Sequence[Job]) -> Demand:
    """Of one worker. Its jobs differ only in their number, depth, rate, size and CPUs."""
    options = sections[0].options
    counts = [(int(each.options.get("numjobs", 1)), each.options) for each in sections]
    jobs = sum(count for count, _ in counts)
    depth = sum(count * int(own.get("iodepth", 1)) for count, own in counts) / jobs
    iops = sum(count * (asked_iops(own) or 0) for count, own in counts) or None
    variation = gap_variation(options) if iops else 0.0
    least_depth = min(depth, int(options.get("iodepth_low", depth)))
    if iops or options.get("thinktime"):
        # At one steady rate, a read and a write fall due together.
        rates = direction_iops(options)
        least_depth = min(depth, len(rates) if len(set(rates)) == 1 and not variation else 1)
    flushes = writes(options) and any(options.get(name) for name in ("fsync", "fdatasync"))
    reads = 0.0 if options["rw"] in WRITE_PATTERNS else 1.0
    if options["rw"] in MIXED_PATTERNS:
        reads = int(options.get("rwmixread", 50)) / 100
    return Demand(jobs, depth, least_depth, iops, variation, flushes, reads)
