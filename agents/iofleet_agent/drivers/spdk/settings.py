"""Reads the SPDK parts of a workers file. Only typed values get through to SPDK."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from iofleet_agent.config import Address, DriverSettings, Target, Worker
from iofleet_agent.contract.document import Node
from iofleet_agent.contract.options import within
from iofleet_agent.contract.spdk_options import SPDK_BDEV, SPDK_NVME, SPDK_PERF
from iofleet_agent.contract.units import parse_count, parse_size
from iofleet_agent.targets.kind import flag, parse_serial

_ENGINES = {"perf": SPDK_PERF, "nvme_plugin": SPDK_NVME, "bdev_plugin": SPDK_BDEV}
_SETTINGS = {
    SPDK_PERF: ("memory", "no_huge"),
    SPDK_NVME: ("memory",),
    SPDK_BDEV: ("memory", "no_huge", "no_pci", "json_config"),
}
# By the key that names a target: the keys that it needs, and those that it may have.
_TRANSPORTS = {
    "pcie": (("namespace",), ("serial",)),
    "tcp": (("nqn", "namespace"), ("numa_node",)),
    "rdma": (("nqn", "namespace"), ("numa_node",)),
    "bdev": ((), ("numa_node",)),
}
_COMMON = ("writable", "destroy_existing_data", "size", "sector")
_NVME_PORT = 4420
_MIB = 2**20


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
    def filename(self) -> str:
        """What SPDK's fio plugins call it. They read nothing after `ns`."""
        if self.transport == "bdev":
            return self.address
        fields = self.transport_id | {"ns": str(self.number)}
        if self.transport == "pcie":
            fields["traddr"] = self.address.replace(":", ".")
        return " ".join(f"{key}={value}" for key, value in fields.items())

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
class Spdk(DriverSettings):
    # Of spdk_nvme_perf, or of the plugin's library.
    path: str
    memory_mib: int | None = None
    no_huge: bool = False
    no_pci: bool = False
    json_config: str | None = None


def spdk_of(worker: Worker) -> Spdk:
    assert isinstance(worker.settings, Spdk)
    return worker.settings


def namespace_of(target: Target) -> Namespace:
    assert isinstance(target.location, Namespace)
    return target.location


def read_spdk(node: Node, server: Address | None) -> Spdk:
    if server:
        raise node.error(
            "SPDK can't be used through a fio server; run an agent on that machine instead"
        )
    key = _one_of(node, tuple(_ENGINES))
    engine = _ENGINES[key]
    required = ("json_config",) if engine == SPDK_BDEV else ()
    entries = node.mapping((key, *_SETTINGS[engine]), required)
    memory = entries.get("memory")
    if flag(entries, "no_huge") and memory is None:
        raise entries["no_huge"].error('no_huge needs a size; add "memory: 512MiB"')
    return Spdk(
        engine,
        entries[key].parse(_file),
        memory_mib=memory.parse(within(parse_size, _MIB, 2**42)) // _MIB if memory else None,
        no_huge=flag(entries, "no_huge"),
        no_pci=flag(entries, "no_pci"),
        json_config=entries["json_config"].parse(_file) if required else None,
    )


def read_target(node: Node, worker: Worker, folder: Path) -> Target:
    spdk = spdk_of(worker)
    kind = _one_of(node, ("bdev",) if spdk.engine == SPDK_BDEV else ("pcie", "tcp", "rdma"))
    required, optional = _TRANSPORTS[kind]
    entries = node.mapping((kind, *required, *optional, *_COMMON), required)
    writable = flag(entries, "writable")
    if writable != flag(entries, "destroy_existing_data"):
        raise node.error(
            "iofleet can't see what an SPDK target holds or who uses it, so writing needs both "
            '"writable: true" and "destroy_existing_data: true"; set both, or neither'
        )
    if spdk.engine == SPDK_PERF and "size" in entries:
        raise entries["size"].error("spdk_nvme_perf always uses the whole namespace; remove size")
    if spdk.engine != SPDK_PERF and "size" not in entries:
        raise node.error('iofleet can\'t see how large an SPDK target is; add its "size"')
    namespace = _namespace(kind, entries)
    if "numa_node" in entries:
        numa_node = entries["numa_node"].parse(within(parse_count, 0, 1023))
        namespace = replace(namespace, numa_node=numa_node)
    if "sector" in entries:
        sector_bytes = entries["sector"].parse(within(parse_size, 512, _MIB))
        namespace = replace(namespace, sector_bytes=sector_bytes)
    size = entries.get("size")
    return Target(
        str(namespace),
        writable,
        size_bytes=size.parse(within(parse_size, 4096, 2**62)) if size else None,
        destroy_existing_data=writable,
        serial=entries["serial"].parse(parse_serial) if "serial" in entries else None,
        kind="spdk",
        location=namespace,
        filename=namespace.filename,
    )


def _namespace(kind: str, entries: Mapping[str, Node]) -> Namespace:
    if kind == "bdev":
        return Namespace(kind, entries[kind].parse(_bdev))
    number = entries["namespace"].parse(within(parse_count, 1, 65535))
    if kind == "pcie":
        return Namespace(kind, entries[kind].parse(_pci_address), number)
    portal = entries[kind].parse(_portal)
    return Namespace(kind, portal.host, number, portal.port, entries["nqn"].parse(_nqn))


def _one_of(node: Node, keys: tuple[str, ...]) -> str:
    given = [key for key in keys if isinstance(node.value, dict) and key in node.value]
    if len(given) != 1:
        choices = " or ".join(f'"{key}:"' for key in keys)
        raise node.error(f"on this SPDK worker, {node.key} needs exactly one {choices}")
    return given[0]


def _file(text: str) -> str:
    # LD_PRELOAD splits at colons.
    if not re.fullmatch(r"/[A-Za-z0-9_./+@=-]+", text):
        raise ValueError("is not a plain path; write it from /, with letters, digits and _./+@=-")
    return text


def _pci_address(text: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[01][0-9a-f]\.[0-7]", text.lower()):
        raise ValueError("is not a PCI address; write it as `lspci -D` does, as in 0000:04:00.0")
    return text.lower()


def _portal(text: str) -> Address:
    match = re.fullmatch(r"(?:([0-9.]+)|\[([0-9A-Fa-f:]+)\])(?::([0-9]{1,5}))?", text)
    if match and 1 <= (port := int(match[3] or _NVME_PORT)) <= 65535:
        with contextlib.suppress(ValueError):
            return Address(str(ipaddress.ip_address(match[1] or match[2])), port)
    raise ValueError("is not an address; write IP, IP:PORT or [IPV6]:PORT")


def _nqn(text: str) -> str:
    if not re.fullmatch(r"nqn\.[0-9]{4}-[0-9]{2}\.[A-Za-z0-9_.:-]{1,211}", text):
        raise ValueError("is not a subsystem's name; write it like nqn.2016-06.io.spdk:cnode1")
    if text.lower().endswith("discovery"):
        raise ValueError("would have SPDK use every subsystem that it discovers; name one of them")
    return text


def _bdev(text: str) -> str:
    # The plugin takes * for every bdev.
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_./-]{0,199}", text):
        raise ValueError("is not a bdev's name; write it like Nvme0n1")
    return text
