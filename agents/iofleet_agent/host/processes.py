"""Finds the storage software's processes, and reads what they use."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from iofleet_agent.contract.hosts import ProcessUse
from iofleet_agent.host.files import content, kibibytes, names

SEARCH_EVERY_S = 5.0
COMM_LENGTH = 15
TICKS_PER_S = os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class ProcessReading:
    # The first of the listed names that it matches, so that it is counted once.
    name: str
    # Tells it from a later process with the same id.
    started: int
    cpu_ticks: int
    memory_bytes: int


class Processes:
    def __init__(self, root: Path, patterns: Sequence[str]) -> None:
        self._proc = root / "proc"
        self._patterns = patterns
        self._matched: dict[str, str] = {}
        self._started: dict[str, int] = {}
        self._present: set[str] = set()
        self._settled: set[str] = set()
        self._searched_s = -math.inf

    def read(self, now_s: float) -> dict[str, ProcessReading]:
        """By process id."""
        if self._patterns and now_s - self._searched_s >= SEARCH_EVERY_S:
            self._searched_s = now_s
            self._search()
        found = {}
        for pid, name in list(self._matched.items()):
            process = self._read(pid, name)
            if process and self._started.setdefault(pid, process.started) == process.started:
                found[pid] = process
            else:
                del self._matched[pid]
                self._started.pop(pid, None)
                self._settled.discard(pid)
        return found

    def _search(self) -> None:
        """Looks at a process in two searches only: at the first it may not have its name yet."""
        present = {pid for pid in names(self._proc) if pid.isdecimal()}
        for pid in present - self._settled - self._matched.keys():
            if name := self._match(pid):
                self._matched[pid] = name
        self._settled, self._present = present & self._present, present

    def _match(self, pid: str) -> str | None:
        comm = os.fsdecode(content(f"{self._proc}/{pid}/comm") or b"").rstrip("\n")
        try:
            program = (self._proc / pid / "exe").readlink().name.removesuffix(" (deleted)")
        except OSError:
            # Another user's, or a kernel thread: all there is to go by is a name cut short.
            program = ""
        known = [name for name in (comm, program) if name]
        for pattern in self._patterns:
            cut_short = not program and len(comm) == COMM_LENGTH and pattern.startswith(comm)
            if cut_short or any(fnmatchcase(name, pattern) for name in known):
                return pattern
        return None

    def _read(self, pid: str, name: str) -> ProcessReading | None:
        # The name, in brackets, may hold spaces and brackets of its own.
        fields = (content(f"{self._proc}/{pid}/stat") or b"").rpartition(b")")[2].split()
        status = content(f"{self._proc}/{pid}/status")
        if len(fields) < 20 or not status:
            return None
        # Huge pages, where user-space storage keeps nearly everything, are not in the resident set.
        memory_bytes = sum(kibibytes(status, key) or 0 for key in (b"VmRSS", b"HugetlbPages"))
        return ProcessReading(
            name, int(fields[19]), int(fields[11]) + int(fields[12]), memory_bytes
        )


def use_between(
    old: Mapping[str, ProcessReading], new: Mapping[str, ProcessReading]
) -> dict[str, ProcessUse]:
    """Of the processes that were seen at both ends. A name with none is left out."""
    uses: dict[str, ProcessUse] = {}
    for pid, process in new.items():
        if pid in old and old[pid].started == process.started:
            cpu_ms = (process.cpu_ticks - old[pid].cpu_ticks) * 1000 // TICKS_PER_S
            use = uses.get(process.name, ProcessUse(0, 0, 0))
            uses[process.name] = ProcessUse(
                use.count + 1, use.cpu_ms + cpu_ms, use.memory_bytes + process.memory_bytes
            )
    return uses
