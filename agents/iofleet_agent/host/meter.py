"""Reads the host's counters, and turns two readings into a sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow
from iofleet_agent.host.drives import CountedDrive
from iofleet_agent.host.files import OpenFiles, content, kibibytes
from iofleet_agent.host.nics import Port
from iofleet_agent.host.processes import Processes, ProcessReading, use_between

# The kernel counts in these, whatever the drive's own sector is.
SECTOR_BYTES = 512

# What each of a device's counter files held.
_Raw = list[Optional[bytes]]


@dataclass(frozen=True)
class _Tick:
    at: float
    # By the drive's name and counters.
    drives: dict[tuple[str, tuple[str, ...]], _Raw]


@dataclass(frozen=True)
class _Reading:
    tick: _Tick
    # Bytes received and sent, by each of a port's counters in turn.
    nics: dict[str, list[int]]
    # Busy, stolen and idle time.
    cpus: dict[bytes, tuple[int, int, int]]
    processes: dict[str, ProcessReading]


class HostMeter:
    """Takes its first reading when it is made. For one thread."""

    def __init__(
        self,
        root: Path,
        drives: Sequence[CountedDrive],
        ports: Sequence[Port],
        processes: Sequence[str],
        now: Callable[[], float],
    ) -> None:
        # One that is added or removed is left out of the sample that is under way.
        self.drives = drives
        self._proc = root / "proc"
        self._ports = {port.name: port.counters() for port in ports}
        self._processes = Processes(root, processes)
        self._now = now
        self._gauges = OpenFiles()
        self._ticks: list[_Tick] = []
        self._last = self._read()

    @property
    def start_at(self) -> float:
        """Of the sample that is under way."""
        return self._last.tick.at

    def tick(self) -> None:
        self._ticks.append(self._read_drives())

    def cut(self, recording: int, sequence: int) -> HostSample:
        old, new = self._last, self._read()
        ticks = [old.tick, *self._ticks, new.tick]
        self._last, self._ticks = new, []
        drives, drive_ticks = _drive_flows(ticks)
        busy_pct, steal_pct = _cpu_shares(old, new)
        meminfo = self._gauges.read(f"{self._proc}/meminfo")
        return HostSample(
            recording=recording,
            sequence=sequence,
            start_at=old.tick.at,
            end_at=new.tick.at,
            drives=drives,
            ticks=drive_ticks,
            nics=_nic_flows(old, new),
            busy_pct=busy_pct,
            steal_pct=steal_pct,
            available_memory_bytes=kibibytes(meminfo, b"MemAvailable"),
            processes=use_between(old.processes, new.processes),
        )

    def close(self) -> None:
        self._gauges.close()

    def _read(self) -> _Reading:
        tick = self._read_drives()
        cpus = _cpu_times(content(f"{self._proc}/stat") or b"")
        return _Reading(tick, self._read_nics(), cpus, self._processes.read(tick.at))

    def _read_drives(self) -> _Tick:
        read = self._gauges.read
        raw = {(each.name, each.counters): [*map(read, each.counters)] for each in self.drives}
        # Taken last, so that nothing that was counted completed after it.
        return _Tick(self._now(), raw)

    def _read_nics(self) -> dict[str, list[int]]:
        nics = {}
        for name, counters in self._ports.items():
            try:
                nics[name] = [
                    int(self._gauges.read(path) or b"") * counter.unit_bytes
                    for counter in counters
                    for path in (counter.received, counter.sent)
                ]
            except ValueError:
                continue
        return nics


def _drive_flows(ticks: Sequence[_Tick]) -> tuple[dict[str, DriveFlow], list[DriveTick]]:
    flows = {}
    read, written = [0] * (len(ticks) - 1), [0] * (len(ticks) - 1)
    for drive in ticks[0].drives:
        steps = _steps([tick.drives.get(drive) for tick in ticks])
        if steps is not None:
            flows[drive[0]] = DriveFlow(*map(sum, zip(*steps)))
            for index, (_, read_bytes, _, write_bytes) in enumerate(steps):
                read[index] += read_bytes
                written[index] += write_bytes
    return flows, list(map(DriveTick, (tick.at for tick in ticks[1:]), read, written))


def _steps(readings: Sequence[_Raw | None]) -> list[list[int]] | None:
    """A DriveFlow's fields from each reading to the next; None if any is amiss."""
    try:
        counts = [[n for raw in each or [None] for n in _counts(raw)] for each in readings]
    except (ValueError, IndexError):
        return None
    steps = [[b - a for a, b in zip(old, new)] for old, new in zip(counts, counts[1:])]
    if min(map(min, steps)) < 0:
        return None
    if len(steps[0]) == 4:
        return steps
    return [[sum(step[field::4]) for field in range(4)] for step in steps]


def _counts(raw: bytes | None) -> tuple[int, int, int, int]:
    said = (raw or b"").split(None, 7)
    return int(said[0]), int(said[2]) * SECTOR_BYTES, int(said[4]), int(said[6]) * SECTOR_BYTES


def _nic_flows(old: _Reading, new: _Reading) -> dict[str, NicFlow]:
    flows = {}
    for name, counts in new.nics.items():
        moved = [after - before for before, after in zip(old.nics.get(name, ()), counts)]
        if moved and min(moved) >= 0:
            flows[name] = NicFlow(sum(moved[::2]), sum(moved[1::2]))
    return flows


def _cpu_times(table: bytes) -> dict[bytes, tuple[int, int, int]]:
    times = {}
    for line in table.partition(b"\nintr")[0].splitlines():
        fields = line.split()
        if len(fields) > 8 and line.startswith(b"cpu") and fields[0] != b"cpu":
            # The guests' time, which follows, is inside user and nice already.
            user, nice, system, idle, iowait, irq, softirq, steal = map(int, fields[1:9])
            times[fields[0]] = (user + nice + system + irq + softirq, steal, idle + iowait)
    return times


def _cpu_shares(old: _Reading, new: _Reading) -> tuple[list[int], list[int]]:
    """Both are empty unless every CPU's share is known."""
    busy_pct, steal_pct = [], []
    if old.cpus.keys() != new.cpus.keys():
        return [], []
    for cpu, times in new.cpus.items():
        # Idle time may step back a little as the kernel moves it to and from iowait.
        busy, steal, idle = (max(0, after - before) for before, after in zip(old.cpus[cpu], times))
        total = busy + steal + idle
        if not total:
            return [], []
        busy_pct.append(round(100 * busy / total))
        steal_pct.append(round(100 * steal / total))
    return busy_pct, steal_pct
