"""The contents of fio's messages.

Only the statistics change between releases. layouts.json holds, for each protocol version, the size
of that payload and the offsets of the fields that we read, named as in fio's `struct thread_stat`.
Protocol 122 is that of the development branch after 3.43, whose builds go by that release's name.
"""

from __future__ import annotations

import functools
import json
import math
import pkgutil
import struct
import sys
from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from iofleet_agent.contract.histogram import BUCKETS
from iofleet_agent.drivers.base import Exit, JobStats, Text, Totals
from iofleet_agent.drivers.wire.frames import WireError

_COMMAND_LINE_CLIENT = 1
_SYSTEMS = dict(enumerate(["Linux", "AIX", "FreeBSD", "HP-UX", "macOS", "NetBSD", "OpenBSD"], 1))
_SYSTEMS |= {8: "Solaris", 9: "Windows", 10: "Android", 11: "DragonFly"}

_U32 = struct.Struct("<I")
_U64 = struct.Struct("<Q")
_PROBE_REPLY = struct.Struct("<65x32sBxxI8x")
_STOP = struct.Struct("<II")
_TEXT = struct.Struct("<4xI16x")
# Of a latency statistic: the number of samples and their mean.
_LATENCY = struct.Struct("<16xQd24x")
_HISTOGRAM_BYTES = BUCKETS * _U64.size
_PRIORITY_BYTES = _HISTOGRAM_BYTES + _LATENCY.size + _U64.size
_UNUSED = Totals()
# Histograms run [slat, clat, lat][read, write, trim].
_FIRST_TOTAL_HISTOGRAM = 2 * 3

PROBE_REQUEST = bytes(136)


@dataclass(frozen=True)
class ServerInfo:
    protocol: int
    # Such as "3.33".
    fio_version: str
    cpus: int
    # Such as "Linux".
    os: str


@dataclass(frozen=True)
class PayloadLayout:
    releases: list[str]
    size: int
    name: int
    verror: int
    error: int
    description: int
    lat_stat: int
    usr_time: int
    sys_time: int
    io_u_plat: int
    total_io_u: int
    short_io_u: int
    io_bytes: int
    runtime: int
    total_run_time: int
    total_err_count: int

    @property
    def sync_stat(self) -> int:
        """In every release, three clat and three slat statistics lie between the two."""
        return self.lat_stat - 7 * _LATENCY.size

    @property
    def io_u_sync_plat(self) -> int:
        """It follows the nine histograms of `io_u_plat`."""
        return self.io_u_plat + 9 * _HISTOGRAM_BYTES


@functools.cache
def layouts() -> dict[int, PayloadLayout]:
    table = json.loads(pkgutil.get_data(__package__, "layouts.json") or b"")
    return {int(version): PayloadLayout(**fields) for version, fields in table.items()}


def jobline(arguments: Sequence[str]) -> bytes:
    words = [word.encode() + b"\0" for word in ("fio", *arguments)]
    counted = b"".join(struct.pack("<H", len(word)) + word for word in words)
    return struct.pack("<HH", len(words), _COMMAND_LINE_CLIENT) + counted


def job(text: str) -> bytes:
    data = text.encode() + b"\0"
    return struct.pack("<II", len(data), _COMMAND_LINE_CLIENT) + data


def read_probe(protocol: int, payload: bytes) -> ServerInfo:
    _expect_size("a description of itself", payload, _PROBE_REPLY.size)
    release, system, cpus = _PROBE_REPLY.unpack(payload)
    version = _string(release).removeprefix("fio-")
    return ServerInfo(protocol, version, cpus, _SYSTEMS.get(system, "unknown"))


def read_stop(payload: bytes) -> Exit:
    _expect_size("an exit status", payload, _STOP.size)
    return Exit(*_STOP.unpack(payload))


def read_text(payload: bytes) -> Text:
    if len(payload) < _TEXT.size:
        raise WireError(f"sent a text message of only {len(payload)} bytes")
    (length,) = _TEXT.unpack_from(payload)
    return Text(_string(payload[_TEXT.size : _TEXT.size + length]))


def read_stats(layout: PayloadLayout, payload: bytes) -> JobStats:
    # Of what fio may append, our options bring only the figures by priority, which go unread.
    priorities = max(0, len(payload) - layout.size) // _PRIORITY_BYTES
    _expect_size("statistics", payload, layout.size + priorities * _PRIORITY_BYTES)
    return JobStats(
        name=_string(payload[layout.name : layout.name + 128]),
        description=_string(payload[layout.description : layout.description + 256]),
        error=_U32.unpack_from(payload, layout.error)[0],
        error_text=_string(payload[layout.verror : layout.verror + 128]),
        runtime_ms=max(_number(payload, layout.runtime, direction) for direction in range(3)),
        thread_ms=_number(payload, layout.total_run_time),
        cpu_ms=_number(payload, layout.usr_time) + _number(payload, layout.sys_time),
        read=_totals(layout, payload, 0),
        write=_totals(layout, payload, 1),
        errors=_number(payload, layout.total_err_count),
        trim=_totals(layout, payload, 2),
        flush=_timed(payload, layout.sync_stat, layout.io_u_sync_plat),
    )


def _totals(layout: PayloadLayout, payload: bytes, direction: int) -> Totals:
    return _timed(
        payload,
        layout.lat_stat + direction * _LATENCY.size,
        layout.io_u_plat + (_FIRST_TOTAL_HISTOGRAM + direction) * _HISTOGRAM_BYTES,
        _number(payload, layout.total_io_u, direction),
        _number(payload, layout.short_io_u, direction),
        _number(payload, layout.io_bytes, direction),
    )


def _timed(
    payload: bytes, statistic: int, buckets: int, issued: int = 0, short: int = 0, size: int = 0
) -> Totals:
    ios, mean_ns = _LATENCY.unpack_from(payload, statistic)
    if not ios:
        return Totals(0, issued, short, size) if issued or short or size else _UNUSED
    if not (mean_ns >= 0 and math.isfinite(mean_ns * ios)):
        raise WireError(f"sent a mean latency of {mean_ns} ns")
    histogram = array("Q", payload[buckets : buckets + _HISTOGRAM_BYTES])
    if sys.byteorder == "big":
        histogram.byteswap()
    return Totals(ios, issued, short, size, round(mean_ns * ios), histogram)


def _number(payload: bytes, offset: int, index: int = 0) -> int:
    return int(_U64.unpack_from(payload, offset + index * _U64.size)[0])


def _string(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


def _expect_size(what: str, payload: bytes, size: int) -> None:
    if len(payload) != size:
        raise WireError(f"sent {what} of {len(payload):,} bytes, where {size:,} were expected")
