"""The text that spdk_nvme_perf prints. It has no machine-readable output."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Optional

from iofleet_agent.contract.errors import InputError

_NUMBER = r"[0-9]{1,20}\.[0-9]{1,9}"
_ROW = re.compile(r"(.{1,400}?) from core +([0-9]{1,5}) *")
_HEADING = re.compile(
    r"(Summary latency data|Latency histogram) for (.{1,400}) from core +(\d{1,5}):"
)
_PERCENTILE = re.compile(rf"({_NUMBER})% *: *({_NUMBER})us")
_BUCKET = re.compile(rf"{_NUMBER} *- *({_NUMBER}): *({_NUMBER})% +\( *([0-9]{{1,15}})\)")
_ASSOCIATION = re.compile(r"Associating (.{1,400}) with lcore ([0-9]{1,5})")
_PROGRESS = re.compile(r"(\[warmup\])? *[0-9]{1,20} IOPS, +[0-9.]{1,30} MiB/s")
# Healthy runs print *ERROR* too, so only these count.
_FAILURE = re.compile(
    r"completed with error|starting I/O failed|: errors occurred|No valid .{0,40}devices found"
    r"|No valid NVMe controllers|spdk_nvme_probe\(\) failed|io pattern type must be"
    r"|Unable to initialize SPDK env|init_ns_worker_ctx\(\) failed"
)
_SKIPPED = re.compile(
    r"has invalid ns size|Some requested NVMe devices were skipped|Failed to attach nvme ctrlr"
    r"|Failed to initialize SSD|connect\(\) failed, err"
)
_LOG_PREFIX = re.compile(r"^\[.{0,200}?\*ERROR\*: (?:\[.{0,200}?\] )?")


@dataclass
class Row:
    """One namespace on one core. SPDK doesn't tell reads from writes."""

    device: str
    core: int
    iops: float
    # Old versions head this column MB/s, and mean the same.
    mib_per_s: float
    mean_us: float
    min_us: float
    max_us: float
    # With -L: µs by percent.
    percentiles: dict[float, float] = field(default_factory=dict)
    # With -LL: I/Os by their bucket's upper edge in µs.
    histogram: dict[float, int] = field(default_factory=dict)


@dataclass
class PerfReport:
    """One run. Without `total`, it printed no whole table."""

    rows: list[Row] = field(default_factory=list)
    total: Optional[Row] = None
    has_table: bool = False
    # Each (device, core) that was given work; one that completed nothing has no row.
    associations: list[tuple[str, int]] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    # False if a histogram stops short of 100%; it is then left out.
    histograms_whole: bool = True
    # On a terminal: the seconds of progress that it printed, and whether Ctrl-C was echoed.
    warmup_seconds: int = 0
    measured_seconds: int = 0
    ctrl_c: bool = False

    def idle(self) -> list[tuple[str, int]]:
        busy = {(_squeezed(row.device), row.core) for row in self.rows}
        return [(n, core) for n, core in self.associations if (_squeezed(n), core) not in busy]


@dataclass
class _Section:
    kind: str
    device: str
    core: int
    values: dict[float, float] = field(default_factory=dict)
    cumulative: float = 0.0


def parse_reports(text: str) -> list[PerfReport]:
    """Every run in the text, which may hold standard error and a terminal's progress too."""
    runs: list[tuple[PerfReport, list[_Section]]] = [(PerfReport(), [])]
    for raw in text.splitlines():
        line = raw[:1000].strip().lstrip("> ")
        report, sections = runs[-1]
        heads_table = line.startswith("Device Information") and "IOPS" in line
        begins = line.startswith("Initializing NVMe Controllers")
        if report.has_table and (heads_table or begins):
            runs.append((PerfReport(), []))
            report, sections = runs[-1]
        if heads_table:
            report.has_table = True
        elif not _read_row(line, report) and not _read_latency(line, sections):
            _read_message(line, report)
    for report, sections in runs:
        _attach(report, sections)
    return [report for report, _ in runs]


def _read_row(line: str, report: PerfReport) -> bool:
    # Names hold colons and spaces, so the line is read from the right.
    name, _, rest = line.rpartition(":")
    is_total = name.strip() == "Total"
    match = _ROW.fullmatch(name)
    if not (match or (is_total and report.rows)) or _HEADING.match(line):
        return False
    # A wide figure touches the one before it; each has two decimals.
    figures = re.findall(r"[0-9]{1,20}\.[0-9]{2}", rest)
    if len(figures) != 5 or "".join(figures) != "".join(rest.split()):
        if not report.has_table or report.total:
            return False
        raise InputError(f'the row "{line[:60]}" lacks its five figures; is it cut short?')
    iops, mib_per_s, mean_us, min_us, max_us = map(float, figures)
    device, core = (match[1].strip(), int(match[2])) if match else ("Total", 0)
    row = Row(device, core, iops, mib_per_s, mean_us, min_us, max_us)
    if match and report.total:
        raise InputError("a row follows the Total row without a table's heading")
    if match:
        report.rows.append(row)
    else:
        report.total = row
    report.has_table = True
    return True


def _read_latency(line: str, sections: list[_Section]) -> bool:
    heading = _HEADING.match(line)
    if heading:
        sections.append(_Section(heading[1], heading[2].strip(), int(heading[3])))
        return True
    if not sections:
        return False
    section = sections[-1]
    percentile, bucket = _PERCENTILE.fullmatch(line), _BUCKET.fullmatch(line)
    if percentile and section.kind != "Latency histogram":
        section.values[float(percentile[1])] = float(percentile[2])
    elif bucket and section.kind == "Latency histogram":
        edge = float(bucket[1])
        section.values[edge] = section.values.get(edge, 0) + int(bucket[3])
        section.cumulative = float(bucket[2])
    return bool(percentile or bucket)


def _read_message(line: str, report: PerfReport) -> None:
    if not report.has_table:
        report.ctrl_c |= line.startswith("^C") and bool(report.associations)
        if progress := _PROGRESS.match(line):
            report.warmup_seconds += bool(progress[1])
            report.measured_seconds += not progress[1]
    association = _ASSOCIATION.match(line)
    if association:
        report.associations.append((association[1].strip(), int(association[2])))
    for pattern, found in ((_FAILURE, report.failures), (_SKIPPED, report.skipped)):
        if pattern.search(line) and len(found) < 20:
            message = _LOG_PREFIX.sub("", line)
            if message not in found:
                found.append(message)


def _attach(report: PerfReport, sections: list[_Section]) -> None:
    """Headings cut names short, so a core's sections are matched to its rows by order."""
    rows: dict[int, list[Row]] = {}
    for row in report.rows:
        rows.setdefault(row.core, []).append(row)
    filled: dict[tuple[str, int], list[_Section]] = {}
    for section in sections:
        if section.values:
            filled.setdefault((section.kind, section.core), []).append(section)
    for (kind, core), found in filled.items():
        for row, section in zip(rows.get(core, []), found):
            if not _squeezed(row.device).startswith(_squeezed(section.device)):
                continue
            if kind != "Latency histogram":
                row.percentiles = section.values
            elif section.cumulative < 100:
                report.histograms_whole = False
            else:
                row.histogram = {edge: int(count) for edge, count in section.values.items()}


def _squeezed(name: str) -> str:
    """Tables pad names, and old versions cut them at 43 characters."""
    return "".join(name.split())
