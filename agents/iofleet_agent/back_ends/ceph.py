"""Ceph, through its own commands."""

from __future__ import annotations

import json
import subprocess
from typing import Any

from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.errors import IofleetError

TIMEOUT_S = 20


class CephError(IofleetError):
    """A command failed, or gave no answer in time."""


def run(settings: BackEndSettings, program: str, *arguments: str) -> str:
    """`program` is ceph or rbd. It finds its key by itself, so the agent never holds one."""
    command = [program, *arguments]
    login = [f"--conf={settings.conf}"] * bool(settings.conf)
    login += [f"--id={settings.user}"] * bool(settings.user)
    try:
        done = subprocess.run(
            [*command, *login],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT_S,
        )
    except OSError as problem:
        raise CephError(
            f"`{program}` can't be run ({problem.strerror}); install ceph-common"
        ) from None
    except subprocess.TimeoutExpired:
        raise CephError(f"`{' '.join(command)}` gave no answer in {TIMEOUT_S} s") from None
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise CephError(f"`{' '.join(command)}` failed: {why}")
    return done.stdout


def ask(settings: BackEndSettings, program: str, *arguments: str) -> Any:
    try:
        return json.loads(run(settings, program, *arguments, "--format=json"))
    except ValueError:
        raise CephError(f"`{program} {' '.join(arguments)}` did not answer in JSON") from None
