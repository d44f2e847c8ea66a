"""The local driver: fio as a child of the agent."""

from __future__ import annotations

import codecs
import contextlib
import os
import resource
import select
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import IO

from iofleet_agent.drivers.base import DriverError, Event, Exit, Launch, Text
from iofleet_agent.drivers.children import kill_group, signal_group, start_watchdog
from iofleet_agent.drivers.json_stream import JsonStream

_READ_BYTES = 64 * 1024


class LocalSession:
    def __init__(self, program: str = "fio") -> None:
        self.name = "fio on the agent's machine"
        self._program = program
        self._reports = JsonStream()
        self._complaints = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._ready = select.poll()
        self._pipes: dict[int, IO[bytes]] = {}
        self._unsent = b""
        self._interrupted = False
        self._fio: subprocess.Popen[bytes]
        self._watchdog: subprocess.Popen[bytes] | None = None

    def start(self, launch: Launch, wanted: Callable[[], bool]) -> bool:
        if not wanted():
            return False
        try:
            self._fio = subprocess.Popen(
                [self._program, *launch.arguments, "--eta=never", "-"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env={**os.environ, **launch.environment},
                start_new_session=True,
            )
        except OSError as problem:
            raise DriverError(
                f"can't start {self.name} ({problem.strerror}); install fio, and put it on the "
                "agent's PATH"
            ) from None
        # fio is waiting for its job file, so it can't do I/O unwatched.
        try:
            self._watchdog = start_watchdog(self._fio.pid)
        except OSError as problem:
            self.close()
            raise DriverError(
                f"can't start /bin/sh to watch over {self.name} ({problem.strerror}); check the "
                "agent's limits on processes and open files"
            ) from None
        _raise_file_limit(self._fio.pid)
        self._unsent = launch.job_file.encode()
        for pipe in (self._fio.stdin, self._fio.stdout, self._fio.stderr):
            assert pipe is not None
            os.set_blocking(pipe.fileno(), False)
            self._pipes[pipe.fileno()] = pipe
            self._ready.register(pipe, select.POLLOUT if pipe is self._fio.stdin else select.POLLIN)
        return True

    def read(self, timeout_s: float) -> list[Event]:
        if not self._pipes:
            return self._await_exit(timeout_s)
        events: list[Event] = []
        for descriptor, _ in self._ready.poll(timeout_s * 1000):
            pipe = self._pipes[descriptor]
            if pipe is self._fio.stdin:
                self._feed(descriptor)
            elif not (data := os.read(descriptor, _READ_BYTES)):
                self._drop(descriptor)
            elif pipe is self._fio.stderr:
                events.append(Text(self._complaints.decode(data)))
            else:
                events += self._decode(data)
        return events

    def interrupt(self) -> None:
        # Not SIGINT: until fio sets its handlers it may have inherited that one as ignored.
        self._interrupted = True
        signal_group(self._fio, signal.SIGTERM)

    def took_interrupt(self) -> bool:
        # Neither frozen nor dead. It stays unreaped.
        states = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
        return self._fio.poll() is None and os.waitid(os.P_PID, self._fio.pid, states) is None

    def close(self) -> bool:
        return kill_group(self._fio, self._watchdog)

    def _feed(self, descriptor: int) -> None:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BrokenPipeError:
            self._unsent = b""
        if not self._unsent:
            self._drop(descriptor)

    def _drop(self, descriptor: int) -> None:
        self._ready.unregister(descriptor)
        self._pipes.pop(descriptor).close()

    def _decode(self, data: bytes) -> list[Event]:
        try:
            return self._reports.feed(data)
        except ValueError as problem:
            raise DriverError(
                f"can't read the output of {self.name} ({problem}); install fio 3.19 or later"
            ) from None

    def _await_exit(self, timeout_s: float) -> list[Event]:
        try:
            code = self._fio.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return []
        # Our own signal gives 128, or kills a fio that has not yet begun.
        if self._interrupted and code in (128, -signal.SIGTERM):
            return [Exit(0)]
        return [Exit(0, -code) if code < 0 else Exit(code)]


def _raise_file_limit(pid: int) -> None:
    """Every job opens every one of its targets, and all are threads of one process."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (hard, hard))
