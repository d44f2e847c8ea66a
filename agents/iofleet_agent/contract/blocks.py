"""The samples of one report as bytes, which the orchestrator reads without a step for each.

A block is a u32 count of samples, a `ROW` for each, and then all their packed histograms end to
end, in the order of the rows and of `FLOWS`. Numbers are big-endian, as PostgreSQL sends its own.
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Mapping, Sequence
from typing import Any

FLOWS = ("read", "write", "trim", "flush")
MAX_SAMPLES = 4000
COUNT = struct.Struct(">I")
# The assignment, the sequence number and `ramping`. Then start, end, own length and CPU ms; I/Os,
# bytes and summed latency of reads and of writes; errors; the same three of trims and of flushes.
# Last the length of each flow's histogram.
ROW = struct.Struct(">qi?17d4H")

# A sample's row, and its histograms.
Packed = tuple[bytes, bytes]

_NO_FLOW: dict[str, Any] = {"ios": 0, "bytes": 0, "latency_sum_ns": 0, "histogram": ""}


def pack(sample: Mapping[str, Any]) -> Packed:
    """Of a Sample as JSON. Raises ValueError if it is none."""
    try:
        flows = [sample.get(name) or _NO_FLOW for name in FLOWS]
        counts = [flow[name] for flow in flows for name in ("ios", "bytes", "latency_sum_ns")]
        histograms = [base64.b64decode(flow["histogram"]) for flow in flows]
        row = ROW.pack(
            sample["assignment"],
            sample["sequence"],
            sample.get("ramping", False),
            *(sample[name] for name in ("start_at", "end_at", "own_s", "cpu_ms")),
            *counts[:6],
            sample.get("errors", 0),
            *counts[6:],
            *map(len, histograms),
        )
    except (KeyError, TypeError, ValueError, OverflowError, struct.error) as problem:
        raise ValueError(f"a sample is damaged ({problem!r})") from None
    return row, b"".join(histograms)


def text(samples: Sequence[Packed]) -> str:
    """The block as a Report holds it."""
    if not samples:
        return ""
    rows, histograms = zip(*samples)
    return base64.b64encode(b"".join([COUNT.pack(len(rows)), *rows, *histograms])).decode()
