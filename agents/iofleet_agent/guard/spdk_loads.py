"""Whether an SPDK worker can begin a load. The consents are settled as for any worker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from iofleet_agent.config import Spdk, Target
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import Assignment
from iofleet_agent.contract.options import writes
from iofleet_agent.contract.spdk_options import SPDK_PERF
from iofleet_agent.guard.spdk import describe, installation_problem


def refusals(
    spdk: Spdk, assignment: Assignment, targets: Sequence[Target], data_dir: Path
) -> Iterator[str]:
    """Readers are looked at too: SPDK resets the controller that it attaches to."""
    if problem := installation_problem(spdk):
        yield problem
    if assignment.checksums:
        yield "an SPDK worker can't verify; remove that"
    for job in assignment.jobs:
        if job.options.get("ioengine") != spdk.engine:
            yield f"this worker runs only ioengine {spdk.engine}; leave ioengine out"
        elif spdk.engine != SPDK_PERF and (
            names := driver_of(job.options).unsupported(job.options)
        ):
            yield f"SPDK's fio plugins can't do {', '.join(names)}; remove that"
    written = {path for job in assignment.jobs if writes(job.options) for path in job.targets}
    for target in targets:
        facts = describe(target, data_dir)
        if reason := facts.problem or (target.path in written and facts.write_refusal):
            yield reason
