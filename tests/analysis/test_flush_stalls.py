"""A stall inside a flush is in no write's latency."""

from dataclasses import replace

import numpy as np
import pytest

from iofleet.analysis.pauses import longest_pause_s
from iofleet.analysis.stalls import stalls_of
from iofleet.analysis.table import FLUSH, Latencies
from iofleet.model.step import Window
from iofleet.planning.rates import demand_of
from iofleet_agent.contract.messages import Job
from tests.support.models import steady, table, traffic


def test_a_short_stall_in_a_flush_is_seen_only_where_flushes_are_timed():
    demand = demand_of([Job(["/a"], {"rw": "write", "fdatasync": 1})])
    untimed = table(steady(0, 10, 500))
    flushes = [(row, traffic(500, 1000, 0)) for row in range(10)] + [(5, traffic(1, 400_000, 0))]
    numbers = untimed.table.copy()
    for row, own in flushes:
        numbers[row, FLUSH] += own.numbers
    rows, packed = zip(*sorted((row, own.histograms[0]) for row, own in flushes), strict=True)
    timed = replace(untimed, table=numbers, flush=Latencies(list(packed), np.array(rows, np.intp)))

    def seen(samples):
        stalls = stalls_of(samples, samples, demand, [1, 9])
        return longest_pause_s(samples, stalls, Window(1, 9)), stalls.visible_s

    assert seen(untimed) == (None, 1.5)
    assert seen(timed) == (pytest.approx(0.4, rel=0.01), 0.1)
