"""A host's packed samples, read only as far as they are asked about, and their sums."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from pydantic import NonNegativeInt, TypeAdapter

from iofleet.analysis.table import Numbers
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.counters import HEAD, TICK_BYTES
from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow, ProcessUse

# Columns of the view `reporting.host_counters`, in the order of `checked_figures`.
FIGURES = (
    "cpu_busy_pct",
    "busiest_cpu_pct",
    "cpu_steal_pct",
    "available_memory_bytes",
    "drive_read_iops",
    "drive_write_iops",
    "drive_read_bytes_per_s",
    "drive_write_bytes_per_s",
    "received_bytes_per_s",
    "sent_bytes_per_s",
)
# Times are doubles of about 2e9, so they are only so exact.
_SEAM_S = 1e-5
_LATEST_AT = 1e11
_LARGEST_SUM = 2.0**70
_DOUBLE = np.dtype("<f8")
_Names = tuple[str, ...]
_LAYOUT = TypeAdapter(tuple[_Names, _Names, _Names, NonNegativeInt, NonNegativeInt])
# Its start and end, and the length of its layout.
_SUM_HEAD = struct.Struct("<ddH")


@dataclass(frozen=True, slots=True)
class Layout:
    text: bytes
    drives: _Names
    nics: _Names
    processes: _Names
    # How many CPUs have a busy share, and how many a stolen one.
    busy: int
    steal: int
    # Where each kind begins among the counts.
    nics_from: int
    processes_from: int
    counts: struct.Struct


@lru_cache(maxsize=2048)
def _layout(text: bytes) -> Layout:
    drives, nics, processes, busy, steal = _LAYOUT.validate_python(json.loads(text))
    if any(len(set(names)) < len(names) for names in (drives, nics, processes)):
        raise ValueError("it names a device twice")
    nics_from = 4 * len(drives)
    processes_from = nics_from + 2 * len(nics)
    counts = struct.Struct(f"<{processes_from + 3 * len(processes)}d")
    return Layout(text, drives, nics, processes, busy, steal, nics_from, processes_from, counts)


@dataclass(slots=True)
class Counters:
    """One sample, or the sum of several: that has a tick for each, and means for its CPUs.

    As a HostSample it would take six times the memory.
    """

    start_at: float
    end_at: float
    layout: Layout
    packed_counts: bytes
    busy_pct: Sequence[float]
    steal_pct: Sequence[float]
    packed_ticks: bytes
    back_end: Sequence[BackEndState] = ()
    summed: bool = False

    @property
    def drives(self) -> dict[str, DriveFlow]:
        counts, names = self._counts(), self.layout.drives
        return {name: DriveFlow(*counts[4 * n : 4 * n + 4]) for n, name in enumerate(names)}

    @property
    def nics(self) -> dict[str, NicFlow]:
        counts, names = self._counts()[self.layout.nics_from :], self.layout.nics
        return {name: NicFlow(*counts[2 * n : 2 * n + 2]) for n, name in enumerate(names)}

    @property
    def processes(self) -> dict[str, ProcessUse]:
        if not (names := self.layout.processes):
            return {}
        counts = self._counts()[self.layout.processes_from :]
        return {name: ProcessUse(*counts[3 * n : 3 * n + 3]) for n, name in enumerate(names)}

    def moved_by(self, drives: Collection[str]) -> list[float]:
        """Those of them that it has, together, as the fields of a DriveFlow."""
        counts = self.layout.counts.unpack(self.packed_counts)
        own = [4 * n for n, name in enumerate(self.layout.drives) if name in drives]
        return [sum([counts[first + field] for first in own]) for field in range(4)]

    @property
    def tick_table(self) -> Numbers:
        """A row for each tick, with the fields of a DriveTick."""
        return np.frombuffer(self.packed_ticks, _DOUBLE).reshape(-1, 3)

    @property
    def ticks(self) -> list[DriveTick]:
        rows = struct.iter_unpack("<3d", self.packed_ticks)
        return [DriveTick(at, int(read), int(written)) for at, read, written in rows]

    def _counts(self) -> list[int]:
        return [*map(int, self.layout.counts.unpack(self.packed_counts))]


def counters_of(body: bytes) -> Counters:
    """Of a body that was checked. Whatever follows it is ignored."""
    _, start_at, end_at, _, layout_bytes, ticks = HEAD.unpack_from(body)
    counts_at = HEAD.size + layout_bytes
    layout = _layout(body[HEAD.size : counts_at])
    busy_at = counts_at + layout.counts.size
    steal_at = busy_at + layout.busy
    ticks_at = steal_at + layout.steal
    return Counters(
        start_at,
        end_at,
        layout,
        body[counts_at:busy_at],
        body[busy_at:steal_at],
        body[steal_at:ticks_at],
        body[ticks_at : ticks_at + TICK_BYTES * ticks],
    )


def sample_of(recording: int, body: bytes, readings: Sequence[BackEndState]) -> HostSample:
    """As the agent had it."""
    sequence, _, _, memory, _, _ = HEAD.unpack_from(body)
    own = counters_of(body)
    return HostSample(
        *(recording, sequence, own.start_at, own.end_at),
        *(own.drives, own.ticks, own.nics),
        [*map(int, own.busy_pct)],
        [*map(int, own.steal_pct)],
        None if memory < 0 else memory,
        own.processes,
        list(readings),
    )


def checked_figures(body: bytes) -> tuple[int, float, float, list[float | None]]:
    """An untrusted body's sequence, start, end and FIGURES. Raises ValueError."""
    try:
        sequence, start_at, end_at, memory, layout_bytes, ticks = HEAD.unpack_from(body)
        counts_at = HEAD.size + layout_bytes
        layout = _layout(body[HEAD.size : counts_at])
    except (struct.error, ValueError, RecursionError):
        raise ValueError("its head or its layout can't be read") from None
    busy_at = counts_at + layout.counts.size
    steal_at = busy_at + layout.busy
    ticks_at = steal_at + layout.steal
    if len(body) != ticks_at + TICK_BYTES * ticks:
        raise ValueError("its length is not that of its layout")
    counts = layout.counts.unpack_from(body, counts_at)
    numbers = counts + struct.unpack_from(f"<{3 * ticks}d", body, ticks_at)
    # No comparison holds for a NaN, and one makes the sum so.
    if not (0 <= start_at <= end_at < _LATEST_AT and sum(numbers) < _LARGEST_SUM):
        raise ValueError("a number is not finite, or is out of range")
    if min(numbers, default=0) < 0:
        raise ValueError("a number is negative")
    busy, seconds = body[busy_at:steal_at], end_at - start_at
    figures: list[float | None] = [None] * len(FIGURES)
    if busy:
        figures[:2] = sum(busy) / layout.busy, float(max(busy))
    if layout.steal:
        figures[2] = sum(body[steal_at:ticks_at]) / layout.steal
    if memory >= 0:
        figures[3] = memory
    if layout.drives and seconds:
        figures[4:8] = [sum(counts[n : layout.nics_from : 4]) / seconds for n in (0, 2, 1, 3)]
    if layout.nics and seconds:
        nics = counts[layout.nics_from : layout.processes_from]
        figures[8:] = sum(nics[::2]) / seconds, sum(nics[1::2]) / seconds
    return sequence, start_at, end_at, figures


def continues(before: Counters, after: Counters) -> bool:
    """Whether one sum can show both: they meet, and count the same things."""
    return (
        math.isclose(after.start_at, before.end_at, rel_tol=0, abs_tol=_SEAM_S)
        and after.layout.text == before.layout.text
        and after.end_at > after.start_at
        and before.end_at > before.start_at
    )


def condensed(samples: Sequence[Counters]) -> list[Counters]:
    """A sum for each unbroken run of them."""
    breaks = [n for n, pair in enumerate(pairwise(samples), 1) if not continues(*pair)]
    runs = (samples[first:stop] for first, stop in pairwise([0, *breaks, len(samples)]))
    return [sum_of(run) if len(run) > 1 else run[0] for run in runs if run]


def sum_of(samples: Sequence[Counters]) -> Counters:
    """Each continues the one before."""
    layout, rows = samples[0].layout, len(samples)
    ends_at = np.array([each.end_at for each in samples])
    seconds = ends_at - [each.start_at for each in samples]
    weights = seconds / seconds.sum()
    table = np.frombuffer(b"".join([each.packed_counts for each in samples]), _DOUBLE)
    table = table.reshape(rows, layout.counts.size // 8)
    counts = table.sum(axis=0)
    if layout.processes:
        number, memory = (slice(layout.processes_from + n, None, 3) for n in (0, 2))
        counts[number], counts[memory] = table[:, number].max(axis=0), weights @ table[:, memory]
        counts[memory] = counts[memory].round()
    moved = (table[:, n : layout.nics_from : 4].sum(axis=1) for n in (1, 3))
    ticks = np.column_stack([ends_at, *moved]).astype(_DOUBLE).tobytes()
    if any(each.summed for each in samples):
        ticks = b"".join(
            each.packed_ticks if each.summed else ticks[TICK_BYTES * n : TICK_BYTES * (n + 1)]
            for n, each in enumerate(samples)
        )
    return Counters(
        samples[0].start_at,
        samples[-1].end_at,
        layout,
        counts.astype(_DOUBLE).tobytes(),
        _mean([each.busy_pct for each in samples], seconds),
        _mean([each.steal_pct for each in samples], seconds),
        ticks,
        [reading for each in samples for reading in each.back_end],
        summed=True,
    )


def _mean(shares: Sequence[Sequence[float]], seconds: Numbers) -> Sequence[float]:
    if len(single := [each for each in shares if isinstance(each, bytes)]) == len(shares):
        table = np.frombuffer(b"".join(single), np.uint8).reshape(len(single), len(single[0]))
    else:
        table = np.array(
            [np.frombuffer(e, np.uint8) if isinstance(e, bytes) else e for e in shares]
        )
    return _doubles((seconds @ table / seconds.sum()).tobytes())


def _doubles(native: bytes) -> Sequence[float]:
    return memoryview(native).cast("d")


def pack_sum(total: Counters) -> bytes:
    """Without its readings."""
    head = _SUM_HEAD.pack(total.start_at, total.end_at, len(total.layout.text))
    shares = np.concatenate([total.busy_pct, total.steal_pct], dtype=_DOUBLE).tobytes()
    return head + total.layout.text + total.packed_counts + shares + total.packed_ticks


def unpack_sum(packed: bytes, readings: Sequence[BackEndState]) -> Counters:
    start_at, end_at, layout_bytes = _SUM_HEAD.unpack_from(packed)
    counts_at = _SUM_HEAD.size + layout_bytes
    layout = _layout(packed[_SUM_HEAD.size : counts_at])
    shares_at, cpus = counts_at + layout.counts.size, layout.busy + layout.steal
    shares = _doubles(np.frombuffer(packed, _DOUBLE, cpus, shares_at).astype(float).tobytes())
    return Counters(
        *(start_at, end_at, layout, packed[counts_at:shares_at]),
        *(shares[: layout.busy], shares[layout.busy :]),
        packed[shares_at + 8 * cpus :],
        readings,
        summed=True,
    )
