"""Faults as their agents report them, and loads that feel them."""

import numpy as np

from iofleet.model.actions import ActionRun
from iofleet_agent.contract.actions import ActionResult, CommandResult
from tests.support.models import interval


def fault(at, for_s=None, *, name="stop", host="h1", healed_at=None):
    undo = None if for_s is None else CommandResult(at + for_s, at + for_s + 0.05)
    result = ActionResult("id", 1, None, CommandResult(at, at + 0.05), undo, settled=True)
    return ActionRun(name, host, "fault", [host], result, healed_at)


def throttled(rng, seconds, share_at, *, iops=1000, noise=0.0, depth=16):
    """Samples of a disk that hands out I/O in slices of 0.1 s. They are taken at the slices' edges,
    where a count is furthest off. `noise` is the scatter of its speed from second to second."""
    slices_at = np.arange(0, seconds + 2, 0.1) + rng.uniform(0, 0.1)
    speeds = np.maximum(1 + rng.normal(0, noise, seconds + 3), 0.05)[slices_at.astype(int)]
    done = np.append(0, np.cumsum([iops / 10 * share_at(at) for at in slices_at] * speeds))
    ends_at = slices_at[rng.integers(10) :: 10]
    ends_at = ends_at + rng.normal(0, 0.002, len(ends_at))
    counts = np.diff(done[slices_at.searchsorted(ends_at)]).round().astype(int).tolist()
    return [
        interval(start_at, end_at, ios, depth / max(ios, 1) * 1e6)
        for start_at, end_at, ios in zip(ends_at, ends_at[1:], counts, strict=False)
    ]
