"""What a worker's fio is and can do."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable

from iofleet_agent.config import Worker
from iofleet_agent.drivers.base import DriverError
from iofleet_agent.drivers.wire.client import exchange, probe
from iofleet_agent.programs import run_program

PROBE_TIMEOUT_S = 4.0
_ANSWER_TIMEOUT_S = 15.0


def probe_fio(worker: Worker) -> tuple[str, int | None]:
    """Its version and its number of CPUs. Raises DriverError within seconds if none answers."""
    if worker.server is not None:
        server = probe(worker.server, PROBE_TIMEOUT_S)
        if server.os != "Linux":
            raise DriverError(
                f"fio at {worker.server} runs on {server.os}, where its targets can't be checked; "
                "use a Linux guest"
            )
        return server.fio_version, server.cpus
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    version = _ask_local_fio("--version").strip().removeprefix("fio-")
    return version, len(usable) if usable else os.cpu_count()


def answers(worker: Worker) -> bool:
    if worker.server is None:
        return shutil.which("fio") is not None
    try:
        probe_fio(worker)
    except DriverError:
        return False
    return True


def engines(worker: Worker) -> list[str]:
    """Empty if fio won't say."""
    try:
        if worker.server is None:
            return _engine_names(_ask_local_fio("--enghelp").splitlines())
        answer = exchange(worker.server, None, ["--enghelp"], _ANSWER_TIMEOUT_S)
        return _engine_names(answer.messages)
    except DriverError:
        return []


def _engine_names(lines: Iterable[str]) -> list[str]:
    return sorted({line.strip() for line in lines if re.fullmatch(r"\t[\w.+-]+\s*", line)})


def _ask_local_fio(option: str) -> str:
    try:
        done = run_program("fio", option, timeout_s=_ANSWER_TIMEOUT_S)
        done.check_returncode()
        return done.stdout
    except FileNotFoundError:
        raise DriverError("fio is not installed on the agent's machine; install it") from None
    except (OSError, subprocess.SubprocessError) as problem:
        raise DriverError(
            f"fio does not run on the agent's machine ({problem}); repair it"
        ) from None
