"""The figures under one job's heading in fio's normal output."""

from __future__ import annotations

import re
from statistics import median

from iofleet.importers.result_files.fio_jobs import printed_percentiles
from iofleet.importers.result_files.model import Distribution, IoFigures
from iofleet.importers.result_files.text import UnreadableError, number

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


def scaled(figure: str, binary: bool = False) -> float:
    """Such as 12.3k, 18.8MiB or 1,721MB. Before IEC prefixes came, KB meant 1,024 bytes."""
    match = re.fullmatch(r"([0-9.,]+?),?(?:([kmgtp])(i?))?(b|bit)?", figure.lower())
    if not match:
        raise UnreadableError(f'"{figure}" is not a figure that fio prints')
    digits = re.sub(r",(?=[0-9]{3}(?![0-9]))", "", match[1]).replace(",", ".")
    base = 1024 if binary or match[3] else 1000
    value = number(digits, "a figure") * base ** " kmgtp".index(match[2] or " ")
    return float(value / 8 if match[4] == "bit" else value)


def read_flows(body: str, block_size: int | None) -> tuple[dict[str, IoFigures], float]:
    """The flows by direction, and the longest runtime in seconds."""
    issued = _ISSUED.search(body)
    counts = [int(n) for n in re.findall(r"[0-9]{1,20}", issued[1])] if issued else []
    by_side = dict(zip(("read", "write", "trim"), counts, strict=False)) | {
        "mixed": sum(counts[:3])
    }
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
    iops = scaled(line["iops"])
    rates = [scaled(line["bw"], old), scaled(line["io"], old) / runtime_s]
    # Some versions lose a carry and print 10.97k as 10.0k, so no one figure is trusted.
    rate = rates[1] if old else median([*rates, scaled(line["other"])])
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
        mean_us=scaled(lat[3]) * _US[lat[1]] or None if lat else None,
        max_us=scaled(lat[2]) * _US[lat[1]] or None if lat else None,
        latencies=_latencies(details),
    )


def _latencies(details: str) -> Distribution | None:
    tables = {kind: (unit, rows) for kind, unit, rows in _PERCENTILES.findall(details)}
    if not tables:
        return None
    unit, rows = tables.get("lat") or tables["clat"]
    printed = printed_percentiles(
        (number(share.replace(",", "."), "a percentile"), int(value) * _US[unit])
        for share, value in re.findall(r"([0-9.]{1,12})th=\[ {0,20}([0-9]{1,20})\]", rows)
    )
    return Distribution("total" if "lat" in tables else "completion", printed) if printed else None
