"""What a host's owner offers: the contents of a workers file."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field, replace

from iofleet_agent.contract.capabilities import Driver
from iofleet_agent.contract.drivers import driver_for
from iofleet_agent.contract.errors import InputError


@dataclass(frozen=True)
class Address:
    # A name or an IP address; or the absolute path of a Unix socket, whose port is 0.
    host: str
    port: int

    @property
    def is_socket(self) -> bool:
        return self.host.startswith("/")

    def __str__(self) -> str:
        if self.is_socket:
            return f"sock:{self.host}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class DriverSettings:
    """Of a worker that has a driver other than stock fio. Each driver adds its own."""

    engine: str


@dataclass(frozen=True)
class BackEndSettings:
    """The storage system that serves a host's targets."""

    # Its row in `back_ends/table.py`.
    kind: str
    conf: str | None = None
    user: str | None = None
    # For targets that don't show which pool they are in.
    pool: str | None = None


@dataclass(frozen=True)
class Target:
    # Its name in messages and assignments. A file's or device's is absolute: see PATH_PATTERN.
    path: str
    writable: bool = False
    # The size to make a missing file with; of an existing target, how much of it to use.
    size_bytes: int | None = None
    destroy_existing_data: bool = False
    # The serial or WWID that the device must have.
    serial: str | None = None
    # Other workers may write to the same bytes.
    shared: bool = False
    # Whether a device is read in full before the first write to it.
    scan: bool = True
    # Its row in `targets/table.py`, and whatever else that kind needs to reach it.
    kind: str = "path"
    location: object = None
    # What fio calls it, if that is not its path.
    filename: str | None = None
    # The ioengine that alone reaches it, unless its worker's settings say that.
    engine: str | None = None
    # Set for a worker's own file in a directory. `scratch_path` gives its path.
    directory: str | None = None


@dataclass(frozen=True)
class Worker:
    name: str
    targets: tuple[Target, ...]
    # None for the agent's own machine.
    server: Address | None = None
    labels: dict[str, str] = field(default_factory=dict)
    settings: DriverSettings | None = None
    # Those of its host.
    host: str = ""
    back_end: BackEndSettings | None = None

    def __post_init__(self) -> None:
        if len({target.engine for target in self.targets}) > 1:
            own = next(target for target in self.targets if target.engine)
            raise InputError(
                f'worker "{self.name}" has {own.path}, which needs ioengine {own.engine}, beside '
                "targets of another kind; give each kind a worker of its own"
            )

    @property
    def driver(self) -> Driver:
        if self.settings:
            return driver_for(self.settings.engine)
        return driver_for(self.targets[0].engine if self.targets else None)


@dataclass(frozen=True)
class Action:
    name: str
    # Each begins with its program's full path.
    do: tuple[str, ...]
    undo: tuple[str, ...] | None
    timeout_s: float
    affects: tuple[str, ...]
    # Where its commands run.
    directory: str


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
    back_end: BackEndSettings | None = None
    actions: tuple[Action, ...] = ()

    def __post_init__(self) -> None:
        def named(worker: Worker, target: Target) -> Target:
            if target.directory is None:
                return target
            path = scratch_path(target.directory, self.cluster, self.host, worker.name)
            return replace(target, path=path)

        workers = [replace(w, targets=tuple(named(w, t) for t in w.targets)) for w in self.workers]
        object.__setattr__(self, "workers", tuple(workers))


def scratch_path(directory: str, cluster: str, host: str, worker: str) -> str:
    """The digest tells apart names that would run together. SMB allows no colon."""
    digest = hashlib.sha256(f"{cluster}/{host}/{worker}".encode()).hexdigest()[:8]
    names = re.sub(r"[^A-Za-z0-9_.-]", "-", f"{host}-{worker}")
    return f"{directory}/iofleet-{names}-{digest}.dat"


PATH_PATTERN = r"[A-Za-z0-9_./:+@=-]+"
