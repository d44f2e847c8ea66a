"""Ending a load generator that the agent started as the leader of a process group."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess

from iofleet_agent.threads import spawn

_KILL_WAIT_S = 1.0
# The pipe to this shell closes when the agent dies, however it dies.
_WATCHDOG = 'read -r line; kill -s KILL -- "-$0"'


def start_watchdog(group: int) -> subprocess.Popen[bytes]:
    """It kills the process group when the agent dies."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, str(group)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def signal_group(child: subprocess.Popen[bytes], number: int) -> None:
    # Once it is reaped, its process id may be someone else's.
    if child.returncode is None:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, number)


def kill_group(child: subprocess.Popen[bytes], watchdog: subprocess.Popen[bytes] | None) -> bool:
    """Closes its pipes too. Returns whether its I/O is known to be over."""
    signal_group(child, signal.SIGKILL)
    if watchdog is not None:
        watchdog.kill()
        watchdog.communicate()
    for pipe in (child.stdin, child.stdout, child.stderr):
        if pipe is not None:
            pipe.close()
    try:
        child.wait(_KILL_WAIT_S)
    except subprocess.TimeoutExpired:
        # It is stuck in the kernel, with I/O that may yet reach the disk.
        spawn(child.wait)
        return False
    return True
