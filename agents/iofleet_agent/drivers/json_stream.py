"""The output of `fio --output-format=json+`: JSON documents, with plain text between them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns
from iofleet_agent.drivers.base import Event, JobStats, Snapshot, Text, Totals

MAX_DOCUMENT_BYTES = 64 * 1024 * 1024
# fio indents everything but a document's own braces.
_OPEN, _CLOSE = b'{\n  "', b"\n}\n"
_BUCKETS = {str(midpoint_ns(bucket)): bucket for bucket in range(BUCKETS)}


class JsonStream:
    def __init__(self) -> None:
        self._unread = b""

    def feed(self, data: bytes) -> list[Event]:
        """The events that `data` completes. Raises ValueError if it is not what fio prints."""
        events: list[Event] = []
        rest = self._unread + data
        while True:
            start = rest.find(_OPEN)
            if start < 0:
                # Holds back what may turn out to be the opening.
                start = len(rest) - next(
                    length for length in range(len(_OPEN), -1, -1) if rest.endswith(_OPEN[:length])
                )
            if start:
                events.append(Text(rest[:start].decode(errors="replace")))
            document, closed, following = rest[start:].partition(_CLOSE)
            if not closed:
                break
            events.append(_snapshot(document + closed))
            rest = following
        if len(document) > MAX_DOCUMENT_BYTES:
            raise ValueError("a report has no end")
        self._unread = document
        return events


def _snapshot(document: bytes) -> Snapshot:
    try:
        report = json.loads(document.decode(errors="replace"), strict=False)
        return Snapshot([job_stats(job) for job in report["jobs"]])
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError) as problem:
        raise ValueError(f"a report lacks or misstates {problem}") from None


def job_stats(job: Mapping[str, Any]) -> JobStats:
    return JobStats(
        name=job["jobname"],
        description=job.get("desc", ""),
        error=_count(job["error"]),
        runtime_ms=max(_count(job[way]["runtime"]) for way in ("read", "write", "trim")),
        thread_ms=_count(job["job_runtime"]),
        # The percentages are of the sum of the jobs' runtimes.
        cpu_ms=round((job["usr_cpu"] + job["sys_cpu"]) * job["job_runtime"] / 100),
        read=_totals(job["read"]),
        write=_totals(job["write"]),
        errors=_count(job.get("total_err", 0)),
        trim=_totals(job["trim"]),
        flush=_timed(job["sync"]["lat_ns"]),
    )


def _count(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise ValueError(f"a report has {value!r:.40} for a count")
    return value


def _totals(direction: Mapping[str, Any]) -> Totals:
    return replace(
        _timed(direction["lat_ns"]),
        issued=_count(direction["total_ios"]),
        short=_count(direction["short_ios"]),
        bytes=_count(direction["io_bytes"]),
    )


def _timed(latency: Mapping[str, Any]) -> Totals:
    if not (ios := _count(latency["N"])):
        return Totals()
    counts = [0] * BUCKETS
    for midpoint, count in latency["bins"].items():
        counts[_BUCKETS[midpoint]] = _count(count)
    return Totals(ios, latency_sum_ns=round(latency["mean"] * ios), histogram=counts)
