"""I/O on the drives, during the window, that the load doesn't account for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from iofleet.checks import usage
from iofleet.checks.arrival import Arrival
from iofleet.checks.check_result import pct
from iofleet.checks.machines import by_agent
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model import wording

# Of the load's bytes. Storage software reads its metadata too, and a plain drive doesn't.
PLAIN_EXCESS, SOFTWARE_EXCESS = 0.1, 0.25
# Less than both is what logs and journals do on any machine.
TRICKLE_IOPS, TRICKLE_BYTES_PER_S = 50, 2e6
# The drives' seconds and the workers' don't line up, so a second may hold more than its due.
BURST_TIMES = 1.5
SMALLEST_BURST_BYTES = 10e6
# Storage may cut a large I/O into pieces as small as this.
SMALLEST_PIECE_BYTES = 32 * 1024
# Of what the drives wrote during the window.
WRITTEN_BEFORE = 0.25


@dataclass(frozen=True)
class OtherTraffic:
    # Begins a sentence.
    words: str
    # Of the load's bytes.
    share: float


def find(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    return _throughout(step, arrival) or _burst(step, arrival) or _writes_before(step, arrival)


def _bounded(step: MeasuredStep, arrival: Arrival) -> bool:
    """Whether the drives' writes are known from the load's. A journal or a copy multiplies them."""
    raw = all(target.kind == "block" for target in step.targets)
    return not arrival.load.write_bytes or (step.plain and raw)


def _throughout(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    load, seen = arrival.load, arrival.seen
    read, read_ios = seen.read_bytes - load.read_bytes, seen.read_ios - load.read_ios
    written, write_ios = seen.write_bytes - load.write_bytes, seen.write_ios - load.write_ios
    if not _bounded(step, arrival):
        # Storage may read all that it writes: a part of a stripe, or a table that it compacts.
        read, written, write_ios = read - seen.write_bytes, 0, 0
    if not all(each.direct for each in step.stored) or not _more_reads(step, arrival):
        read = read_ios = 0
    excess = max(read, 0) + max(written, 0)
    share = excess / (load.bytes or step.stored_rates.bytes)
    allowed = (PLAIN_EXCESS if step.plain else SOFTWARE_EXCESS) + arrival.shares[0].in_flight
    ios = read_ios if read > written else write_ios
    if share <= allowed or (ios < TRICKLE_IOPS and excess < TRICKLE_BYTES_PER_S):
        return None
    did = "read" if read > written else "wrote"
    words = (
        f"Other traffic {did} {wording.bandwidth(excess)} on the drives, {pct(share)} of the load"
    )
    return OtherTraffic(words, share)


def _more_reads(step: MeasuredStep, arrival: Arrival) -> bool:
    """Storage with large records reads more bytes than it is asked for, but no more often."""
    if step.plain:
        return True
    load, seen, code = arrival.load, arrival.seen, step.system.erasure_coding
    pieces = max(load.read_ios * (code[0] if code else 1), load.read_bytes / SMALLEST_PIECE_BYTES)
    return seen.read_ios > (1 + SOFTWARE_EXCESS) * pieces


def _burst(step: MeasuredStep, arrival: Arrival) -> OtherTraffic | None:
    """Storage that is written to has bursts of its own, which are part of what is measured."""
    edges = np.arange(step.span.start_at, step.span.end_at, 1.0)
    if len(edges) < 2 or not _bounded(step, arrival) or not all(e.direct for e in step.stored):
        return None
    asked = np.sum([load.bytes_between(edges) for load in step.stored], axis=0)
    moved = np.sum(
        [usage.bytes_between(host.samples, names, edges) for host, names in by_agent(step.drives)],
        axis=0,
    )
    usual = np.median(moved, axis=1) / np.maximum(np.median(asked, axis=1), 1)
    due = BURST_TIMES * np.maximum(usual, 1)[:, None] * maximum_filter1d(asked, 3, axis=1)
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
