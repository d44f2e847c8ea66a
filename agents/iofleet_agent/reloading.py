"""Notices that a workers file has changed."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from pathlib import Path

from iofleet_agent.config import HostConfig
from iofleet_agent.contract.document import MAX_BYTES
from iofleet_agent.contract.errors import InputError, os_errors

# Half of a file may be valid, and offer a target without its size or serial.
SETTLE_S = 0.5

log = logging.getLogger(__name__)


class WorkersFile:
    def __init__(self, path: Path, load: Callable[[], HostConfig]) -> None:
        self._path, self._load = path, load
        self._complaint: str | None = None
        # A pipe can be read only once.
        self._watched = path.is_file()
        # Read before it is loaded, so that no change can slip in between.
        self._taken = self._seen = self._read() if self._watched else b""
        self.config = load()

    def changed(self) -> HostConfig | None:
        """What it offers now, if that is new and sound."""
        try:
            return self._reload() if self._watched else None
        except InputError as problem:
            if str(problem) != self._complaint:
                log.error("the workers stay as they were: %s", problem)
            self._complaint = str(problem)
            return None

    def _reload(self) -> HostConfig | None:
        if (data := self._read()) == self._taken:
            self._complaint = None
            return None
        if data != self._seen:
            self._seen = data
            time.sleep(SETTLE_S)
        # A bad file is tried each time: its fault may be a drive or a program that is yet to come.
        config = self._load()
        if self._read() != data:
            return None
        if config.host != self.config.host:
            raise InputError(
                f'{self._path} renames the host to "{config.host}"; restart the agent for that'
            )
        before, self.config, self._taken, self._complaint = self.config, config, data, None
        return None if config == before else config

    def _read(self) -> bytes:
        with os_errors(self._path, "check the --workers path"), self._path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
