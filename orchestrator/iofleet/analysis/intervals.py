"""A worker's samples as the analysis sees them, and which of them a window counts."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

# Snapshots come each second. An interval longer than this holds a stall.
LATE_S = 1.5
# A snapshot that follows its predecessor this much sooner than fio took them was queued behind it.
_BUNCHED_S = 0.3

Packed = tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class Traffic:
    """The I/Os of one direction."""

    ios: int = 0
    bytes: int = 0
    latency_ns: float = 0.0
    histograms: Packed = ()

    def __add__(self, other: Traffic) -> Traffic:
        return Traffic(
            self.ios + other.ios,
            self.bytes + other.bytes,
            self.latency_ns + other.latency_ns,
            self.histograms + other.histograms,
        )


@dataclass(frozen=True, slots=True)
class Interval:
    start_at: float
    end_at: float
    own_s: float
    cpu_ms: int
    read: Traffic
    write: Traffic

    @property
    def length_s(self) -> float:
        return self.end_at - self.start_at

    @property
    def ios(self) -> int:
        return self.read.ios + self.write.ios


@dataclass(frozen=True)
class Window:
    start_at: float
    end_at: float

    @property
    def length_s(self) -> float:
        return round(self.end_at - self.start_at, 3)


def join_bunched(intervals: Iterable[Interval]) -> list[Interval]:
    """Joins snapshots that arrived in a bunch to the late one that held them up.

    Apart, the late one would show a dip and the others a burst, neither of which happened.
    """
    joined: list[Interval] = []
    for interval in intervals:
        if joined and interval.own_s - interval.length_s > _BUNCHED_S and _is_late(joined[-1]):
            late = joined.pop()
            interval = Interval(
                late.start_at,
                interval.end_at,
                late.own_s + interval.own_s,
                late.cpu_ms + interval.cpu_ms,
                late.read + interval.read,
                late.write + interval.write,
            )
        joined.append(interval)
    return joined


def _is_late(interval: Interval) -> bool:
    return interval.length_s - interval.own_s > _BUNCHED_S / 2


def counted(intervals: Sequence[Interval], window: Window) -> list[Interval]:
    """The intervals that begin in the window, and a stall that reaches into it."""
    touching = [i for i in intervals if i.end_at > window.start_at and i.start_at < window.end_at]
    chosen = [i for i in touching if i.start_at >= window.start_at or i.length_s > LATE_S]
    return chosen or touching


def pauses_apart(intervals: Sequence[Interval], around: Sequence[Interval]) -> list[Interval]:
    """Splits each late interval into the time that its I/Os take at the usual rate, and a pause.

    The I/Os come first: had the stall begun later than a second in, the snapshot was on time.
    """
    if all(interval.length_s <= LATE_S for interval in intervals):
        return list(intervals)
    rates = [i.ios / i.length_s for i in around if i.ios and 0.5 < i.length_s <= LATE_S]
    usual = statistics.median(rates) if rates else None
    parts = []
    for interval in intervals:
        busy_s = interval.ios / usual if usual else 1.0
        if interval.length_s > LATE_S and interval.ios and interval.length_s - busy_s > LATE_S - 1:
            stalled_at = interval.start_at + busy_s
            parts.append(replace(interval, end_at=stalled_at))
            parts.append(Interval(stalled_at, interval.end_at, 0.0, 0, Traffic(), Traffic()))
        else:
            parts.append(interval)
    return parts


def longest_pause_s(intervals: Sequence[Interval], around: Sequence[Interval]) -> float:
    """The longest time without I/O."""
    return longest_idle_s(pauses_apart(intervals, around))


def longest_idle_s(parts: Iterable[Interval]) -> float:
    longest = current = 0.0
    for part in parts:
        current = 0.0 if part.ios else current + part.length_s
        longest = max(longest, current)
    return longest
