"""Where a command finds its orchestrator. `iofleet --help` loads this, so it imports little."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from iofleet_agent.contract.data_dir import default_data_dir

if TYPE_CHECKING:
    from iofleet.cli.client import Client


def data_folder(given: Path | None) -> Path:
    return (given or default_data_dir()).absolute()


@dataclass(frozen=True)
class Endpoint:
    # Without one, it is the embedded orchestrator of the data folder.
    url: str | None
    given_dir: Path | None

    @property
    def data_dir(self) -> Path:
        return data_folder(self.given_dir)

    def connect(self) -> AbstractContextManager[Client]:
        from iofleet.cli import embedded

        return embedded.connect(self)

    def get(self, *path: str, **params: Any) -> Any:
        with self.connect() as client:
            return client.get(*path, **params)

    def request(self, method: str, *path: str, **options: Any) -> Any:
        with self.connect() as client:
            return client.request(method, *path, **options)
