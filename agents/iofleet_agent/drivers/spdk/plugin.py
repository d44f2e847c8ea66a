"""What a job file needs to run on one of SPDK's fio plugins."""

from __future__ import annotations

from dataclasses import dataclass

from iofleet_agent.config import Namespace, Worker
from iofleet_agent.contract.options import SPDK_BDEV


@dataclass(frozen=True)
class Plugin:
    engine: str
    # Its own options, which fio only knows after the `ioengine` line.
    lines: list[str]
    # What it calls each target.
    filenames: dict[str, str]


def plugin_of(worker: Worker) -> Plugin | None:
    spdk = worker.spdk
    if spdk is None:
        return None
    bdev = spdk.engine == SPDK_BDEV
    lines = [f"spdk_json_conf={spdk.json_config}"] if bdev else []
    if spdk.memory_mib:
        lines.append(f"{'spdk_mem' if bdev else 'mem_size_mb'}={spdk.memory_mib:d}")
    if flags := ["--no-huge"] * spdk.no_huge + ["--no-pci"] * spdk.no_pci:
        lines.append(f"env_context={' '.join(flags)}")
    filenames = {t.path: _filename(t.namespace) for t in worker.targets if t.namespace}
    return Plugin(spdk.engine, lines, filenames)


def _filename(namespace: Namespace) -> str:
    if namespace.transport == "bdev":
        return namespace.address
    fields = namespace.transport_id
    if namespace.transport == "pcie":
        fields["traddr"] = namespace.address.replace(":", ".")
    # The plugin reads nothing after `ns`.
    return " ".join(
        [*(f"{key}={value}" for key, value in fields.items()), f"ns={namespace.number}"]
    )
