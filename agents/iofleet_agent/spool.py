"""What the agent has to report, kept on disk until the orchestrator has it.

The spool is a folder of numbered segments, `000000000001.jsonl` and onwards, each the size of one
request at most. A segment's first line gives its format, as in `{"iofleet_spool":2}`. Each further
line is `[KIND, MESSAGE]`, where KIND is a field of a Report. A damaged line is skipped, and a
segment in another format is left in place.

Nothing is synced: that would add I/O to the host that is being measured, and the page cache
outlives the agent.
"""

from __future__ import annotations

import contextlib
import io
import json
import logging
import math
import threading
import time
from collections import deque
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from iofleet_agent.contract.actions import ActionResult
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.hosts import HostSample, HostSnapshot
from iofleet_agent.contract.messages import Outcome, Sample, WorkerFacts

FORMAT = 2
MAX_RECORDS = 2000
MAX_BYTES = 4_000_000
REJECTED_FILE = "rejected.jsonl"
# While workers' samples keep coming, the host's travel with them, which halves the requests.
_RIDES_WITHIN_S = 1.2
# A report costs as much as a worker's second. But a step ends up to a round later if its samples
# wait for each other, so those of its first seconds don't.
_SETTLED_SAMPLES = 10
_ROUND_S = 1.0

# The field of a Report that it belongs in, and the message as JSON.
Record = tuple[str, dict[str, Any]]

_KINDS = {
    Sample: "samples",
    Outcome: "outcomes",
    WorkerFacts: "facts",
    HostSample: "host_samples",
    HostSnapshot: "snapshots",
    ActionResult: "actions",
}
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=vars, check_circular=False)
_HEADER = b'{"iofleet_spool":%d}\n' % FORMAT

log = logging.getLogger(__name__)


class SpoolError(IofleetError):
    """A message could not be stored."""


@dataclass(frozen=True)
class Batch:
    records: list[Record]
    # Its segment; None for a message that the disk had no space for.
    path: Path | None


class Spool:
    """Any thread may add to it. One thread at a time takes from it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self.folder = folder
        self._changed = threading.Condition()
        found = sorted(folder.glob("[0-9]" * 12 + ".jsonl"))
        self._queue: deque[Path | Record] = deque(found)
        self._number = int(found[-1].stem) if found else 0
        # The segment at the end of the queue, while it takes more.
        self._file: io.FileIO | None = None
        self._records = 0
        self._bytes = 0
        self._urgent = self._due = bool(found)
        self._loaded_s = -math.inf
        self._awaited = False
        # The newest sample of each assignment without an outcome, and those in the segment.
        self._loads: dict[int, Sample] = {}
        self._heard: set[int] = set()
        # The segment has a load's first sample at full strength, which the window is placed by.
        self._has_a_start = False
        # The last whole second that all of them had passed when a segment was sealed.
        self._sealed_at = 0

    def add_sample(self, sample: Sample | HostSample) -> None:
        """Raises SpoolError if the disk doesn't take it."""
        # Not through asdict, which copies every number on its own.
        line = _line((_KINDS[type(sample)], vars(sample)))
        with self._changed:
            try:
                self._write(line)
            except OSError as problem:
                raise SpoolError(
                    f"the agent can't write its spool {self.folder}: {problem.strerror}; "
                    "make room there, or give it another --data-dir"
                ) from None
            if isinstance(sample, Sample):
                self._loaded_s = time.monotonic()
                before = self._loads.get(sample.assignment)
                starts = not sample.ramping and (before is None or before.ramping)
                self._loads[sample.assignment] = sample
                self._heard.add(sample.assignment)
                self._has_a_start |= starts
                if starts or (self._awaited and self._has_a_second()):
                    self._changed.notify_all()
            elif time.monotonic() < self._loaded_s + _RIDES_WITHIN_S:
                return
            if not self._due:
                self._due = True
                self._changed.notify_all()

    def add(self, message: Outcome | WorkerFacts | HostSnapshot | ActionResult) -> None:
        """These are few, and may be the news of a full disk: then they wait in memory."""
        record = _KINDS[type(message)], asdict(message)
        with self._changed:
            try:
                self._write(_line(record))
            except OSError:
                self._queue.append(record)
            if isinstance(message, Outcome):
                self._loads.pop(message.assignment, None)
            self._urgent = self._due = True
            # Its load may have ended, and the step waits for the host's next sample.
            self._loaded_s = -math.inf
            self._changed.notify_all()

    def wait(self, linger_s: float, *, for_one_each: bool = False) -> None:
        """Wait for something to send, and then up to `linger_s` for more samples to join it.

        With `for_one_each`, no longer than until it completes a second for every running load.
        Once those are settled, it waits for that even beyond `linger_s`: the live page would.
        Without it, no longer than until a load begins.
        """

        def enough() -> bool:
            whole = self._has_a_second() if for_one_each else self._has_a_start
            return whole or self._urgent or len(self._queue) > 1

        with self._changed:
            self._changed.wait_for(lambda: self._queue and self._due)
            if for_one_each and all(s.sequence >= _SETTLED_SAMPLES for s in self._loads.values()):
                linger_s = max(linger_s, _ROUND_S)
            self._awaited = for_one_each
            self._changed.wait_for(enough, linger_s)
            self._urgent = self._awaited = False

    def _has_a_second(self) -> bool:
        return self._heard >= self._loads.keys() or self._passed_at() > self._sealed_at

    def _passed_at(self) -> int:
        return int(min([sample.end_at for sample in self._loads.values()], default=0))

    def oldest(self) -> Batch | None:
        """The next batch to send. It stays the oldest until it is removed."""
        while True:
            with self._changed:
                if not self._queue:
                    return None
                if len(self._queue) == 1:
                    self._seal()
                    self._due = False
                entry = self._queue[0]
            if not isinstance(entry, Path):
                return Batch([entry], None)
            try:
                return Batch(_read(entry), entry)
            except (OSError, ValueError) as problem:
                log.error("%s is left unsent: %s", entry, problem)
                with self._changed:
                    self._queue.popleft()

    def remove(self, batch: Batch) -> None:
        if batch.path is not None:
            # At worst the next instance sends it again, which is harmless.
            with contextlib.suppress(OSError):
                batch.path.unlink()
        with self._changed:
            self._queue.popleft()

    def set_aside(self, records: list[Record]) -> None:
        path = self.folder / REJECTED_FILE
        try:
            with path.open("ab") as file:
                file.write((b"" if file.tell() else _HEADER) + b"".join(map(_line, records)))
        except OSError as problem:
            log.error("can't keep the rejected records in %s: %s", path, problem.strerror)

    def close(self) -> None:
        with self._changed:
            self._seal()

    def _write(self, line: bytes) -> None:
        if self._records >= MAX_RECORDS or self._bytes + len(line) > MAX_BYTES:
            self._seal()
        if self._file is None:
            self._number += 1
            path = self.folder / f"{self._number:012}.jsonl"
            self._file = io.FileIO(path, "x")
            self._queue.append(path)
            line = _HEADER + line
        try:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError:
            # Nothing may follow a torn line.
            self._seal()
            raise
        self._records += 1
        self._bytes += len(line)

    def _seal(self) -> None:
        file, self._file = self._file, None
        self._records = self._bytes = 0
        self._heard.clear()
        self._has_a_start = False
        self._sealed_at = self._passed_at()
        if file is not None:
            with contextlib.suppress(OSError):
                file.close()


def _line(record: Record) -> bytes:
    return _ENCODER.encode(record).encode() + b"\n"


def _read(path: Path) -> list[Record]:
    *lines, torn = path.read_bytes().split(b"\n")
    if lines and lines[0] + b"\n" != _HEADER:
        raise ValueError(f"it is not in spool format {FORMAT}; a newer agent may read it")
    records = [record for record in map(_parse, lines[1:]) if record is not None]
    damaged = len(lines[1:]) - len(records) + bool(torn)
    if damaged:
        log.warning("%s: skipped %d torn or damaged lines", path, damaged)
    return records


def _parse(line: bytes) -> Record | None:
    try:
        kind, message = json.loads(line)
    except (ValueError, TypeError, RecursionError):
        return None
    return (kind, message) if kind in _KINDS.values() and isinstance(message, dict) else None
