"""I/O on the drives, during the window, that the load doesn't account for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from iofleet.analysis.throughput import bytes_between
from iofleet.checks import back_end, usage
from iofleet.checks.arrival import SURPLUS, Arrival
from iofleet.checks.check_result import pct
from iofleet.checks.machines import by_agent
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording

# Of the load's bytes, where no storage software adds any.
PLAIN_EXCESS = 0.1
# Less than both is what logs and journals do on any machine.
TRICKLE_IOPS, TRICKLE_BYTES_PER_S = 50, 2e6
# The drives' seconds and the workers' don't line up, so a second may hold more than its due.
BURST_TIMES = 1.5
SMALLEST_BURST_BYTES = 10e6
# Storage may cut a large I/O into pieces as small as this.
SMALLEST_PIECE_BYTES = 32 * 1024
# It may read this much to answer a small one.
LARGEST_RECORD_BYTES = 2**20
# Of what the drives wrote during the window.
WRITTEN_BEFORE = 0.25


@dataclass(frozen=True)
class OtherTraffic:
    # Begins a sentence.
    words: str
    # Of the load's bytes.
    share: float


def find(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    signs = (_throughout, _burst, _other_clients, _writes_before)
    return next(filter(None, (sign(step, arrival) for sign in signs)), None)


def _bounded(step: MeasuredStep, arrival: Arrival) -> bool:
    """Whether the drives' writes are known from the load's."""
    return not arrival.load.write_bytes or step.writes_as_asked


def _throughout(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    load, seen, copies = arrival.load, arrival.seen, step.drive_copies
    read, read_ios = seen.read_bytes - load.read_bytes, seen.read_ios - load.read_ios
    written = seen.write_bytes - load.write_bytes * copies
    write_ios = seen.write_ios - load.write_ios * copies
    if not _bounded(step, arrival):
        # Storage may read all that it writes: a part of a stripe, or a table that it compacts.
        read, written, write_ios = read - seen.write_bytes, 0, 0
    if not all(each.direct for each in step.stored) or not _more_reads(step, arrival):
        read = read_ios = 0
    excess = max(read, 0) + max(written, 0)
    share = excess / (load.bytes or step.stored_rates.bytes)
    allowed = (PLAIN_EXCESS if step.plain else SURPLUS - 1) + arrival.shares[0].in_flight
    ios = read_ios if read > written else write_ios
    if share <= allowed or (ios < TRICKLE_IOPS and excess < TRICKLE_BYTES_PER_S):
        return None
    did = "read" if read > written else "wrote"
    words = (
        f"Other traffic {did} {wording.bandwidth(excess)} on the drives, {pct(share)} of the load"
    )
    if did == "read" and not step.reads_as_asked and not step.system.erasure_coding:
        words += " (unless the storage reads whole stripes: then declare its `erasure_coding`)"
    return OtherTraffic(words, share)


def _more_reads(step: MeasuredStep, arrival: Arrival) -> bool:
    """Storage with large records reads more bytes than it is asked for, but no more often."""
    load, seen, code = arrival.load, arrival.seen, step.system.erasure_coding
    records = max(load.read_bytes, load.read_ios * LARGEST_RECORD_BYTES)
    pieces = max(load.read_ios * (code[0] if code else 1), load.read_bytes / SMALLEST_PIECE_BYTES)
    surplus = seen.read_bytes > SURPLUS * records or seen.read_ios > SURPLUS * pieces
    return step.reads_as_asked or surplus


def _other_clients(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    """A back end counts its clients' I/Os before it multiplies them. A file system adds its own."""
    counted = back_end.client_iops(step.evidence)
    if counted is None or not step.reads_as_asked:
        return None
    own = max(arrival.load.ios, arrival.load.bytes / SMALLEST_PIECE_BYTES)
    if counted < max(BURST_TIMES * own, own + TRICKLE_IOPS):
        return None
    words = f"Other traffic came to {wording.iops(counted - own)} IOPS, by the back end's count"
    return OtherTraffic(words, counted / own - 1)


def _burst(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    """Storage that is written to has bursts of its own, which are part of what is measured."""
    edges = np.arange(step.span.start_at, step.span.end_at, 1.0)
    if len(edges) < 2 or not _bounded(step, arrival) or not all(e.direct for e in step.stored):
        return None
    asked = bytes_between([load.worker.throughput for load in step.stored], edges)
    moved = np.zeros_like(asked)
    for host, names in by_agent(step.drives):
        moved += usage.bytes_between(host.samples, names, edges)
    usual = np.median(moved, axis=1) / np.maximum(np.median(asked, axis=1), 1)
    padded = np.pad(asked, ((0, 0), (1, 1)), mode="edge")
    most_nearby = np.maximum.reduce([padded[:, :-2], asked, padded[:, 2:]])
    due = BURST_TIMES * np.maximum(usual, 1)[:, None] * most_nearby
    excess = np.maximum(moved - due, 0).sum(axis=0)
    second, load = int(excess.argmax()), step.stored_rates.bytes
    if excess[second] < max(load, SMALLEST_BURST_BYTES):
        return None
    words = (
        f"Other traffic came in a burst: {second} s into the window the drives moved "
        f"{wording.bandwidth(moved[:, second].sum())}, for a load of {wording.bandwidth(load)}"
    )
    return OtherTraffic(words, float(excess.mean()) / load)


def _writes_before(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    """Beside amplified writes, a neighbour's can be told only where there was a quiet moment."""
    quiet = step.evidence.quiet
    if quiet is None or _bounded(step, arrival):
        return None
    agents = by_agent(step.drives)
    before = sum(usage.background_writes(host.samples, names, quiet) for host, names in agents)
    if before < max(WRITTEN_BEFORE * arrival.seen.write_bytes, TRICKLE_BYTES_PER_S):
        return None
    words = f"Other traffic wrote {wording.bandwidth(before)} on the drives just before the step"
    return OtherTraffic(words, before / arrival.load.bytes)
