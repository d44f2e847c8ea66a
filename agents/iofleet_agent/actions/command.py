"""Runs one command: no shell, a process group of its own, a time limit."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, cast

from iofleet_agent.clock import steady_s
from iofleet_agent.programs import search_path

OUTPUT_BYTES = 4096
# From SIGTERM to SIGKILL, and from that to giving up on a process that is stuck in the kernel.
GRACE_S = 2.0
_TICK_S = 0.005
_IDLE_S = 0.05
_PIPE_BYTES = 2**20


def environment() -> dict[str, str]:
    """The agent's, less iofleet's own variables: its token is one of them."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("IOFLEET_")}
    return kept | {"PATH": search_path()}


def run_command(
    argv: Sequence[str], directory: str, timeout_s: float, on_start: Callable[[], None]
) -> tuple[str | None, str]:
    """Returns why it failed, if it did, and the end of its output.

    What a command that succeeded leaves running is left alone: it may be the daemon to bring back.
    """
    try:
        child = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=directory if os.access(directory, os.X_OK) else "/",
            env=environment(),
            # Not a session of its own: by the keeper's session a successor finds it.
            preexec_fn=os.setpgrp,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as problem:
        return f"{Path(argv[0]).name} can't be started: {problem}", ""
    on_start()
    with cast(IO[bytes], child.stdout) as pipe:
        output = _Output(pipe.fileno())
        ending = _wait(child, output, timeout_s)
        error = _error(ending, timeout_s)
        if ending is None:
            signal_group(child.pid, signal.SIGTERM)
            _wait(child, output, GRACE_S)
        if error is not None:
            signal_group(child.pid, signal.SIGKILL)
            _wait(child, output, GRACE_S)
        child.poll()
        return error, output.finish()


def signal_group(group: int, number: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, number)


def _wait(child: subprocess.Popen[bytes], output: _Output, limit_s: float) -> int | None:
    """Its exit code, or less its signal. It isn't reaped, so its group's id stays its own."""
    until_s = steady_s() + limit_s
    while True:
        state = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if state is not None:
            return state.si_status if state.si_code == os.CLD_EXITED else -state.si_status
        if steady_s() >= until_s:
            return None
        output.read(_IDLE_S)


def _error(ending: int | None, timeout_s: float) -> str | None:
    if ending is None:
        return f"it took over {timeout_s:g} s"
    if ending < 0:
        return f"it was killed by signal {-ending}"
    return f"exit code {ending}" if ending else None


class _Output:
    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._end = b""
        self._closed = False

    def read(self, wait_s: float) -> None:
        if self._closed:
            time.sleep(min(wait_s, _TICK_S))
        elif select.select([self._pipe], [], [], wait_s)[0]:
            data = os.read(self._pipe, _PIPE_BYTES)
            self._end, self._closed = (self._end + data)[-OUTPUT_BYTES:], not data

    def finish(self) -> str:
        # What the pipe holds, and then its end.
        self.read(0)
        self.read(0)
        if not self._closed:
            # A daemon has inherited the pipe, and would die of SIGPIPE if nobody read it.
            with contextlib.suppress(OSError):
                subprocess.Popen(
                    ["/bin/cat"],
                    stdin=self._pipe,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
        return self._end.replace(b"\0", b"").decode(errors="replace")
