"""From perf's final tables to totals, if they are those of a whole run. No I/O here.

perf prints a normal report after a signal, after I/O errors and without some of its drives, and
often exits 0.
"""

from __future__ import annotations

import base64
import re

from iofleet_agent.contract import histogram
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Flow, ProcessTotals
from iofleet_agent.contract.spdk_report import PerfReport, Row, parse_reports
from iofleet_agent.drivers.base import DriverError
from iofleet_agent.drivers.spdk.command import Command, Geometry
from iofleet_agent.drivers.spdk.settings import Namespace

# Its buckets are 0.4 to 0.8% wide, and are known by their upper edge.
_MIDDLE_OF_BUCKET = 0.997
_IOPS_ROUNDING = 0.01
_CLOCK_ERROR = 1e-4
_GEOMETRY = re.compile(r"invalid ns size ([1-9][0-9]{0,19}) / block size ([1-9][0-9]{0,8}) ")
_REMEDIES = (
    ("invalid ns size|not a multiple", "use a bs of whole sectors, or give the target's `sector`"),
    ("err(no)? = 111", "the connection was refused, so check the target's address and port"),
    ("invalid parameter for --lcores", "lower cores, or build SPDK with a higher --max-lcores"),
    ("initialize SPDK env", "check the huge pages, `memory` and the agent's rights"),
)


def totals_of(command: Command, text: str, start_at: float | None) -> ProcessTotals:
    """`start_at` is when its warm-up ended, if it did. Raises DriverError with what is amiss."""
    report, total = _whole_report(command, text)
    if start_at is None:
        raise DriverError("was interrupted in its warm-up; find out what ended it")
    ios = sum(map(_ios, report.rows))
    least_iops = total.iops - _IOPS_ROUNDING
    if least_iops <= 0:
        raise DriverError("completed next to no I/O; check the targets")
    if ios < least_iops * command.duration_s * (1 - _CLOCK_ERROR):
        raise DriverError(
            f"was interrupted after {ios / total.iops:.1f} of {command.duration_s} s; "
            "find out what ended it"
        )
    latency_ns = round(sum(1000 * row.mean_us * _ios(row) for row in report.rows))
    flow = Flow(ios, ios * command.block_bytes, latency_ns, _rebinned(report.rows))
    return ProcessTotals(start_at, ios / total.iops, flow)


def geometry_of(namespace: Namespace, text: str) -> Geometry:
    """From what `size_command` printed. Raises DriverError."""
    if len(found := _GEOMETRY.findall(text)) != 1:
        report = _report(text)
        said = [*report.skipped, *report.failures] or text.strip().splitlines()[-1:]
        raise DriverError(f"did not give the size of {namespace}{_quoted(said, text)}")
    return Geometry(*map(int, found[0]))


def require_filled(command: Command, text: str, blocks: int) -> int:
    """Returns its I/Os. Raises DriverError unless each namespace had `blocks`, without an error."""
    report, _ = _whole_report(command, text)
    for row in report.rows:
        if _ios(row) < blocks:
            raise DriverError(
                f"wrote only {_ios(row):,} of the {blocks:,} blocks of {row.device}; "
                "find out what ended it"
            )
    return sum(map(_ios, report.rows))


def _report(text: str) -> PerfReport:
    try:
        return parse_reports(text)[0]
    except InputError as problem:
        raise DriverError(f"printed a table that can't be read: {problem}") from None


def _whole_report(command: Command, text: str) -> tuple[PerfReport, Row]:
    """With its Total row."""
    report = _report(text)
    said = [*report.skipped[:1], *report.failures[:1]]
    if missing := _missing(command, report):
        raise DriverError(f"has no figures for {missing}{_quoted(said, text)}")
    if said:
        raise DriverError(f"met an error{_quoted(report.failures[:1] or said, text)}")
    if report.total is None or not all(row.histogram for row in report.rows):
        raise DriverError("was cut off in its report; find out what ended it")
    return report, report.total


def _missing(command: Command, report: PerfReport) -> str | None:
    """Every drive and every core is in a pair, and each pair has a row."""
    for namespace in command.namespaces:
        if not any(_is_of(row, namespace) for row in report.rows):
            return str(namespace)
    pairs = max(len(command.namespaces), len(command.cores))
    if len(report.rows) != pairs or {row.core for row in report.rows} != set(command.cores):
        cores = ",".join(map(str, command.cores))
        return f"exactly its {pairs} pair(s) of a drive and a core, on the cores {cores}"
    return None


def _is_of(row: Row, namespace: Namespace) -> bool:
    where = namespace.address
    if namespace.transport != "pcie":
        where = f"addr:{where} subnqn:{namespace.nqn}"
    # Since v25.05 a PCIe drive's vendor and device ids stand between the two.
    name = rf"{namespace.transport.upper()} \({re.escape(where)}\).* NSID +{namespace.number}"
    return re.fullmatch(name, row.device) is not None


def _quoted(said: list[str], text: str) -> str:
    remedy = next((fix for sign, fix in _REMEDIES if re.search(sign, text)), "see its messages")
    return "".join(f': "{line[:200]}"' for line in said[:1]) + f"; {remedy}"


def _ios(row: Row) -> int:
    return sum(row.histogram.values())


def _rebinned(rows: list[Row]) -> str:
    counts = [0] * histogram.BUCKETS
    for row in rows:
        for edge_us, count in row.histogram.items():
            counts[histogram.bucket_of(round(1000 * edge_us * _MIDDLE_OF_BUCKET))] += count
    return base64.b64encode(histogram.pack(counts)).decode()
