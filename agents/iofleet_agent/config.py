"""What a host's owner offers: the contents of a workers file."""

from __future__ import annotations

from dataclasses import dataclass, field

from iofleet_agent.contract.capabilities import Driver
from iofleet_agent.contract.drivers import driver_for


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
class Namespace:
    """Where SPDK finds a target."""

    # pcie, tcp, rdma or bdev.
    transport: str
    # A PCI address, an IP address or a bdev's name.
    address: str
    number: int = 0
    port: int = 0
    nqn: str = ""
    # These two are the owner's word.
    numa_node: int | None = None
    sector_bytes: int | None = None

    def __str__(self) -> str:
        where = f"{Address(self.address, self.port)}/{self.nqn}" if self.nqn else self.address
        return f"{self.transport}:{where}" + (f"/{self.number}" if self.number else "")

    @property
    def transport_id(self) -> dict[str, str]:
        """Its controller, in SPDK's terms."""
        if self.transport == "pcie":
            return {"trtype": "PCIe", "traddr": self.address}
        return {
            "trtype": self.transport.upper(),
            "adrfam": "IPv6" if ":" in self.address else "IPv4",
            "traddr": self.address,
            "trsvcid": str(self.port),
            "subnqn": self.nqn,
        }


@dataclass(frozen=True)
class Spdk:
    # Its driver's.
    engine: str
    # Of spdk_nvme_perf, or of the plugin's library.
    path: str
    memory_mib: int | None = None
    no_huge: bool = False
    no_pci: bool = False
    json_config: str | None = None


@dataclass(frozen=True)
class Target:
    # Absolute, and matching PATH_PATTERN; for SPDK, its namespace in words.
    path: str
    writable: bool = False
    # The size to make a missing file with; of an existing target, how much of it to use.
    size_bytes: int | None = None
    destroy_existing_data: bool = False
    # The serial or WWID that the device must have.
    serial: str | None = None
    namespace: Namespace | None = None
    # Other workers may write to the same bytes.
    shared: bool = False


@dataclass(frozen=True)
class Worker:
    name: str
    targets: tuple[Target, ...]
    # None for the agent's own machine.
    server: Address | None = None
    labels: dict[str, str] = field(default_factory=dict)
    # If this is set, every target has a namespace.
    spdk: Spdk | None = None

    @property
    def driver(self) -> Driver:
        return driver_for(self.spdk and self.spdk.engine)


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
