"""The two forms in which a host's samples are stored: a row for each, and a block for a minute's.

Beside its samples, a block has their sum, so that judging a long step reads no single second.
"""

from __future__ import annotations

import math
import struct
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from iofleet.analysis import host_counters
from iofleet.analysis.host_counters import FIGURES, Counters
from iofleet_agent.contract.back_ends import BackEndState

BLOCK_SAMPLES = 60
ROW_COLUMNS = ("recording_id", "start_at", "end_at", "body", "back_end", *FIGURES)
# Each body is padded to the longest, so a block must not be much longer than its bodies.
_LONGEST_BODY_BYTES = 256 * 1024
_WIDTH = struct.Struct("<I")
_READINGS = TypeAdapter(list[BackEndState])


class Row(NamedTuple):
    sequence: int
    end_at: float
    # As ROW_COLUMNS.
    values: tuple[Any, ...]


def row_of(recording: int, body: bytes, readings: bytes) -> Row:
    """Of an untrusted sample. Raises ValueError."""
    if len(body) > _LONGEST_BODY_BYTES:
        raise ValueError(f"it is longer than {_LONGEST_BODY_BYTES:,} bytes")
    sequence, start_at, end_at, figures = host_counters.checked_figures(body)
    states = _checked_readings(readings) if readings else None
    return Row(sequence, end_at, (recording, start_at, end_at, body, states, *figures))


def _checked_readings(text: bytes) -> str | None:
    try:
        readings = _READINGS.validate_json(text)
    except ValueError:
        raise ValueError("its readings of the back end can't be read") from None
    for each in readings:
        times = [each.at, each.lag_s, each.complete_until_at or 0]
        times += [at for scrub in each.scrubs for at in (scrub.start_at, scrub.end_at)]
        if not all(map(math.isfinite, [*times, *each.figures.values()])):
            raise ValueError("a number in a reading of the back end is not finite")
    return _READINGS.dump_json(readings).decode() if readings else None


def readings_of(text: str | None) -> list[BackEndState]:
    return _READINGS.validate_json(text) if text else []


def block_of(bodies: Sequence[bytes], readings: Sequence[str | None]) -> dict[str, Any]:
    """The columns of a block that are not arrays of its rows' own."""
    samples = [*map(host_counters.counters_of, bodies)]
    total, *rest = host_counters.condensed(samples)
    whole = total.summed and not rest
    ends_at = [
        sample.end_at
        for sample, text in zip(samples, readings, strict=True)
        for _ in readings_of(text)
    ]
    return {
        "start_at": samples[0].start_at,
        "end_at": samples[-1].end_at,
        "bodies": _deflated(bodies),
        "stretch": zlib.compress(host_counters.pack_sum(total), 1) if whole else None,
        "back_end": f"[{','.join(text[1:-1] for text in readings if text)}]" if ends_at else None,
        "back_end_ends_at": ends_at or None,
    }


def _deflated(bodies: Sequence[bytes]) -> bytes:
    """Turned, so that each byte of a body runs through the minute: most never change."""
    width = max(map(len, bodies))
    table = np.frombuffer(b"".join([body.ljust(width, b"\0") for body in bodies]), np.uint8)
    deflater = zlib.compressobj(1, strategy=zlib.Z_RLE)
    turned = table.reshape(-1, width).T.tobytes()
    return _WIDTH.pack(width) + deflater.compress(turned) + deflater.flush()


def bodies_of(deflated: bytes) -> list[bytes]:
    (width,) = _WIDTH.unpack_from(deflated)
    turned = np.frombuffer(zlib.decompress(deflated[_WIDTH.size :]), np.uint8)
    flat = turned.reshape(width, -1).T.tobytes()
    return [flat[at : at + width] for at in range(0, len(flat), width)]


def samples_of(row: dict[str, Any]) -> tuple[list[bytes], list[Counters]]:
    """Of a row that has a block's `bodies` or else one `body`, and the readings of either."""
    readings = readings_of(row["back_end"])
    bodies = bodies_of(row["bodies"]) if row["bodies"] else [row["body"]]
    samples = [*map(host_counters.counters_of, bodies)]
    if readings:
        ends_at = [sample.end_at for sample in samples]
        came_at = row["back_end_ends_at"] or [row["end_at"]] * len(readings)
        for at, reading in zip(came_at, readings, strict=True):
            sample = samples[bisect_left(ends_at, at)]
            sample.back_end = [*sample.back_end, reading]
    return bodies, samples


def sum_of(stretch: bytes, readings: str | None) -> Counters:
    return host_counters.unpack_sum(zlib.decompress(stretch), readings_of(readings))
