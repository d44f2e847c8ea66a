"""Several runs of one point, taken together."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

from iofleet.analysis import figures, histograms
from iofleet.analysis.figures import Figures, Measurement, Tally
from iofleet.analysis.summary import Summary


def pooled(summaries: Sequence[Summary]) -> Measurement:
    """Rates are the mean of the runs; latencies are those of all their I/Os."""
    if len(summaries) == 1:
        return summaries[0].measurement

    def share(found: Figures | None, packed: str) -> Tally:
        if found is None:
            return Tally()
        return Tally(
            found.ios,
            found.iops / len(summaries),
            found.bytes_per_s / len(summaries),
            (found.latency_us["mean"] or 0.0) * 1000 * found.ios,
            histograms.from_text(packed),
        )

    return figures.merge(
        figures.Tallies(
            share(each.measurement.read, each.histograms["read"]),
            share(each.measurement.write, each.histograms["write"]),
        )
        for each in summaries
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
