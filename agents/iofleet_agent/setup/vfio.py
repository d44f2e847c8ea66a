"""Takes NVMe controllers from the kernel for a user-space driver, and gives them back."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from iofleet_agent.contract.errors import InputError
from iofleet_agent.host.inventory import Disk, find_all, list_disks
from iofleet_agent.setup.plan import SetupError, run, user_of, wait_until

DRIVER = "vfio-pci"


def driver_of(root: Path, address: str) -> str | None:
    link = _device(root, address) / "driver"
    return link.resolve().name if link.exists() else None


def controller(root: Path, serial: str, disks: Sequence[Disk]) -> tuple[str, list[Disk]]:
    """Its PCI address, and every namespace that would go with it."""
    named = find_all(serial, disks)
    address = named[0].facts.pcie_address
    # The address of a SATA or SAS drive is that of an adapter, which has others too.
    if not address or driver_of(root, address) != "nvme":
        raise InputError(f"{serial} is not an NVMe drive with one PCIe port; leave it out")
    namespaces = [disk for disk in disks if disk.facts.pcie_address == address]
    if namespaces != named or any(disk.serial != serial for disk in named):
        raise InputError(f'"{serial}" is not the serial of one whole drive; name it by that')
    if not (_device(root, address) / "iommu_group").exists():
        raise InputError(
            f"{serial} is behind no IOMMU, which vfio-pci needs; turn on VT-d or AMD-Vi in the "
            "firmware, and boot with intel_iommu=on"
        )
    return address, namespaces


def require_idle(root: Path, address: str, serial: str) -> None:
    """The kernel would wait for ever for its user to let go."""
    node = f"/dev/vfio/{(_device(root, address) / 'iommu_group').resolve().name}"
    if pid := user_of(root, node.__eq__):
        raise InputError(f"{serial} is in use by process {pid}; stop that first")


def bind(root: Path, address: str) -> None:
    run("modprobe", DRIVER)
    _hand_to(root, address, DRIVER)
    if driver_of(root, address) != DRIVER:
        _hand_to(root, address, "")
        raise SetupError(f"{DRIVER} did not take {address}; see the kernel's log")


def release(root: Path, address: str, serial: str) -> None:
    _hand_to(root, address, "")
    wait_until(
        lambda: any(disk.serial == serial for disk in list_disks(root)), f"{serial} to return"
    )
    run("udevadm", "settle")


def _hand_to(root: Path, address: str, driver: str) -> None:
    """With no `driver`, to the one that the kernel chooses."""
    device = _device(root, address)
    (device / "driver_override").write_text(f"{driver}\n")
    if driver_of(root, address):
        (device / "driver/unbind").write_text(address)
    (root / "sys/bus/pci/drivers_probe").write_text(address)


def _device(root: Path, address: str) -> Path:
    return root / "sys/bus/pci/devices" / address
