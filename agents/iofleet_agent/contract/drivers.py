"""The table of drivers. `drivers/table.py` has the code that runs each."""

from __future__ import annotations

from collections.abc import Mapping

from iofleet_agent.contract import spdk_options
from iofleet_agent.contract.capabilities import Driver

FIO = Driver("fio")
RBD = Driver(
    "fio's rbd engine",
    engine="rbd",
    goes_round=False,
    durable=True,
    # librbd's cache is off, and the engine fails on an fdatasync.
    always={"direct": True, "fdatasync": 0},
    # fio would pin its jobs, but not librbd's threads, which do most of the work.
    lacks=("cores", "cpus_allowed", "cpus_allowed_policy", "numa_cpu_nodes", "prio", "prioclass"),
)
# By the ioengine that selects it. Any other ioengine is one of stock fio's.
DRIVERS = {str(driver.engine): driver for driver in (RBD, *spdk_options.DRIVERS)}


def driver_for(engine: object) -> Driver:
    return DRIVERS.get(str(engine), FIO)


def driver_of(options: Mapping[str, object]) -> Driver:
    return driver_for(options.get("ioengine"))
