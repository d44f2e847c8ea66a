"""fio's json and json+ output: local or client/server, alone, appended or as a status stream."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from iofleet.importers.result_files import fio_jobs, fio_runs
from iofleet.importers.result_files.fio_jobs import (
    ALL_CLIENTS,
    SNAPSHOTS_NOTE,
    FioReport,
    ReportedJob,
    advanced,
    continues,
)
from iofleet.importers.result_files.model import (
    Distribution,
    IoFigures,
    ResultFormat,
    Results,
    ToolOutput,
)
from iofleet.importers.result_files.text import UnreadableError, label, number
from iofleet.model.grouping import grouped
from iofleet_agent.contract.histogram import BUCKETS, midpoint_ns
from iofleet_agent.contract.options import FLUSH_OPTIONS

MAX_NESTING = 32
# Any of these comes first once a tool such as jq has sorted or filtered the keys.
_START = re.compile(r'\{\s*"(?:fio version|client_stats|disk_util|global options|jobs)"\s*:')
_MARK = re.compile(r'"fio version"\s*:|"jobname"\s*:')
# With a status interval or from a server, fio's messages can land between the lines of its JSON.
_INTERJECTION = re.compile(r"^(?:fio: |note: |Jobs: [0-9]|<[^>\n]{1,255}> ).*", re.MULTILINE)
_NO_ETA = 2**31 - 1
_LAST_DATE_S = 2**33
# Histograms are summed in 64 bits.
_MOST_IN_A_BIN = 10**15

Json = Mapping[str, Any]


@dataclass(frozen=True)
class _JsonReport(FioReport):
    # When the command began, and for how long it had run; both to the second.
    began: float | None = None
    elapsed: float = 0
    more_to_come: bool = False


def recognises(output: ToolOutput) -> bool:
    return bool(_MARK.search(output.text) and _START.search(output.text))


def read(output: ToolOutput) -> Results:
    notes: list[str] = []
    reports: list[_JsonReport] = []
    version, streaming = None, False
    for document, messages in _documents(output.text):
        if document is None:
            if not reports[-1].more_to_come:
                raise UnreadableError("its last JSON document is cut short; remove that one")
            reports[-1] = replace(reports[-1], unfinished="the status reports are cut short")
            continue
        version = label(document.get("fio version", "")).removeprefix("fio-") or version
        report = _report(document, messages, notes)
        streaming = bool(reports) and _same_command(reports[-1], report, streaming)
        if streaming:
            notes.append(SNAPSHOTS_NOTE)
            earlier = reports.pop().messages
            unfinished = "the final report is missing" if report.more_to_come else None
            said = "\n".join(dict.fromkeys((earlier + "\n" + messages).split("\n")))
            report = replace(report, messages=said[-100_000:], unfinished=unfinished)
        reports.append(report)
    form = "fio json+" if '"bins"' in output.text else "fio json"
    return fio_runs.results(form, version, reports, notes)


def _documents(text: str) -> Iterator[tuple[Json | None, str]]:
    """Each document with the text before it, the last also with the rest. None: cut short."""
    # fio 2.x prints these as C does.
    text = re.sub(r'(" : )-?(?:nan|inf)\b', r"\g<1>0", text)
    position, first = 0, True
    match = _START.search(text)
    while match:
        messages = text[position : match.start()]
        try:
            document, position = _decode(text, match.start())
        except json.JSONDecodeError as error:
            end = following.start() if (following := _START.search(text, match.end())) else None
            piece = text[match.start() : end]
            blanked = _INTERJECTION.sub(lambda said: " " * len(said[0]), piece)
            try:
                document, used = _decode(blanked, 0)
            except json.JSONDecodeError:
                cut = piece.count("{") > piece.count("}")
                if cut and not first and end is None:
                    yield None, ""
                    return
                fault = "is cut short" if cut else f"is damaged ({error.msg})"
                raise UnreadableError(
                    f"fio's JSON {fault} at line {error.lineno}; copy the whole file, or run again"
                ) from None
            position = match.start() + used
            messages += "\n".join(["", *_INTERJECTION.findall(piece[:used]), ""])
        match, first = _START.search(text, position), False
        if not match and _MARK.search(text, position) is None:
            messages += text[position:]
        if "fio version" not in document and not document.keys() & {"jobs", "client_stats"}:
            raise UnreadableError("fio's JSON lacks its start; copy the whole file")
        yield document, messages


def _decode(text: str, start: int) -> tuple[Json, int]:
    too_deep = UnreadableError(f"its JSON is nested more than {MAX_NESTING} deep; fio's never is")
    try:
        document, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except RecursionError:
        raise too_deep from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise UnreadableError("its JSON holds a number with thousands of digits") from None
    level: list[object] = [document]
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    if level:
        raise too_deep
    return document, end


def _objects(document: Json, key: str) -> list[Json]:
    value = document.get(key, [])
    value = [value] if isinstance(value, dict) else value
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise UnreadableError(f'"{key}" is not a list of objects; import the JSON as fio wrote it')
    return value


def _address(entry: Json) -> tuple[str, str]:
    return label(entry.get("hostname", "")), label(entry.get("port", ""))


def _report(document: Json, messages: str, notes: list[str]) -> _JsonReport:
    if _objects(document, "client_stats"):
        return _clients(document, messages, notes)
    entries = _objects(document, "jobs")
    shared = fio_jobs.main_names(next(iter(_objects(document, "global options")), {}))
    elapsed = max((_optional(entry, "elapsed") for entry in entries), default=0)
    now = _optional(document, "timestamp_ms") / 1000 or _optional(document, "timestamp")
    began = now - elapsed if now and elapsed else None
    jobs = _counted([_job(entry, shared, None, began) for entry in entries])
    if _overlapped(jobs, elapsed):
        jobs = [replace(job, group=0) for job in jobs]
    eta = any(entry.get("eta") not in (None, 0, _NO_ETA) for entry in entries)
    title = f"the report of {label(document.get('time', 'fio'))}"
    return _JsonReport(
        jobs,
        messages,
        drives=_drives(document),
        title=title,
        began=began,
        elapsed=elapsed,
        more_to_come=eta,
    )


def _drives(document: Json) -> tuple[str, ...]:
    return tuple(sorted({label(disk.get("name", "")) for disk in _objects(document, "disk_util")}))


def _same_command(earlier: _JsonReport, later: _JsonReport, streaming: bool) -> bool:
    before, after = earlier.jobs, later.jobs
    if any(job.host for job in (*before, *after)):
        return False
    if earlier.began is None or later.began is None:
        return continues(before, after, streaming)
    if [job.name for job in before] != [job.name for job in after]:
        return False
    # A group shows fewer options once it turns out to hold several sections.
    if any(
        a.options[k] != b.options[k]
        for a, b in zip(before, after, strict=True)
        for k in a.options.keys() & b.options.keys()
    ):
        return False
    if abs(later.began - earlier.began) > 2 or later.elapsed < earlier.elapsed:
        return False
    # Commands of a second or two also begin that close together.
    same = [job.flows for job in before] == [job.flows for job in after]
    return (
        earlier.more_to_come or same or earlier.elapsed > 3 or continues(before, after, streaming)
    )


def _clients(document: Json, messages: str, notes: list[str]) -> _JsonReport:
    entries = _objects(document, "client_stats")
    listed = {_address(o): fio_jobs.main_names(o) for o in _objects(document, "global options")}
    own = [entry for entry in entries if entry.get("jobname") != ALL_CLIENTS]
    addresses = {_address(entry) for entry in own}
    one_port_each = len({host for host, _ in addresses}) == len(addresses)
    only = next(iter(listed.values())) if len(listed) == 1 else {}
    now = _optional(document, "timestamp")
    series: dict[object, list[ReportedJob]] = {}
    for entry in own:
        address = _address(entry)
        host = (address[0] if one_port_each else ":".join(address)) or "server"
        job = _job(entry, listed.get(address, only), host, now)
        key = (host, job.group, job.name, str(_section(entry, "job options")))
        series.setdefault(key, []).append(job)
    jobs = _counted([job for reports in series.values() for job in _latest(reports)])
    if len(jobs) < len(own):
        notes.append(SNAPSHOTS_NOTE)
    missing = None
    if absent := sorted(host for host, port in listed.keys() - addresses if host):
        missing = f"no result came from {label(', '.join(absent))}"
    elif (greeted := len(fio_runs.BANNER.findall(messages))) > len(addresses):
        missing = f"{greeted} servers answered, but results came from {len(addresses)}"
    elif len(addresses) == len(own) < len(entries) and entries[-1] is own[-1]:
        missing = fio_runs.EARLY_TOTAL
    return _JsonReport(jobs, messages, missing, drives=_drives(document))


def _counted(jobs: Sequence[ReportedJob]) -> list[ReportedJob]:
    """An entry that stands alone although numjobs cloned it is the sum of the clones."""
    entries = Counter((job.host, job.group) for job in jobs)
    return [
        replace(job, count=fio_jobs.count(job.options, "numjobs") or 1)
        if entries[job.host, job.group] == job.count == 1
        else job
        for job in jobs
    ]


def _overlapped(jobs: Sequence[ReportedJob], elapsed: float) -> bool:
    """Whether the command was too short for any two of its groups to have run in turn."""
    groups = grouped(jobs, lambda job: job.group).values()
    longest = sorted(max(job.runtime_s for job in own) for own in groups)
    return bool(elapsed) and len(longest) > 1 and sum(longest[:2]) > elapsed + 0.5


def _latest(reports: Sequence[ReportedJob]) -> Sequence[ReportedJob]:
    """A server's entries of one section: its jobs, again and again if there's a status interval."""
    options = reports[0].options
    as_group = fio_jobs.is_set(options, "group_reporting") or (reports[-1].count or 1) > 1
    # Where nothing shows the grouping, a second entry that is further on does.
    as_group = as_group or (len(reports) > 1 and advanced(reports[0], reports[1]))
    # One job's reports only ever go further; these are sections of one name.
    if len(reports) > 1 and reports[0].timed and reports[-1].runtime_s <= reports[0].runtime_s:
        as_group = False
    stated = 1 if as_group else fio_jobs.count(options, "numjobs")
    if stated and len(reports) % stated == 0 and (as_group or "numjobs" in options):
        return reports[-stated:]
    # Each job of one report has run about as long, unless the report holds ends by size.
    width = next((i for i, job in enumerate(reports) if advanced(reports[0], job)), 0)
    if not width:
        return reports
    return reports[-1:] if options else reports[-width:]


def _section(parent: Json, key: str) -> Json:
    value = parent.get(key, {})
    if not isinstance(value, dict):
        raise UnreadableError(f'"{key}" is not an object; import the JSON as fio wrote it')
    return value


def _optional(parent: Json, key: str) -> float:
    return number(parent.get(key, 0), f'"{key}"')


def _job(
    entry: Json, shared: Mapping[str, str], host: str | None, began: float | None
) -> ReportedJob:
    own = fio_jobs.main_names(_section(entry, "job options"))
    options = {**shared, **own}
    directions = [name for name in ("read", "write", "trim") if name in entry] or ["mixed"]
    if directions[0] not in entry:
        raise UnreadableError("a job has no figures for reads or writes; is this fio's own JSON?")
    total = fio_jobs.is_set(options, "lat_percentiles")
    flows = {name: flow for name in directions if (flow := _flow(_section(entry, name), total))}
    runtime_ms = max(_optional(_section(entry, name), "runtime") for name in directions)
    count, why_unlike = _count(entry, options, runtime_ms)
    start = _optional(entry, "job_start") / 1000 or began
    levels = _section(entry, "iodepth_level")
    flush = _flush(_section(entry, "sync"), options, flows.get("write"), runtime_ms / 1000)
    flushed = any(fio_jobs.is_set(options, name) for name in FLUSH_OPTIONS)
    job = ReportedJob(
        name=label(entry.get("jobname", "")) or "job",
        group=int(_optional(entry, "groupid")),
        errno=int(_optional(entry, "error") or _optional(entry, "first_error")),
        flows=flows,
        runtime_s=runtime_ms / 1000,
        host=host,
        options=options,
        count=count,
        depth=int(_optional(entry, "latency_depth")) or None,
        never_queued=_optional(levels, "1") >= 100 and not _optional(levels, "2"),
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
    summed_ms = _optional(entry, "job_runtime")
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
    stats = _section(side, "lat_ns")
    if not _optional(stats, "mean") or not runtime_s:
        return None
    latencies = _latencies(stats, 1000, total=True)
    binned = sum((latencies.counts or {}).values()) if latencies else 0
    # Early 3.x has no N, and most versions leave fdatasync out of total_ios.
    ios = int(_optional(stats, "N") or binned or _optional(side, "total_ios")) or None
    every = next(filter(None, (fio_jobs.count(options, name) for name in FLUSH_OPTIONS)), None)
    iops = ios / runtime_s if ios else write.iops / every if write and every else None
    if not iops:
        return None
    mean_us, max_us = (_optional(stats, name) / 1000 for name in ("mean", "max"))
    return IoFigures(iops, ios, None, mean_us, max_us or None, latencies)


def _flow(side: Json, lat_percentiles: bool) -> IoFigures | None:
    iops = number(side.get("iops"), '"iops"')
    if not iops and not _optional(side, "io_bytes"):
        return None
    runtime_s = _optional(side, "runtime") / 1000
    rate: float | None = None
    if "bw_bytes" in side:
        rate = _optional(side, "bw_bytes")
    elif "io_kbytes" in side and runtime_s >= 0.001:
        # Before io_kbytes came, io_bytes was in KiB.
        rate = _optional(side, "io_bytes") / runtime_s
    elif "bw" in side:
        rate = _optional(side, "bw") * 1024
    suffix, per_us = ("_ns", 1000) if "lat_ns" in side or "clat_ns" in side else ("", 1)
    lat, clat = _section(side, "lat" + suffix), _section(side, "clat" + suffix)
    ios = int(_optional(side, "total_ios")) or None
    if ios and iops == int(iops) and runtime_s and 0 <= ios / runtime_s - iops < 1:
        # Old versions round down to whole I/Os a second.
        iops = iops if suffix else ios / runtime_s
    return IoFigures(
        iops=iops,
        ios=ios,
        bytes_per_s=rate,
        mean_us=_optional(lat, "mean") / per_us or None,
        max_us=_optional(lat, "max") / per_us or None,
        # Early 3.x files the percentiles of the total latency under clat.
        latencies=_latencies(lat, per_us, True) or _latencies(clat, per_us, lat_percentiles),
    )


def _latencies(stats: Json, per_us: int, total: bool) -> Distribution | None:
    printed = [
        (number(share, "a percentile"), number(value, "a percentile") / per_us)
        for share, value in _section(stats, "percentile").items()
    ]
    bins = _section(stats, "bins")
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


FORMAT = ResultFormat(
    "fio",
    recognises,
    read,
    traces="fio version",
    histograms="fio's json+",
    reads="fio's json, json+, normal and terse output",
)
