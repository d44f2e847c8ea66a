"""The orchestrator's time, told by a clock that nobody sets. The wall clock is never read."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

ROUND_TRIPS = 4
# How fast two quartz clocks may part, in seconds per second.
DRIFT = 1e-4
# How fast a Clock makes up a difference. It is also the most by which it can misstate a rate.
SLEW = 5 * DRIFT

# CLOCK_MONOTONIC stands still while a host is suspended, which would hide the pause.
_CLOCK: int = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def steady_s() -> float:
    return time.clock_gettime(_CLOCK)


@dataclass(frozen=True)
class Offset:
    """The orchestrator's clock less the steady one, give or take `error_s`."""

    offset_s: float
    error_s: float
    taken_s: float

    def now(self) -> float:
        return steady_s() + self.offset_s


class SlewedClock:
    """Follows the latest offset by running a little fast or slow, so it never runs backwards.

    A campaign's loads and its recording of the host read the same one, from any thread.
    """

    def __init__(
        self, latest: Callable[[], Offset], steady: Callable[[], float] = steady_s
    ) -> None:
        self._latest = latest
        self._steady = steady
        self._lock = threading.Lock()
        self._offset_s = latest().offset_s
        self._read_s = steady()

    def now(self) -> float:
        with self._lock:
            before_s, self._read_s = self._read_s, self._steady()
            most_s = SLEW * (self._read_s - before_s)
            self._offset_s += max(-most_s, min(self._latest().offset_s - self._offset_s, most_s))
            return self._read_s + self._offset_s

    def catch_up(self) -> None:
        """At once, if it is behind. Not under load, where the leap would pass for a stall."""
        with self._lock:
            self._offset_s = max(self._offset_s, self._latest().offset_s)


def measure(ask: Callable[[], float], steady: Callable[[], float] = steady_s) -> Offset:
    """The best of a few round trips. `ask` returns the orchestrator's time."""

    def round_trip() -> Offset:
        sent_s, answer_at, back_s = steady(), ask(), steady()
        return Offset(answer_at - (sent_s + back_s) / 2, (back_s - sent_s) / 2, back_s)

    return min((round_trip() for _ in range(ROUND_TRIPS)), key=lambda offset: offset.error_s)


def better(old: Offset, new: Offset) -> Offset:
    """A slow round trip doesn't replace a quick one, unless it shows that one to be wrong."""
    old_error_s = old.error_s + DRIFT * (new.taken_s - old.taken_s)
    contradicted = abs(new.offset_s - old.offset_s) > old_error_s + new.error_s
    return new if contradicted or new.error_s <= old_error_s else old
