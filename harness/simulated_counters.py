"""What a simulated host records about itself: as large and as noisy as a real server's."""

import json
import random
import struct
from collections.abc import Callable, Sequence
from functools import cache
from operator import mul
from typing import NamedTuple

from iofleet_agent.contract import counters
from iofleet_agent.contract import hosts as h
from iofleet_agent.contract.back_ends import BackEndState

_CPUS = 64
_PORTS = ("ens1f0", "ens1f1")
_TICKS = 10
_BUSY = bytes(random.choices(range(15, 40), k=2**16))


class Second(NamedTuple):
    sequence: int
    end_at: float


def facts(name: str, drives: int) -> h.HostFacts:
    return h.HostFacts(
        machine=name,
        product="simulated",
        cpus=_CPUS,
        drives=[h.DriveFacts(f"nvme{n}n1", listed=True, model="simulated") for n in range(drives)],
        nics=[h.NicFacts(port, 25 * 10**9) for port in _PORTS if drives],
    )


class Recorder:
    """Packs its samples itself: by way of a HostSample, that would take five times as long."""

    def __init__(self, recording: int, start_at: float, drives: int) -> None:
        self.recording, self.end_at, self._drives, self._sequence = recording, start_at, drives, 0
        names = [f"nvme{n}n1" for n in range(drives)], _PORTS if drives else (), ()
        self._layout = json.dumps([*names, _CPUS, _CPUS], separators=(",", ":")).encode()

    def until(
        self,
        now_at: float,
        moved: Sequence[float],
        reading_of: Callable[[Second], BackEndState | None] | None = None,
    ) -> bytes:
        """The block since the last. `moved` is the workers' I/O in it, as a DriveFlow's fields."""
        if now_at <= self.end_at:
            return b""
        count = max(1, round(now_at - self.end_at))
        length_s, load = (now_at - self.end_at) / count, [each / count for each in moved]
        parts: list[bytes] = []
        for left in reversed(range(count)):
            end_at = now_at - length_s * left
            body = self._body(end_at, load)
            reading = reading_of and reading_of(Second(self._sequence, end_at))
            readings = json.dumps([reading], default=vars).encode() if reading else b""
            parts += counters.FRAME.pack(self.recording, len(body), len(readings)), body, readings
            self._sequence, self.end_at = self._sequence + 1, end_at
        return b"".join(parts)

    def _body(self, end_at: float, load: list[float]) -> bytes:
        noise, times = random.getrandbits(15), (self.end_at, end_at)
        cpus = _BUSY[noise : noise + _CPUS] + bytes(_CPUS)
        if not self._drives:
            head = counters.HEAD.pack(self._sequence, *times, -1, len(self._layout), 0)
            return head + self._layout + cpus
        memory, moved_bytes = 200 * 2**30 + 1024 * noise, load[1::2]
        counts = _shared(load, self._drives, noise) + _shared(moved_bytes, len(_PORTS), noise)
        tick_s, ticks = (end_at - self.end_at) / _TICKS, [0.0] * (3 * _TICKS)
        ticks[::3] = [self.end_at + n * tick_s for n in range(1, _TICKS + 1)]
        shared = _shared(moved_bytes, _TICKS, noise)
        ticks[1::3], ticks[2::3] = shared[::2], shared[1::2]
        head = counters.HEAD.pack(self._sequence, *times, memory, len(self._layout), _TICKS)
        return head + self._layout + _doubles(counts) + cpus + _doubles(ticks)


def _shared(counts: list[float], parts: int, noise: int) -> list[float]:
    return [*map(round, map(mul, counts * parts, _shares(len(counts), parts, noise % 251)))]


@cache
def _shares(fields: int, parts: int, _variant: int) -> list[float]:
    shares = [(0.95 + 0.1 * random.random()) / parts for _ in range(parts)]
    return [share for share in shares for _ in range(fields)]


def _doubles(numbers: Sequence[float]) -> bytes:
    return struct.pack(f"<{len(numbers)}d", *numbers)
