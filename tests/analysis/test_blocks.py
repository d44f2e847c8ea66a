"""The bytes that carry and store samples, and what is kept up from them."""

import base64
import contextlib
import random
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from iofleet.analysis import figures, histograms, packing
from iofleet.analysis.block import ROW, Block, first_fault, split
from iofleet.analysis.running_totals import TOTALS, Received, RunningTotals
from iofleet.analysis.table import READ, TRIM
from iofleet.analysis.throughput import Throughput
from iofleet.store import block_format
from iofleet_agent.contract import histogram
from iofleet_agent.contract.blocks import ROW as SENT_ROW
from iofleet_agent.contract.messages import Sample
from tests.support import blocks
from tests.support.fuzzing import fuzz
from tests.support.models import interval, steady, table
from tests.support.recorded_steps import flow

ODD_NUMBERS = [float("nan"), float("inf"), -1.0, 0.0, 0.5, 2.0**32, 2.0**63, 1e308]


class RefusedError(Exception):
    pass


def sent(count):
    rng = random.Random(count)
    samples = [
        Sample(
            7 + n % 2,
            n // 2,
            100.3 + n // 2,
            101.3 + n // 2,
            1,
            5,
            *flows[:2],
            False,
            n,
            *flows[2:],
        )
        for n in range(count)
        for flows in [[flow(rng, 10**way, n % 3) if way != n else None for way in range(2, 6)]]
    ]
    return base64.b64decode(blocks.text(samples))


def damaged(chance, data):
    at = chance.randrange(min(len(data), chance.choice([4, 400, len(data)])))
    if chance.random() < 0.4:
        at = 4 + ROW.fields["numbers"][1] + 8 * chance.randrange(17)
        return data[:at] + struct.pack(">d", chance.choice(ODD_NUMBERS)) + data[at + 8 :]
    junk = chance.choice([b"", b"\0", b"\3", b"\xff", chance.randbytes(2)])
    return data[:at] + junk + data[at + chance.choice([len(junk)] * 4 + [1, len(data)]) :]


def read(data):
    """All that the orchestrator does with a block. What is taken must lose no I/O on the way."""
    try:
        block = Block.sent(*split(data))
    except ValueError:
        raise RefusedError from None
    packed, readable = block.own.packed(np.arange(len(block.own.rows))), False
    with contextlib.suppress(ValueError):
        readable = all(map(histogram.layout, packed))
    if fault := first_fault(block):
        assert not (readable and "histogram" in fault[1])
        raise RefusedError
    assert readable
    # Ingest holds the times to those of the assignment.
    if not len(block.table) or np.abs(block.table[:, :2]).max() > 1000:
        raise RefusedError
    ids, owners = np.unique(block.assignments, return_inverse=True)
    totals = RunningTotals(list(ids), [Received() for _ in ids], np.zeros(len(ids), TOTALS))
    totals.add(block, owners, list(block.own.stacked(np.arange(len(packed)))))
    merged, sheets = packing.merged(block, [102.0], 950)
    block_format.unpack_sheets(block_format.pack_sheets(sheets))
    own, joint = map(block_format.pack_histograms, (merged.own, merged.merged))
    stored = block_format.Stored(True, block_format.pack_numbers(merged), own, joint)
    back = block_format.unpack([stored])
    assert np.array_equal(back.table, block.table)
    for _, rows in block.by_assignment():
        before, after = (
            block.intervals(rows, block.own),
            back.intervals(rows, back.own, back.merged),
        )
        for one, other in zip(before.latencies, after.latencies, strict=True):
            assert np.array_equal(histograms.merged(one.packed), histograms.merged(other.packed))


def test_a_damaged_block_is_refused_or_taken_whole():
    assert ROW.itemsize == SENT_ROW.size
    fuzz(read, [sent(1), sent(6)], RefusedError, 400, damaged)


@given(st.lists(st.integers(0, 12)))
def test_each_sequence_number_is_new_once_in_any_order(numbers):
    received = Received()
    assert list(map(received.take, numbers)) == [
        n not in numbers[:i] for i, n in enumerate(numbers)
    ]


def test_coarsening_keeps_the_sums_the_edges_and_any_dip():
    whole = table([*steady(0, 50, 1000), interval(50, 51, 100), *steady(51, 149, 1000)])
    coarse = Throughput.of(whole).coarsened([123.0], 10)
    start_at, end_at = coarse.times
    assert len(start_at) < 45
    assert np.array_equal(start_at[1:], end_at[:-1])
    assert {50, 51, 123} <= set(start_at)
    assert coarse.span == whole.span
    read = figures.of_worker(whole).read
    assert coarse.rates_over(whole.span) == [read.iops, read.bytes_per_s, 0, 0]


@pytest.mark.parametrize("most", [1, 10])
def test_coarsening_keeps_the_trims_of_a_load_that_has_nothing_else(most):
    whole = table(steady(0, 50, 1000))
    whole.table[:, TRIM], whole.table[:, READ] = whole.table[:, READ], 0
    assert Throughput.of(whole).coarsened([], most).ios.sum() == 50_000
