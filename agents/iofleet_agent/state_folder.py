"""The folder in which an agent keeps its state, which one agent holds at a time."""

from __future__ import annotations

import contextlib
import fcntl
import json
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from iofleet_agent.contract.errors import InputError, os_errors

RETRY_S = 0.1
# A new holder needs a moment to say what it is.
TRIES = 10

log = logging.getLogger(__name__)


def data_dir_of(folder: Path) -> Path:
    """The data folder that a folder from `hold_state` lies in. Any other stands for itself."""
    return folder.parent.parent if folder.parent.name == "agents" else folder


@contextlib.contextmanager
def hold_state(data_dir: Path, host: str, *, transient: bool) -> Iterator[Path]:
    """A transient agent waits for another transient one. Any other clash is an error."""
    folder = data_dir / "agents" / host
    with contextlib.ExitStack() as stack:
        with os_errors(f"can't keep state in {folder}", "use another --data-dir"):
            lock = _lock(folder, transient)
        stack.callback(os.close, lock)
        # The note only improves a message, so a full disk doesn't matter here.
        with contextlib.suppress(OSError):
            os.ftruncate(lock, 0)
            os.pwrite(lock, f"{os.getpid()} {'transient' if transient else 'lasting'}".encode(), 0)
        yield folder


def is_held(folder: Path) -> bool:
    try:
        with (folder / "lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as problem:
        return not isinstance(problem, FileNotFoundError)
    return False


def _lock(folder: Path, transient: bool) -> int:
    while True:
        for level in (folder.parents[1], folder.parent, folder):
            level.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            lock = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)
            _acquire(lock, folder, transient)
            # An agent that came over ssh removes the file as it leaves.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(lock), (folder / "lock").stat()):
                    stack.pop_all()
                    return lock


def _acquire(lock: int, folder: Path, transient: bool) -> None:
    tries, waiting = TRIES, False
    while True:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            process, _, kind = os.pread(lock, 64, 0).decode(errors="replace").partition(" ")
        if transient and kind == "transient":
            if not waiting:
                log.warning("waiting for another run on %s to end", folder.name)
            tries, waiting = TRIES, True
        elif not (tries := tries - 1):
            fix = "leave out --workers to use it" if transient else "set another host name"
            raise InputError(
                f'an agent for "{folder.name}" already runs on {folder} (process {process}); '
                f"stop it, or {fix}"
            )
        time.sleep(RETRY_S)


def write_record(file: Path, document: object) -> None:
    """As JSON, whole or not at all."""
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{os.getpid()}.new")
    with draft.open("w", encoding="utf-8") as stream:
        json.dump(document, stream, default=asdict, indent=2)
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
