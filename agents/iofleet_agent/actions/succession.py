"""One keeper at a time for an order, and none while a dead one's command still runs."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from iofleet_agent.actions.command import GRACE_S, signal_group
from iofleet_agent.actions.records import BOOT
from iofleet_agent.clock import steady_s

_RETRY_S = 0.05
_NOTE_BYTES = 512


@dataclass(frozen=True)
class _Process:
    pid: int
    group: int
    session: int
    # On the steady clock.
    start_s: float
    ended: bool


@dataclass(frozen=True)
class _Holder:
    """A keeper, as the lock's file names it. It leads a session, in which its commands run."""

    # A process id means nothing after a reboot, or in another container.
    system: str
    pid: int
    start_s: float
    # It begins no command after this.
    until_s: float


class Lock:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def take(self, *, hurry: bool) -> None:
        """With `hurry`, a keeper that has it is told to undo at once."""
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            holder = self._holder()
            if hurry and holder and (found := _process(holder.pid)):
                for number in (signal.SIGTERM, signal.SIGCONT):
                    if found.start_s == holder.start_s:
                        with contextlib.suppress(OSError):
                            os.kill(holder.pid, number)
            time.sleep(_RETRY_S)

    def outwait_commands(self, timeout_s: float) -> None:
        """Lets what the last keeper was running come to its end, or to its time limit."""
        holder = self._holder()
        for command in _commands_of(holder) if holder else []:
            _await_end(command, command.start_s + timeout_s)
            for number in (signal.SIGTERM, signal.SIGKILL):
                if _runs(command):
                    signal_group(command.group, number)
                    _await_end(command, steady_s() + GRACE_S)
            # How it ended is not known, so it is treated as one that failed.
            signal_group(command.group, signal.SIGKILL)

    def sign(self, for_s: float) -> None:
        own = _process(os.getpid())
        if own is not None:
            note = json.dumps(asdict(_Holder(_system(), own.pid, own.start_s, steady_s() + for_s)))
            # Always as long, so that a successor needs no more of a full disk.
            os.pwrite(self._descriptor, note.encode().ljust(_NOTE_BYTES), 0)

    def _holder(self) -> _Holder | None:
        try:
            holder = _Holder(**json.loads(os.pread(self._descriptor, _NOTE_BYTES, 0)))
        except (OSError, TypeError, ValueError):
            return None
        return holder if holder.system == _system() else None


@contextlib.contextmanager
def open_lock(folder: Path) -> Iterator[Lock]:
    path = folder / "lock"
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError:
        # The file system may have turned read-only, which must not stop an undo.
        descriptor = os.open(path, os.O_RDONLY)
    try:
        yield Lock(descriptor)
    finally:
        os.close(descriptor)


def _commands_of(holder: _Holder) -> list[_Process]:
    namesake = _process(holder.pid)
    if namesake is not None and namesake.start_s != holder.start_s:
        # The kernel gives an id out again only once its session is empty.
        return []
    found = [_process(int(entry.name)) for entry in Path("/proc").glob("[0-9]*")]
    return [
        each
        for each in found
        if each is not None
        and not each.ended
        and each.session == holder.pid != each.pid == each.group
        and holder.start_s <= each.start_s <= holder.until_s
    ]


def _await_end(command: _Process, until_s: float) -> None:
    while _runs(command) and steady_s() < until_s:
        time.sleep(_RETRY_S)


def _runs(command: _Process) -> bool:
    found = _process(command.pid)
    return found is not None and found.start_s == command.start_s and not found.ended


def _process(pid: int) -> _Process | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        start_s = int(fields[19]) / os.sysconf("SC_CLK_TCK")
    except (OSError, IndexError):
        return None
    return _Process(pid, int(fields[2]), int(fields[3]), start_s, fields[0] in (b"Z", b"X"))


def _system() -> str:
    with contextlib.suppress(OSError):
        return f"{BOOT} {Path('/proc/self/ns/pid').readlink()}"
    return BOOT
