"""A load that goes on after I/O errors. Nothing here does I/O or reads a clock.

fio keeps a failed I/O out of its bytes and latencies, and counts it apart. It does use up its turn
in a rate limit's schedule.
"""

from __future__ import annotations

import errno
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns
from iofleet_agent.drivers.base import JobStats, Snapshot, Totals

_LAST_ERRNO = 133
# By itself fio goes on only after EIO and EILSEQ. Storage that fails also gives ENOSPC, ENODEV,
# ETIMEDOUT, ESHUTDOWN and more. EINVAL means that the load doesn't suit its target.
_COUNTED = ":".join(str(number) for number in range(1, _LAST_ERRNO + 1) if number != errno.EINVAL)
LINES = (
    "continue_on_error=all",
    # For reads, for writes and flushes, and for EILSEQ, which fio takes for a wrong checksum.
    f"ignore_error={_COUNTED},{_COUNTED},{_COUNTED}",
    # Or else it prints a line for each.
    "error_dump=0",
)

# A snapshot that is no later than this has its bytes and its I/Os from about the same moment.
_PUNCTUAL_S = 0.05
# Of an interval's reads: in such a snapshot, the most whose bytes may be yet to come.
_TRAILING = 0.1

Arrived = tuple[Snapshot, float]


def summary(jobs: Sequence[JobStats]) -> str | None:
    """A line for fio's messages."""
    if not (failed := [job for job in jobs if job.errors]):
        return None
    first = f", the first with: {os.strerror(failed[0].error & 0xFFFF)}" if failed[0].error else ""
    return f"{sum(job.errors for job in failed):,} I/Os failed{first}"


def never_worked(jobs: Sequence[JobStats]) -> str | None:
    """A load that has had nothing but errors gives no sample, so its step would wait in vain."""
    said = summary(jobs)
    if said is None or any(job.ios for job in jobs):
        return None
    return f"none of its I/Os succeeded ({said}); check the target and the worker's kernel log"


class EmptyReads:
    """Turns reads that moved no data into errors, where all reads have one size.

    A drive that is pulled or shrinks answers reads with the end of the file. With an asynchronous
    engine fio counts each as a very fast read, and only its bytes tell. But it notes the bytes
    first, and then waits for every job. So a snapshot that lacks some is held until the next one
    shows whether they were only late. The empty reads are taken to be its fastest.
    """

    def __init__(self, block_bytes: int, threads: int) -> None:
        self._block_bytes, self._threads = block_bytes, threads
        self._held: Arrived | None = None
        self._least_delay_s = math.inf
        # The reads of the last snapshot that was passed on, as fio gave them and as they went out.
        self._raw = self._sound = Totals()
        self._ongoing = False

    @property
    def count(self) -> int:
        return self._raw.ios - self._sound.ios

    def add(self, snapshot: Snapshot, arrived_at: float) -> Iterator[Arrived]:
        """The snapshots that can be passed on now."""
        if not snapshot.jobs or not snapshot.jobs[0].runtime_ms:
            yield snapshot, arrived_at
            return
        group = snapshot.jobs[0]
        delay_s = arrived_at - group.runtime_ms / 1000
        self._least_delay_s = min(self._least_delay_s, delay_s)
        if self._held is not None:
            before = self._held[0].jobs[0].read
            empty = min(self._lacking(before), self._lacking(group.read))
            proven = self._lacking(replace(before, bytes=group.read.bytes)) > 0
            punctual = delay_s - self._least_delay_s < _PUNCTUAL_S
            sure = proven or (punctual and empty > self._doubt(before))
            yield self._release(self._held, empty if sure else 0)
        self._held = snapshot, arrived_at
        if self._lacking(group.read) <= self._doubt(group.read):
            yield self._release(self._held, 0)

    def finish(self, *, exact: bool) -> Iterator[Arrived]:
        """What is still held, if it is `exact`: in fio's last report, no bytes are late."""
        if self._held is not None and (exact or self._ongoing):
            yield self._release(self._held, self._lacking(self._held[0].jobs[0].read))

    def _lacking(self, read: Totals) -> int:
        return read.ios - read.bytes // self._block_bytes - self.count

    def _doubt(self, read: Totals) -> float:
        return 0 if self._ongoing else _TRAILING * (read.ios - self._raw.ios) + 2 * self._threads

    def _release(self, held: Arrived, empty: int) -> Arrived:
        (group, *others), arrived_at = held[0].jobs, held[1]
        self._held, self._ongoing = None, empty > 0
        sound = self._without(group.read, empty) if self.count or empty > 0 else group.read
        self._raw, self._sound = group.read, sound
        group = replace(group, read=sound, errors=group.errors + self.count)
        return Snapshot([group, *others]), arrived_at

    def _without(self, read: Totals, empty: int) -> Totals:
        none = [0] * BUCKETS
        counts = [a - b for a, b in zip(read.histogram or none, self._raw.histogram or none)]
        ios = read.ios - self._raw.ios
        latency_ns = read.latency_sum_ns - self._raw.latency_sum_ns
        if empty > 0:
            ios = max(ios - empty, 0)
            # From the slowest down. Counts and histograms are not copied at quite the same moment.
            left = ios
            for bucket in reversed(range(BUCKETS)):
                counts[bucket] = max(min(counts[bucket], left), 0)
                left -= counts[bucket]
            latency_ns = sum(count * midpoint_ns(bucket) for bucket, count in enumerate(counts))
        return replace(
            read,
            ios=self._sound.ios + ios,
            latency_sum_ns=self._sound.latency_sum_ns + latency_ns,
            histogram=[a + b for a, b in zip(self._sound.histogram or none, counts)],
        )
