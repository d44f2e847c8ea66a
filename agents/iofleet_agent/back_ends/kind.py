"""What each kind of back end does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState
from iofleet_agent.contract.messages import WorkerFacts


@dataclass(frozen=True)
class Discovery:
    facts: BackEndFacts
    # MAJOR:MINOR of this host's devices, by the store or array that lies on them; empty for one
    # whose devices can't all be found. None leaves it to the targets to show the drives.
    devices: dict[str, list[str]] | None = None


class BackEnd(ABC):
    """One lives for a recording. `describe` and `read` may block, and raise an IofleetError."""

    # Those that its entry in a workers file may have, beside `kind`.
    keys: ClassVar[tuple[str, ...]]
    # Names or shell patterns of its processes.
    processes: ClassVar[tuple[str, ...]]
    # Between two readings.
    period_s: float

    def __init__(self, settings: BackEndSettings, root: Path, now: Callable[[], float]) -> None:
        self.settings = settings
        self.root = root
        self.now = now

    def likely_devices(self) -> dict[str, list[str]] | None:
        """What is counted until `describe` has answered. It asks nobody."""
        return None

    @abstractmethod
    def describe(self, workers: Sequence[WorkerFacts]) -> Discovery:
        """It is called before each reading, and keeps what is costly to ask."""

    @abstractmethod
    def read(self, *, after_load: bool) -> BackEndState:
        """`after_load`: a step waits for this one to be complete."""

    def close(self) -> None:  # noqa: B027 (most have nothing to end)
        """From any thread, and without waiting."""
