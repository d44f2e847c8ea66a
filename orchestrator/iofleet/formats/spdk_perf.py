"""The output of spdk_nvme_perf, with or without its standard error."""

from __future__ import annotations

import re
from contextlib import suppress

from iofleet.errors import InputError
from iofleet.formats.fio_jobs import printed_percentiles
from iofleet.formats.model import Flow, Latencies, Part, Results, Run
from iofleet.formats.text import UnreadableError, label
from iofleet_agent.contract.options import SPEC_OPTIONS, Value
from iofleet_agent.contract.spdk_report import Report, Row, parse_reports

_MARK = re.compile(
    r"Device Information {1,400}: {1,20}IOPS|Initializing NVMe Controllers"
    r"|from core {1,2}[0-9]{1,5}:"
    r"|spdk_nvme_p(?:erf: errors|robe\(\))|No valid .{0,40}URING devices|io pattern type must be"
)
_COMMAND = re.compile(r"(?:spdk_nvme_perf|/perf) (.{0,2000})")
_FLAGS = {"rw": "w|-io-pattern", "iodepth": "q|-io-depth", "rwmixread": "M|-rwmixread"}
_NOTE = (
    "SPDK's table looks the same after an interruption, a lost target or an unreachable one; "
    "keep its standard error in the file, and use -LL. It doesn't separate reads from writes."
)


def recognises(text: str) -> bool:
    return bool(_MARK.search(text))


def read(text: str) -> Results:
    try:
        reports = parse_reports(text)
    except InputError as problem:
        raise UnreadableError(label(problem)) from None
    if not any(report.rows for report in reports):
        raise UnreadableError(_why_no_table(reports[0]))
    commands = [line for line in _COMMAND.findall(text) if re.search(r"(?:^| )-(?:q|-io-d)", line)]
    if len(commands) != len(reports):
        commands = [""] * len(reports)
    runs = [_run(report, command) for report, command in zip(reports, commands, strict=True)]
    notes = [_NOTE]
    if not all(report.histograms_whole for report in reports):
        notes.append("A latency histogram is cut short, and is left out.")
    version = re.search(r"Starting SPDK v([\w.-]{1,40})", text)
    return Results("SPDK perf", version[1] if version else None, runs, notes)


def _why_no_table(report: Report) -> str:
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


def _run(report: Report, command: str) -> Run:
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
    gap = gap or _stopped_early(rows, command)
    return Run(
        name="spdk-perf",
        parts=parts,
        params=params,
        jobs=len(rows) or None,
        in_flight=depth * len(rows) if isinstance(depth, int) else None,
        status="failed" if failure else "incomplete" if gap else "completed",
        error=f'SPDK said "{label(failure)}"' if failure else gap,
    )


def _stopped_early(rows: list[Row], command: str) -> str | None:
    """A run lasts whole seconds, plus its last I/Os; histograms give the count and so the time."""
    iops = sum(row.iops for row in rows)
    if (
        not iops
        or not all(row.histogram for row in rows)
        or re.search(r"-d ?[0-9]|-number-ios", command)
    ):
        return None
    elapsed = sum(sum(row.histogram.values()) for row in rows) / iops
    slack = 0.05 + max(row.max_us for row in rows) / 1e6 + elapsed * 0.005 * len(rows) / iops
    if planned := re.search(r"(?:^| )-(?:t|-time)[ =]?([0-9]{1,9})", command):
        short = elapsed < int(planned[1]) - slack
        return f"interrupted: it ran for {elapsed:.2f} s of {planned[1]} s" if short else None
    if abs(elapsed - round(elapsed)) <= slack:
        return None
    return (
        f"interrupted, or its target was lost: it ran for {elapsed:.2f} s, and a whole run lasts "
        "whole seconds"
    )


def _params(rows: list[Row], command: str) -> dict[str, Value]:
    params: dict[str, Value] = {}
    for option, flags in _FLAGS.items():
        if match := re.search(rf"(?:^| )-(?:{flags})[ =]?['\"]?(\w{{1,12}})", command):
            with suppress(ValueError):
                params[option] = SPEC_OPTIONS[option](match[1])
    if params.get("rw") not in ("rw", "randrw"):
        params.pop("rwmixread", None)
    iops, mib = sum(row.iops for row in rows), sum(row.mib_per_s for row in rows)
    if iops and mib:
        # Both rates are rounded; the size is given only if one multiple of 512 fits.
        size = mib * 2**20 / iops
        doubt = size * 0.005 * len(rows) * (1 / mib + 1 / iops)
        nearest = round(size / 512) * 512
        if nearest and abs(size - nearest) <= doubt < 256:
            params["bs"] = nearest
    return params


def _part(row: Row, pattern: Value | None) -> Part:
    printed = printed_percentiles(row.percentiles.items())
    ios = sum(row.histogram.values()) or None
    flow = Flow(
        iops=row.iops,
        ios=ios,
        bytes_per_s=row.mib_per_s * 2**20,
        mean_us=row.mean_us or None,
        max_us=row.max_us or None,
        latencies=Latencies("total", printed, row.histogram or None) if printed or ios else None,
    )
    reads, writes = pattern in ("read", "randread"), pattern in ("write", "randwrite")
    return Part(
        name=f"{label(row.device)} on core {row.core}",
        read=flow if reads else None,
        write=flow if writes else None,
        undirected=None if reads or writes else flow,
        runtime_s=ios / row.iops if ios and row.iops else None,
    )
