"""One entry of fio's JSON: a job, or the sum of a group's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from iofleet.importers.result_files import fio_jobs
from iofleet.importers.result_files.fio_jobs import (
    ReportedJob,
)
from iofleet.importers.result_files.model import (
    Distribution,
    IoFigures,
)
from iofleet.importers.result_files.text import UnreadableError, label, number
from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns
from iofleet_agent.contract.options import FLUSH_OPTIONS

_LAST_DATE_S = 2**33
# Histograms are summed in 64 bits.
_MOST_IN_A_BIN = 10**15

Json = Mapping[str, Any]


def section(parent: Json, key: str) -> Json:
    value = parent.get(key, {})
    if not isinstance(value, dict):
        raise UnreadableError(f'"{key}" is not an object; import the JSON as fio wrote it')
    return value


def optional(parent: Json, key: str) -> float:
    return number(parent.get(key, 0), f'"{key}"')


def job_of(
    entry: Json, shared: Mapping[str, str], host: str | None, began: float | None
) -> ReportedJob:
    own = fio_jobs.main_names(section(entry, "job options"))
    options = {**shared, **own}
    directions = [name for name in ("read", "write", "trim") if name in entry] or ["mixed"]
    if directions[0] not in entry:
        raise UnreadableError("a job has no figures for reads or writes; is this fio's own JSON?")
    total = fio_jobs.is_set(options, "lat_percentiles")
    flows = {name: flow for name in directions if (flow := _flow(section(entry, name), total))}
    runtime_ms = max(optional(section(entry, name), "runtime") for name in directions)
    count, why_unlike = _count(entry, options, runtime_ms)
    start = optional(entry, "job_start") / 1000 or began
    levels = section(entry, "iodepth_level")
    flush = _flush(section(entry, "sync"), options, flows.get("write"), runtime_ms / 1000)
    flushed = any(fio_jobs.is_set(options, name) for name in FLUSH_OPTIONS)
    job = ReportedJob(
        name=label(entry.get("jobname", "")) or "job",
        group=int(optional(entry, "groupid")),
        errno=int(optional(entry, "error") or optional(entry, "first_error")),
        flows=flows,
        runtime_s=runtime_ms / 1000,
        host=host,
        options=options,
        count=count,
        depth=int(optional(entry, "latency_depth")) or None,
        never_queued=optional(levels, "1") >= 100 and not optional(levels, "2"),
        started_at=start if start and 0 < start < _LAST_DATE_S else None,
        flush=flush,
        untimed_flushes=flushed and not flush and bool(flows.keys() & {"write", "mixed"}),
        # What a client was given on its command line is not listed.
        all_options="rw" in options and host is None,
    )
    if not why_unlike and "group_reporting" in options:
        if label(own.get("name", job.name)) != job.name:
            why_unlike = f'its options are those of "{label(own["name"])}"'
        elif fio_jobs.contradicts_options(job):
            why_unlike = "its figures don't fit its options"
        job = replace(job, count=None) if why_unlike else job
    return _of_unlike_jobs(job, own, why_unlike) if why_unlike else job


def _of_unlike_jobs(job: ReportedJob, own: Mapping[str, str], why: str) -> ReportedJob:
    """A group's entry has its first job's name, and its last job's options."""
    dropped = sorted(filter(fio_jobs.is_load, own))
    note = (
        f'The entry "{job.name}" sums jobs that may be unlike ({why}). fio lists the options of '
        f"only one, so these are left out of its load: {label(', '.join(dropped))}."
    )
    return replace(
        job,
        options={k: v for k, v in job.options.items() if k not in (*dropped, "numjobs")},
        depth=None,
        all_options=False,
        notes=(note,) if dropped else (),
    )


def _count(
    entry: Json, options: Mapping[str, str], runtime_ms: float
) -> tuple[int | None, str | None]:
    """How many jobs the entry sums, and why the options shown may not be those of them all."""
    # job_runtime is the sum over the jobs. Options given on the command line may not be shown.
    summed_ms = optional(entry, "job_runtime")
    summed = summed_ms / runtime_ms if runtime_ms >= 1 else 0.0
    stated = fio_jobs.count(options, "numjobs")
    # Nor are flags without a value, up to 3.33 at least. Jobs of one section have one name.
    renamed = options.get("name", entry.get("jobname")) != entry.get("jobname")
    slack = 0.1 if renamed or "group_reporting" in options else 0.5
    as_group = summed > 1 + slack and "verify" not in options
    if not as_group and not fio_jobs.is_set(options, "group_reporting"):
        return (1 if summed or options else None), None
    if as_group and summed > (stated or 1) + slack:
        nearly_whole = abs(summed - round(summed)) < 0.1
        why = f"job_runtime is {summed_ms:,.0f} ms against a runtime of {runtime_ms:,.0f} ms"
        return (round(summed) if nearly_whole else None), why
    return stated or (1 if summed else None), None


def _flush(
    side: Json, options: Mapping[str, str], write: IoFigures | None, runtime_s: float
) -> IoFigures | None:
    stats = section(side, "lat_ns")
    if not optional(stats, "mean") or not runtime_s:
        return None
    latencies = _latencies(stats, 1000, total=True)
    binned = sum((latencies.counts or {}).values()) if latencies else 0
    # Early 3.x has no N, and most versions leave fdatasync out of total_ios.
    ios = int(optional(stats, "N") or binned or optional(side, "total_ios")) or None
    every = next(filter(None, (fio_jobs.count(options, name) for name in FLUSH_OPTIONS)), None)
    iops = ios / runtime_s if ios else write.iops / every if write and every else None
    if not iops:
        return None
    mean_us, max_us = (optional(stats, name) / 1000 for name in ("mean", "max"))
    return IoFigures(iops, ios, None, mean_us, max_us or None, latencies)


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
    printed = [
        (number(share, "a percentile"), number(value, "a percentile") / per_us)
        for share, value in section(stats, "percentile").items()
    ]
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
    return Distribution.of("total" if total else "completion", printed, counts)
