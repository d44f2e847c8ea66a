"""Loads and fills on one of SPDK's fio plugins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from iofleet_agent.config import Worker
from iofleet_agent.contract.messages import Assignment, Outcome
from iofleet_agent.contract.spdk_options import SPDK_BDEV
from iofleet_agent.drivers import run
from iofleet_agent.drivers.base import Extent, Filled, Hooks
from iofleet_agent.drivers.jobfile import Plugin
from iofleet_agent.drivers.spdk.settings import spdk_of


def run_load(worker: Worker, assignment: Assignment, hooks: Hooks) -> Outcome:
    return run.run_load(worker, assignment, hooks, plugin_of(worker))


def run_fill(
    worker: Worker, assignment: Assignment, extents: Sequence[Extent], hooks: Hooks
) -> Filled:
    """A plugin takes only whole sectors, so a target counts as filled without its odd end."""
    whole = [replace(e, size_bytes=e.size_bytes - e.size_bytes % e.sector_bytes) for e in extents]
    outcome, filled = run.run_fill(worker, assignment, whole, hooks, plugin_of(worker))
    return outcome, {each.path: each.size_bytes for each in extents if each.path in filled}


def plugin_of(worker: Worker) -> Plugin:
    spdk = spdk_of(worker)
    bdev = spdk.engine == SPDK_BDEV
    lines = [f"spdk_json_conf={spdk.json_config}"] if bdev else []
    if spdk.memory_mib:
        lines.append(f"{'spdk_mem' if bdev else 'mem_size_mb'}={spdk.memory_mib:d}")
    if flags := ["--no-huge"] * spdk.no_huge + ["--no-pci"] * spdk.no_pci:
        lines.append(f"env_context={' '.join(flags)}")
    filenames = {target.path: target.filename or target.path for target in worker.targets}
    return Plugin(spdk.engine, {"LD_PRELOAD": spdk.path}, lines, filenames)
