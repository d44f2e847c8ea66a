"""One spdk_nvme_perf as a child of the agent, and what it has printed."""

from __future__ import annotations

import contextlib
import io
import os
import re
import select
import signal
import subprocess
from collections.abc import Callable, Sequence

from iofleet_agent.drivers.children import kill_group, signal_group, start_watchdog
from iofleet_agent.drivers.spdk.command import Command

# How long it has to let go of its drives before it is killed.
WIND_DOWN_S = 1.5
_TICK_S = 0.1
_READ_BYTES = 64 * 1024
_MOST_OUTPUT_BYTES = 64 * 2**20
_MOST_COMPLAINT_BYTES = 2**20
# perf would begin at once. This holds it until it is watched, and lets all begin together.
_WAIT_FOR_RELEASE = 'read -r line && exec "$@"'
_RECORD = re.compile(rb"(\[warmup\])? *([0-9]{1,20}) IOPS, +[0-9.]+ MiB/s$")
_NO_COUNT = 2**40


class PerfProcess:
    def __init__(self, command: Command) -> None:
        """Raises OSError, and then leaves nothing behind."""
        self.command = command
        # The I/Os of each second, the warm-up included.
        self.seconds: list[int] = []
        self.loaded_at = 0.0
        self.measuring = False
        self.ended_by_us = False
        self._output, self._complaints, self._partial = bytearray(), bytearray(), b""
        # It reports progress only to a terminal.
        self._terminal, far_end = os.openpty()
        with contextlib.ExitStack() as unless_watched, io.FileIO(far_end, "w"):
            unless_watched.callback(os.close, self._terminal)
            self._perf = subprocess.Popen(
                ["/bin/sh", "-c", _WAIT_FOR_RELEASE, "sh", *command.arguments],
                stdin=subprocess.PIPE,
                stdout=far_end,
                stderr=subprocess.PIPE,
                bufsize=0,
                cwd="/",
                start_new_session=True,
            )
            unless_watched.callback(kill_group, self._perf, None)
            self._watchdog = start_watchdog(self._perf.pid)
            unless_watched.pop_all()
        assert self._perf.stderr is not None
        # Those that have not reached their end.
        self.descriptors = {self._terminal, self._perf.stderr.fileno()}

    @property
    def exit_code(self) -> int | None:
        """None until it has ended and all of its output is read."""
        return None if self.descriptors else self._perf.poll()

    @property
    def text(self) -> str:
        return (self._output + b"\n" + self._complaints).decode(errors="replace")

    @property
    def messages(self) -> str:
        """Its own total and its complaints come first, since only so many are kept."""
        opening, _, tables = self._output.decode(errors="replace").partition("=====")
        total = [" ".join(line.split()) for line in tables.splitlines() if line.startswith("Total")]
        rest = [line for line in opening.splitlines() if " IOPS, " not in line]
        return "\n".join([*total, self._complaints.decode(errors="replace"), *rest, ""])

    def release(self) -> None:
        assert self._perf.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._perf.stdin.write(b"\n")

    def read(self, descriptor: int, now_at: float) -> None:
        try:
            data = os.read(descriptor, _READ_BYTES)
        except OSError:
            # That is how a terminal ends.
            data = b""
        if not data:
            self.descriptors.remove(descriptor)
        elif descriptor != self._terminal:
            self._complaints += data[: _MOST_COMPLAINT_BYTES - len(self._complaints)]
        else:
            self._output += data[: _MOST_OUTPUT_BYTES - len(self._output)]
            *lines, self._partial = (self._partial[-200:] + data).split(b"\r")
            for line in lines:
                if line.endswith(b"MiB/s") and (record := _RECORD.search(line)):
                    self._note(int(record[2]), now_at, warming=bool(record[1]))

    def interrupt(self) -> None:
        self.ended_by_us = self._perf.poll() is None
        signal_group(self._perf, signal.SIGTERM)

    def close(self) -> bool:
        """Returns whether its I/O is known to be over."""
        os.close(self._terminal)
        return kill_group(self._perf, self._watchdog)

    def _note(self, ios: int, now_at: float, *, warming: bool) -> None:
        # The counter wraps if another core clears it, after the warm-up, while it is being read.
        self.seconds.append(ios if ios < _NO_COUNT else sum(self.seconds[-1:]))
        # A record can only be late, so the most punctual one dates the start.
        since_at = now_at - len(self.seconds)
        self.loaded_at = min(self.loaded_at, since_at) if self.seconds[1:] else since_at
        self.measuring = self.measuring or not warming


def read_from(processes: Sequence[PerfProcess], now: Callable[[], float]) -> None:
    """Takes in what they print within a moment."""
    owners = {descriptor: each for each in processes for descriptor in each.descriptors}
    ready = select.poll()
    for descriptor in owners:
        ready.register(descriptor, select.POLLIN)
    for descriptor, _ in ready.poll(1000 * _TICK_S):
        owners[descriptor].read(descriptor, now())
