"""fio's json and json+ output: local or client/server, alone, appended or as a status stream."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from iofleet.importers.result_files import fio_jobs, fio_runs
from iofleet.importers.result_files.fio_jobs import (
    ALL_CLIENTS,
    SNAPSHOTS_NOTE,
    FioReport,
    ReportedJob,
    advanced,
    continues,
)
from iofleet.importers.result_files.fio_json_entries import Json, job_of, optional, section
from iofleet.importers.result_files.model import (
    ResultFormat,
    Results,
    ToolOutput,
)
from iofleet.importers.result_files.text import UnreadableError, label
from iofleet.model.grouping import grouped

MAX_NESTING = 32
# Any of these comes first once a tool such as jq has sorted or filtered the keys.
_START = re.compile(r'\{\s*"(?:fio version|client_stats|disk_util|global options|jobs)"\s*:')
_MARK = re.compile(r'"fio version"\s*:|"jobname"\s*:')
# With a status interval or from a server, fio's messages can land between the lines of its JSON.
_INTERJECTION = re.compile(r"^(?:fio: |note: |Jobs: [0-9]|<[^>\n]{1,255}> ).*", re.MULTILINE)
_NO_ETA = 2**31 - 1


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
    elapsed = max((optional(entry, "elapsed") for entry in entries), default=0)
    now = optional(document, "timestamp_ms") / 1000 or optional(document, "timestamp")
    began = now - elapsed if now and elapsed else None
    jobs = _counted([job_of(entry, shared, None, began) for entry in entries])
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
    now = optional(document, "timestamp")
    series: dict[object, list[ReportedJob]] = {}
    for entry in own:
        address = _address(entry)
        host = (address[0] if one_port_each else ":".join(address)) or "server"
        job = job_of(entry, listed.get(address, only), host, now)
        key = (host, job.group, job.name, str(section(entry, "job options")))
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


FORMAT = ResultFormat(
    "fio",
    recognises,
    read,
    traces="fio version",
    histograms="fio's json+",
    reads="fio's json, json+, normal and terse output",
)
