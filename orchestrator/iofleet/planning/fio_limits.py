"""Refuses a job that its worker's fio would run as another load than the one asked for."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from iofleet.errors import RefusedError
from iofleet.model.members import Member, listing
from iofleet.model.spec import Spec
from iofleet.planning.placement import BeyondFleetError, Lane
from iofleet_agent.contract.options import (
    ENGINE_OPTIONS,
    Value,
    block_shares,
    block_sizes,
    direction_iops,
    direction_shares,
    directions,
    flush_option,
    mean_block_bytes,
    pattern_of,
    skipped_bytes,
    trims,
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
    for way, iops in direction_iops(options).items():
        largest = max(size for size, share in block_shares(options, way) if share)
        gap_s = (1 if poisson else largest / mean_block_bytes(options, way)) / iops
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


def _release(member: Member) -> tuple[int, ...]:
    """Empty if it is not known."""
    return tuple(map(int, re.findall(r"[0-9]{1,9}", member.facts.fio_version or "")[:2]))


def for_timed_flushes(options: Mapping[str, Value], member: Member) -> dict[str, Value]:
    """The changes to a job with which fio gives its flushes their true times, or none at all.

    Before 3.41, libaio starts a flush's clock when it is over, or with an earlier write. At a
    depth of 1, psync sends the storage the same requests.
    """
    if not flush_option(options) or options["ioengine"] != "libaio":
        return {}
    if options["iodepth"] == 1 and options.keys().isdisjoint(ENGINE_OPTIONS):
        return {"ioengine": "psync"}
    return {"disable_clat": True} if _release(member) < (3, 41) else {}


def notes_on_flushes(spec: Spec) -> list[str]:
    """A step's options still name libaio, so the change of engine has to be told."""
    changed = [
        f'"{test.name}"'
        for test in spec.tests
        if "flush" in test.directions()
        and "libaio" in test.values("ioengine")
        and (test.search or test.values("concurrency") or 1 in test.values("iodepth"))
        and not any(map(test.values, ENGINE_OPTIONS))
    ]
    note = (
        f"In {listing(changed)}, jobs that flush at a depth of 1 run with psync in place of "
        "libaio. It sends the same requests, and every fio times its flushes rightly."
    )
    return [note] if changed else []


def check_trims(options: Mapping[str, Value], lane: Lane, member: Member) -> None:
    if not trims(options):
        return
    if pattern_of(options["rw"]) == "randtrimwrite" and () < _release(member) < (3, 33):
        raise RefusedError(
            f"{member.name}: fio {member.facts.fio_version} lacks randtrimwrite; use trimwrite, "
            "or fio 3.33"
        )
    for target in lane.targets if options["ioengine"] not in ("null", "rbd") else ():
        if target.kind in ("file", "missing"):
            why = "is a file, and fio trims only block devices and RBD images"
        elif target.kind == "block" and target.discards is False:
            why = "does not take trims (see lsblk --discard)"
        else:
            continue
        raise RefusedError(f"{member.name} {target.path} {why}; select other targets")


def check_atomic(options: Mapping[str, Value], member: Member) -> None:
    if options.get("atomic") and () < _release(member) < (3, 38):
        raise RefusedError(
            f"{member.name}: fio {member.facts.fio_version} takes atomic, but sends ordinary "
            "writes; use fio 3.38"
        )


def check_flushes(options: Mapping[str, Value], lane: Lane, member: Member) -> None:
    flush, version, release = flush_option(options), member.facts.fio_version, _release(member)
    if not (flush and release):
        return
    engine = options["ioengine"]
    # On a block device the two kinds of flush are the same.
    on_files = any(target.kind != "block" for target in lane.targets)
    if options.get("rate_process") == "poisson" and release < (3, 42):
        why = f"crashes on {flush} at a Poisson rate; use sync: true, a linear rate or fio 3.42"
    elif len(directions(options)) > 1 and release < (3, 38):
        other = "trims" if trims(options) else "reads"
        why = (
            f"repeats {flush} after {other}; use sync: true, a group that only writes, or fio 3.38"
        )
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
    if abs(skip := skipped_bytes(options)) + max(block_sizes(options)) > int(options["size"]):
        raise RefusedError(
            f"{where}: a stride of {format_size(abs(skip))} leaves no second block in "
            f"{format_size(int(options['size']))}; lower it, or give each job more"
        )
    for direction in direction_shares(options):
        _check_tail(options, direction, where)


def _check_tail(options: Mapping[str, Value], direction: str, where: str) -> None:
    """Where a block of a `bssplit` would pass the end of the range, fio takes a smaller one."""
    sizes = [size for size, share in block_shares(options, direction) if share]
    tail_bytes: float = max(sizes) - min(sizes)
    if not str(options["rw"]).startswith("rand"):
        # Each pass ends with half of that tail on average, all in small blocks.
        tail_bytes *= mean_block_bytes(options, direction) / min(sizes) / 2
    if tail_bytes > RATE_ERROR * int(options["size"]):
        least_mib = math.ceil(tail_bytes / RATE_ERROR / 2**20)
        raise RefusedError(
            f"{where}: in {format_size(int(options['size']))}, fio would use the small blocks of "
            f"bssplit too often; give each job at least {least_mib:,} MiB"
        )
