"""fio's normal output, 2.x and 3.x. It is rounded, so each figure comes from the best source."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from iofleet.importers.result_files import fio_jobs, fio_runs
from iofleet.importers.result_files.fio_jobs import (
    ALL_CLIENTS,
    SNAPSHOTS_NOTE,
    FioReport,
    ReportedJob,
    advanced,
)
from iofleet.importers.result_files.fio_runs import BANNER
from iofleet.importers.result_files.model import (
    Distribution,
    IoFigures,
    ResultFormat,
    Results,
    ToolOutput,
)
from iofleet.importers.result_files.text import UnreadableError, label, number

_JOB = re.compile(
    r"^(.{0,256}?): \(groupid=([0-9]{1,9}), jobs=([0-9]{1,9})\): err= ?([0-9]{1,9})"
    r"(?:.{0,256}?pid=([0-9]{1,10}))?",
    re.MULTILINE,
)
_HEADER = re.compile(
    r"^(?:<[^>\n]{1,255}> )?(.{0,256}?): \(g=([0-9]{1,9})\): rw=(\w{1,20}), bs=(.{1,120}?), "
    r"ioengine=(\S{1,200}), iodepth=([0-9]{1,9})",
    re.MULTILINE,
)
_HOST = re.compile(r"^<([^>\n]{1,255})> ?$", re.MULTILINE)
_VERSION = re.compile(r"(?:^|fio=)fio[- ]([0-9]\.[\w.-]{1,40})", re.MULTILINE)
_STATUS = "Run status group "
_NOTE = "Normal output is rounded and doesn't show the planned runtime; json+ has more."

# By group and job name; the name None stands for what all of the group's jobs share.
_Loads = Mapping[tuple[int, str | None], Mapping[str, str]]
_FIGURE = r"[0-9][0-9.,]{0,24}[A-Za-z]{0,5}"
_SIDE = re.compile(r"^(read|write|trim|mixed) ?: +((?:IOPS|io)=.{0,200})", re.MULTILINE)
_NEW = re.compile(
    rf"IOPS=(?P<iops>{_FIGURE}), BW=(?P<bw>{_FIGURE})(?:/s)? \((?P<other>{_FIGURE})(?:/s)?\)"
    rf"\((?P<io>{_FIGURE})/(?P<ms>[0-9]{{1,15}})msec\)"
)
_OLD = re.compile(
    rf"io= *(?P<io>{_FIGURE}) ?(?:B ?)?, bw= *(?P<bw>{_FIGURE}) ?B?/s, "
    rf"iops= *(?P<iops>{_FIGURE}) ?, runt= *(?P<ms>[0-9]{{1,15}})msec"
)
# The coarse histogram's lines start alike, but have no "min=".
_LAT = re.compile(
    rf"^lat \(([num])sec\): min= *{_FIGURE} ?, max= *({_FIGURE}) ?, avg= *({_FIGURE})", re.MULTILINE
)
_PERCENTILES = re.compile(r"^(c?lat) percentiles \(([num])sec\):\s*((?:\|.*\n*)+)", re.MULTILINE)
_ISSUED = re.compile(r"^issued[ a-z/]{0,8}: total=([0-9,/=rwd]{1,100})", re.MULTILINE)
_US = {"n": 0.001, "u": 1.0, "m": 1000.0}


def recognises(output: ToolOutput) -> bool:
    return "(groupid=" in output.text and bool(_JOB.search(output.text))


def read(output: ToolOutput) -> Results:
    # Reports get pasted into Markdown and mail.
    text = "\n".join(line.lstrip(" \t>").rstrip() for line in output.text.split("\n"))
    notes = [_NOTE]
    outputs = [each for piece in _commands(text) for each in _outputs(piece, notes)]
    version = _VERSION.search(text)
    return fio_runs.results("fio normal", version[1] if version else None, outputs, notes)


def _commands(text: str) -> Iterator[str]:
    """Each command describes its jobs before it reports on any."""
    start = position = 0
    reported = False
    for line in text.split("\n"):
        if "(groupid=" in line:
            reported = True
        elif reported and (BANNER.match(line) or ("(g=" in line and _HEADER.match(line))):
            yield text[start:position]
            start, reported = position, False
        position += len(line) + 1
    yield text[start:]


def _loads(text: str) -> _Loads:
    loads: dict[tuple[int, str | None], dict[str, str]] = {}
    for name, group, rw, sizes, engine, depth in _HEADER.findall(text):
        options = {"rw": rw, "ioengine": engine, "iodepth": depth}
        ranges = re.findall(r"([0-9.]{1,12}[A-Za-z]{0,3})-([0-9.]{1,12}[A-Za-z]{0,3})", sizes)
        used = ranges[:1] if rw.endswith("read") else ranges[1:2] if "write" in rw else ranges[:2]
        distinct = {size for pair in used for size in pair}
        if len(distinct) == 1:
            options["bs"] = str(round(_scaled(distinct.pop(), binary=True)))
        else:
            options["bsrange"] = sizes
        for key in ((int(group), label(name)), (int(group), None)):
            known = loads.get(key, options)
            loads[key] = {k: v for k, v in known.items() if options.get(k) == v}
    return loads


def _outputs(text: str, notes: list[str]) -> Iterator[FioReport]:
    heads = list(_JOB.finditer(text))
    if not heads:
        notes.append("The file ends with a run that has no results; it is left out.")
        return
    loads = _loads(text)
    remote = bool(BANNER.search(text) or _HOST.search(text))
    jobs: list[ReportedJob] = []
    places: dict[object, int] = {}
    host, before, closed = None, text[: heads[0].start()], False
    for head, end in zip(heads, [*(h.start() for h in heads[1:]), len(text)], strict=True):
        host = next(map(label, reversed(_HOST.findall(before))), host)
        closed, before = closed or _STATUS in before, text[head.end() : end]
        if label(head[1]) == ALL_CLIENTS:
            continue
        job = _job(head, before.partition(_STATUS)[0], loads, host)
        key = (host, job.pid, job.name, job.group)
        place = places.get(key)
        # Clones of one VM can share a name and a pid.
        again = place is not None and closed and (job.pid or advanced(jobs[place], job))
        if place is not None and again and (not remote or _same_job(jobs[place], job)):
            jobs[place] = job
            notes.append(SNAPSHOTS_NOTE)
            continue
        if closed and not remote and place is None and jobs and _restarts(jobs, job):
            yield FioReport(jobs, text)
            jobs, places, closed = [], {}, False
        places[key] = len(jobs)
        jobs.append(job)
    greeted, missing = len(BANNER.findall(text)), None
    reported = max(Counter((job.group, job.name) for job in jobs).values(), default=0)
    if greeted > max(reported, len({job.host for job in jobs})):
        missing = f"{greeted} servers answered, but results came from {reported}"
    if greeted > len({job.host for job in jobs}):
        # The servers share a name, so it doesn't tell whose job is whose.
        jobs = _spread(jobs, greeted)
    cut = not closed and _STATUS not in before and not re.search(r"^cpu +:", before, re.MULTILINE)
    unfinished = "the report is cut short" if cut and loads else None
    yield FioReport(jobs, text, missing, unfinished)


def _same_job(earlier: ReportedJob, later: ReportedJob) -> bool:
    return (
        advanced(earlier, later) or later.runtime_s > earlier.runtime_s + 0.01 or earlier == later
    )


def _restarts(jobs: Sequence[ReportedJob], job: ReportedJob) -> bool:
    """Whether a new job after a summary is of another command, pasted without its first lines."""
    waited = any(not j.flows and (j.name, j.group) == (job.name, job.group) for j in jobs[-64:])
    return job.group <= jobs[-1].group and not waited


def _spread(jobs: Sequence[ReportedJob], servers: int) -> list[ReportedJob]:
    counts = Counter((job.group, job.name) for job in jobs)
    if any(count % servers for count in counts.values()):
        return list(jobs)
    seen: Counter[tuple[int, str]] = Counter()
    spread = []
    for job in jobs:
        key = (job.group, job.name)
        # A server's jobs are printed together.
        server = seen[key] * servers // counts[key] + 1
        seen[key] += 1
        spread.append(replace(job, host=f"{job.host or 'server'} #{server}"))
    return spread


def _job(head: re.Match[str], body: str, loads: _Loads, host: str | None) -> ReportedJob:
    name, group, count = label(head[1]), int(head[2]), int(head[3])
    own = loads.get((group, name)) if count == 1 else None
    options = own or loads.get((group, None), {})
    flows, runtime_s = _flows(body, fio_jobs.block_size(options))
    if not flows and re.search(r"IOPS=|iops=", body):
        raise UnreadableError(f'the figures of job "{name}" are cut short or have been edited')
    depth = re.search(r"percentile=[0-9.]{1,9}%, depth=([0-9]{1,9})", body)
    return ReportedJob(
        name=name or "job",
        group=group,
        errno=int(head[4]),
        flows=flows,
        runtime_s=runtime_s,
        host=host,
        options=options,
        count=count or None,
        depth=int(depth[1]) if depth and count == 1 else None,
        never_queued=bool(re.search(r"IO depths +: 1=[1-9][0-9]{2}\.[0-9]%, 2=0\.0%", body)),
        pid=int(head[5] or 0) or None,
        has_syncs="fsync/fdatasync" in body,
    )


def _scaled(figure: str, binary: bool = False) -> float:
    """Such as 12.3k, 18.8MiB or 1,721MB. Before IEC prefixes came, KB meant 1,024 bytes."""
    match = re.fullmatch(r"([0-9.,]+?),?(?:([kmgtp])(i?))?(b|bit)?", figure.lower())
    if not match:
        raise UnreadableError(f'"{figure}" is not a figure that fio prints')
    digits = re.sub(r",(?=[0-9]{3}(?![0-9]))", "", match[1]).replace(",", ".")
    base = 1024 if binary or match[3] else 1000
    value = number(digits, "a figure") * base ** " kmgtp".index(match[2] or " ")
    return float(value / 8 if match[4] == "bit" else value)


def _flows(body: str, block_size: int | None) -> tuple[dict[str, IoFigures], float]:
    """The flows by direction, and the longest runtime in seconds."""
    issued = _ISSUED.search(body)
    counts = [int(n) for n in re.findall(r"[0-9]{1,20}", issued[1])] if issued else []
    by_side = dict(zip(("read", "write", "trim"), counts, strict=False), mixed=sum(counts[:3]))
    sides = list(_SIDE.finditer(body))
    flows: dict[str, IoFigures] = {}
    longest = 0.0
    for side, end in zip(sides, [*(s.start() for s in sides[1:]), len(body)], strict=False):
        # unified_rw_reporting=both repeats the directions as their sum.
        if side[1] == "mixed" and flows:
            continue
        line = _NEW.match(side[2]) or _OLD.match(side[2])
        if not line or side[1] in flows:
            raise UnreadableError(f'the line "{side[0][:60]}" is cut short or out of place')
        runtime_s = max(int(line["ms"]), 1) / 1000
        details = body[side.end() : end]
        flows[side[1]] = _flow(line, details, runtime_s, by_side.get(side[1]), block_size)
        longest = max(longest, runtime_s)
    return flows, longest


def _flow(
    line: re.Match[str], details: str, runtime_s: float, issued: int | None, block_size: int | None
) -> IoFigures:
    old = line.re is _OLD
    iops = _scaled(line["iops"])
    rates = [_scaled(line["bw"], old), _scaled(line["io"], old) / runtime_s]
    # Some versions lose a carry and print 10.97k as 10.0k, so no one figure is trusted.
    rate = rates[1] if old else median([*rates, _scaled(line["other"])])
    if old and abs(rate - rates[0]) > 0.001 * rate:
        rate = rates[0]
    slack = 1001 if line["iops"].lower().endswith(".0k") else 0.01 * iops + 1
    ios = issued if issued and abs(issued / runtime_s - iops) <= slack else None
    if ios:
        iops = ios / runtime_s
        if block_size and abs(iops * block_size - rate) <= 0.01 * rate:
            rate = iops * block_size
    lat = _LAT.search(details)
    return IoFigures(
        iops=iops,
        ios=ios,
        bytes_per_s=rate,
        mean_us=_scaled(lat[3]) * _US[lat[1]] or None if lat else None,
        max_us=_scaled(lat[2]) * _US[lat[1]] or None if lat else None,
        latencies=_latencies(details),
    )


def _latencies(details: str) -> Distribution | None:
    tables = {kind: (unit, rows) for kind, unit, rows in _PERCENTILES.findall(details)}
    if not tables:
        return None
    unit, rows = tables.get("lat") or tables["clat"]
    printed = (
        (number(share.replace(",", "."), "a percentile"), int(value) * _US[unit])
        for share, value in re.findall(r"([0-9.]{1,12})th=\[ {0,20}([0-9]{1,20})\]", rows)
    )
    return Distribution.of("total" if "lat" in tables else "completion", printed, {})


FORMAT = ResultFormat("fio", recognises, read, traces=r"^fio[-:]|groupid=|\(g=\d")
