"""What an agent records about its host while a campaign holds its cluster.

Whatever can't be read is None or left out, never 0.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, Optional

from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState


@dataclass(frozen=True)
class Smart:
    """An NVMe drive's own log."""

    critical_warning: Optional[int] = None
    temperature_c: Optional[int] = None
    percentage_used: Optional[int] = None
    media_errors: Optional[int] = None
    read_bytes: Optional[int] = None
    written_bytes: Optional[int] = None
    throttled_s: Optional[int] = None


@dataclass(frozen=True)
class DriveFacts:
    # The kernel's name, such as nvme0n1.
    name: str
    # Named under `drives` in the workers file. If not, it lies behind one of the host's targets.
    listed: bool
    # A hypervisor's, network or RAID controller's disk: its counters don't reach the media.
    virtual: bool = False
    model: Optional[str] = None
    serial: Optional[str] = None
    firmware: Optional[str] = None
    size_bytes: Optional[int] = None
    sector_bytes: Optional[int] = None
    scheduler: Optional[str] = None
    numa_node: Optional[int] = None
    # Of the PCIe device that serves it, which drives may share. The link as "16 GT/s x4", and what
    # it carries each way once its line code is taken off.
    pcie_address: Optional[str] = None
    pcie_link: Optional[str] = None
    pcie_bytes_per_s: Optional[float] = None
    smart: Optional[Smart] = None
    # Whether it declares a write cache that loses data with the power.
    volatile_cache: Optional[bool] = None
    # MAJOR:MINOR.
    device: Optional[str] = None


@dataclass(frozen=True)
class NicFacts:
    name: str
    bits_per_s: Optional[int] = None
    mtu: Optional[int] = None
    driver: Optional[str] = None


@dataclass(frozen=True)
class HostFacts:
    # The kernel's boot id.
    machine: Optional[str] = None
    kernel: Optional[str] = None
    os: Optional[str] = None
    product: Optional[str] = None
    bios: Optional[str] = None
    # Whether the host is itself a virtual machine.
    virtual: Optional[bool] = None
    cpu_model: Optional[str] = None
    cpus: Optional[int] = None
    sockets: Optional[int] = None
    numa_nodes: Optional[int] = None
    microcode: Optional[str] = None
    governor: Optional[str] = None
    smt: Optional[bool] = None
    turbo: Optional[bool] = None
    memory_bytes: Optional[int] = None
    drives: list[DriveFacts] = field(default_factory=list)
    # Why `drives` may lack some that serve this host's I/O, and the fix. None if it is whole.
    drives_problem: Optional[str] = None
    # Physical ports only, so that no byte is counted twice.
    nics: list[NicFacts] = field(default_factory=list)
    # The storage software's process names, from the workers file.
    processes: list[str] = field(default_factory=list)
    # Why `nics` lacks some that the workers file lists, and the fix.
    nics_problem: Optional[str] = None
    # None unless the workers file names one.
    back_end: Optional[BackEndFacts] = None


@dataclass(frozen=True)
class HostSnapshot:
    recording: int
    moment: Literal["before", "after"]
    facts: HostFacts


@dataclass(frozen=True)
class DriveFlow:
    read_ios: int
    read_bytes: int
    write_ios: int
    write_bytes: int


@dataclass(frozen=True)
class DriveTick:
    """What all of the host's drives completed from the tick before until `end_at`."""

    end_at: float
    read_bytes: int
    write_bytes: int


@dataclass(frozen=True)
class NicFlow:
    # RDMA included, which the kernel's own counters miss.
    received_bytes: int
    sent_bytes: int


@dataclass(frozen=True)
class ProcessUse:
    """Of all processes of one name."""

    count: int
    cpu_ms: int
    memory_bytes: int


@dataclass(frozen=True)
class HostSample:
    """What happened on a host in about a second. Each begins where the last one ended."""

    recording: int
    sequence: int
    start_at: float
    end_at: float
    # By DriveFacts.name. A drive whose counters could not be read, or fell back, is left out.
    drives: dict[str, DriveFlow]
    # About ten a second, so that the moment between two steps can be seen. They sum to `drives`.
    ticks: list[DriveTick]
    nics: dict[str, NicFlow]
    # For each CPU. Busy is neither idle, nor waiting for I/O, nor stolen. Empty if unknown.
    busy_pct: list[int]
    steal_pct: list[int]
    available_memory_bytes: Optional[int]
    processes: dict[str, ProcessUse]
    # The readings that came in meanwhile. Most samples have none.
    back_end: list[BackEndState] = field(default_factory=list)
