"""What is on disk of each order: enough to undo it without workers file or orchestrator."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from iofleet_agent.clock import steady_s
from iofleet_agent.contract.actions import ActionResult, CommandResult
from iofleet_agent.state_folder import write_record

FORMAT = 1
# In an agent's state folder. It holds a folder for each order.
FOLDER = "actions"
FILE = "record.json"


@dataclass(frozen=True)
class KeptClock:
    """The orchestrator's clock, for a process that can't ask it."""

    boot: str
    steady_offset_s: float
    # Only for after a reboot, when the steady clock has begun anew.
    wall_offset_s: float

    @classmethod
    def set_to(cls, now_at: float) -> KeptClock:
        steady_offset_s, wall_offset_s = now_at - steady_s(), now_at - time.time()
        return cls(BOOT, steady_offset_s, wall_offset_s)

    def now(self) -> float:
        if self.boot == BOOT:
            return steady_s() + self.steady_offset_s
        return time.time() + self.wall_offset_s


@dataclass(frozen=True)
class Record:
    name: str
    do: list[str]
    undo: list[str] | None
    directory: str
    timeout_s: float
    start_at: float
    start_by_at: float
    hold_s: float
    clock: KeptClock
    # Its `do` is set, and synced, before the command begins.
    result: ActionResult


def _boot_id() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    return ""


BOOT = _boot_id()


def folder_of(parent: Path, order_id: str) -> Path:
    plain = re.fullmatch(r"[A-Za-z0-9_-]{1,64}", order_id)
    return parent / (order_id if plain else hashlib.sha256(ascii(order_id).encode()).hexdigest())


def create(folder: Path, record: Record) -> None:
    """Raises FileExistsError if the order has been here before."""
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(mode=0o700)
    save(folder, record)
    # Up to the data folder's own entry: any of these may be new.
    for parent in list(folder.parents)[:5]:
        with contextlib.suppress(PermissionError):
            _sync(parent)


def save(folder: Path, record: Record) -> None:
    if not folder.is_dir():
        raise FileNotFoundError(2, "its folder was removed")
    write_record(folder / FILE, {"iofleet_action": FORMAT, **asdict(record)})
    _sync(folder)


def load(folder: Path) -> Record:
    """Raises OSError, or ValueError if it is damaged."""
    fields = json.loads((folder / FILE).read_bytes())
    try:
        if fields.pop("iofleet_action") != FORMAT:
            raise ValueError(f"it is not in format {FORMAT}; a newer agent may read it")
        parts = {"clock": KeptClock(**fields["clock"]), "result": read_result(fields["result"])}
        return Record(**fields | parts)
    except (AttributeError, KeyError, TypeError) as problem:
        raise ValueError(f"it is damaged ({problem!r})") from None


def read_result(fields: dict[str, Any]) -> ActionResult:
    do, undo = (fields[key] and CommandResult(**fields[key]) for key in ("do", "undo"))
    return replace(ActionResult(**fields), do=do, undo=undo)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
