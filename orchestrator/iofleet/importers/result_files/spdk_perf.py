"""The output of spdk_nvme_perf, with what its command, exit status and standard error add.

It prints neither its load nor its duration, and prints a whole report even when it was
interrupted or its target died. Without -LL or progress lines, nothing shows an interruption.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from iofleet.errors import InputError
from iofleet.importers.result_files.model import (
    Distribution,
    IoFigures,
    JobResult,
    ResultFormat,
    Results,
    Run,
    ToolOutput,
)
from iofleet.importers.result_files.text import UnreadableError, label
from iofleet_agent.contract.options import MIXED_PATTERNS, SPEC_OPTIONS, Value
from iofleet_agent.contract.spdk_report import PerfReport, Row, parse_reports

_MARK = re.compile(
    r"Device Information {1,400}: {1,20}IOPS|Initializing NVMe Controllers"
    r"|from core {1,2}[0-9]{1,5}:"
    r"|spdk_nvme_p(?:erf: errors|robe\(\))|No valid .{0,40}URING devices|io pattern type must be"
)
_COMMAND = re.compile(r"(?:spdk_nvme_perf|/perf) (.{0,2000})")
_SIDECAR_COMMAND = re.compile(r"(spdk_nvme_perf|(^|[/\s])perf)\s.*(-q|--io-depth)")
_FLAGS = {
    "rw": "w|-io-pattern",
    "iodepth": "q|-io-depth",
    "rwmixread": "M|-rwmixread",
    "bs": "o|-io-size",
}
_IO_ERRORS = re.compile(r"(Read|Write) completed with error.*|starting I/O failed.*")
_UNREACHED = re.compile(r"connect\(\) failed.*|Failed to (attach|initialize SSD).*")
_OTHER_ERRORS = re.compile(r"errors occurred|No valid .* found")
_UNPROVEN = (
    "An interrupted SPDK run prints the same table as a whole one, and nothing here shows how "
    "long this one ran. Run it with -LL, and import its command too."
)
# Of perf's own clock, as a share of the time.
_CLOCK_ERROR = 1e-4
# How late a core may notice that the time is up, beyond the longest latency.
_LATE_S = 0.05
_NOTE = (
    "SPDK's table looks the same after an interruption, a lost target or an unreachable one; "
    "keep its standard error in the file, and use -LL. It doesn't separate reads from writes."
)


def recognises(output: ToolOutput) -> bool:
    return bool(_MARK.search(output.text)) or _is_known_failure(output)


def read(output: ToolOutput) -> Results:
    try:
        results = _read_tables(output.text, output.cmd)
    except UnreadableError:
        if not _is_known_failure(output):
            raise
        params = _params([], output.cmd)
        run = Run("spdk-perf", [], params if "rw" in params else {}, status="failed")
        results = Results("SPDK perf", None, [run])
    return replace(results, runs=[_judged(run, output) for run in results.runs])


def _is_known_failure(output: ToolOutput) -> bool:
    """Such a run is a failed step, even if it printed nothing."""
    return bool(_SIDECAR_COMMAND.search(output.cmd) and _fault(output))


def _judged(run: Run, output: ToolOutput) -> Run:
    if not (fault := _fault(output)):
        return run
    # Without one target, the others may still have run to the end.
    failed = run.status == "failed" or output.exit_fault or _IO_ERRORS.search(output.stderr)
    error = "; ".join(filter(None, [run.error and run.error.rstrip("."), fault]))
    return replace(run, status="failed" if failed else "incomplete", error=error)


def _fault(output: ToolOutput) -> str | None:
    """A healthy run may print *ERROR* lines as it disconnects, so only known ones count."""
    said = None
    if found := _IO_ERRORS.search(output.stderr):
        said = f'I/Os failed ("{found[0].strip()[:200]}")'
    elif found := _UNREACHED.search(output.stderr):
        refused = ": connection refused" if re.search(r"= 111\b", found[0]) else ""
        said = f'a target could not be reached{refused} ("{found[0].strip()[:200]}")'
    elif found := _OTHER_ERRORS.search(output.stderr):
        said = f'it said "{found[0].strip()[:200]}"'
    elif output.exit_fault and output.stderr.strip():
        said = f'it said "{" ".join(output.stderr.split())[:200]}"'
    return ", and ".join(filter(None, [said, output.exit_fault])) or None


def _read_tables(text: str, command: str) -> Results:
    """`command` is for a text that holds one run, and not the command itself."""
    try:
        reports = parse_reports(text)
    except InputError as problem:
        raise UnreadableError(label(problem)) from None
    if not any(report.rows for report in reports):
        raise UnreadableError(_why_no_table(reports[0]))
    commands = [line for line in _COMMAND.findall(text) if re.search(r"(?:^| )-(?:q|-io-d)", line)]
    if len(commands) != len(reports):
        commands = [""] * len(reports) if reports[1:] else [command]
    runs = [_run(report, command) for report, command in zip(reports, commands, strict=True)]
    notes = [_NOTE]
    if not all(report.histograms_whole for report in reports):
        notes.append("A latency histogram is cut short, and is left out.")
    version = re.search(r"Starting SPDK v([\w.-]{1,40})", text)
    return Results("SPDK perf", version[1] if version else None, runs, notes)


def _why_no_table(report: PerfReport) -> str:
    if said := [*report.skipped[:1], *report.failures[:1]]:
        cause = " and ".join(f'"{label(line)}"' for line in said)
        refused = " (connection refused)" if cause.count("= 111") else ""
        return f"SPDK perf measured nothing: it said {cause}{refused}"
    if report.has_table:
        return "SPDK perf's table has no rows: no I/O completed, or the file is cut short"
    if report.associations:
        return "SPDK perf started, but the file ends before its table; it was killed or is running"
    return (
        "SPDK perf printed no table: it stopped while attaching to its controllers, as when a "
        "connection is refused; its standard error has the cause"
    )


def _run(report: PerfReport, command: str) -> Run:
    total, rows = report.total, report.rows
    if total and abs(sum(row.iops for row in rows) - total.iops) > 0.01 * (len(rows) + 1):
        raise UnreadableError("SPDK perf's rows don't add up to its Total; some are missing")
    params = _params(rows, command)
    depth = params.get("iodepth")
    parts = [_part(row, params.get("rw")) for row in rows]
    failure = report.failures[0] if report.failures else None
    gap = None
    if report.skipped:
        gap = f'a device was skipped: SPDK said "{label(report.skipped[0])}"'
    elif not total:
        gap = "the table is cut short before its Total row" if rows else _why_no_table(report)
    elif len(report.associations) > len(rows) and (idle := report.idle()):
        gap = f"{label(idle[0][0])} completed no I/O on core {idle[0][1]}"
    elif rows and len(rows) < (named := command.lower().count("trtype")):
        gap = f"its command names {named} targets, and its table has only {len(rows)}"
    gap = gap or _interruption(report, command)
    return Run(
        name="spdk-perf",
        parts=parts,
        params=params,
        jobs=len(rows) or None,
        in_flight=depth * len(rows) if isinstance(depth, int) else None,
        status="failed" if failure else "incomplete" if gap else "completed",
        error=f'SPDK said "{label(failure)}"' if failure else gap,
        doubt=None if _shows_its_length(report, command) else _UNPROVEN,
        drives=tuple(sorted({label(row.device) for row in rows})),
    )


def _option(command: str, flags: str) -> str:
    found = re.findall(rf"""(?:^|\s)-(?:{flags})[\s=]*['"]?([^\s'";|&)>]+)""", command)
    return found[-1] if found else ""


def _number(command: str, flags: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,15}", text := _option(command, flags)) else None


def _is_counted(command: str) -> bool:
    """Whether a number of I/Os may end it before its time."""
    return bool(re.search(r"(?:^|\s)-(?:d\s?[0-9]|-number-ios)", command))


def _elapsed_s(rows: list[Row]) -> float | None:
    """Histograms give the count of I/Os, and so the time."""
    iops = sum(row.iops for row in rows)
    if not iops or not all(row.histogram for row in rows):
        return None
    return sum(sum(row.histogram.values()) for row in rows) / iops


def _shows_its_length(report: PerfReport, command: str) -> bool:
    timed = _elapsed_s(report.rows) is not None
    if _is_counted(command):
        return timed and _number(command, "d|-number-ios") is not None
    return timed or bool(report.measured_seconds and _number(command, "t|-time"))


def _interruption(report: PerfReport, command: str) -> str | None:
    if report.ctrl_c:
        return "interrupted: the terminal shows a Ctrl-C"
    if report.warmup_seconds and not report.measured_seconds:
        return "interrupted: its progress ends in the warm-up"
    rows, planned_s = report.rows, _number(command, "t|-time")
    elapsed_s = _elapsed_s(rows)
    if elapsed_s is None:
        # The record of the last second is lost if its core is held up.
        if planned_s and 0 < report.measured_seconds < planned_s - 1 and not _is_counted(command):
            return (
                f"interrupted: its progress ends after {report.measured_seconds} s of {planned_s} s"
            )
        return None
    if _is_counted(command):
        count = _number(command, "d|-number-ios")
        if count is None or all(sum(row.histogram.values()) >= count for row in rows):
            return None
    # A whole run lasts whole seconds, or a little more. Each row's IOPS are rounded.
    error_s = elapsed_s * (_CLOCK_ERROR + 0.005 * len(rows) / sum(row.iops for row in rows))
    late_s = _LATE_S + max(row.max_us for row in rows) / 1e6 + error_s
    if planned_s is None:
        whole_s = int(elapsed_s + error_s)
        if whole_s and elapsed_s <= whole_s + late_s:
            return None
        return (
            f"interrupted, or its target was lost: it ran for {elapsed_s:.2f} s, and a whole run "
            "lasts whole seconds"
        )
    if elapsed_s + error_s < planned_s:
        return f"interrupted: it ran for {elapsed_s:.2f} s of {planned_s} s"
    if planned_s + late_s < elapsed_s <= (_number(command, "a|-warmup-time") or 0):
        return f"interrupted {elapsed_s:.2f} s into its warm-up"
    return None


def _params(rows: list[Row], command: str) -> dict[str, Value]:
    params: dict[str, Value] = {}
    for option, flags in _FLAGS.items():
        with suppress(ValueError):
            params[option] = SPEC_OPTIONS[option](_option(command, flags))
    if params.get("rw") not in MIXED_PATTERNS:
        params.pop("rwmixread", None)
    if theta := _option(command, "F|-zipf"):
        params["random_distribution"] = f"zipf:{label(theta)}"
    iops, mib = sum(row.iops for row in rows), sum(row.mib_per_s for row in rows)
    if iops and mib and "bs" not in params:
        # Both rates are rounded; the size is given only if one multiple of 512 fits.
        size = mib * 2**20 / iops
        doubt = size * 0.005 * len(rows) * (1 / mib + 1 / iops)
        nearest = round(size / 512) * 512
        if nearest and abs(size - nearest) <= doubt < 256:
            params["bs"] = nearest
    return params


def _part(row: Row, pattern: Value | None) -> JobResult:
    ios = sum(row.histogram.values()) or None
    flow = IoFigures(
        iops=row.iops,
        ios=ios,
        bytes_per_s=row.mib_per_s * 2**20,
        mean_us=row.mean_us or None,
        max_us=row.max_us or None,
        latencies=Distribution.of("total", row.percentiles.items(), row.histogram if ios else {}),
    )
    reads, writes = pattern in ("read", "randread"), pattern in ("write", "randwrite")
    return JobResult(
        name=f"{label(row.device)} on core {row.core}",
        read=flow if reads else None,
        write=flow if writes else None,
        undirected=None if reads or writes else flow,
        runtime_s=ios / row.iops if ios and row.iops else None,
    )


FORMAT = ResultFormat(
    "SPDK perf",
    recognises,
    read,
    "Device Information|NVMe Controllers",
    "SPDK's -LL",
    reads="SPDK perf's output",
)
