"""From observations to a worker's CPUs and its drives' NUMA nodes. No I/O here."""

from __future__ import annotations

import re

from iofleet_agent.contract.messages import Core
from iofleet_agent.guard.observations import Observations, is_count


def cores(machine: Observations) -> list[Core]:
    """Empty unless the worker told both its affinity and which CPUs are online."""
    usable = _cpus(machine.text("cpus_allowed")) & _cpus(machine.text("cpus_online"))
    nodes = {
        cpu: int(node)
        for node, _, listed in (each.partition(" ") for each in machine.every("node_cpus"))
        if is_count(node)
        for cpu in _cpus(listed)
    }
    first_threads: dict[int, int] = {}
    for listed in set(machine.every("core_cpus")):
        threads = _cpus(listed) & usable
        first_threads.update({cpu: min(threads) for cpu in threads})
    return [
        Core(cpu, nodes.get(cpu, 0), first_threads.get(cpu, cpu) != cpu) for cpu in sorted(usable)
    ]


def numa_node(seen: Observations) -> int | None:
    """A volume over several drives has a node only if all of them have the same."""
    nodes = set(seen.every("numa_node"))
    return seen.number("numa_node") if len(nodes) == 1 else None


def _cpus(listed: str | None) -> set[int]:
    """Of a list in the kernel's form, such as 0-3,8."""
    ranges = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", listed or "")
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}
