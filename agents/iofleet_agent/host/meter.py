"""Reads the host's counters, and turns two readings into a sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import add, sub
from pathlib import Path
from typing import Optional

from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow
from iofleet_agent.host.drives import CountedDrive
from iofleet_agent.host.files import OpenFiles, content, kibibytes
from iofleet_agent.host.nics import Port
from iofleet_agent.host.processes import Processes, ProcessReading, use_between

# The kernel counts in these, whatever the drive's own sector is.
SECTOR_BYTES = 512
# Where a DriveFlow's fields are in a counter file, and their units.
_FLOW_FIELDS = ((0, 1), (2, SECTOR_BYTES), (4, 1), (6, SECTOR_BYTES))

# What each of some counter files held.
_Raw = list[Optional[bytes]]


# Its time, the drives that were read, and each of their counter files in turn. There are ten a
# second, so they are read only when the sample is cut.
_Tick = tuple[float, Sequence[CountedDrive], _Raw]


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
        return self._last.tick[0]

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
            start_at=old.tick[0],
            end_at=new.tick[0],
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
        return _Reading(tick, self._read_nics(), cpus, self._processes.read(tick[0]))

    def _read_drives(self) -> _Tick:
        read, drives = self._gauges.read, self.drives
        raw = [read(path) for each in drives for path in each.counters]
        # Taken last, so that nothing that was counted completed after it.
        return self._now(), drives, raw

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
    first = ticks[0][1]
    for drive in first:
        place = _place(drive, first)
        places = [place if drives is first else _place(drive, drives) for _, drives, _ in ticks]
        steps = _steps([own and tick[2][own] for tick, own in zip(ticks, places)])
        if steps is not None:
            flows[drive.name] = DriveFlow(*map(sum, steps))
            read, written = [*map(add, read, steps[1])], [*map(add, written, steps[3])]
    return flows, list(map(DriveTick, (tick[0] for tick in ticks[1:]), read, written))


def _place(drive: CountedDrive, drives: Sequence[CountedDrive]) -> slice | None:
    """Of its counter files among theirs."""
    start = 0
    for each in drives:
        if each is drive or (each.counters == drive.counters and each.name == drive.name):
            return slice(start, start + len(drive.counters))
        start += len(each.counters)
    return None


def _steps(readings: Sequence[_Raw | None]) -> list[list[int]] | None:
    """Each of a DriveFlow's fields, from each reading to the next; None if any is amiss."""
    if not all(readings):
        return None
    total: list[list[int]] = []
    for file in zip(*filter(None, readings)):
        try:
            said = [(raw or b"").split(None, 7) for raw in file]
            counts = [[int(fields[n]) * unit for fields in said] for n, unit in _FLOW_FIELDS]
        except (ValueError, IndexError):
            return None
        steps = [[*map(sub, own[1:], own)] for own in counts]
        if min(map(min, steps)) < 0:
            return None
        total = [[*map(add, *both)] for both in zip(total, steps)] if total else steps
    return total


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
