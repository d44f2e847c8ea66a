"""Every one to three minutes, replaces a host's loose blocks by one pack, which closing reads."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet.analysis import packing
from iofleet.analysis.stalls import first_bucket
from iofleet.model.step import Step
from iofleet.planning.rates import demand_of
from iofleet.store import assignments, live_seconds, running_totals, samples
from iofleet.store.database.pool import Connection
from iofleet.store.fleet import Host
from iofleet_agent.contract.histogram import BUCKETS

# A pack costs much the same whatever it holds, so a fleet that reports rarely is packed rarely.
_EVERY_S, _LEAST_REPORTS = 60, 12
# A backlog is worked off over several minutes, so that no report waits long for it.
_MOST_SAMPLES, _MOST_PACKS = 8000, 4


def is_due(host: Host, before_at: float, reached_at: float, report_every_s: float) -> bool:
    """Whether its samples have passed its turn. Hosts take turns, which spreads the work."""
    every_s = max(_EVERY_S, _LEAST_REPORTS * report_every_s)
    turn_s = host.id * 0.618 % 1 * every_s
    return (before_at + turn_s) // every_s < (reached_at + turn_s) // every_s


def edges_of(db: Connection, step: Step) -> list[float]:
    """The times at which its figures are cut, but for those of faults. The window is the last."""
    # In a mixed load, a phase begins or ends with a worker's first interval.
    joins = running_totals.starts_of(db, step.id) if step.plan.groups else []
    window = [step.window.start_at, step.window.end_at] if step.window else []
    return sorted(at for at in (step.warmed_at, *window, *joins) if at is not None)


def pack(db: Connection, step: Step, hosts: Sequence[Host], now_at: float) -> None:
    """The caller holds the lock on an assignment of the step, which keeps a roll-up away."""
    live_seconds.forget(db, step.id, now_at - live_seconds.REACH_S)
    if step.plan.action == "load" and step.window is None:
        return
    edges, slow_bucket = edges_of(db, step), BUCKETS
    if step.plan.action == "load":
        loads = assignments.jobs_of_step(db, step.id, [host.id for host in hosts])
        distinct = {id(jobs): jobs for jobs in loads.values()}.values()
        slow_bucket = first_bucket(min(demand_of(jobs).least_slow_s for jobs in distinct))
    for host in hosts:
        _pack_host(db, step, host, edges, slow_bucket)


def _pack_host(
    db: Connection, step: Step, host: Host, edges: Sequence[float], slow_bucket: int
) -> None:
    for _ in range(_MOST_PACKS):
        block = samples.take_loose(db, step.id, host.name, _MOST_SAMPLES)
        if not len(block.table):
            return
        # A fault's periods are known only at closing, so such a step keeps every histogram.
        packed = (block, []) if step.plan.faults else packing.merged(block, edges, slow_bucket)
        samples.add_pack(db, step.id, host.name, *packed)
        if len(block.table) < _MOST_SAMPLES:
            return
