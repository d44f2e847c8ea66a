"""Describes a drive from sysfs."""

from __future__ import annotations

import re
from pathlib import Path

from iofleet_agent.contract.hosts import DriveFacts, Smart
from iofleet_agent.host.drives import CountedDrive, disk_of, hidden_paths
from iofleet_agent.host.files import chosen, content, number, text

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_VIRTUAL_NAME = re.compile(r"x?vd[a-z]|(rbd|nbd|drbd|rnbd|ublkb)\d|scini|sp-\d|etherd")
# Virtio, Xen, Hyper-V, iSCSI, Fibre Channel and NVMe over fabrics.
_VIRTUAL_BUS = re.compile(r"/(virtio\d|vbd-\d|vmbus|session\d|rport-\d|nvme-fabrics/)", re.I)
_VIRTUAL_MODEL = re.compile(
    r"qemu|vmware|vbox|virtual|msft|xen|bhyve|amazon|google|nvme_card|persistentdisk|"
    r"blockvolume|elastic block|lio-org|nutanix|"
    # RAID controllers answer from a cache of their own.
    r"\bperc\b|logical volume|raid|\b(lsi|avago|broadcom|adaptec)\b",
    re.I,
)
_VOLATILE = {"write back": True, "write through": False}


def describe_drive(root: Path, drive: CountedDrive, smart: Smart | None) -> DriveFacts:
    disk = disk_of(drive.folder)
    routes = hidden_paths(root, disk) or [disk]
    device = routes[0] / "device"
    model = text(device / "model")
    virtual = bool(
        _VIRTUAL_NAME.match(disk.name)
        or _VIRTUAL_MODEL.search(f"{text(device / 'vendor')} {model}")
        or any(_is_remote(root, route) for route in routes)
    )
    # A drive with two ports has no one link.
    pci = _pci_device(routes[0]) if len(routes) == 1 else None
    # An emulated link has a made-up speed that limits nothing.
    link, link_bytes_per_s = _link(pci) if pci and not virtual else (None, None)
    sectors = number(drive.folder / "size")
    return DriveFacts(
        name=drive.name,
        listed=drive.listed,
        virtual=virtual,
        device=text(drive.folder / "dev"),
        model=model,
        serial=text(device / "serial") or text(disk / "serial") or _scsi_serial(device),
        firmware=text(device / "firmware_rev") or text(device / "rev"),
        size_bytes=sectors * 512 if sectors else None,
        sector_bytes=number(disk / "queue/logical_block_size"),
        scheduler=chosen(routes[0] / "queue/scheduler"),
        numa_node=number(pci / "numa_node") if pci else None,
        pcie_address=pci.name if pci else None,
        pcie_link=link,
        pcie_bytes_per_s=link_bytes_per_s,
        smart=smart,
        volatile_cache=_VOLATILE.get(text(routes[0] / "queue/write_cache") or ""),
    )


def _is_remote(root: Path, route: Path) -> bool:
    on_bus = _VIRTUAL_BUS.search(str(route).removeprefix(str(root.resolve() / "sys")))
    return bool(on_bus) or text(route / "device/transport") in ("tcp", "rdma", "fc", "loop")


def _pci_device(disk: Path) -> Path | None:
    return next((each for each in disk.parents if _PCI_ADDRESS.fullmatch(each.name)), None)


def _link(pci: Path) -> tuple[str | None, float | None]:
    speed = re.match(r"(\d+(?:\.\d+)?) GT/s", text(pci / "current_link_speed") or "")
    lanes = number(pci / "current_link_width")
    # A device with no link of its own says 0, 63 or 255.
    if speed is None or not lanes or lanes > 32:
        return None, None
    rate = float(speed[1])
    payload = 8 / 10 if rate < 8 else 128 / 130 if rate < 64 else 242 / 256
    return f"{rate:g} GT/s x{lanes}", rate * 1e9 * lanes * payload / 8


def _scsi_serial(device: Path) -> str | None:
    page = content(device / "vpd_pg80") or b""
    return page[4:].replace(b"\0", b"").decode(errors="replace").strip() or None
