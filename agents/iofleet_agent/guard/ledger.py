"""What the agent remembers of targets that can't carry a marker: their pins, fills and data."""

from __future__ import annotations

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.state_folder import write_record

LEDGER_FILE = "ledger.json"
_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class LedgerError(IofleetError):
    """Without the ledger a swapped drive can't be noticed, so no device is written."""


@dataclass(frozen=True)
class Entry:
    # The serial or WWID that the device had when it was first offered as writable.
    pin: str = ""
    filled_bytes: int = 0
    # Of the target when it was filled.
    fingerprint: str = ""
    # Digests of sampled sectors that are unlike fio's, but that iofleet wrote or may overwrite.
    expendable: tuple[str, ...] = ()
    # How much of a device was found free of data or was given up by its owner, and which device.
    cleared_bytes: int = 0
    cleared_device: str = ""
    # The kernel's count of writes after iofleet's last scan or write. Empty during a write, and if
    # its end was not seen.
    written: str = ""


def _entry(stored: dict[str, Any]) -> Entry:
    return Entry(
        str(stored["pin"]),
        int(stored["filled_bytes"]),
        stored["fingerprint"],
        tuple(map(str, stored.get("expendable", ()))),
        int(stored.get("cleared_bytes", 0)),
        str(stored.get("cleared_device", "")),
        str(stored.get("written", "")),
    )


class Ledger:
    """A JSON file, by worker and path. It is read afresh each time, so an owner may edit it."""

    def __init__(self, file: Path, filed_as: Mapping[str, str] | None = None) -> None:
        """`filed_as` is for workers that it knows by another name."""
        self.file = file
        self._filed_as = filed_as or {}
        self._lock = threading.Lock()

    def entry(self, worker: str, path: str) -> Entry:
        return self._read().get(self._filed_as.get(worker, worker), {}).get(path, Entry())

    def update(self, worker: str, path: str, **fields: Any) -> None:
        worker = self._filed_as.get(worker, worker)
        with self._lock:
            entries = self._read()
            before = entries.setdefault(worker, {}).get(path, Entry())
            entries[worker][path] = replace(before, **fields)
            if entries[worker][path] != before:
                self._write(entries)

    def _read(self) -> dict[str, dict[str, Entry]]:
        try:
            return {
                worker: {path: _entry(each) for path, each in paths.items()}
                for worker, paths in json.loads(self.file.read_bytes()).items()
            }
        except FileNotFoundError:
            return {}
        except (OSError, *_MALFORMED) as problem:
            raise LedgerError(
                f"{self.file} can't be read ({problem}); repair it, or check that each path is "
                "still the right drive and delete it"
            ) from None

    def _write(self, entries: dict[str, dict[str, Entry]]) -> None:
        try:
            write_record(self.file, entries)
        except OSError as problem:
            raise LedgerError(
                f"{self.file} can't be written ({problem.strerror}); give the agent a writable "
                "data directory"
            ) from None
