"""Chooses the network ports to count, and finds their counters."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iofleet_agent.contract.hosts import NicFacts
from iofleet_agent.host.files import names, number, text

RDMA_UNIT_BYTES = 4


@dataclass(frozen=True)
class Counter:
    received: str
    sent: str
    unit_bytes: int


@dataclass(frozen=True)
class Port:
    name: str
    # Either may be absent: RDMA needs no interface.
    interface: Path | None
    rdma: Path | None

    def counters(self) -> list[Counter]:
        found = []
        if self.rdma is not None:
            data = f"{self.rdma}/counters/port"
            found.append(Counter(f"{data}_rcv_data", f"{data}_xmit_data", RDMA_UNIT_BYTES))
        # An InfiniBand port's own counters hold its IP traffic too.
        if self.interface is not None and not _is_infiniband(self.rdma):
            data = f"{self.interface}/statistics"
            found.append(Counter(f"{data}/rx_bytes", f"{data}/tx_bytes", 1))
        return found


def choose_ports(root: Path, listed: Sequence[str] | None) -> tuple[list[Port], str | None]:
    """The ports, and why some of those listed are not among them."""
    net = root / "sys/class/net"
    present = names(net)
    if listed is None:
        chosen = {name for name in present if _is_physical(net / name) and _is_up(net / name)}
    else:
        chosen = {
            port for name in listed if name in present for port in _below(net, name) or [name]
        }
    # A synthetic interface, as on Hyper-V, includes the traffic of the virtual function below it.
    chosen -= {
        lower for name in chosen if _is_physical(net / name) for lower in _lowers(net / name)
    }
    ports: list[Port] = []
    for name in sorted(chosen):
        rdma = _rdma_port(net / name)
        if rdma is None or all(port.rdma != rdma for port in ports):
            ports.append(Port(name, net / name, rdma))
        elif not _is_infiniband(rdma):
            ports.append(Port(name, net / name, None))
    if listed is None:
        ports += [port for port in _infiniband(root) if all(p.rdma != port.rdma for p in ports)]
    if absent := [name for name in listed or () if name not in present]:
        return (
            ports,
            f"there is no interface {', '.join(absent)}; correct `nics:` in the workers file",
        )
    return ports, None


def describe_port(port: Port) -> NicFacts:
    megabits = number(port.interface / "speed") if port.interface else None
    # Some drivers write an unknown speed as an unsigned -1.
    bits_per_s = megabits * 10**6 if megabits and megabits not in (2**16 - 1, 2**32 - 1) else None
    if port.rdma is not None and _is_infiniband(port.rdma):
        rate = re.match(r"(\d+(?:\.\d+)?) Gb/sec", text(port.rdma / "rate") or "")
        bits_per_s = round(float(rate[1]) * 1e9) if rate else bits_per_s
    if port.interface is None:
        return NicFacts(port.name, bits_per_s)
    driver = port.interface / "device/driver"
    return NicFacts(
        port.name,
        # A software interface claims a speed that limits nothing.
        bits_per_s if _is_physical(port.interface) else None,
        number(port.interface / "mtu"),
        driver.resolve().name if driver.is_symlink() else None,
    )


def _is_physical(interface: Path) -> bool:
    return bool(names(interface / "device"))


def _is_up(interface: Path) -> bool:
    state = text(interface / "operstate")
    return state == "up" or (state == "unknown" and number(interface / "carrier") == 1)


def _is_infiniband(rdma: Path | None) -> bool:
    return rdma is not None and text(rdma / "link_layer") == "InfiniBand"


def _lowers(interface: Path) -> list[str]:
    return [name.removeprefix("lower_") for name in names(interface) if name.startswith("lower_")]


def _below(net: Path, name: str) -> list[str]:
    if _is_physical(net / name):
        return [name]
    return [port for lower in _lowers(net / name) for port in _below(net, lower)]


def _rdma_port(interface: Path) -> Path | None:
    adapters = interface / "device/infiniband"
    index = (number(interface / "dev_port") or 0) + 1
    ports = (adapters / adapter / f"ports/{index}" for adapter in names(adapters))
    return next((port.resolve() for port in ports if _has_counters(port)), None)


def _infiniband(root: Path) -> list[Port]:
    adapters = root / "sys/class/infiniband"
    ports = [
        Port(f"{adapter}:{index}", None, (adapters / adapter / "ports" / index).resolve())
        for adapter in names(adapters)
        for index in names(adapters / adapter / "ports")
    ]
    return [
        port
        for port in ports
        if port.rdma is not None
        and _is_infiniband(port.rdma)
        and _has_counters(port.rdma)
        and "ACTIVE" in (text(port.rdma / "state") or "")
    ]


def _has_counters(rdma: Path) -> bool:
    return number(rdma / "counters/port_rcv_data") is not None
