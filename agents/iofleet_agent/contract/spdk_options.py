"""SPDK's drivers: what each can do, and which of a load's options it honours."""

from __future__ import annotations

from dataclasses import replace

from iofleet_agent.contract.capabilities import Driver

SPDK_PERF, SPDK_NVME, SPDK_BDEV = "spdk_perf", "spdk", "spdk_bdev"

_PLUGIN = Driver(
    "SPDK's fio plugin",
    key="spdk",
    actions=("fill",),
    kernel_counters=False,
    polls=True,
    shares_targets=False,
    # These are the kernel's business, so the plugins would ignore them.
    always={"direct": True, "sync": False, "fsync": 0, "fdatasync": 0},
)
_PERF = replace(
    _PLUGIN,
    name="spdk_nvme_perf",
    program="perf",
    engine=SPDK_PERF,
    histograms=False,
    self_timed=True,
    random_data=False,
    always={
        "direct": True,
        "randrepeat": False,
        "norandommap": True,
        "random_distribution": "random",
        "sync": False,
        "numjobs": 1,
    },
    takes=("ioengine", "rw", "rwmixread", "bs", "iodepth"),
)
DRIVERS = (_PERF, replace(_PLUGIN, engine=SPDK_NVME), replace(_PLUGIN, engine=SPDK_BDEV))
