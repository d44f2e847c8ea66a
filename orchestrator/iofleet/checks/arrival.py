"""How much of a load the drives saw: reads once, and writes once for each copy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from iofleet.checks import usage
from iofleet.checks.loads import WorkerLoad
from iofleet.checks.machines import MeasuredDrive, by_agent
from iofleet.model.step import Window

ENOUGH = 0.9
# Storage software reads its metadata too. Beyond this, the drives' reads are not just the load's.
SURPLUS = 1.25
# Of the number of random reads. A deep queue on a small target merges a few of them.
ENOUGH_READS = 0.75
# For the error of the clocks, and the time that fio's snapshots take to arrive.
MARGIN_S = 0.1
# A window is too short for I/Os that take more than this share of it.
LONGEST_IO = 0.2


@dataclass(frozen=True)
class Share:
    """Of the bytes that the drives should have moved in one direction."""

    direction: Literal["read", "write"]
    # Samples that reach over the window's edge count in proportion, which is noisy if it is short.
    estimate: float
    # They count in full.
    at_most: float
    # What was in flight at an edge: the drives may have moved it on one side, and fio counted it
    # on the other.
    in_flight: float

    @property
    def enough(self) -> bool:
        return self.estimate + min(self.in_flight, LONGEST_IO) >= ENOUGH

    @property
    def surely_short(self) -> bool:
        return max(self.estimate, self.at_most) + self.in_flight < ENOUGH


@dataclass(frozen=True)
class Arrival:
    # The load, over the same time as the drives' counters.
    load: usage.Rates
    seen: usage.Rates
    # Apart, so that amplified writes can't make up for cached reads.
    shares: list[Share]
    # The drives' reads for each that the load made at random. Bytes alone can hide a cache, since
    # read-ahead, large records or another group's large blocks make them up.
    random_reads: float

    @property
    def whole(self) -> bool:
        return all(share.enough for share in self.shares) and self.random_reads >= ENOUGH_READS


def arrival_of(
    loads: Sequence[WorkerLoad],
    drives: Sequence[MeasuredDrive],
    copies: float,
    span: Window,
    outer: Window,
) -> Arrival:
    """Every drive has rates, which are over `span`. `outer` holds all counted intervals."""
    seen = usage.total(drive.rates for drive in drives if drive.rates)
    spanned = [load.rates_over(span) for load in loads]
    asked = usage.total(spanned)
    wide = Window(outer.start_at - MARGIN_S, outer.end_at + MARGIN_S)
    most = [usage.most_bytes(host.samples, names, wide) for host, names in by_agent(drives)]
    in_flight = mean_latency_s(loads) / span.length_s
    shares = []
    if counted := sum(load.rates.read_bytes * load.counted_s for load in loads):
        at_most = sum(read for read, _ in most) / counted
        estimate = _share(seen.read_bytes, asked.read_bytes, at_most)
        shares.append(Share("read", estimate, at_most, in_flight))
    if counted := sum(load.rates.write_bytes * load.counted_s for load in loads):
        at_most = sum(written for _, written in most) / (counted * copies)
        estimate = _share(seen.write_bytes, asked.write_bytes * copies, at_most)
        shares.append(Share("write", estimate, at_most, in_flight))
    scattered = sum(r.read_ios for r, load in zip(spanned, loads, strict=True) if load.scattered)
    return Arrival(asked, seen, shares, _share(seen.read_ios, scattered, 1.0))


def mean_latency_s(loads: Sequence[WorkerLoad]) -> float:
    """Of an I/O, with its share of any flushes."""
    return _share(sum(load.in_flight for load in loads), sum(e.total.iops for e in loads), 0.0)


def _share(seen: float, expected: float, otherwise: float) -> float:
    return seen / expected if expected else otherwise
