"""What a host's samples come to: one for a whole stretch, and the figures of each."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow, ProcessUse

_DRIVE_RATES = {
    "drive_read_iops": "read_ios",
    "drive_write_iops": "write_ios",
    "drive_read_bytes_per_s": "read_bytes",
    "drive_write_bytes_per_s": "write_bytes",
}
_NIC_RATES = {"received_bytes_per_s": "received_bytes", "sent_bytes_per_s": "sent_bytes"}
# Times are doubles of about 2e9, so they are only so exact.
_SEAM_S = 1e-5


@dataclass(frozen=True)
class Stretch(HostSample):
    """Samples taken together. Its CPUs' shares are means.

    It has a tick for each sample, or none if it was stored at revision 0010.
    """

    busy_pct: list[float]  # type: ignore[assignment]
    steal_pct: list[float]  # type: ignore[assignment]


def stretch_of(samples: Sequence[HostSample]) -> Stretch | None:
    """None if they have a gap or differ in what they count, which one sample could not show."""
    first, last = samples[0], samples[-1]
    alike = all(
        abs(after.start_at - before.end_at) < _SEAM_S and _shape(after) == _shape(before)
        for before, after in pairwise(samples)
    )
    seconds = [sample.end_at - sample.start_at for sample in samples]
    if not alike or not min(seconds) > 0:
        return None
    processes = {}
    for name in first.processes:
        uses = [sample.processes[name] for sample in samples]
        memory_bytes = round(fmean([use.memory_bytes for use in uses], seconds))
        count, cpu_ms = max(use.count for use in uses), sum(use.cpu_ms for use in uses)
        processes[name] = ProcessUse(count, cpu_ms, memory_bytes)
    return Stretch(
        first.recording,
        first.sequence,
        first.start_at,
        last.end_at,
        {name: DriveFlow(*_sums([s.drives[name] for s in samples])) for name in first.drives},
        [tick for sample in samples for tick in _ticks(sample)],
        {name: NicFlow(*_sums([s.nics[name] for s in samples])) for name in first.nics},
        np.average([s.busy_pct for s in samples], 0, seconds).tolist() if first.busy_pct else [],
        np.average([s.steal_pct for s in samples], 0, seconds).tolist() if first.steal_pct else [],
        last.available_memory_bytes,
        processes,
        [reading for sample in samples for reading in sample.back_end],
    )


def _ticks(sample: HostSample) -> list[DriveTick]:
    if isinstance(sample, Stretch) and sample.ticks:
        return sample.ticks
    flows = sample.drives.values()
    read, written = sum(f.read_bytes for f in flows), sum(f.write_bytes for f in flows)
    return [DriveTick(sample.end_at, read, written)]


def _shape(sample: HostSample) -> tuple[object, ...]:
    names = (sample.drives.keys(), sample.nics.keys(), sample.processes.keys())
    return *names, len(sample.busy_pct), len(sample.steal_pct)


def _sums(flows: Sequence[object]) -> list[int]:
    return [sum(column) for column in zip(*(vars(flow).values() for flow in flows), strict=True)]


def figures_of(sample: HostSample) -> dict[str, float | None]:
    """By their columns in the view `reporting.host_counters`."""
    seconds = sample.end_at - sample.start_at

    def rate(flows: Mapping[str, Any], counter: str) -> float | None:
        moved: int = sum(getattr(flow, counter) for flow in flows.values())
        return moved / seconds if flows and seconds else None

    return {
        "cpu_busy_pct": fmean(sample.busy_pct) if sample.busy_pct else None,
        "busiest_cpu_pct": float(max(sample.busy_pct)) if sample.busy_pct else None,
        "cpu_steal_pct": fmean(sample.steal_pct) if sample.steal_pct else None,
        "available_memory_bytes": sample.available_memory_bytes,
        **{name: rate(sample.drives, counter) for name, counter in _DRIVE_RATES.items()},
        **{name: rate(sample.nics, counter) for name, counter in _NIC_RATES.items()},
    }
