"""How samples are laid out in the table `blocks`.

A loose block is as its agent sent it (see the contract's blocks.py). A pack is little-endian:

numbers     u32 rows; a type for each column, from `_TYPES`; then the columns one after another:
            assignment, sequence number, and those of analysis/table.py
histograms  u32 count; a row, a flow and a length for each, as three arrays of u32; their bytes
sheets      for each: u32 rows, first bucket and buckets; i64 seconds; f32 counts, row by row
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from iofleet.analysis.block import NO_HISTOGRAMS, ROW, Block, Histograms
from iofleet.analysis.second_counts import Sheet
from iofleet.analysis.table import COLUMNS, Numbers

_COUNT, _SHEET = struct.Struct("<I"), struct.Struct("<3I")
# A column of nothing but zeros has the type 0, and no bytes.
_TYPES = {1: "u1", 2: "<u2", 4: "<u4", 8: "<f8"}
_IDS = 2


class Stored(NamedTuple):
    """Histograms that were not asked for are None."""

    packed: bool
    numbers: bytes
    histograms: bytes | None
    merged: bytes | None


def pack_numbers(block: Block) -> bytes:
    columns = [block.assignments.astype(float), block.sequences.astype(float), *block.table.T]
    kinds = list(map(_narrowest, columns))
    parts = (own.astype(_TYPES[k]).tobytes() for own, k in zip(columns, kinds, strict=True) if k)
    return _COUNT.pack(len(block.table)) + bytes(kinds) + b"".join(parts)


def _narrowest(column: Numbers) -> int:
    if not column.any():
        return 0
    top = column.max()
    if top >= 2**32 or (column.clip(0).round() != column).any():
        return 8
    return 1 if top < 2**8 else 2 if top < 2**16 else 4


def pack_histograms(histograms: Histograms) -> bytes:
    index = np.array([histograms.rows, histograms.flows, histograms.lengths], "<u4")
    return _COUNT.pack(len(histograms.rows)) + index.tobytes() + histograms.data


def _histograms(data: bytes | None) -> Histograms:
    if not data or not (count := _COUNT.unpack_from(data)[0]):
        return NO_HISTOGRAMS
    index = np.frombuffer(data, "<u4", 3 * count, _COUNT.size)
    rows, flows, lengths = index.astype(np.intp).reshape(3, count)
    return Histograms(rows, flows, lengths, data[_COUNT.size + index.nbytes :])


def unpack(parts: Sequence[Stored]) -> Block:
    """All of them as one."""
    sizes = [
        _COUNT.unpack_from(part.numbers)[0] if part.packed else len(part.numbers) // ROW.itemsize
        for part in parts
    ]
    # Column by column, so that one of zeros takes no memory.
    ids, columns = np.zeros((_IDS, sum(sizes)), np.int64), np.zeros((COLUMNS, sum(sizes)))
    targets = [*ids, *columns]
    own, first = [], 0
    for part, size in zip(parts, sizes, strict=True):
        rows, first = slice(first, first + size), first + size
        if part.packed:
            at = _COUNT.size + len(targets)
            for target, kind in zip(targets, part.numbers[_COUNT.size : at], strict=True):
                if kind:
                    target[rows] = np.frombuffer(part.numbers, _TYPES[kind], size, at)
                    at += kind * size
            own.append(_histograms(part.histograms))
        else:
            sent = np.frombuffer(part.numbers, ROW)
            ids[0, rows], ids[1, rows] = sent["assignment"], sent["sequence"]
            columns[:, rows] = sent["numbers"].T
            own.append(Histograms.sent(sent, part.histograms) if part.histograms else NO_HISTOGRAMS)
    merged = Histograms.chained([_histograms(part.merged) for part in parts], sizes)
    return Block(ids[0], ids[1], columns.T, Histograms.chained(own, sizes), merged)


def pack_sheets(sheets: Iterable[Sheet]) -> bytes:
    return b"".join(
        _SHEET.pack(len(sheet.seconds), sheet.low, sheet.high - sheet.low)
        + sheet.seconds.astype("<i8").tobytes()
        + sheet.counts.astype("<f4").tobytes()
        for sheet in sheets
    )


def unpack_sheets(data: bytes) -> list[Sheet]:
    sheets, at = [], 0
    while at < len(data):
        rows, low, buckets = _SHEET.unpack_from(data, at)
        seconds = np.frombuffer(data, "<i8", rows, at + _SHEET.size)
        counts = np.frombuffer(data, "<f4", rows * buckets, at + _SHEET.size + seconds.nbytes)
        sheets.append(Sheet(seconds, low, counts.reshape(rows, buckets)))
        at += _SHEET.size + seconds.nbytes + counts.nbytes
    return sheets
