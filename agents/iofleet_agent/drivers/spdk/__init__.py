"""SPDK's drivers: its perf tool, and its plugins for the agent's own fio."""

from iofleet_agent.contract.spdk_options import SPDK_BDEV, SPDK_NVME, SPDK_PERF
from iofleet_agent.drivers.base import Runner
from iofleet_agent.drivers.spdk import fill, perf, plugin

_PLUGIN = Runner(plugin.run_load, plugin.run_fill)
RUNNERS = {SPDK_PERF: Runner(perf.run_load, fill.run_fill), SPDK_NVME: _PLUGIN, SPDK_BDEV: _PLUGIN}
