"""fio's terse output, versions 2 to 5: a line for each job, with nothing to part the reports."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from iofleet.importers.result_files import fio_runs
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

_ROW = re.compile(
    r"(?<![\w;.%=])(?:([345]);fio-([^;\n]{1,60})|2);([^;\n]{0,256});([0-9]{1,9});([0-9]{1,9});"
    r"([0-9].*)"
)
_START = re.compile(r"^[345];fio-", re.MULTILINE)
# As a spreadsheet saves a line again.
_RESAVED = re.compile(r'^(?![345];fio-)"?[345]"?([;,\t]) ?"?fio-.{0,20000}', re.MULTILINE)
# Offsets within one direction's fields.
_KIB, _IOPS, _RUNTIME, _PERCENTILES, _LAT_MAX, _LAT_MEAN, _SHARE, _BW_MEAN = (
    0, 2, 3, 12, 33, 34, 38, 39,
)  # fmt: skip
# After the directions: CPU, depths, then coarse latencies; the disks' counters follow.
_DEPTHS, _DISKS = 5, 34
_NOTE = (
    "Terse output shows neither the load nor an interruption, and rounds each job's IOPS down "
    "to a whole number."
)


@dataclass(frozen=True)
class _TerseRow:
    job: ReportedJob
    # By direction: what the job moved, and its group's KiB/s where its share of that tells.
    kib: dict[str, float]
    group_rate: dict[str, float]
    disks: str
    # What fio printed since the line before.
    messages: str


@dataclass
class _TerseReport:
    jobs: list[ReportedJob] = field(default_factory=list)
    # Of the last group, by direction: KiB, the longest runtime and the group's rate.
    sums: dict[str, tuple[float, float, float | None]] = field(default_factory=dict)
    disks: str = ""
    messages: list[str] = field(default_factory=list)


def _as_written(output: ToolOutput) -> ToolOutput:
    def line(match: re.Match[str]) -> str:
        return ";".join(next(csv.reader([match[0]], delimiter=match[1], skipinitialspace=True)))

    return replace(output, text=_RESAVED.sub(line, output.text))


def recognises(output: ToolOutput) -> bool:
    output = _as_written(output)
    return any(match[1] or "%=" in match[6] for match in _ROW.finditer(output.text))


def read(output: ToolOutput) -> Results:
    output = _as_written(output)
    matches = [match for match in _ROW.finditer(output.text) if match[1] or "%=" in match[6]]
    if len(_START.findall(output.text)) > len(matches):
        raise UnreadableError("a terse line is cut short, or its job's name holds a semicolon")
    starts = [0, *(match.end() for match in matches)]
    rows = [_row(m, output.text[at : m.start()]) for m, at in zip(matches, starts, strict=False)]
    notes = [_NOTE]
    if any(row.job.name == ALL_CLIENTS for row in rows):
        outputs = list(_of_clients([row.job for row in rows], _ROW.sub("", output.text)))
    else:
        outputs = _finals(_reports(rows), notes)
        outputs[-1] = replace(
            outputs[-1], messages=outputs[-1].messages + output.text[starts[-1] :]
        )
    form = f"fio terse v{matches[-1][1] or 2}"
    return fio_runs.results(form, label(matches[-1][2] or "") or None, outputs, notes)


def _row(match: re.Match[str], messages: str) -> _TerseRow:
    version, name = int(match[1] or 2), label(match[3]) or "job"
    # fio follows the locale's decimal comma on some systems.
    fields = match[6].strip().replace(",", ".").split(";")
    width = 47 if version == 5 else 41
    blocks = []
    while len(fields) >= width and "%=" in fields[_PERCENTILES]:
        blocks.append(fields[:width])
        fields = fields[width:]
    if not blocks or len(fields) < _DISKS or not all("%" in f for f in fields[_DEPTHS:_DISKS]):
        raise UnreadableError(
            f'the terse line of job "{name}" is cut short, or isn\'t laid out as version {version}'
        )
    if not all(field.isdecimal() for block in blocks for field in block[: _RUNTIME + 1]):
        raise UnreadableError(
            f'the counts of job "{name}" are not whole numbers; import the file as fio wrote it'
        )
    # With unified_rw_reporting there is one block alone, or one more that repeats the others.
    names = ("read", "write") if version == 3 else ("read", "write", "trim")
    sides = dict(zip(("mixed",) if len(blocks) == 1 else names, blocks, strict=False))
    sides = {side: block for side, block in sides.items() if _at(block, _KIB) or _at(block, _IOPS)}
    job = ReportedJob(
        name=name,
        group=int(match[4]),
        errno=int(match[5]),
        flows={side: _flow(block) for side, block in sides.items()},
        runtime_s=max(_at(block, _RUNTIME) for block in blocks) / 1000,
        never_queued=_at(fields, _DEPTHS) >= 100 and not _at(fields, _DEPTHS + 1),
        # Flushes count in the shares of the depths, but not in what those are shares of.
        untimed_flushes="write" in sides and sum(_at(fields, _DEPTHS + n) for n in range(7)) > 101,
    )
    rates = {side: rate for side, block in sides.items() if (rate := _group_rate(block))}
    kib = {side: _at(block, _KIB) for side, block in sides.items()}
    # Only whole sets of counters: an error count or a description may follow them.
    disks = ";".join(fields[_DISKS : _DISKS + 9]).rpartition("%")[0]
    return _TerseRow(job, kib, rates, disks, messages)


def _at(fields: Sequence[str], index: int) -> float:
    return number(fields[index].removesuffix("%"), "a terse field")


def _group_rate(block: Sequence[str]) -> float | None:
    share = _at(block, _SHARE)
    if share >= 100:
        # fio caps the share, so the job is about all of its group.
        return _at(block, _KIB) / max(_at(block, _RUNTIME), 1) * 1000
    return _at(block, _BW_MEAN) / share * 100 if share > 1e-6 else None


def _flow(block: Sequence[str]) -> IoFigures:
    pairs = (entry.partition("%=") for entry in block[_PERCENTILES : _PERCENTILES + 20])
    printed = [(number(p, "a percentile"), number(us, "a percentile")) for p, _, us in pairs]
    return IoFigures(
        iops=_at(block, _IOPS),
        bytes_per_s=_at(block, _KIB) * 1024 / max(_at(block, _RUNTIME), 1) * 1000,
        mean_us=_at(block, _LAT_MEAN) or None,
        max_us=_at(block, _LAT_MAX) or None,
        latencies=Distribution.of("completion", printed, {}),
    )


def _reports(rows: Sequence[_TerseRow]) -> list[FioReport]:
    reports: list[_TerseReport] = []
    for row in rows:
        if not reports or not _belongs(row, reports[-1]):
            reports.append(_TerseReport(disks=row.disks))
        report = reports[-1]
        if report.jobs and report.jobs[-1].group != row.job.group:
            report.sums.clear()
        report.jobs.append(row.job)
        report.messages.append(row.messages)
        for side, kib in row.kib.items():
            moved, longest, rate = report.sums.get(side, (0.0, 0.001, None))
            rate = rate or row.group_rate.get(side)
            report.sums[side] = (moved + kib, max(longest, row.job.runtime_s), rate)
    return [FioReport(report.jobs, "".join(report.messages)) for report in reports]


def _belongs(row: _TerseRow, report: _TerseReport) -> bool:
    """A group's lines add up to its rate, so a line too many is of another report."""
    last = report.jobs[-1]
    if row.disks != report.disks or row.job.group < last.group:
        return False
    if row.job.group > last.group:
        return True
    if _is_later_report(last, row.job) or _is_later_report(report.jobs[0], row.job):
        return False
    if re.search(r";[1-9]", row.disks):
        return True
    for side in row.kib.keys() & report.sums.keys():
        moved, longest, rate = report.sums[side]
        # In a ramp the shares are of nothing.
        if rate and row.job.timed and (own := row.group_rate.get(side)):
            full = (moved + row.kib[side] / 2) / max(longest, row.job.runtime_s) > rate
            if full or abs(own / rate - 1) > 0.05:
                return False
    return True


def _is_later_report(earlier: ReportedJob, job: ReportedJob) -> bool:
    """Clones end together or move the same bytes; a status report, or a ramp's end, moves both."""
    same = (earlier.name, earlier.group) == (job.name, job.group)
    return same and bool(earlier.flows and job.flows) and advanced(earlier, job)


def _finals(reports: Sequence[FioReport], notes: list[str]) -> list[FioReport]:
    finals: list[FioReport] = []
    streaming = False
    for report in reports:
        streaming = bool(finals) and continues(finals[-1].jobs, report.jobs, streaming)
        earlier = ""
        if streaming:
            earlier = finals.pop().messages[-100_000:]
            notes.append(SNAPSHOTS_NOTE)
        finals.append(replace(report, messages=earlier + report.messages))
    return finals


def _of_clients(jobs: Sequence[ReportedJob], messages: str) -> Iterator[FioReport]:
    """No line names its server; the total ends each command's lines."""
    batches: list[list[ReportedJob]] = [[]]
    for job in jobs:
        if job.name != ALL_CLIENTS:
            batches[-1].append(job)
            continue
        _refuse_status_reports(batches[-1], job)
        batches.append([])
    *earlier, first, rest = batches
    yield from (FioReport(batch, messages) for batch in earlier)
    _refuse_status_reports([*first, *rest] if rest else [], None)
    early = bool(first) and any(job.group <= first[-1].group for job in rest)
    yield FioReport([*first, *rest], messages, missing=fio_runs.EARLY_TOTAL if early else None)


def _refuse_status_reports(jobs: Sequence[ReportedJob], total: ReportedJob | None) -> None:
    """With a status interval, the total covers only the first report of each server."""
    if total and sum(job.moved_bytes for job in jobs) <= total.moved_bytes * 1.05:
        return
    firsts: dict[tuple[str, int], ReportedJob] = {}
    if any(advanced(firsts.setdefault((job.name, job.group), job), job) for job in jobs):
        raise UnreadableError(
            "it holds terse status reports of several servers, which can't be told apart; "
            "leave out --status-interval, or use --output-format=json+"
        )


FORMAT = ResultFormat("fio", recognises, read, traces=r"^\d;fio-")
