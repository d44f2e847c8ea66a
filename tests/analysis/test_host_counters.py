"""A host's packed samples read back whole, and their sum keeps what the checks need of them."""

import struct
from dataclasses import asdict, replace

import pytest

from iofleet.analysis.host_counters import condensed, pack_sum, sum_of, unpack_sum
from iofleet.checks import usage
from iofleet.model.step import Window
from iofleet.store import host_blocks
from iofleet_agent.contract import counters
from iofleet_agent.contract.back_ends import BackEndState, Scrub
from iofleet_agent.contract.hosts import DriveFlow, DriveTick, HostSample, NicFlow, ProcessUse
from tests.support.counters import as_counters, rows, unpacked
from tests.support.fuzzing import damaged, fuzz


def second(n, *readings):
    drives = {"a": DriveFlow(1, 100 * n, 1, 7), "b\udcff": DriveFlow(1, n, 0, 0)}
    ticks = [DriveTick(n + 0.5, 101 * n, 0), DriveTick(n + 1, 0, 7)]
    rest = {"eth0": NicFlow(n, 2**40)}, [n, 100], [0, n], 2**50, {"osd": ProcessUse(n, 5, 10 * n)}
    return HostSample(10**15, n, n, n + 1, drives, ticks, *rest, list(readings))


BARE = HostSample(1, 0, 0, 1, {}, [], {}, [], [], None, {})
READ = second(1, BackEndState(1.5, {"degraded": "é"}, {"x": 1}, scrubs=[Scrub("1.a", True, 0, 1)]))


def test_samples_come_out_of_a_block_as_they_went_in():
    sent = [BARE, READ, second(2)]
    assert unpacked(b"".join(map(counters.pack, sent))) == sent
    assert [counters.pack_json(asdict(each)) for each in sent] == [*map(counters.pack, sent)]


def test_a_sum_is_the_same_however_often_it_is_summed_or_stored():
    seconds = [as_counters(second(n, BackEndState(n))) for n in range(6)]
    whole, first = sum_of(seconds), sum_of(seconds[:3])
    assert whole.ticks == [DriveTick(n + 1, 101 * n, 7) for n in range(6)]
    assert whole.drives["a"] == DriveFlow(6, 1500, 6, 42)
    assert whole.processes == {"osd": ProcessUse(5, 30, 25)}
    assert (list(whole.busy_pct), list(whole.steal_pct)) == ([2.5, 100], [0, 2.5])
    assert whole.back_end == [BackEndState(n) for n in range(6)]
    stored = unpack_sum(pack_sum(first), first.back_end)
    assert sum_of([stored, seconds[3], sum_of(seconds[4:])]) == whole


def test_no_sum_spans_a_gap_or_a_change_of_drives():
    seconds = [*map(second, (0, 1, 3, 4)), replace(second(5), drives={})]
    sums = condensed([*map(as_counters, seconds)])
    assert [(each.start_at, each.end_at) for each in sums] == [(0, 2), (3, 5), (5, 6)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"end_at": float("nan")}, "not finite"),
        ({"end_at": 0}, "out of range"),
        ({"ticks": [DriveTick(float("inf"), 0, 0)]}, "not finite"),
        ({"nics": {"eth0": NicFlow(-1, 0)}}, "negative"),
        ({"back_end": [BackEndState(float("nan"))]}, "not finite"),
    ],
)
def test_nonsense_is_refused(change, reason):
    with pytest.raises(ValueError, match=reason):
        rows(replace(second(1), **change))


class RefusedError(Exception):
    pass


def test_a_damaged_block_is_refused_or_can_be_stored_and_judged():
    def damage(chance, data):
        at, odd = chance.randrange(len(data)), [float("nan"), float("inf"), -1, 1e308, 5e-324]
        junk = chance.choice([struct.pack("<d", chance.choice(odd)), chance.randbytes(1), b"\0"])
        overwritten = data[:at] + junk + data[at + len(junk) :]
        return overwritten if chance.random() < 0.7 else damaged(chance, data)

    def read(block):
        try:
            taken = [host_blocks.row_of(*each).values for each in counters.split(block)]
        except ValueError:
            raise RefusedError from None
        if taken := sorted({row[2]: row for row in taken}.values(), key=lambda row: row[2]):
            stored = host_blocks.block_of([row[3] for row in taken], [row[4] for row in taken])
            samples, span = host_blocks.samples_of(stored)[1], Window(1.2, 2.7)
            usage.usage_of(samples, span)
            usage.most_bytes(condensed(samples), {"a"}, span)
            usage.background_writes(samples, {"a"}, span)
            unpacked(block)

    blocks = [counters.pack(READ) + counters.pack(second(2)), counters.pack(BARE)]
    fuzz(read, blocks, RefusedError, 3000, damage)
