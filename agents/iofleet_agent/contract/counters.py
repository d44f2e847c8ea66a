"""A host's samples as they travel and are stored. Packed samples, joined end to end, are a block.

    sample    FRAME, body, and the back end's readings as JSON (or nothing)
    body      HEAD, layout, counts, a byte for each CPU's busy share, one for its stolen, ticks
    layout    JSON: the names of drives, NICs and processes, and how many of either share follow
    counts    the fields of each DriveFlow, then of each NicFlow, then of each ProcessUse
    ticks     the fields of each DriveTick

Counts and ticks are doubles. All is little-endian.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow, ProcessUse

# The recording, and the lengths of the body and of the readings.
FRAME = struct.Struct("<qII")
# Sequence, start, end, available memory (-1 if unknown), the layout's length, the number of ticks.
HEAD = struct.Struct("<IddqHH")
TICK_BYTES = 24


def pack(sample: HostSample) -> bytes:
    """Raises ValueError if a number doesn't fit."""
    flows: tuple[Mapping[str, object], ...] = sample.drives, sample.nics, sample.processes
    layout = _layout(*[(*named,) for named in flows], len(sample.busy_pct), len(sample.steal_pct))
    counts = [n for named in flows for flow in named.values() for n in vars(flow).values()]
    ticks = [n for tick in sample.ticks for n in (tick.end_at, tick.read_bytes, tick.write_bytes)]
    memory = -1 if sample.available_memory_bytes is None else sample.available_memory_bytes
    readings = json.dumps(sample.back_end, default=vars).encode() if sample.back_end else b""
    try:
        times = sample.start_at, sample.end_at
        body = b"".join(
            (
                HEAD.pack(sample.sequence, *times, memory, len(layout), len(sample.ticks)),
                layout,
                struct.pack(f"<{len(counts)}d", *counts),
                bytes([*sample.busy_pct, *sample.steal_pct]),
                struct.pack(f"<{len(ticks)}d", *ticks),
            )
        )
        return FRAME.pack(sample.recording, len(body), len(readings)) + body + readings
    except (struct.error, OverflowError) as problem:
        raise ValueError(str(problem)) from None


def pack_json(fields: Mapping[str, Any]) -> bytes:
    """Of a HostSample as JSON, as archives and spools of format 2 have it. Raises ValueError."""
    try:
        return pack(
            HostSample(
                fields["recording"],
                fields["sequence"],
                fields["start_at"],
                fields["end_at"],
                {name: DriveFlow(**flow) for name, flow in fields["drives"].items()},
                [DriveTick(**tick) for tick in fields["ticks"]],
                {name: NicFlow(**flow) for name, flow in fields["nics"].items()},
                fields["busy_pct"],
                fields["steal_pct"],
                fields["available_memory_bytes"],
                {name: ProcessUse(**use) for name, use in fields["processes"].items()},
                fields.get("back_end", []),
            )
        )
    except (KeyError, TypeError, AttributeError) as problem:
        raise ValueError(f"a field is missing or of the wrong kind ({problem})") from None


def split(block: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each sample's recording, body and readings. Raises ValueError."""
    at = 0
    while at + FRAME.size <= len(block):
        recording, body_bytes, readings_bytes = FRAME.unpack_from(block, at)
        start = at + FRAME.size
        at = start + body_bytes + readings_bytes
        if at <= len(block):
            yield recording, block[start : start + body_bytes], block[start + body_bytes : at]
    if at != len(block):
        raise ValueError("the block is cut short")


@lru_cache(maxsize=16)
def _layout(*parts: object) -> bytes:
    return json.dumps(parts, separators=(",", ":")).encode()
