"""Iometer's result CSV. Its ALL, MANAGER, WORKER and DISK rows all count the same I/Os."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from iofleet.importers import iometer_values
from iofleet.importers.result_files.model import (
    IoFigures,
    JobResult,
    ResultFormat,
    Results,
    Run,
    ToolOutput,
)
from iofleet.importers.result_files.text import UnreadableError, label, number
from iofleet.model.grouping import grouped
from iofleet_agent.contract.options import Value

# A spreadsheet may drop the apostrophe, quote the cell, change the separator and move the column.
_HEADER = re.compile(
    r"""Target Type"? ?([,;\t|])|([,;\t|]) ?"?['\u2018\u2019]?Target Type"? ?$""",
    re.IGNORECASE | re.MULTILINE,
)
# It may hold a line break. Iometer itself doesn't quote, so a long one may be two stray marks.
_SHORT_QUOTED_CELL = re.compile(r'(?<![^,;\t|\n])"[^"]{0,200}"(?![^,;\t|\n])')
_TYPE_COLUMN, _NAME_COLUMN = "target type", "access specification name"
_ACCESS_COLUMNS = ("size", "% of size", "% reads", "% random")
_SECTION_ENDS = {"end access specifications", "time stamp", "test type"}
_NOTE = "Iometer gives no percentiles, and doesn't mark a test that was stopped early."

_Cells = Mapping[str, str]
# The lines of an access specification, in _ACCESS_COLUMNS. One that lacks any is empty.
_Access = list[list[int]]
# The access specifications by name, and the rows of one test.
_Block = tuple[Mapping[str, _Access], list[_Cells]]


def recognises(output: ToolOutput) -> bool:
    return bool(_HEADER.search(output.text) and re.search("(?i)Target Name", output.text))


def read(output: ToolOutput) -> Results:
    header = _HEADER.search(output.text)
    separator = (header[1] or header[2]) if header else ","
    text = _SHORT_QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", " "), output.text)
    lines = [cells for line in text.split("\n") if any(cells := _cells(line, separator))]
    runs = [_run(accesses, rows) for accesses, rows in _blocks(lines, separator) if rows]
    if not runs:
        raise UnreadableError("Iometer wrote its headings but no results")
    after = (b[0] for a, b in pairwise(lines) if _key(a[0]) == "version")
    return Results("Iometer CSV", label(next(after, "")) or None, runs, [_NOTE])


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        raise UnreadableError("a line is far too long for Iometer's CSV") from None
    return [cell.strip() for cell in cells]


def _key(cell: str) -> str:
    return " ".join(cell.lstrip("'\u2018\u2019").lower().split())


def _blocks(lines: Sequence[list[str]], separator: str) -> list[_Block]:
    accesses: dict[str, _Access] = {}
    blocks: list[_Block] = []
    columns: list[str] = []
    name, expecting = "", ""
    for cells in lines:
        keys = [_key(cell) for cell in cells]
        kind = dict(zip(columns, keys, strict=False)).get(_TYPE_COLUMN)
        if expecting == "rows" and kind in ("all", "manager", "worker"):
            if kind == "all":
                blocks.append((accesses, []))
            blocks[-1][1].append(_row(cells, columns, accesses, separator))
        elif _TYPE_COLUMN in keys:
            blocks.append((accesses, []))
            expecting, columns = "rows", _trimmed(keys)
        elif "access specifications" in keys:
            accesses, expecting = {}, ""
        elif _NAME_COLUMN in keys:
            expecting, columns = "name", _trimmed(keys)
        elif not _SECTION_ENDS.isdisjoint(keys):
            expecting = ""
        elif expecting == "name":
            at, commas = columns.index(_NAME_COLUMN), max(0, len(_trimmed(cells)) - len(columns))
            name, expecting = ",".join(cells[at : at + commas + 1]), "access"
            accesses[name], columns = [], list(_ACCESS_COLUMNS)
        elif expecting == "access" and "size" in keys:
            columns = keys
        elif expecting == "access":
            accesses[name].append(_access_line(dict(zip(columns, cells, strict=False))))
    return blocks


def _access_line(row: _Cells) -> list[int]:
    cells = [row.get(column) for column in _ACCESS_COLUMNS]
    return [int(_parse(cell, "an access specification")) for cell in cells] if all(cells) else []


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def _row(
    cells: list[str], columns: list[str], accesses: Mapping[str, _Access], separator: str
) -> _Cells:
    # Iometer doesn't quote, so a comma in the specification's name shifts the columns.
    at = columns.index(_NAME_COLUMN) if _NAME_COLUMN in columns else len(cells)
    for end in range(at + 2, at + 10) if separator == "," else ():
        name = ",".join(cells[at:end])
        if name and name in accesses and cells[at] not in accesses:
            cells = [*cells[:at], name, *cells[end:]]
            break
    needed = columns.index("queue depth") if "queue depth" in columns else len(columns) - 1
    if len(cells) <= needed:
        raise UnreadableError(f"the last {label(cells[0])} row is cut short; copy the whole file")
    return dict(zip(columns, cells, strict=False))


def _parse(cell: str | None, what: str) -> float:
    """Iometer writes six decimals or none, which tells a decimal comma from a thousands mark."""
    text = re.sub(r"[ '\u2019\u202f]", "", cell) if cell else None
    if text and ("," in text or text.count(".") > 1):
        last = max(text.rfind(","), text.rfind("."))
        if text.count(text[last]) > 1:
            text = text.replace(text[last], "")
        else:
            text = re.sub(r"[.,]", "", text[:last]) + "." + text[last + 1 :]
    return number(text, what)


def _rate(row: _Cells, column: str) -> float:
    return _parse(row.get(column), f'Iometer\'s "{column}"')


def _count(row: _Cells, column: str) -> int:
    cell = row.get(column) or "0"
    if re.fullmatch(r"[0-9]{1,3}(?:[.,][0-9]{3})+", cell):
        cell = re.sub(r"[.,]", "", cell)
    return int(_parse(cell, f'Iometer\'s "{column}"'))


def _flow(row: _Cells, side: str) -> IoFigures | None:
    if not (iops := _rate(row, f"{side} iops")):
        return None
    # Before 1.1 added both kinds, "MBps" meant MiB/s.
    binary = f"{side} mibps (binary)"
    mib = _rate(row, binary if binary in row else f"{side} mbps")
    return IoFigures(
        iops=iops,
        ios=_count(row, f"{side} i/os") or None,
        bytes_per_s=mib * 2**20,
        mean_us=_rate(row, f"average {side} response time") * 1000 or None,
        max_us=_rate(row, f"maximum {side} response time") * 1000 or None,
    )


def _part(row: _Cells) -> JobResult:
    read, write = _flow(row, "read"), _flow(row, "write")
    flows = [flow for flow in (read, write) if flow]
    iops, ios = sum(flow.iops for flow in flows), sum(flow.ios or 0 for flow in flows)
    if abs(iops - _rate(row, "iops")) > 0.01 * iops + 1:
        raise UnreadableError("a row's reads and writes don't add up; its columns have shifted")
    name, errors = label(row.get("target name", "")), _count(row, "errors")
    return JobResult(
        name=name,
        host=name if row[_TYPE_COLUMN].upper() == "MANAGER" else None,
        read=read,
        write=write,
        runtime_s=ios / iops if ios and iops > 1e-6 else None,
        error=f"{errors:,} I/O errors" if errors else None,
    )


def _run(accesses: Mapping[str, _Access], block: list[_Cells]) -> Run:
    by_type = grouped(block, lambda row: row[_TYPE_COLUMN].upper())
    everything, managers, workers = (by_type.get(kind, []) for kind in ("ALL", "MANAGER", "WORKER"))
    rows = managers or everything or workers
    # A file cut after some managers, or saved with fewer, still has the whole in its ALL row.
    if everything and not _adds_up(rows, everything[0]):
        rows = everything
    parts = [_part(row) for row in rows]
    busy = [part for part in parts if part.read or part.write or part.error]
    active = [row for row in workers if _rate(row, "iops")]
    if everything and not _adds_up(active, everything[0]):
        active = []
    names = list(dict.fromkeys(row.get(_NAME_COLUMN, "") for row in active or rows))
    params = _params(accesses.get(names[0], [])) if len(names) == 1 else {}
    # The depth is for each of a worker's disks.
    loads = [(_count(row, "queue depth"), _count(row, "# disks")) for row in active]
    if len({depth for depth, _ in loads}) == 1 and loads[0][0]:
        params["iodepth"] = loads[0][0]
    error = next((f"{part.name} had {part.error}" for part in parts if part.error), None)
    error = error or (None if busy else "Iometer completed no I/O")
    return Run(
        name=label(" + ".join(filter(None, names))) or "iometer",
        parts=busy or parts,
        params=params,
        jobs=len(active) or None,
        in_flight=sum(d * n for d, n in loads) if loads and all(map(all, loads)) else None,
        status="failed" if error else "completed",
        error=error,
    )


def _adds_up(rows: Sequence[_Cells], whole: _Cells) -> bool:
    iops = _rate(whole, "iops")
    return abs(sum(_rate(row, "iops") for row in rows) - iops) <= 0.001 * iops + 0.01


def _params(access: _Access) -> dict[str, Value]:
    if not (access and all(access)):
        return {}
    params: dict[str, Value] = {}
    sizes, reads, randoms = ({line[column] for line in access} for column in (0, 2, 3))
    if len(reads) == len(randoms) == 1:
        params |= iometer_values.pattern(reads.pop(), randoms.pop())
    if len(sizes) == 1:
        params["bs"] = sizes.pop()
    else:
        params["bssplit"] = ":".join(f"{line[0]}/{line[1]}" for line in access[:64])
    return params


FORMAT = ResultFormat(
    "Iometer", recognises, read, reads="Iometer's result CSV", traces=r"^\W*(Test Type|Target Type)"
)
