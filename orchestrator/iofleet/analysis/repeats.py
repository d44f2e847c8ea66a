"""Several runs of one point, taken together."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence

from iofleet.analysis import figures, histograms
from iofleet.analysis.figures import Figures, Measurement, Tally


def pooled(runs: Sequence[tuple[Measurement, Mapping[str, str]]]) -> Measurement:
    """Of results with their histograms. Rates are their mean; latencies are of all their I/Os."""
    if len(runs) == 1:
        return runs[0][0]

    def share(found: Figures | None, packed: str) -> Tally:
        if found is None:
            return Tally()
        return Tally(
            found.ios,
            found.iops / len(runs),
            found.bytes_per_s / len(runs),
            (found.latency_us["mean"] or 0.0) * 1000 * found.ios,
            histograms.from_text(packed),
        )

    return figures.merge(
        figures.Tallies(share(run.read, packed["read"]), share(run.write, packed["write"]))
        for run, packed in runs
    ).measurement()


def interval_95(values: Sequence[float]) -> tuple[float, float] | None:
    """Student's interval for the mean. One run has none."""
    if len(values) < 2:
        return None
    # Imported here: it takes longer to load than a warm start does.
    from scipy.special import stdtrit

    error = statistics.stdev(values) / math.sqrt(len(values))
    mean, half = statistics.fmean(values), float(stdtrit(len(values) - 1, 0.975)) * error
    return max(0.0, mean - half), mean + half
