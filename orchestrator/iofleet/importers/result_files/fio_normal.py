"""fio's normal output, 2.x and 3.x: its runs, their jobs and what fio said of each."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from iofleet.importers.result_files import fio_normal_figures, fio_runs
from iofleet.importers.result_files.fio_jobs import (
    ALL_CLIENTS,
    SNAPSHOTS_NOTE,
    FioReport,
    ReportedJob,
    advanced,
)
from iofleet.importers.result_files.fio_normal_figures import SIDE, scaled
from iofleet.importers.result_files.fio_runs import BANNER
from iofleet.importers.result_files.model import ResultFormat, Results, ToolOutput
from iofleet.importers.result_files.text import UnreadableError, label
from iofleet_agent.contract.options import DIRECTIONS, directions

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
_DATE = re.compile(r": [A-Z][a-z]{2} ([A-Z][a-z]{2} +[0-9]{1,2} [0-9:]{8} [0-9]{4})")
_DISK = re.compile(r"^(\S{1,64}): ios=[0-9].*", re.MULTILINE)
_STARTING = re.compile(r"Starting [0-9]+ (?:process|thread)")
# What ends a report: the groups' sums, then the drives' counters.
_SUMMARY = re.compile(
    r"^Run status group .*(?:\n+(?:Run status group (?!0 )|(?:READ|WRITE|TRIM|MIXED): "
    r"|Disk stats |\S{1,64}: ios=).*)*",
    re.MULTILINE,
)
_UNNAMED = re.compile(rf"{SIDE.pattern}|^(?:READ|WRITE|TRIM|MIXED): .*", re.MULTILINE)
# All jobs of a report are printed within this time.
_PRINTING_S = 2


def recognises(output: ToolOutput) -> bool:
    return "(groupid=" in output.text and bool(_JOB.search(output.text))


def read(output: ToolOutput) -> Results:
    # Reports get pasted into Markdown and mail.
    text = "\n".join(line.replace("*", "").strip() for line in output.text.split("\n"))
    notes = [_NOTE]
    outputs: list[FioReport] = []
    damage: list[str] = []
    for line, piece in _commands(text):
        try:
            outputs.extend(list(_outputs(piece, line, notes, damage)))
        except UnreadableError as problem:
            damage.append(f"line {line}: {problem}")
    if damage and not any(each.jobs for each in outputs):
        raise UnreadableError("; ".join(damage[:5]))
    notes += [f"Skipped, as a damaged run: {each}." for each in damage]
    version = _VERSION.search(text)
    return fio_runs.results("fio normal", version[1] if version else None, outputs, notes)


def _commands(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line's number. A command describes its jobs before it starts them."""
    start = position = 0
    first, started, remote = 1, False, False
    for number, line in enumerate(text.split("\n"), start=1):
        banner = BANNER.match(line)
        if "(groupid=" in line or (not remote and _STARTING.match(line)):
            started = True
        elif started and (banner or ("(g=" in line and _HEADER.match(line))):
            yield first, text[start:position]
            first, start, started, remote = number, position, False, False
        remote = remote or bool(banner)
        position += len(line) + 1
    yield first, text[start:]


def _loads(text: str) -> _Loads:
    loads: dict[tuple[int, str | None], dict[str, str]] = {}
    for name, group, rw, sizes, engine, depth in _HEADER.findall(text):
        options = {"rw": rw, "ioengine": engine, "iodepth": depth}
        ranges = re.findall(r"([0-9.]{1,12}[A-Za-z]{0,3})-([0-9.]{1,12}[A-Za-z]{0,3})", sizes)
        pairs = dict(zip(DIRECTIONS, ranges, strict=False))
        # A version that prints one range has it for all directions.
        ways = directions({"rw": rw.replace("readwrite", "rw")})
        used = {way: pairs.get(way, ranges[-1]) for way in ways} if ranges else {}
        if used and all(a == b for a, b in used.values()) and "seq_rand" not in sizes:
            each = {way: str(round(scaled(low, binary=True))) for way, (low, _) in used.items()}
            options["bs"] = ",".join(each.get(way, "") for way in DIRECTIONS)
        else:
            options["bsrange"] = sizes
        for key in ((int(group), label(name)), (int(group), None)):
            known = loads.get(key, options)
            loads[key] = {k: v for k, v in known.items() if options.get(k) == v}
    return loads


def _outputs(text: str, line: int, notes: list[str], damage: list[str]) -> Iterator[FioReport]:
    """Of what follows one command's first lines. Later ones may have been pasted without theirs."""
    loads = _loads(text)
    remote = bool(BANNER.search(text) or _HOST.search(text))
    counted = 0
    for start, end in [(0, len(text))] if remote else _reports(text):
        line, counted = line + text.count("\n", counted, start), start
        own = text[start:end]
        if not _JOB.search(own):
            begun = _HEADER.search(own) or _UNNAMED.search(own) or _STATUS in own
            if begun or fio_runs.failure(own):
                header = _HEADER.search(own)
                at = line + own.count("\n", 0, len(own) - len(own.lstrip()))
                yield FioReport(
                    [], own, title=f"{label(header[1]) if header else 'fio'} at line {at}"
                )
            continue
        if stray := SIDE.search(own[: next(_JOB.finditer(own)).start()]):
            at = line + own.count("\n", 0, stray.start())
            notes.append(f"Skipped, as figures without their job's first line: line {at}.")
        try:
            yield _report(own, loads, remote, notes)
        except UnreadableError as problem:
            damage.append(f"line {line}: {problem}")


def _reports(text: str) -> list[tuple[int, int]]:
    """Where each local run's lines start and end, with its messages and status reports."""
    heads = list(_JOB.finditer(text))
    cuts = [0]
    latest: dict[object, ReportedJob] = {}
    last, position = None, 0
    for head, end in zip(heads, [*(h.start() for h in heads[1:]), len(text)], strict=False):
        job = _heading(head, text[head.end() : end])
        with suppress(UnreadableError):
            job = _job(head, text[head.end() : end], {}, None)
        ends = [each.end() for each in _SUMMARY.finditer(text, position, head.start())]
        if last is None:
            cuts += ends
        elif (ends or _printed_apart(last, job)) and _is_another_run(latest, last, job):
            cuts += ends or [_messages_start(text, position, head.start())]
            latest = {}
        latest[job.pid, job.name, job.group] = last = job
        position = head.end()
    ends = [each.end() for each in _SUMMARY.finditer(text, position)]
    rest = text[ends[0] :] if ends else ""
    # Standard error may have been added after the report that it is about.
    about_it = any(
        job.errno or not job.flows or f"pid={job.pid}," in rest for job in latest.values()
    )
    if heads and (ends[1:] or _UNNAMED.search(rest) or (fio_runs.failure(rest) and not about_it)):
        cuts += ends
    return list(zip(cuts, [*cuts[1:], len(text)], strict=True))


def _messages_start(text: str, start: int, end: int) -> int:
    """What fio said between two jobs' figures is about the later."""
    said = fio_runs.complaint(text[start:end])
    found = text.find(said, start, end) if said else -1
    return end if found < 0 else found


def _printed_apart(earlier: ReportedJob, job: ReportedJob) -> bool:
    dated = earlier.local_end and job.local_end
    return bool(dated) and abs((job.local_end or 0) - (earlier.local_end or 0)) > _PRINTING_S


def _is_another_run(
    latest: Mapping[object, ReportedJob], last: ReportedJob, job: ReportedJob
) -> bool:
    """Of a job that follows a report: it is not part of that run's next status report."""
    earlier = latest.get((job.pid, job.name, job.group))
    if earlier is None:
        # A job that waits for its turn has no pid yet.
        waiting = latest.get((None, job.name, job.group))
        return job.group <= last.group and not (waiting and not waiting.flows)
    if advanced(earlier, job) or not earlier.timed:
        return False
    if not job.pid or job.runtime_s < earlier.runtime_s - 0.1:
        return True
    # In containers, every run has the same pid.
    since_s = abs((job.local_end or 0) - (earlier.local_end or 0))
    return job.flows != earlier.flows and since_s >= max(job.runtime_s - 1, _PRINTING_S)


def _report(text: str, loads: _Loads, remote: bool, notes: list[str]) -> FioReport:
    heads = list(_JOB.finditer(text))
    jobs: list[ReportedJob] = []
    places: dict[object, int] = {}
    host, before, closed = None, text[: heads[0].start()], False
    for head, end in zip(heads, [*(h.start() for h in heads[1:]), len(text)], strict=True):
        host = next(map(label, reversed(_HOST.findall(before))), host)
        closed, before = closed or _STATUS in before, text[head.end() : end]
        if label(head[1]) == ALL_CLIENTS:
            continue
        job = _job(head, before, loads, host)
        key = (host, job.pid, job.name, job.group)
        place = places.get(key)
        # Clones of one VM can share a name and a pid.
        later = place is not None and (closed or (not remote and _printed_apart(jobs[place], job)))
        again = place is not None and later and (job.pid or advanced(jobs[place], job))
        if place is not None and again and (not remote or _same_job(jobs[place], job)):
            jobs[place] = job
            notes.append(SNAPSHOTS_NOTE)
            continue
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
    unfinished = "the report is cut short" if cut and _HEADER.search(text) else None
    drives = tuple(sorted(set(map(label, _DISK.findall(text)))))
    return FioReport(jobs, text, missing, unfinished, drives)


def _same_job(earlier: ReportedJob, later: ReportedJob) -> bool:
    return (
        advanced(earlier, later) or later.runtime_s > earlier.runtime_s + 0.01 or earlier == later
    )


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


def _heading(head: re.Match[str], body: str) -> ReportedJob:
    """What a job's first line says."""
    printed_at = None
    if date := _DATE.search(body.partition("\n")[0]):
        with suppress(ValueError):
            day = datetime.strptime(date[1], "%b %d %H:%M:%S %Y").replace(tzinfo=UTC)
            printed_at = day.timestamp() if day.year > 1970 else None
    return ReportedJob(
        name=label(head[1]) or "job",
        group=int(head[2]),
        errno=int(head[4]),
        flows={},
        runtime_s=0.0,
        count=int(head[3]) or None,
        pid=int(head[5] or 0) or None,
        local_end=printed_at,
    )


def _job(head: re.Match[str], body: str, loads: _Loads, host: str | None) -> ReportedJob:
    job, body = _heading(head, body), body.partition(_STATUS)[0]
    own = loads.get((job.group, label(head[1])), {})
    options = own if own and job.count == 1 else loads.get((job.group, None), {})
    flows, runtime_s = fio_normal_figures.flows_of(body, options)
    if not flows and re.search(r"IOPS=|iops=", body):
        raise UnreadableError(f'the figures of job "{job.name}" are cut short or have been edited')
    depth = re.search(r"percentile=[0-9.]{1,9}%, depth=([0-9]{1,9})", body)
    notes = []
    if unlike := sorted(own.keys() - options.keys()):
        notes.append(
            f'The entry "{job.name}" sums unlike jobs: they differ in {", ".join(unlike)}.'
        )
    job = replace(
        job,
        flows=flows,
        runtime_s=runtime_s,
        host=host,
        options=options,
        depth=int(depth[1]) if depth and job.count == 1 else None,
        never_queued=bool(re.search(r"IO depths +: 1=[1-9][0-9]{2}\.[0-9]%, 2=0\.0%", body)),
        notes=tuple(notes),
    )
    return _with_flushes(job, body)


def _with_flushes(job: ReportedJob, body: str) -> ReportedJob:
    """The first lines don't show fsync or fdatasync, but the counts do."""
    flush = fio_normal_figures.flush_of(body, job.flows, job.runtime_s, job.count or 1)
    counted, write = fio_normal_figures.flush_count(body), job.flows.get("write")
    options, notes = dict(job.options), list(job.notes)
    if counted and write and write.ios and len(job.flows) == 1:
        name, flushes = counted
        every = round(write.ios / flushes)
        # Each job's last write may go without.
        if every and abs(write.ios / every - flushes) <= (job.count or 1) + flushes / 100:
            options[name] = str(every)
            if name == "fsync":
                notes.append(
                    "Newer fio counts fdatasync as fsync, so the load may have had either."
                )
    if flush and not counted:
        notes.append('Without the line "issued rwts", the rate of flushes is an upper estimate.')
    untimed = bool(counted and write) and not flush
    return replace(job, options=options, flush=flush, untimed_flushes=untimed, notes=tuple(notes))


FORMAT = ResultFormat("fio", recognises, read, traces=r"^fio[-:]|groupid=|\(g=\d")
