"""One job's figures in fio's normal output. They are rounded, so each has its best source."""

from __future__ import annotations

import re
from collections.abc import Mapping
from statistics import median

from iofleet.importers.result_files import fio_jobs
from iofleet.importers.result_files.model import Distribution, IoFigures
from iofleet.importers.result_files.text import UnreadableError, number

_FIGURE = r"[0-9][0-9.,]{0,24}[A-Za-z]{0,5}"
SIDE = re.compile(r"^(read|write|trim|mixed) ?: +((?:IOPS|io)=.{0,200})", re.MULTILINE)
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
_PERCENTILES = re.compile(
    r"^(c?lat|sync) percentiles \(([num])sec\):\s*((?:\|.*\n*)+)", re.MULTILINE
)
_ISSUED = re.compile(r"^issued[ a-z/]{0,8}: total=([0-9,/=rwd]{1,100})", re.MULTILINE)
_SHORT = re.compile(r"^issued.{0,120} short=([0-9]{1,20}),", re.MULTILINE)
_FLUSH = re.compile(
    rf"^sync \(([num])sec\): min= *{_FIGURE} ?, max= *({_FIGURE}) ?, avg= *({_FIGURE})",
    re.MULTILINE,
)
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


def flows_of(body: str, options: Mapping[str, str]) -> tuple[dict[str, IoFigures], float]:
    """The flows by direction, and the longest runtime in seconds."""
    counts = _issued(body)
    by_side = dict(zip(("read", "write", "trim"), counts, strict=False), mixed=sum(counts[:3]))
    sides = list(SIDE.finditer(body))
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
        details, block_size = body[side.end() : end], fio_jobs.block_size(options, side[1])
        flows[side[1]] = _flow(line, details, runtime_s, by_side.get(side[1]), block_size)
        longest = max(longest, runtime_s)
    return flows, longest


def _issued(body: str) -> list[int]:
    issued = _ISSUED.search(body)
    return [int(n) for n in re.findall(r"[0-9]{1,20}", issued[1])] if issued else []


def flush_count(body: str) -> tuple[str, int] | None:
    """With the option that made them. Newer versions count fdatasync as they do fsync."""
    if fsyncs := sum(_issued(body)[3:4]):
        return "fsync", fsyncs
    # The others count it one place beyond their totals, which is that of the short reads.
    short = _SHORT.search(body)
    if short and int(short[1]) and (_FLUSH.search(body) or _issued(body)[:1] == [0]):
        return "fdatasync", int(short[1])
    return None


def flush_of(
    body: str, flows: Mapping[str, IoFigures], runtime_s: float, jobs: int
) -> IoFigures | None:
    """Without a count, its rate is the most that the jobs had time and writes for."""
    line, counted = _FLUSH.search(body), flush_count(body)
    mean_us = scaled(line[3]) * _US[line[1]] if line else 0
    if not line or not mean_us or not runtime_s or (_issued(body) and not counted):
        return None
    if counted:
        iops = counted[1] / runtime_s
    else:
        busy_us = sum(flow.iops * (flow.mean_us or 0) for flow in flows.values())
        iops = sum(flow.iops for flow in flows.values())
        iops = min(iops, (jobs * 1e6 - busy_us) / mean_us) if busy_us < jobs * 1e6 else iops
    return IoFigures(
        iops=iops,
        ios=counted[1] if counted else None,
        mean_us=mean_us,
        max_us=scaled(line[2]) * _US[line[1]] or None,
        latencies=_latencies(body[line.end() :], "sync"),
    )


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
        latencies=_latencies(details, "lat", "clat"),
    )


def _latencies(details: str, *kinds: str) -> Distribution | None:
    """From the first of these kinds of table that is there."""
    tables = {kind: (unit, rows) for kind, unit, rows in _PERCENTILES.findall(details)}
    kind = next((kind for kind in kinds if kind in tables), None)
    if kind is None:
        return None
    unit, rows = tables[kind]
    printed = (
        (number(share.replace(",", "."), "a percentile"), int(value) * _US[unit])
        for share, value in re.findall(r"([0-9.]{1,12})th=\[ {0,20}([0-9]{1,20})\]", rows)
    )
    return Distribution.of("completion" if kind == "clat" else "total", printed, {})
