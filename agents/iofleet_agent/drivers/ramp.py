"""Tells from fio's snapshots when all the jobs of a load run. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Sequence

from iofleet_agent.drivers.base import JobStats

# Longer than fio takes to come round to a job whose wait is over.
_SHORTEST_MS = 500
# Each job's runtime is rounded, and so is the longest.
_ROUNDING_MS = 2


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
        if last is None or (passed_ms := group.runtime_ms - last.runtime_ms) < _SHORTEST_MS:
            return
        kept_pace = group.thread_ms - last.thread_ms >= self._threads * (passed_ms - _ROUNDING_MS)
        self.ramping = not (kept_pace and last.read.issued + last.write.issued >= self._threads)
