"""One entry of fio's JSON, in the units of any version since 2.0."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from iofleet.importers.result_files import fio_params
from iofleet.importers.result_files.fio_jobs import ReportedJob, printed_percentiles
from iofleet.importers.result_files.model import Distribution, IoFigures
from iofleet.importers.result_files.text import UnreadableError, label, number
from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns

Json = Mapping[str, Any]
_LAST_DATE_S = 2**33
# Histograms are summed in 64 bits.
_MOST_IN_A_BIN = 10**15


def section(parent: Json, key: str) -> Json:
    value = parent.get(key, {})
    if not isinstance(value, dict):
        raise UnreadableError(f'"{key}" is not an object; import the JSON as fio wrote it')
    return value


def optional(parent: Json, key: str) -> float:
    return number(parent.get(key, 0), f'"{key}"')


def read_job(
    entry: Json, shared: Mapping[str, str], host: str | None, began: float | None
) -> ReportedJob:
    own = fio_params.main_names(section(entry, "job options"))
    options = {**shared, **own}
    directions = [name for name in ("read", "write", "trim") if name in entry] or ["mixed"]
    if directions[0] not in entry:
        raise UnreadableError("a job has no figures for reads or writes; is this fio's own JSON?")
    total = fio_params.is_set(options, "lat_percentiles")
    flows = {name: flow for name in directions if (flow := _flow(section(entry, name), total))}
    runtime_ms = max(optional(section(entry, name), "runtime") for name in directions)
    count, alike = _count(entry, options, runtime_ms)
    if not alike:
        options = {k: v for k, v in options.items() if k not in own or k not in _OF_FIRST_JOB}
    start = optional(entry, "job_start") / 1000 or began
    levels = section(entry, "iodepth_level")
    return ReportedJob(
        name=label(entry.get("jobname", "")) or "job",
        group=int(optional(entry, "groupid")),
        errno=int(optional(entry, "error") or optional(entry, "first_error")),
        flows=flows,
        runtime_s=runtime_ms / 1000,
        host=host,
        options=options,
        count=count,
        depth=int(optional(entry, "latency_depth")) or None if alike else None,
        never_queued=optional(levels, "1") >= 100 and not optional(levels, "2"),
        started_at=start if start and 0 < start < _LAST_DATE_S else None,
        has_syncs=bool(optional(section(section(entry, "sync"), "lat_ns"), "N")),
    )


_OF_FIRST_JOB = ("rw", "bs", "iodepth", "rwmixread", "rate_iops", "ioengine", "direct")


def _count(entry: Json, options: Mapping[str, str], runtime_ms: float) -> tuple[int | None, bool]:
    """How many jobs the entry sums, and whether the options shown can be those of them all."""
    # job_runtime is the sum over the jobs. Options given on the command line may not be shown.
    summed = optional(entry, "job_runtime") / runtime_ms if runtime_ms >= 1 else 0.0
    stated = fio_params.count(options, "numjobs")
    # Nor are flags without a value, up to 3.33 at least.
    grouped = summed > 1.5 and "verify" not in options
    if not grouped and not fio_params.is_set(options, "group_reporting"):
        return (1 if summed or options else None), True
    if grouped and summed > (stated or 1) + 0.5:
        return _nearly_whole(summed), False
    return stated or (1 if summed else None), True


def _nearly_whole(value: float) -> int | None:
    return round(value) if abs(value - round(value)) < 0.1 else None


def _flow(side: Json, lat_percentiles: bool) -> IoFigures | None:
    iops = number(side.get("iops"), '"iops"')
    if not iops and not optional(side, "io_bytes"):
        return None
    runtime_s = optional(side, "runtime") / 1000
    rate: float | None = None
    if "bw_bytes" in side:
        rate = optional(side, "bw_bytes")
    elif "io_kbytes" in side and runtime_s >= 0.001:
        # Before io_kbytes came, io_bytes was in KiB.
        rate = optional(side, "io_bytes") / runtime_s
    elif "bw" in side:
        rate = optional(side, "bw") * 1024
    suffix, per_us = ("_ns", 1000) if "lat_ns" in side or "clat_ns" in side else ("", 1)
    lat, clat = section(side, "lat" + suffix), section(side, "clat" + suffix)
    ios = int(optional(side, "total_ios")) or None
    if ios and iops == int(iops) and runtime_s and 0 <= ios / runtime_s - iops < 1:
        # Old versions round down to whole I/Os a second.
        iops = iops if suffix else ios / runtime_s
    return IoFigures(
        iops=iops,
        ios=ios,
        bytes_per_s=rate,
        mean_us=optional(lat, "mean") / per_us or None,
        max_us=optional(lat, "max") / per_us or None,
        # Early 3.x files the percentiles of the total latency under clat.
        latencies=_latencies(lat, per_us, True) or _latencies(clat, per_us, lat_percentiles),
    )


def _latencies(stats: Json, per_us: int, total: bool) -> Distribution | None:
    printed = printed_percentiles(
        (number(share, "a percentile"), number(value, "a percentile") / per_us)
        for share, value in section(stats, "percentile").items()
    )
    bins = section(stats, "bins")
    # 2.x keys its bins by index, and says so by listing the histogram's constants.
    indexed = "FIO_IO_U_PLAT_BITS" in bins
    if indexed and bins["FIO_IO_U_PLAT_BITS"] != 6:
        bins = {}
    counts: dict[float, int] = {}
    for key, value in bins.items():
        if key.startswith("FIO_") or not (count := int(number(value, "a bin's count"))):
            continue
        if count > _MOST_IN_A_BIN:
            raise UnreadableError(
                "a bin's count is beyond any run's; import the JSON as fio wrote it"
            )
        latency = number(key, "a bin")
        if indexed:
            latency = midpoint_ns(min(int(latency), BUCKETS - 1))
        counts[latency / per_us] = counts.get(latency / per_us, 0) + count
    if not printed and not counts:
        return None
    return Distribution("total" if total else "completion", printed, counts or None)
