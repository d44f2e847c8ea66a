"""`iofleet agent discover`: this host's drives, and a workers file to start from."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from iofleet_agent.config import Target
from iofleet_agent.contract.units import format_size
from iofleet_agent.guard.local_devices import write_refusals
from iofleet_agent.host.inventory import identity, list_disks

_HEAD = """\
# Nothing here is writable. To offer a drive for writing, add "writable: true" to its target.
# Drives that are in use or hold data are commented out."""


@dataclass(frozen=True)
class Found:
    name: str
    path: str
    model: str | None
    serial: str | None
    wwid: str | None
    # The serial, or the WWID where that doesn't tell it from all others.
    identity: str | None
    size_bytes: int | None
    sector_bytes: int | None
    pci_address: str | None
    numa_node: int | None
    # Also true if it holds data, or could not be checked.
    in_use: bool
    reason: str | None


def discover(root: Path) -> list[Found]:
    disks = list_disks(root)
    refusals = write_refusals([Target(disk.path, writable=True) for disk in disks])
    return [
        Found(
            name=disk.name,
            path=disk.path,
            model=disk.facts.model,
            serial=disk.serial,
            wwid=disk.wwid,
            identity=identity(disk, disks),
            size_bytes=disk.facts.size_bytes,
            sector_bytes=disk.facts.sector_bytes,
            pci_address=disk.facts.pcie_address,
            numa_node=disk.facts.numa_node,
            in_use=refusals[disk.path] is not None,
            reason=_reason(refusals[disk.path], disk.path),
        )
        for disk in disks
    ]


def as_json(drives: Sequence[Found]) -> str:
    targets = [_target(drive) for drive in drives if not drive.in_use]
    workers = [{"targets": targets}] if targets else []
    document = {"drives": list(map(asdict, drives)), "workers_file": {"workers": workers}}
    return json.dumps(document, indent=2)


def as_workers_file(drives: Sequence[Found]) -> str:
    lines = [_HEAD]
    if all(drive.in_use for drive in drives):
        lines += ["workers: []", "# workers:", "#   - targets:"]
    else:
        lines += ["workers:", "  - targets:"]
    for drive in drives:
        node = "unknown" if drive.numa_node is None else drive.numa_node
        about = (
            f"{drive.name}: {drive.model or 'no model'}, serial {drive.serial or 'unknown'}, "
            f"{format_size(drive.size_bytes or 0)}, NUMA node {node}"
        )
        entries = ", ".join(f"{key}: {json.dumps(value)}" for key, value in _target(drive).items())
        lines += [
            _comment(about),
            _comment(f"not free: {drive.reason}" if drive.in_use else "free"),
            f"      {'# ' if drive.in_use else ''}- {{{entries}}}",
        ]
    return "\n".join(lines)


def _target(drive: Found) -> dict[str, Any]:
    return {"path": drive.path, **({"serial": drive.identity} if drive.identity else {})}


def _reason(refusal: str | None, path: str) -> str | None:
    if refusal is None:
        return None
    # Nobody asked to write to it, so only advice on how to inspect it better is kept.
    reason = refusal if "can't be" in refusal else refusal.rpartition("; ")[0] or refusal
    return reason.replace(path, "it", 1)


def _comment(text: str) -> str:
    """A drive's own strings may hold anything."""
    return "      # " + "".join(c if c.isprintable() else " " for c in text)
