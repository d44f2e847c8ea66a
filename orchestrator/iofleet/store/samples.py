"""The workers' samples, in blocks of one host each, until their step is rolled up.

A block is loose as it arrives. Later, engine/packing.py puts a pack in the place of many.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from psycopg.rows import tuple_row

from iofleet.analysis.block import ROW, Block
from iofleet.analysis.intervals import join_bunched, regular
from iofleet.analysis.second_counts import Sheet
from iofleet.analysis.table import Intervals, Numbers, Rows
from iofleet.model.step import Window
from iofleet.store import block_format
from iofleet.store.block_format import Stored
from iofleet.store.database.pool import Connection, column, one

_FETCHED_PACKS = 20
_WHOLE = np.zeros(1, np.intp)
_TOUCHING = "step_id = %s AND end_at > %s AND start_at < %s"


class LooseBlock(NamedTuple):
    step_id: str
    host: str
    start_at: float
    end_at: float
    # It has a sample that is late or of a bunch.
    irregular: bool
    numbers: bytes
    histograms: bytes


def extents(table: Numbers, firsts: Rows = _WHOLE) -> list[tuple[float, float, bool]]:
    """The start, end and irregularity of each of the blocks that begin at those rows."""
    whole = Intervals(table)
    return list(
        zip(
            np.minimum.reduceat(whole.start_at, firsts).tolist(),
            np.maximum.reduceat(whole.end_at, firsts).tolist(),
            np.logical_or.reduceat(~regular(whole), firsts).tolist(),
            strict=True,
        )
    )


@dataclass(frozen=True)
class LoadSamples:
    """One assignment's samples."""

    block: Block
    rows: Rows

    @property
    def contiguous(self) -> bool:
        """Whether their sequence numbers have no gap."""
        return bool(len(self.rows) == self.block.sequences[self.rows[-1]] + 1)

    def whole(self) -> Intervals:
        """As they came. Their latencies can be told apart only at the step's edges."""
        return self.block.intervals(self.rows, self.block.own, self.block.merged)

    def unfolded(self) -> Intervals:
        """With bunches joined, and without the latencies that are in the host's `folded`."""
        return join_bunched(self.block.intervals(self.rows, self.block.own))


@dataclass(frozen=True)
class HostSamples:
    # By assignment.
    loads: dict[int, LoadSamples]
    packs: list[int]


def add(db: Connection, blocks: Sequence[LooseBlock]) -> None:
    # As parameters of their own: an array of them would be copied twice more on each side.
    db.cursor().executemany(
        f"INSERT INTO blocks ({', '.join(LooseBlock._fields)}) VALUES (%s, %s, %s, %s, %s, %b, %b)",
        blocks,
    )


def take_loose(db: Connection, step_id: str, host: str, most_samples: int) -> Block:
    """Deletes and gives the oldest, up to the block that has that many samples with it."""
    query = """
        DELETE FROM blocks WHERE id IN (
            SELECT id FROM (
                SELECT id, sum(length(numbers)) OVER (ORDER BY id) - length(numbers) AS before
                FROM blocks WHERE step_id = %s AND host = %s AND NOT packed) loose
            WHERE before < %s)
        RETURNING packed, numbers, histograms, merged
    """
    return block_format.unpack(_stored(db, query, step_id, host, most_samples * ROW.itemsize))


def add_pack(
    db: Connection, step_id: str, host: str, block: Block, sheets: Sequence[Sheet]
) -> None:
    db.execute(
        """
        INSERT INTO blocks (step_id, host, start_at, end_at, irregular, packed,
                            numbers, histograms, merged, seconds)
        VALUES (%s, %s, %s, %s, %s, true, %b, %b, %b, %b)
        """,
        (
            step_id,
            host,
            *extents(block.table)[0],
            block_format.pack_numbers(block),
            block_format.pack_histograms(block.own),
            block_format.pack_histograms(block.merged),
            block_format.pack_sheets(sheets),
        ),
    )


def of_host(db: Connection, step_id: str, host: str) -> HostSamples:
    query = """
        SELECT id, packed, numbers, histograms, merged FROM blocks
        WHERE step_id = %s AND host = %s ORDER BY id
    """
    # Fetched at once, they would be held twice.
    rows = list(db.cursor(row_factory=tuple_row).stream(query, (step_id, host), binary=True))
    block = block_format.unpack([Stored._make(row[1:]) for row in rows])
    loads = {key: LoadSamples(block, own) for key, own in block.by_assignment()}
    return HostSamples(loads, [key for key, packed, *_ in rows if packed])


def folded(db: Connection, packs: Sequence[int]) -> Iterator[tuple[float, list[Sheet]]]:
    """Each pack's start, and its merged latencies for each second, in order of time."""
    if not packs:
        return
    query = "SELECT start_at, seconds FROM blocks WHERE id = ANY(%s) ORDER BY start_at"
    with db.cursor(f"packs_{packs[0]}", binary=True, row_factory=tuple_row) as cursor:
        cursor.itersize = _FETCHED_PACKS
        for start_at, seconds in cursor.execute(query, (list(packs),)):
            yield start_at, block_format.unpack_sheets(seconds)


def numbers_in(
    db: Connection, step_id: str, span: Window, hosts: Collection[str] | None = None
) -> Block:
    """The samples that touch the span, without their histograms."""
    query = f"""
        SELECT packed, numbers, NULL::bytea, NULL::bytea FROM blocks
        WHERE {_TOUCHING} AND coalesce(host = ANY(%s::text[]), true) ORDER BY id
    """
    times = float(span.start_at), float(span.end_at)
    named = None if hosts is None else list(hosts)
    block = block_format.unpack(_stored(db, query, step_id, *times, named))
    whole = Intervals(block.table)
    near = (whole.end_at > span.start_at) & (whole.start_at < span.end_at)
    return Block(block.assignments[near], block.sequences[near], block.table[near])


def irregular_hosts(db: Connection, step_id: str, span: Window) -> list[str]:
    """Those that may have a sample in the span that is late or of a bunch."""
    query = f"SELECT DISTINCT host FROM blocks WHERE {_TOUCHING} AND irregular"
    return column(db, query, step_id, float(span.start_at), float(span.end_at))


def _stored(db: Connection, query: str, *values: object) -> list[Stored]:
    cursor = db.cursor(binary=True, row_factory=tuple_row)
    return list(map(Stored._make, cursor.execute(query, values).fetchall()))


def span_of(db: Connection, step_id: str) -> Window | None:
    """From the start of the first sample to the end of the last. None if it has none."""
    query = "SELECT min(start_at), max(end_at) FROM blocks WHERE step_id = %s"
    row = one(db.execute(query, (step_id,)))
    return None if row["min"] is None else Window(row["min"], row["max"])


def ios_between(db: Connection, step_id: str, start_at: float, end_at: float) -> float:
    """Of all workers. A sample that reaches beyond the span counts in proportion."""
    own = Intervals(numbers_in(db, step_id, Window(start_at, end_at)).table)
    inside_s = np.minimum(own.end_at, end_at) - np.maximum(own.start_at, start_at)
    return float((own.ios * inside_s / np.where(own.length_s, own.length_s, math.inf)).sum())
