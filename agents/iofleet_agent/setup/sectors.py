"""Formats NVMe namespaces with another sector size."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from iofleet_agent.contract.errors import InputError
from iofleet_agent.host.files import number
from iofleet_agent.host.inventory import Disk, siblings
from iofleet_agent.setup.plan import SetupError, run, wait_until

_FORMATS_ALL_NAMESPACES = 0x1
_MANAGES_NAMESPACES = 0x8


def choose_format(
    disk: Disk, sector_bytes: int, chosen: Sequence[Disk], disks: Sequence[Disk]
) -> int:
    """The index of the drive's fastest such format. Refuses one that could reach other data."""
    if not disk.name.startswith("nvme"):
        raise InputError(f"{disk.path} is not an NVMe drive; leave the sector size out")
    family = siblings(disk, disks)
    if others := [each.name for each in family if each not in chosen]:
        raise InputError(
            f"formatting {disk.path} may also erase {', '.join(others)} on the same drive; choose "
            "all of its namespaces, or leave the sector size out"
        )
    controller = _identify("id-ctrl", disk)
    if controller["fna"] & _FORMATS_ALL_NAMESPACES and controller["oacs"] & _MANAGES_NAMESPACES:
        allocated = run("nvme", "list-ns", "--all", disk.path).count("]:")
        if allocated != len(family):
            raise InputError(
                f"formatting {disk.path} would also erase namespaces that this host doesn't see; "
                "leave the sector size out"
            )
    formats = _identify("id-ns", disk)["lbafs"]
    plain = {index: each for index, each in enumerate(formats) if each["ds"] and not each["ms"]}
    fitting = [index for index, each in plain.items() if 2 ** each["ds"] == sector_bytes]
    if not fitting:
        sizes = " or ".join(map(str, sorted({2 ** each["ds"] for each in plain.values()})))
        raise InputError(f"{disk.path} has no format with {sector_bytes}-byte sectors; use {sizes}")
    return min(fitting, key=lambda index: plain[index]["rp"])


def format_namespace(disk: Disk, index: int, sector_bytes: int) -> None:
    run("nvme", "format", disk.path, f"--lbaf={index}", "--force")
    wait_until(
        lambda: number(disk.folder / "queue/logical_block_size") == sector_bytes,
        f"{disk.path} to show its new sector size",
    )


def _identify(what: str, disk: Disk) -> Any:
    try:
        return json.loads(run("nvme", what, disk.path, "--output-format=json"))
    except ValueError:
        raise SetupError(f"`nvme {what} {disk.path}` printed no JSON; update nvme-cli") from None
