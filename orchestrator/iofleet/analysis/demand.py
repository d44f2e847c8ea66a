"""The pace and the depth that a worker's jobs were asked for, and what chance does to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from iofleet.analysis.table import Numbers

# Anything shorter is a slow I/O, and no pause.
SHORTEST_PAUSE_S = 0.1
# How far a count may stray before it shows anything: a share of it, and standard deviations.
_RATE_ERROR, _SIGMAS = 0.02, 5


@dataclass(frozen=True)
class Demand:
    """What a worker's jobs were asked to do."""

    jobs: int = 1
    # The I/Os that one job may have in flight, and the fewest that it has while it is stuck.
    depth: float = 1
    least_depth: float = 1
    # Of all jobs together; None without a rate limit.
    iops: float | None = None
    # The standard deviation of the gaps between a job's I/Os, over their mean.
    variation: float = 0.0
    # The time of a flush is in no I/O's latency, and not every fio reports it apart.
    flushes: bool = False
    # The share of `iops` that are reads.
    reads: float = 1.0

    @property
    def gap_s(self) -> float:
        """Between two I/Os of one job."""
        return self.jobs / self.iops if self.iops else 0.0

    @property
    def least_slow_s(self) -> float:
        """A faster I/O holds nothing up, whatever the usual latency."""
        return self.gap_s if self.iops else SHORTEST_PAUSE_S

    @property
    def longest_gap_s(self) -> float:
        """Of Poisson gaps, one in ten million is longer."""
        return self.gap_s * (1 + 15 * self.variation**2)

    def noise_s(self, span_s: Numbers) -> Numbers:
        """How much load, in seconds of it, a count over that time may be off by chance."""
        scatter = self.variation * np.sqrt(span_s * self.gap_s / self.jobs)
        return 2 * self.gap_s + _RATE_ERROR * span_s + _SIGMAS * scatter
