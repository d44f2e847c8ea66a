"""The bytes of a target that each job goes over.

fio's zone strides are not offered, because it walks them to the end of the device whatever `size`
says.
"""

from __future__ import annotations

from collections.abc import Mapping

from iofleet.errors import RefusedError
from iofleet.planning.placement import BeyondFleetError
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.contract.options import (
    RANGE_OPTIONS,
    Value,
    block_sizes,
    by_direction,
    skipped_bytes,
    trims,
)
from iofleet_agent.contract.units import format_size


def in_bytes(options: Mapping[str, Value], offered: int, where: str) -> dict[str, Value]:
    """`size`, and `offset` and `offset_increment` where needed, all within the offered bytes."""
    jobs, block = int(options["numjobs"]), max(block_sizes(options))
    given = {
        name: _bytes(options[name], offered, block) for name in RANGE_OPTIONS if name in options
    }
    last_start = given.get("offset", 0) + given.get("offset_increment", 0) * (jobs - 1)
    span = given.get("size", offered - last_start)
    if _is_share(options.get("size")):
        # As in fio, a percentage stops at the target's end.
        span = min(span, offered - last_start)
    if last_start + max(span, block) > offered:
        fix = (
            "offset, offset_increment or numjobs" if "offset_increment" in given else "offset or bs"
        )
        raise RefusedError(
            f"{where}: the load reaches {format_size(last_start + max(span, block))}, but the "
            f"target has {format_size(offered)}; lower size, {fix}"
        )
    # Sequential jobs on the same blocks would serve one another from any cache on the way.
    apart = not str(options["rw"]).startswith("rand") and "offset_increment" not in given
    regions = jobs if apart else 1
    given["size"] = span // regions // block * block
    if not given["size"]:
        raise RefusedError(
            f"{where}: {format_size(span)} is too small for {regions} job(s) with blocks of "
            f"{format_size(block)}; lower bs or numjobs"
        )
    if regions > 1:
        given["offset_increment"] = given["size"]
    return dict(given)


def _is_share(value: Value | None) -> bool:
    return str(value).endswith("%")


def _bytes(value: Value, offered: int, block: int) -> int:
    """A percentage is rounded down to whole blocks, so that 25% and 25% meet and never overlap."""
    if not _is_share(value):
        return int(value)
    return offered * int(str(value)[:-1]) // 100 // block * block


def check_alignment(options: Mapping[str, Value], target: TargetFacts, where: str) -> None:
    if not (options["direct"] or trims(options)):
        return
    what = "direct I/O" if options["direct"] else "a trim"
    sector = target.sector_bytes or 512
    sizes = [("bs", size) for size in sorted(block_sizes(options))]
    sizes += [
        (name, int(size))
        for name in ("offset", "offset_increment", "blockalign")
        if not _is_share(options.get(name))
        for size in by_direction(options.get(name, "")).values()
    ]
    for name, size in [*sizes, ("rw", skipped_bytes(options))]:
        if size % sector:
            raise BeyondFleetError(
                f"{where}: {what} needs whole sectors of {sector} bytes, and "
                f"{'the stride' if name == 'rw' else name} is {size}; use a multiple of {sector}",
                name,
            )
