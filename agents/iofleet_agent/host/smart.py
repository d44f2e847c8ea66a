"""NVMe drives' own logs, through nvme-cli."""

from __future__ import annotations

import contextlib
import json
import subprocess
from collections.abc import Iterable
from pathlib import Path

from iofleet_agent.contract.hosts import Smart
from iofleet_agent.programs import run_program
from iofleet_agent.threads import join_all, spawn

DATA_UNIT_BYTES = 512_000


def read_smart(root: Path, disks: Iterable[str], timeout_s: float) -> dict[str, Smart]:
    """The logs that came in time, by the disk's name."""
    logs: dict[str, Smart] = {}

    def ask(disk: str) -> None:
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            command = "nvme", "smart-log", str(root / "dev" / disk), "--output-format=json"
            answer = run_program(*command, timeout_s=timeout_s)
            if not answer.returncode and (smart := parse_smart(answer.stdout)):
                logs[disk] = smart

    # Threads, because a process that waits for a dead drive can't even be killed.
    join_all([spawn(ask, disk) for disk in set(disks) if disk.startswith("nvme")], timeout_s)
    return dict(logs)


def parse_smart(output: str) -> Smart | None:
    try:
        log = json.loads(output)
    except ValueError:
        return None
    if not isinstance(log, dict):
        return None
    kelvin, used = _count(log.get("temperature")), _count(log.get("percent_used"))
    read, written = (_count(log.get(f"data_units_{way}")) for way in ("read", "written"))
    light, heavy = (_count(log.get(f"thm_temp{level}_total_time")) for level in (1, 2))
    smart = Smart(
        critical_warning=_count(log.get("critical_warning")),
        temperature_c=kelvin - 273 if kelvin else None,
        percentage_used=_count(log.get("percentage_used")) if used is None else used,
        media_errors=_count(log.get("media_errors")),
        # The standard has 0 for "not reported".
        read_bytes=read * DATA_UNIT_BYTES if read else None,
        written_bytes=written * DATA_UNIT_BYTES if written else None,
        throttled_s=None if light is None or heavy is None else light + heavy,
    )
    return None if smart == Smart() else smart


def _count(value: object) -> int | None:
    """By its release, nvme-cli writes a number, a float, a string or {"value": ...}."""
    if isinstance(value, dict):
        value = value.get("value")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    digits = str(value).replace(",", "")
    return int(digits) if digits.isdecimal() else None
