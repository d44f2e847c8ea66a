"""From fio's cumulative snapshots to samples. Nothing here does I/O or reads a clock."""

from __future__ import annotations

import base64
import itertools
import operator
from array import array
from collections.abc import Iterable, Mapping, Sequence

from iofleet_agent.contract import histogram
from iofleet_agent.contract.blocks import FLOWS
from iofleet_agent.contract.messages import Flow, Sample
from iofleet_agent.drivers.base import JobStats, Snapshot, Totals

# No interval is empty, even if two snapshots arrive together: rates are divided by it.
_SHORTEST_S = 1e-6
# Longer than fio takes to come round to a job whose wait is over.
_RAMP_INTERVAL_MS = 500
# Each job's runtime is rounded, and so is the longest.
_ROUNDING_MS = 2
_IOS = operator.attrgetter("ios")
_ZEROS = bytes(8 * histogram.BUCKETS)


class _Sampled:
    """What the samples so far hold of one direction.

    fio copies its counters while the jobs run, so one may seem to fall back. It then stays at its
    highest value until fio's count passes that again, which keeps the sums exact.
    """

    def __init__(self, block_bytes: int | None) -> None:
        self._block_bytes = block_bytes
        self._ios = self._bytes = self._latency_ns = 0
        self._counts = [0] * histogram.BUCKETS
        self._used = slice(0, 0)

    def advance(self, parts: Sequence[Totals], *, final: bool) -> Flow | None:
        total_ios = sum(map(_IOS, parts))
        ios = max(total_ios - self._ios, 0)
        if not ios and not final:
            return None
        # fio notes the bytes before it waits for a stalled job, and the latencies after.
        if self._block_bytes is None:
            total_bytes = sum(part.bytes for part in parts)
        else:
            total_bytes = total_ios * self._block_bytes
        size = max(total_bytes - self._bytes, 0)
        latency_ns = max(sum(part.latency_sum_ns for part in parts) - self._latency_ns, 0)
        packed = self._advance_histogram([part.histogram for part in parts if part.histogram])
        self._ios += ios
        self._bytes += size
        self._latency_ns += latency_ns
        if not (ios or size or latency_ns or packed):
            return None
        return Flow(ios, size, latency_ns, base64.b64encode(packed).decode())

    def _advance_histogram(self, parts: Sequence[Sequence[int]]) -> bytes:
        if not parts:
            return b""
        counts = parts[0] if len(parts) == 1 else [sum(bucket) for bucket in zip(*parts)]
        used = self._used = _in_use(counts, self._used)
        new, old = list(counts[used]), self._counts[used]
        change = list(map(operator.sub, new, old))
        if min(change, default=0) < 0:
            new = list(map(max, new, old))
            change = list(map(operator.sub, new, old))
        self._counts[used] = new
        return histogram.pack(change, used.start)


def _in_use(counts: Sequence[int], before: slice) -> slice:
    """The range seldom grows, and an array can show quickly that it has not."""
    if isinstance(counts, array):
        outside = counts[: before.start] + counts[before.stop :]
        if _ZEROS.startswith(outside):
            return before
    return slice(_leading_zeros(counts), len(counts) - _leading_zeros(reversed(counts)))


def _leading_zeros(counts: Iterable[int]) -> int:
    return next(itertools.compress(itertools.count(), counts), 0)


class Sampler:
    """The samples of one run of fio. Each begins where the last one ended."""

    def __init__(
        self,
        assignment: int,
        block_sizes: Mapping[str, int] | None = None,
        sequence: int = 0,
        threads: int = 1,
    ) -> None:
        self._assignment = assignment
        self._flows = {name: _Sampled((block_sizes or {}).get(name)) for name in FLOWS}
        self._numbers = itertools.count(sequence)
        self._ramp = Ramp(threads)
        self._jobs: Sequence[JobStats] = ()
        self._arrived_at = 0.0
        self._end_at: float | None = None
        self._runtime_ms = self._cpu_ms = self._errors = 0

    def add(self, snapshot: Snapshot, arrived_at: float) -> Sample | None:
        self._jobs, self._arrived_at = snapshot.jobs, arrived_at
        self._ramp.add(snapshot.jobs)
        # The runtime stays 0 until fio has noted some bytes, though it may have counted I/Os.
        if self._end_at is None and not any(job.ios and job.runtime_ms for job in self._jobs):
            return None
        return self._sample(final=False)

    def finish(self) -> Sample | None:
        """What the last snapshot held beyond the samples, such as bytes that trailed their I/Os."""
        return self._sample(final=True) if any(job.ios for job in self._jobs) else None

    def stall(self, until_at: float) -> Sample | None:
        """The time since the last sample, in which fio waited for its storage and sent none."""
        if self._end_at is None:
            return None
        start_at, self._end_at = self._end_at, max(until_at, self._end_at + _SHORTEST_S)
        interval = start_at, self._end_at, self._end_at - start_at
        return Sample(
            self._assignment, next(self._numbers), *interval, 0, None, None, self._ramp.ramping
        )

    def _sample(self, *, final: bool) -> Sample | None:
        jobs = self._jobs
        flows = {
            name: sampled.advance([getattr(job, name) for job in jobs], final=final)
            for name, sampled in self._flows.items()
        }
        own_ms = max([0, *(job.runtime_ms - self._runtime_ms for job in jobs)])
        cpu_ms = max(sum(job.cpu_ms for job in jobs) - self._cpu_ms, 0)
        errors = max(sum(job.errors for job in jobs) - self._errors, 0)
        if not (any(flows.values()) or errors or own_ms or (final and cpu_ms)):
            return None
        start_at = self._arrived_at - own_ms / 1000 if self._end_at is None else self._end_at
        self._end_at = max(self._arrived_at, start_at + _SHORTEST_S)
        self._runtime_ms += own_ms
        self._cpu_ms += cpu_ms
        self._errors += errors
        return Sample(
            assignment=self._assignment,
            sequence=next(self._numbers),
            start_at=start_at,
            end_at=self._end_at,
            own_s=own_ms / 1000,
            cpu_ms=cpu_ms,
            ramping=self._ramp.ramping,
            errors=errors,
            **flows,
        )


class Ramp:
    """fio sends a snapshot only once each thread that it has made is doing I/O.

    That leaves those that it has yet to make. Their runtime counts from the zero of fio's clock,
    and falls back when they begin. So an interval in which the sum of the runtimes keeps pace is
    one that all jobs began before.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._last: JobStats | None = None
        # Whether the interval that the last snapshot ended may have lacked some jobs.
        self.ramping = threads > 1

    def add(self, jobs: Sequence[JobStats]) -> None:
        if not (self.ramping and jobs and jobs[0].runtime_ms):
            return
        group, last, self._last = jobs[0], self._last, jobs[0]
        if last is None or (passed_ms := group.runtime_ms - last.runtime_ms) < _RAMP_INTERVAL_MS:
            return
        kept_pace = group.thread_ms - last.thread_ms >= self._threads * (passed_ms - _ROUNDING_MS)
        issued = sum(way.issued for way in last.directions)
        self.ramping = not (kept_pace and issued >= self._threads)
