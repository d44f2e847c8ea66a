"""The code that runs each driver of `contract/drivers.py`.

Its functions block, and report a fault in the outcome. The caller has settled that the targets may
be used, and that the driver has the action.
"""

from __future__ import annotations

from iofleet_agent.config import Worker
from iofleet_agent.contract.drivers import RBD
from iofleet_agent.drivers import rbd, run, spdk
from iofleet_agent.drivers.base import Runner

# By the driver's engine, which stock fio has none of.
RUNNERS = {str(RBD.engine): rbd.RUNNER, **spdk.RUNNERS}


def runner_of(worker: Worker) -> Runner:
    engine = worker.driver.engine
    return RUNNERS[engine] if engine else run.RUNNER
