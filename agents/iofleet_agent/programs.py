"""Runs the system's programs for what they say."""

from __future__ import annotations

import os
import subprocess


def search_path() -> str:
    return f"{os.environ.get('PATH', '/usr/bin')}:/usr/sbin:/sbin"


def run_program(*command: str, timeout_s: float | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        env=os.environ | {"PATH": search_path(), "LC_ALL": "C"},
        timeout=timeout_s,
    )
