"""What the kernel says went on during a test: each disk's counters, and which fio had it open."""

import bisect
import contextlib
import itertools
import os
import threading
import time
from array import array
from pathlib import Path

_EVERY_S = 0.05
_LATELY_S = 0.4
# A worker counts the intervals that begin in the window. Each is about a second, or 1.5 at most.
INTERVAL_S = 1.5
# Samples are timed as they arrive, so either end of the counted time may be this far out.
JITTER_S = 0.1


class Witness:
    # During a step, every read that is not a load's has this size. No load's has.
    look_bytes = 4096

    def __init__(self, disks, every_s=_EVERY_S):
        self._every_s, self._lately = every_s, round(_LATELY_S / every_s)
        self._paths = {disk.path for disk in disks}
        self._files = contextlib.ExitStack()
        self._counters = {disk.path: self.counters_of(disk) for disk in disks}
        # When each reading of all the disks began and ended, on the database's clock.
        self._began, self._ended = array("d"), array("d")
        self._excess_bytes = {path: array("q") for path in self._paths}
        self._written_bytes = {path: array("q") for path in self._paths}
        # When a disk was first seen open in several fio processes, by its path and their ids.
        self.doubled = {}
        self.loads_seen = set()
        self._closing = threading.Event()
        self._read()
        # Apart, since on a busy machine a census would leave a gap in the readings.
        duties = (self._read, every_s), (self._take_census, _LATELY_S)
        self._threads = [threading.Thread(target=self._repeat, args=each) for each in duties]
        for thread in self._threads:
            thread.start()

    def close(self):
        self._closing.set()
        for thread in self._threads:
            thread.join()
        self._files.close()

    def counters_of(self, disk):
        """A function that gives the bytes read, less `look_bytes` for each read, and written."""
        descriptor = os.open(disk.sysfs / "stat", os.O_RDONLY)
        self._files.callback(os.close, descriptor)

        def counters():
            reads, _, sectors, _, _, _, written = map(int, os.pread(descriptor, 256, 0).split()[:7])
            return 512 * sectors - self.look_bytes * reads, 512 * written

        return counters

    def loaded(self, disks):
        """Whether all of them were used again and again in the last few readings."""
        ways = self._excess_bytes, self._written_bytes
        return all(any(len(set(w[d.path][-self._lately :])) > 4 for w in ways) for d in disks)

    def reads(self, disk, block_bytes, start_at, end_at):
        """The fewest and the most reads of that size that the disk can have done meanwhile."""
        fewest, _, most = self.ios(disk, "read", block_bytes, start_at, end_at)
        return fewest, most

    def ios(self, disk, way, block_bytes, start_at, end_at):
        """The same for a "read" or a "write", with the likeliest count in between."""
        # Writes go by their bytes alone: no look writes, and a flush counts as a write of none.
        excess = (self._excess_bytes if way == "read" else self._written_bytes)[disk.path]
        unit_bytes = block_bytes - self.look_bytes * (way == "read")

        def likely(at):
            before, after = self._before(at), self._after(at)
            share = (at - self._ended[before]) / (self._ended[after] - self._ended[before] or 1)
            return excess[before] + share * (excess[after] - excess[before])

        fewest = excess[self._before(end_at)] - excess[self._after(start_at)]
        most = excess[self._after(end_at)] - excess[self._before(start_at)]
        counts = max(fewest, 0), likely(end_at) - likely(start_at), most
        return [each / unit_bytes for each in counts]

    def written_bytes(self, disk, start_at, end_at):
        """The most that it can have written meanwhile."""
        written = self._written_bytes[disk.path]
        return written[self._after(end_at)] - written[self._before(start_at)]

    def counted_reads(self, disk, block_bytes, opened_at, counted_s, slack_s):
        """The same for a worker's counted time, wherever in the first interval it began."""
        strides = range(round((INTERVAL_S + 2 * slack_s) / _EVERY_S) + 1)
        starts = [opened_at - slack_s + n * _EVERY_S for n in strides]
        return (
            min(self.reads(disk, block_bytes, at, at + counted_s - slack_s)[0] for at in starts),
            max(self.reads(disk, block_bytes, at, at + counted_s + slack_s)[1] for at in starts),
        )

    def lateness_s(self, start_at, end_at):
        """The longest that this thread was kept waiting meanwhile: how busy the machine was."""
        times = self._ended[self._before(start_at) : self._after(end_at) + 1]
        return max((b - a - self._every_s for a, b in itertools.pairwise(times)), default=0)

    def _before(self, at):
        return max(bisect.bisect_right(self._ended, at) - 1, 0)

    def _after(self, at):
        return min(bisect.bisect_left(self._began, at), len(self._ended) - 1)

    def _repeat(self, duty, every_s):
        while not self._closing.wait(every_s):
            duty()

    def _read(self):
        self._began.append(time.time())
        for path, counters in self._counters.items():
            excess_bytes, written_bytes = counters()
            self._excess_bytes[path].append(excess_bytes)
            self._written_bytes[path].append(written_bytes)
        self._ended.append(time.time())

    def _take_census(self):
        """A load is one process, since its jobs are threads."""
        holders = {}
        for pid in _fio_pids():
            for path in _open_files(pid) & self._paths:
                holders.setdefault(path, []).append(pid)
                self.loads_seen.add(pid)
        for path, pids in holders.items():
            # Again, since one may have ended and the next begun while we looked.
            if len(pids) > 1 and sum(path in _open_files(pid) for pid in pids) > 1:
                self.doubled.setdefault((path, *pids), time.time())


def _fio_pids():
    """Without pathlib, which is slow."""
    for pid in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/exe").endswith("/fio"):  # noqa: PTH115
                yield int(pid)


def _open_files(pid):
    found = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                found.add(str(link.readlink()))
    return found
