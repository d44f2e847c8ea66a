"""Runs the system's programs for what they say."""

from __future__ import annotations

import os
import subprocess

from iofleet_agent.drivers.children import start_watchdog


def search_path() -> str:
    return f"{os.environ.get('PATH', '/usr/bin')}:/usr/sbin:/sbin"


def run_program(*command: str, timeout_s: float | None = None) -> subprocess.CompletedProcess[str]:
    """One that has a time limit may hang, so it ends with the agent too, however that ends."""
    limited = timeout_s is not None
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        env=os.environ | {"PATH": search_path(), "LC_ALL": "C"},
        start_new_session=limited,
    ) as child:
        watchdog = None
        try:
            watchdog = start_watchdog(child.pid) if limited else None
            said = child.communicate(timeout=timeout_s)
        finally:
            child.kill()
            if watchdog:
                watchdog.kill()
                watchdog.communicate()
    return subprocess.CompletedProcess(command, child.returncode, *said)
