"""The pace that a job's options ask for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from iofleet.analysis.demand import Demand
from iofleet_agent.contract.messages import Job
from iofleet_agent.contract.options import (
    Value,
    block_shares,
    direction_iops,
    direction_shares,
    flush_option,
    mean_block_bytes,
)


def asked_iops(options: Mapping[str, Value]) -> float | None:
    """The I/Os per second of one job on a disk that keeps up, or None without a rate limit.

    A mix with a limit on one side has none: whenever that side waits, the other fills the queue.
    """
    rates = direction_iops(options)
    return sum(rates.values()) if len(rates) == len(direction_shares(options)) else None


def gap_variation(options: Mapping[str, Value]) -> float:
    """The standard deviation of the gaps between a rate-limited job's I/Os, over their mean.

    On a disk that keeps up, a count of N I/Os strays from the asked rate by this times the root
    of N. A linear rate is kept in bytes, so with `bssplit` each gap is as long as its block is
    large: the bytes keep exactly to `asked_iops` times `mean_block_bytes`, and the count strays.
    """
    if options.get("rate_process") == "poisson":
        return 1.0
    return max(_size_variation(options, way) for way in direction_shares(options))


def _size_variation(options: Mapping[str, Value], direction: str) -> float:
    mean, sizes = mean_block_bytes(options, direction), block_shares(options, direction)
    return math.sqrt(sum(share * (size - mean) ** 2 for size, share in sizes)) / mean


def demand_of(sections: Sequence[Job]) -> Demand:
    """Of one assignment. Its jobs differ only in their number, depth, rate, size and CPUs."""
    options = sections[0].options
    counts = [(int(each.options.get("numjobs", 1)), each.options) for each in sections]
    jobs = sum(count for count, _ in counts)
    depth = sum(count * int(own.get("iodepth", 1)) for count, own in counts) / jobs
    iops = sum(count * (asked_iops(own) or 0) for count, own in counts) or None
    variation = gap_variation(options) if iops else 0.0
    least_depth = min(depth, int(options.get("iodepth_low", depth)))
    if iops or options.get("thinktime"):
        # At one steady rate, a read and a write fall due together.
        rates = direction_iops(options).values()
        least_depth = min(depth, len(rates) if len(set(rates)) == 1 and not variation else 1)
    flushes = flush_option(options) is not None
    reads = direction_shares(options).get("read", 0.0)
    if iops:
        reads = direction_iops(options).get("read", 0.0) / sum(direction_iops(options).values())
    return Demand(jobs, depth, least_depth, iops, variation, flushes, reads)
