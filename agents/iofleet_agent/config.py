"""What a host's owner offers: the contents of a workers file."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Target:
    # Absolute, and matching PATH_PATTERN.
    path: str
    writable: bool = False
    # The size to make a missing file with; of an existing target, how much of it to use.
    size_bytes: int | None = None
    destroy_existing_data: bool = False
    # The serial or WWID that the device must have.
    serial: str | None = None


@dataclass(frozen=True)
class Worker:
    name: str
    targets: tuple[Target, ...]
    # None for the agent's own machine.
    server: Address | None = None
    labels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HostConfig:
    host: str
    cluster: str
    workers: tuple[Worker, ...]
    # None stands for those behind the targets; empty says that the host has none.
    drives: tuple[str, ...] | None = None
    # Names or shell patterns of the storage software's processes.
    processes: tuple[str, ...] = ()
    # None stands for every physical port that is up.
    nics: tuple[str, ...] | None = None
    # As Prometheus reaches it; the agent never connects to it.
    node_exporter: Address | None = None


PATH_PATTERN = r"[A-Za-z0-9_./:+@=-]+"
