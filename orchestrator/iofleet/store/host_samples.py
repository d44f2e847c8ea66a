"""The hosts' samples in the database: a row for each at first, and then a block for each minute."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from psycopg.rows import tuple_row

from iofleet.analysis.host_counters import FIGURES, Counters, condensed, sample_of
from iofleet.analysis.table import Numbers
from iofleet.model.step import Window
from iofleet.store import host_blocks
from iofleet.store.database.pool import Connection, array_of, from_json, from_json_text, to_json
from iofleet.store.host_blocks import BLOCK_SAMPLES, ROW_COLUMNS, Row
from iofleet_agent.contract.back_ends import BackEndState
from iofleet_agent.contract.hosts import HostFacts

log = logging.getLogger(__name__)

# Samples are timed on the database's clock, which an agent knows far better than this.
AHEAD_S = 5
# The end of the newest sample of the recording `r`. An older release may have stored one that is
# dated in the future. The inner bound passes over deleted rows, which stay in the index while an
# older transaction is open.
REACHED_AT = f"""(
    SELECT coalesce((SELECT max(end_at) FROM host_samples WHERE recording_id = r.id
                     AND end_at > b.end_at AND end_at <= latest.at), b.end_at)
    FROM (SELECT epoch_now() + {AHEAD_S} AS at OFFSET 0) latest,
         LATERAL (SELECT coalesce(max(end_at), '-infinity') AS end_at FROM host_blocks
                  WHERE recording_id = r.id AND end_at <= latest.at) b)"""
# In binary, JSON is its text.
_ROW_TYPES = ["int8", "float8", "float8", "bytea", "text"]
_ROW_TYPES += ["int8" if name == "available_memory_bytes" else "float8" for name in FIGURES]
_BLOCK = "bodies, NULL::bytea AS body, back_end::text, back_end_ends_at"
_SINGLE = "NULL, body, back_end::text, NULL"


@dataclass(frozen=True)
class Recorded:
    id: int
    facts: HostFacts | None


def add(db: Connection, rows: Sequence[Row]) -> None:
    """The caller has locked their recordings. What a recording has reached past was sent before.

    So a sample that is dated in the future is dropped: all that followed would seem old.
    """
    if not rows:
        return
    found = db.cursor(row_factory=tuple_row, binary=True).execute(
        f"SELECT id, {REACHED_AT}, epoch_now() FROM unnest(%s::bigint[]) r (id)",
        (array_of({row.values[0] for row in rows}),),
    )
    known = found.fetchall()
    reached_at, latest_at = {key: at for key, at, _ in known}, known[0][2] + AHEAD_S
    new, due, ahead = [], set(), set()
    for row in rows:
        recording = row.values[0]
        if row.end_at > latest_at:
            ahead.add(recording)
        elif row.end_at > reached_at[recording]:
            reached_at[recording] = row.end_at
            new.append(row)
            # By the recording's id too, so that a cluster's hosts don't all pack in one second.
            if (row.sequence + recording) % BLOCK_SAMPLES == 0:
                due.add(recording)
    for recording in ahead:
        log.warning("recording %d: dropped samples that are dated in the future", recording)
    insert(db, new)
    pack(db, due)


def insert(db: Connection, rows: Iterable[Row]) -> None:
    statement = f"COPY host_samples ({', '.join(ROW_COLUMNS)}) FROM STDIN (FORMAT BINARY)"
    with db.cursor().copy(statement) as copy:
        copy.set_types(_ROW_TYPES)
        for row in rows:
            copy.write_row(row.values)


def pack(db: Connection, recordings: Collection[int]) -> None:
    """Moves the rows of locked recordings into blocks."""
    for recording in recordings:
        while _pack_oldest(db, recording) > BLOCK_SAMPLES:
            pass


_UNPACKED = """recording_id = %(id)s AND end_at > (
    SELECT coalesce(max(end_at), '-infinity') FROM host_blocks WHERE recording_id = %(id)s)"""
_MOVE = f"""
    WITH moved AS (DELETE FROM host_samples WHERE recording_id = %(id)s
                   AND end_at BETWEEN %(first_end_at)s AND %(end_at)s RETURNING *)
    INSERT INTO host_blocks (recording_id, start_at, end_at, bodies, stretch, back_end,
                             back_end_ends_at, ends_at, {", ".join(FIGURES)})
    SELECT %(id)s, %(start_at)s, %(end_at)s, %(bodies)b, %(stretch)b, %(back_end)s::json,
           %(back_end_ends_at)s::float8[],
           {", ".join(f"array_agg({name})" for name in ("end_at", *FIGURES))}
    FROM (SELECT * FROM moved ORDER BY end_at) ordered
"""


def _pack_oldest(db: Connection, recording: int) -> int:
    """How many rows it saw, which is more than it packed if some are left."""
    query = f"""
        SELECT end_at, body, back_end::text FROM host_samples WHERE {_UNPACKED}
        ORDER BY end_at LIMIT {BLOCK_SAMPLES + 1}
    """
    cursor = db.cursor(row_factory=tuple_row, binary=True)
    if rows := cursor.execute(query, {"id": recording}).fetchall():
        ends_at, bodies, readings = zip(*rows[:BLOCK_SAMPLES], strict=True)
        block = host_blocks.block_of(bodies, readings)
        cursor.execute(_MOVE, block | {"id": recording, "first_end_at": ends_at[0]})
    return len(rows)


def bodies_of(db: Connection, recording: int, number: int) -> Iterator[dict[str, Any]]:
    """All of a recording's samples in order, as the JSON of the recording with that number."""
    query = f"""
        SELECT end_at, {_BLOCK} FROM host_blocks WHERE recording_id = %(id)s UNION ALL
        SELECT end_at, {_SINGLE} FROM host_samples WHERE recording_id = %(id)s ORDER BY end_at
    """
    with db.cursor(f"host_samples_{recording}", binary=True) as rows:
        for row in rows.execute(query, {"id": recording}):
            for body, sample in zip(*host_blocks.samples_of(row), strict=True):
                yield to_json(sample_of(number, body, sample.back_end)).obj


def of_campaign(
    db: Connection, campaign_id: str, since_at: float, *coarse: Window
) -> list[tuple[str, HostFacts | None, list[Counters]]]:
    """Each host's name, facts and samples from that time on. Within a `coarse` span, summed."""
    hosts = db.execute(
        """
        SELECT r.id, h.name, before::text FROM recordings r JOIN hosts h ON h.id = r.host_id
        WHERE campaign_id = %s AND stopped_at IS NULL ORDER BY h.name
        """,
        (campaign_id,),
    )
    return [
        (
            row["name"],
            row["before"] and from_json_text(HostFacts, row["before"]),
            _since(db, row["id"], since_at, coarse),
        )
        for row in hosts.fetchall()
    ]


def _since(
    db: Connection, recording: int, since_at: float, coarse: Sequence[Window]
) -> list[Counters]:
    rows = db.execute(
        f"""
        SELECT end_at, CASE WHEN summed THEN stretch END AS stretch,
               CASE WHEN NOT summed THEN bodies END AS {_BLOCK}
        FROM host_blocks, LATERAL (SELECT stretch IS NOT NULL AND EXISTS (
            SELECT FROM unnest(%(starts)s::float8[], %(ends)s::float8[]) span (from_at, to_at)
            WHERE start_at >= from_at AND end_at <= to_at) AS summed) s
        WHERE recording_id = %(id)s AND end_at > %(since_at)s
        UNION ALL
        SELECT end_at, NULL, {_SINGLE} FROM host_samples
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
    samples: list[Counters] = []
    for row in rows:
        if row["stretch"]:
            samples.append(host_blocks.sum_of(row["stretch"], row["back_end"]))
        else:
            samples += [s for s in host_blocks.samples_of(row)[1] if s.end_at > since_at]
    groups = groupby(samples, lambda sample: _around(sample, coarse))
    return [each for within, own in groups for each in (condensed([*own]) if within else own)]


def _around(sample: Counters, spans: Sequence[Window]) -> list[Window]:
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
        f"""
        SELECT start_at, end_at, ends_at, drive_read_iops, drive_write_iops, stretch, {_BLOCK}
        FROM host_blocks WHERE recording_id = %(id)s AND end_at > %(from)s AND start_at < %(to)s
        UNION ALL
        SELECT start_at, end_at, NULL, NULL, NULL, NULL, {_SINGLE} FROM host_samples
        WHERE recording_id = %(id)s AND end_at > %(from)s AND end_at < %(to)s
        """,
        {"id": recording, "from": span.start_at, "to": span.end_at},
        binary=True,
    )
    readings: list[BackEndState] = []
    rates: list[tuple[float, ...]] = []
    for row in rows:
        readings += host_blocks.readings_of(row["back_end"])
        if not drives:
            continue
        if row["stretch"] and {*host_blocks.sum_of(row["stretch"], None).layout.drives} == drives:
            times = [row["start_at"], *row["ends_at"][:-1]], row["ends_at"]
            rates += zip(*times, row["drive_read_iops"], row["drive_write_iops"], strict=True)
        else:
            rates += [
                _rates(sample, drives)
                for sample in host_blocks.samples_of(row)[1]
                if {*sample.layout.drives} >= drives and sample.end_at > sample.start_at
            ]
    return readings, np.array(rates, float).reshape(-1, 4)


def _rates(sample: Counters, drives: Set[str]) -> tuple[float, ...]:
    reads, _, writes, _ = sample.moved_by(drives)
    seconds = sample.end_at - sample.start_at
    return sample.start_at, sample.end_at, reads / seconds, writes / seconds
