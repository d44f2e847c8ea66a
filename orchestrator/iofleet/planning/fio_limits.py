"""Refuses a job that its worker's fio would run as another load than the one asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from iofleet.errors import RefusedError
from iofleet.model.members import Member
from iofleet.planning.placement import BeyondFleetError, Lane
from iofleet_agent.contract.options import (
    Value,
    block_shares,
    direction_iops,
    direction_shares,
    mean_block_bytes,
    writes,
)
from iofleet_agent.contract.units import format_size

RATE_ERROR = 0.02
# Poisson gaps are whole microseconds, and half of one is RATE_ERROR of the gap at this rate.
_MOST_POISSON_IOPS = 40_000
# A job that sleeps holds up the snapshots, and would look like storage that has stalled.
_LONGEST_GAP_S = 2


def check_rate(options: Mapping[str, Value], option: str) -> None:
    """`option` is the one that set the rate in the spec."""
    poisson = options.get("rate_process") == "poisson"
    largest = max(size for size, share in block_shares(options) if share)
    for iops in direction_iops(options):
        gap_s = (1 if poisson else largest / mean_block_bytes(options)) / iops
        if gap_s > _LONGEST_GAP_S:
            why = f"leaves a job idle for {gap_s:,.1f} s after one block; raise it"
        elif poisson and iops > _MOST_POISSON_IOPS:
            why = (
                f"is {iops:,.0f} IOPS for one job, and fio keeps to a Poisson rate only up to "
                f"{_MOST_POISSON_IOPS:,}; share it among more jobs"
            )
        elif poisson and abs(round(iops) - iops) > RATE_ERROR * iops:
            why = f"is {iops:.2f} IOPS, and fio takes only whole Poisson rates; use rate_iops"
        else:
            continue
        raise BeyondFleetError(f"{option} {why}", option)


def check_flushes(options: Mapping[str, Value], lane: Lane, member: Member) -> None:
    flush = next((name for name in ("fdatasync", "fsync") if options.get(name)), None)
    version = member.facts.fio_version or ""
    release = tuple(map(int, re.findall(r"[0-9]{1,9}", version)[:2]))
    if not (flush and release and writes(options)):
        return
    engine = options["ioengine"]
    # On a block device the two kinds of flush are the same.
    on_files = any(target.kind != "block" for target in lane.targets)
    if options.get("rate_process") == "poisson" and release < (3, 42):
        why = f"crashes on {flush} at a Poisson rate; use sync: true, a linear rate or fio 3.42"
    elif len(direction_shares(options)) > 1 and release < (3, 38):
        why = f"repeats {flush} after reads; use sync: true, a group that only writes, or fio 3.38"
    elif engine in ("io_uring", "rbd") and lane.depth > 1 and release < (3, 38):
        other = "libaio" if engine == "io_uring" else "sync: true"
        why = f"fills the queue of {engine} with copies of one {flush}; use {other} or fio 3.38"
    elif (
        flush == "fdatasync"
        and on_files
        and (engine == "posixaio" or (engine == "libaio" and release >= (3, 41)))
    ):
        why = f"sends fsync in place of fdatasync with {engine}; use ioengine psync or io_uring"
    else:
        return
    raise RefusedError(f"{member.name}: fio {version} {why}")


def check_thinktime(options: Mapping[str, Value], lane: Lane) -> None:
    if options.get("thinktime") and lane.depth > int(options.get("thinktime_blocks", 1)):
        raise RefusedError(
            f"fio empties its queue before each thinktime, so a depth of {lane.depth:,} is never "
            f"reached; set thinktime_blocks to {lane.depth:,} or more, or use numjobs for the depth"
        )


def check_range(options: Mapping[str, Value], where: str) -> None:
    """Where a block of a `bssplit` would pass the end of the range, fio takes a smaller one."""
    sizes = [size for size, share in block_shares(options) if share]
    tail_bytes: float = max(sizes) - min(sizes)
    if not str(options["rw"]).startswith("rand"):
        # Each pass ends with half of that tail on average, all in small blocks.
        tail_bytes *= mean_block_bytes(options) / min(sizes) / 2
    if tail_bytes > RATE_ERROR * int(options["size"]):
        least_mib = math.ceil(tail_bytes / RATE_ERROR / 2**20)
        raise RefusedError(
            f"{where}: in {format_size(int(options['size']))}, fio would use the small blocks of "
            f"bssplit too often; give each job at least {least_mib:,} MiB"
        )
