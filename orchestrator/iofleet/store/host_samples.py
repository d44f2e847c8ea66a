"""The hosts' samples in the database: a row for each at first, and then a block for each minute.

A block keeps its samples whole, as deflated lines of JSON. Beside them are the figures that
dashboards read and the sum that the checks do, so neither has to parse a long step's every second.
"""

from __future__ import annotations

import contextlib
import json
import logging
import math
import zlib
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import psycopg
from psycopg.types.json import Json
from pydantic import TypeAdapter

from iofleet.analysis.host_counters import Stretch, figures_of, stretch_of
from iofleet.analysis.table import Numbers
from iofleet.errors import InputError
from iofleet.model.step import Window
from iofleet.store.database.pool import Connection, from_json
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.hosts import HostFacts, HostSample

log = logging.getLogger(__name__)

BLOCK_SAMPLES = 60
# Reports wait for it, and the default takes several times as long to save a few percent.
_DEFLATE_LEVEL = 3
_SAMPLE, _STRETCH = TypeAdapter(HostSample), TypeAdapter(Stretch)
_READINGS = TypeAdapter(list[BackEndState])


@dataclass(frozen=True)
class Recorded:
    id: int
    facts: HostFacts | None


def add(db: Connection, samples: Sequence[HostSample]) -> None:
    """The caller has locked their recordings. What a block reaches past was sent before."""
    db.execute(
        """
        INSERT INTO host_samples SELECT recording, at, body::json
        FROM unnest(%b::bigint[], %b::float8[], %b::text[]) new (recording, at, body)
        WHERE NOT EXISTS (SELECT FROM host_blocks WHERE recording_id = recording AND end_at >= at)
        ON CONFLICT DO NOTHING
        """,
        (
            [s.recording for s in samples],
            [float(s.end_at) for s in samples],
            [*map(_body, samples)],
        ),
    )
    # By the recording's id too, so that a cluster's hosts don't all pack in the same second.
    due = {s.recording for s in samples if (s.sequence + s.recording) % BLOCK_SAMPLES == 0}
    for recording in due:
        pack(db, recording)


def _body(sample: HostSample) -> str:
    numbers = [sample.start_at, sample.end_at, *(tick.end_at for tick in sample.ticks)]
    numbers += [n for reading in sample.back_end for n in (reading.at, *reading.figures.values())]
    with contextlib.suppress(ValueError):
        if all(map(math.isfinite, numbers)):
            return _SAMPLE.dump_json(sample).decode()
    raise InputError(
        f"host sample {sample.sequence}: a number is not finite, or a name is not text"
    )


def pack(db: Connection, recording: int) -> None:
    """Moves a locked recording's rows into blocks. Rows that can't be packed are still read."""
    try:
        with db.transaction():
            _pack(db, recording)
    except (ValueError, OverflowError, psycopg.DataError) as problem:
        log.warning("the samples of recording %d stay unpacked: %s", recording, problem)


def _pack(db: Connection, recording: int) -> None:
    # The planner takes this table for empty, and would run the subquery of an IN for each row.
    # The bound passes over deleted rows, which stay while an older transaction is open.
    while rows := db.execute(
        """
        DELETE FROM host_samples WHERE ctid = ANY(ARRAY(
            SELECT ctid FROM host_samples WHERE recording_id = %(recording)s AND end_at > (
                SELECT coalesce(max(end_at), '-infinity') FROM host_blocks
                WHERE recording_id = %(recording)s)
            ORDER BY end_at LIMIT %(most)s))
        RETURNING end_at, body::text
        """,
        {"recording": recording, "most": BLOCK_SAMPLES},
    ).fetchall():
        _add_block(db, recording, [row["body"] for row in sorted(rows, key=lambda r: r["end_at"])])


def _add_block(db: Connection, recording: int, bodies: Sequence[str]) -> None:
    samples = [_SAMPLE.validate_json(body) for body in bodies]
    stretch, figures = stretch_of(samples), [figures_of(sample) for sample in samples]
    readings = [reading for sample in samples for reading in sample.back_end]
    row = {
        "recording_id": recording,
        "start_at": samples[0].start_at,
        "end_at": samples[-1].end_at,
        "bodies": zlib.compress("\n".join(bodies).encode(), _DEFLATE_LEVEL),
        "stretch": stretch and zlib.compress(_STRETCH.dump_json(stretch)),
        "back_end": Json(_READINGS.dump_python(readings)) if readings else None,
        "ends_at": [sample.end_at for sample in samples],
    } | {name: [own[name] for own in figures] for name in figures[0]}
    values = ", ".join(f"%({name})b" for name in row)
    db.execute(f"INSERT INTO host_blocks ({', '.join(row)}) VALUES ({values})", row)


def _lines(bodies: bytes) -> list[bytes]:
    return zlib.decompress(bodies).split(b"\n")


def bodies_of(db: Connection, recording: int) -> Iterator[tuple[float, dict[str, Any]]]:
    """All of a recording's samples in order: each one's end, and its JSON as it was stored."""
    query = """
        SELECT end_at, bodies, NULL AS body FROM host_blocks WHERE recording_id = %(id)s UNION ALL
        SELECT end_at, NULL, body FROM host_samples WHERE recording_id = %(id)s ORDER BY end_at
    """
    with db.cursor(f"host_samples_{recording}") as rows:
        for row in rows.execute(query, {"id": recording}):
            if row["bodies"] is None:
                yield row["end_at"], row["body"]
            else:
                yield from ((b["end_at"], b) for b in map(json.loads, _lines(row["bodies"])))


def of_campaign(
    db: Connection, campaign_id: str, since_at: float, *coarse: Window
) -> list[tuple[str, HostFacts | None, list[HostSample]]]:
    """Each host's name, facts and samples from that time on. Within a `coarse` span, summed."""
    hosts = db.execute(
        """
        SELECT r.id, h.name, before FROM recordings r JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s AND stopped_at IS NULL ORDER BY h.name
        """,
        (campaign_id,),
    )
    return [
        (
            row["name"],
            row["before"] and from_json(HostFacts, row["before"]),
            list(_since(db, row["id"], since_at, coarse)),
        )
        for row in hosts.fetchall()
    ]


def _since(
    db: Connection, recording: int, since_at: float, coarse: Sequence[Window]
) -> Iterator[HostSample]:
    rows = db.execute(
        """
        SELECT end_at, summed, CASE WHEN summed THEN stretch ELSE bodies END AS packed, NULL AS body
        FROM host_blocks, LATERAL (SELECT stretch IS NOT NULL AND EXISTS (
            SELECT FROM unnest(%(starts)s::float8[], %(ends)s::float8[]) span (from_at, to_at)
            WHERE start_at >= from_at AND end_at <= to_at) AS summed) s
        WHERE recording_id = %(id)s AND end_at > %(since_at)s
        UNION ALL
        SELECT end_at, false, NULL, body::text FROM host_samples
        WHERE recording_id = %(id)s AND end_at > %(since_at)s ORDER BY end_at
        """,
        {
            "id": recording,
            "since_at": since_at,
            "starts": [float(span.start_at) for span in coarse],
            "ends": [float(span.end_at) for span in coarse],
        },
        binary=True,
    )
    for row in rows:
        lines = _lines(row["packed"]) if row["packed"] else [row["body"]]
        parsed = map((_STRETCH if row["summed"] else _SAMPLE).validate_json, lines)
        wanted = (sample for sample in parsed if sample.end_at > since_at)
        for within, group in groupby(wanted, lambda sample: _around(sample, coarse)):
            samples = list(group)
            stretch = stretch_of(samples) if within and len(samples) > 1 else None
            yield from [stretch] if stretch else samples


def _around(sample: HostSample, spans: Sequence[Window]) -> list[Window]:
    return [s for s in spans if s.start_at <= sample.start_at and sample.end_at <= s.end_at]


def recordings_at(db: Connection, campaign_id: str, at: float) -> dict[str, Recorded]:
    """By host. A campaign that was resumed has had several for each."""
    rows = db.execute(
        """
        SELECT DISTINCT ON (host) coalesce(h.name, r.host_name) AS host, r.id, before
        FROM recordings r LEFT JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s AND coalesce(stopped_at, 'infinity') >= %s ORDER BY host, r.id
        """,
        (campaign_id, at),
    )
    return {
        row["host"]: Recorded(row["id"], row["before"] and from_json(HostFacts, row["before"]))
        for row in rows
    }


def behind_load(
    db: Connection, recording: int, drives: Set[str], span: Window
) -> tuple[list[BackEndState], Numbers]:
    """The readings that came in about then, and a row for each sample that has all of `drives`.

    A row is the sample's start and end, and those drives' read and write IOPS.
    """
    rows = db.execute(
        """
        SELECT start_at, ends_at, drive_read_iops, drive_write_iops, back_end::text, stretch,
               bodies, NULL AS body
        FROM host_blocks WHERE recording_id = %(id)s AND end_at > %(from)s AND start_at < %(to)s
        UNION ALL
        SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, body::text FROM host_samples
        WHERE recording_id = %(id)s AND end_at > %(from)s AND end_at < %(to)s
        """,
        {"id": recording, "from": span.start_at, "to": span.end_at},
        binary=True,
    )
    readings: list[BackEndState] = []
    rates: list[tuple[float, ...]] = []
    for row in rows:
        if row["bodies"] and not drives:
            readings += _READINGS.validate_json(row["back_end"] or "[]")
        elif row["stretch"] and _counted(row["stretch"]) == drives:
            readings += _READINGS.validate_json(row["back_end"] or "[]")
            times = [row["start_at"], *row["ends_at"][:-1]], row["ends_at"]
            rates += zip(*times, row["drive_read_iops"], row["drive_write_iops"], strict=True)
        else:
            for line in _lines(row["bodies"]) if row["bodies"] else [row["body"]]:
                sample = _SAMPLE.validate_json(line)
                readings += sample.back_end
                if sample.drives.keys() >= drives and sample.end_at > sample.start_at:
                    rates.append(_rates(sample, drives))
    return readings, np.array(rates, float).reshape(-1, 4)


def _counted(stretch: bytes) -> set[str]:
    return set(json.loads(zlib.decompress(stretch))["drives"])


def _rates(sample: HostSample, drives: Set[str]) -> tuple[float, ...]:
    flows, seconds = [sample.drives[name] for name in drives], sample.end_at - sample.start_at
    reads, writes = sum(f.read_ios for f in flows), sum(f.write_ios for f in flows)
    return sample.start_at, sample.end_at, reads / seconds, writes / seconds
