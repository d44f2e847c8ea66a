"""Describes the machine itself, from /proc, /sys and DMI."""

from __future__ import annotations

import re
from pathlib import Path

from iofleet_agent.contract.hosts import HostFacts
from iofleet_agent.host.files import content, kibibytes, names, number, text

_HYPERVISOR = re.compile(
    r"qemu|kvm|vmware|virtualbox|xen|bochs|parallels|openstack|virtual machine|compute engine|"
    r"amazon ec2 (?!.*metal)",
    re.I,
)


def describe_machine(root: Path) -> HostFacts:
    """Without its drives, ports and processes."""
    cpuinfo = text(root / "proc/cpuinfo") or ""
    cpu, dmi = root / "sys/devices/system/cpu", root / "sys/class/dmi/id"
    online = [cpu / name for name in re.findall(r"^cpu\d+", text(root / "proc/stat") or "", re.M)]
    product = _joined(text(dmi / "sys_vendor"), text(dmi / "product_name"))
    nodes = [n for n in names(root / "sys/devices/system/node") if re.fullmatch(r"node\d+", n)]
    sockets = {number(each / "topology/physical_package_id") for each in online} - {None}
    return HostFacts(
        machine=text(root / "proc/sys/kernel/random/boot_id"),
        kernel=text(root / "proc/sys/kernel/osrelease"),
        os=_os(root),
        product=product,
        bios=_joined(*(text(dmi / f"bios_{part}") for part in ("vendor", "version", "date"))),
        virtual=_is_virtual(cpuinfo, product),
        cpu_model=_all(_values(cpuinfo, "model name") or _values(cpuinfo, "cpu")),
        cpus=len(online) or None,
        sockets=len(sockets) or None,
        numa_nodes=len(nodes) or None,
        microcode=_all(_values(cpuinfo, "microcode")),
        governor=_all([text(each / "cpufreq/scaling_governor") or "" for each in online]),
        smt=_flag(cpu / "smt/active"),
        turbo=_turbo(cpu),
        memory_bytes=kibibytes(content(root / "proc/meminfo"), b"MemTotal"),
    )


def _os(root: Path) -> str | None:
    release = text(root / "etc/os-release") or text(root / "usr/lib/os-release") or ""
    name = re.search(r"^PRETTY_NAME=(.+)", release, re.M)
    return name[1].strip("\"' ") if name else None


def _is_virtual(cpuinfo: str, product: str | None) -> bool | None:
    # Only x86 has these flags, and a hypervisor can hide its own.
    flags = _values(cpuinfo, "flags")
    if (flags and "hypervisor" in flags[0].split()) or _HYPERVISOR.search(product or ""):
        return True
    return False if flags else None


def _turbo(cpu: Path) -> bool | None:
    forbidden = _flag(cpu / "intel_pstate/no_turbo")
    return _flag(cpu / "cpufreq/boost") if forbidden is None else not forbidden


def _flag(path: Path) -> bool | None:
    value = number(path)
    return None if value is None else bool(value)


def _values(cpuinfo: str, key: str) -> list[str]:
    return re.findall(rf"^{key}[ \t]*: *(.+)", cpuinfo, re.M)


def _all(values: list[str]) -> str | None:
    """CPUs that differ must not pass for the first of them."""
    return ", ".join(sorted(set(filter(None, values)))) or None


def _joined(*parts: str | None) -> str | None:
    return " ".join(filter(None, parts)) or None
