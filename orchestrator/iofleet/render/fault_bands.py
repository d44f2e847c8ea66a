"""The stretches of a chart that a step's faults shade: each fault, its undo, and the healing."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from iofleet.model import wording
from iofleet.model.actions import ActionRun
from iofleet.model.values import JsonObject
from iofleet_agent.contract.actions import ActionResult


@dataclass(frozen=True)
class Band:
    kind: Literal["fault", "undo", "healing"]
    label: str
    from_s: float
    # None if it has not been seen to end.
    to_s: float | None


def bands_of(
    actions: Iterable[ActionRun], origin_at: float, lacking_at: Collection[float]
) -> list[JsonObject]:
    """In seconds from `origin_at`. `lacking_at` is when the back end lacked its redundancy."""
    begun = [(a, a.began_at) for a in actions if a.role == "fault" and a.began_at is not None]
    found = []
    for fault, began_at in begun:
        over_at = fault.undone_at or began_at
        next_at = min((at for _, at in begun if at > over_at), default=math.inf)
        last_at = max((at for at in lacking_at if at < next_at), default=-math.inf)
        for band in _bands(fault, last_at):
            to_s = None if band.to_s is None else round(band.to_s - origin_at, 3)
            found.append(vars(replace(band, from_s=round(band.from_s - origin_at, 3), to_s=to_s)))
    return found


def _bands(fault: ActionRun, lacking_at: float) -> Iterator[Band]:
    """In seconds since the epoch."""
    result = fault.result or ActionResult("", 0)
    do, undo = result.do, result.undo
    if do is None:
        return
    last = undo or do
    over_at = last.end_at if result.settled else None
    # An undo that failed has put nothing back.
    until_at = undo.start_at if undo and not undo.error else over_at
    yield Band("fault", f"{fault.name} on {fault.host}", do.start_at, until_at)
    if undo:
        took = "" if undo.end_at is None else f", {_time(undo.end_at - undo.start_at)}"
        yield Band(
            "undo", "undo failed" if undo.error else f"undo{took}", undo.start_at, undo.end_at
        )
    if (healed_at := fault.healed_at) is not None:
        # A back end may make new copies while the fault still lasts.
        since_at = min(healed_at, over_at or healed_at)
        yield Band("healing", f"healed after {_time(healed_at - do.start_at)}", since_at, healed_at)
    elif over_at is not None and lacking_at > over_at:
        yield Band("healing", "not yet healed", over_at, lacking_at)


def _time(seconds: float) -> str:
    return "under 0.1 s" if seconds < 0.05 else wording.metric("healed", seconds)
