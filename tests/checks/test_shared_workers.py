"""The checks on a worker that runs several loads, flushes or trims."""

from dataclasses import replace

import pytest

from iofleet.analysis.figures import Tallies, Tally
from iofleet.checks import judge
from iofleet.checks.waivers import Waivers
from iofleet_agent.contract.messages import Job, Place
from tests.support.evidence import evidence, named
from tests.support.models import GIB


def on_one_worker(first=None, second=None, **model):
    """Two like loads, each with what its argument changes."""
    found = evidence(workers=2, **model)
    a, b = found.workers
    loads = [
        replace(own, member=a.member, group=group, **(changes or {}))
        for own, group, changes in ((a, "a", first), (b, "b", second))
    ]
    return judge(replace(found, workers=loads), Waivers()).summary


def trimming(bytes_per_s, **options):
    job = Job(["/dev/x"], {"rw": "randtrim", "iodepth": 1, "size": GIB} | options)
    return {"jobs": [job], "tallies": Tallies(trim=Tally(5000, 1000, bytes_per_s, 5e9))}


def test_two_loads_are_one_worker_on_one_volume():
    summary = on_one_worker(disk={"places": [Place("naa.1", 0, 64 * GIB)]}, checksums=True)
    assert named(summary, "active_set").outcome == "pass"
    assert named(summary, "active_set").figures["active_bytes"] == 64 * GIB
    assert named(summary, "reached_drives").figures["read_pct"] == pytest.approx(100, abs=2)
    assert named(summary, "integrity").figures == {"workers_to_read_back": 1}
    assert summary.derived.iops_per_worker == pytest.approx(20_000)


def test_two_loads_on_each_of_two_workers_are_not_called_four_workers():
    found = evidence(workers=2)
    loads = [replace(own, group=group) for group in "ab" for own in found.workers]
    summary = judge(replace(found, workers=loads), Waivers()).summary
    assert "the slowest of 4 loads" in named(summary, "balance").detail


def test_loads_that_fill_their_cpus_only_together_are_warned_of():
    summary = on_one_worker(cpu_ms=480, options={"cpus_allowed": "1"})
    check = named(summary, "generator_cpu")
    assert check.outcome == "warn"
    assert "fio on w1 used 96% of the 1 CPU that its loads share" in check.detail


def test_littles_law_is_held_to_each_load():
    shallow = [Job(["/dev/x"], {"rw": "read", "iodepth": 11})]
    check = named(on_one_worker(second={"jobs": shallow}), "littles_law")
    assert (check.outcome, check.figures["depth"]) == ("warn", 11)
    assert " in b." in check.detail


@pytest.mark.parametrize(("flush_share", "outcome"), [(0.7, "pass"), (0.2, "warn"), (0, "skipped")])
def test_flushes_take_their_part_of_the_depth(flush_share, outcome):
    found = evidence(writes=1, depth=1, full=0.3, options={"rw": "write", "fsync": 1})
    (own,) = found.workers
    ios = own.tallies.write.ios if flush_share else 0
    flush = Tally(ios, latency_ns=flush_share * own.counted_s * 1e9)
    own = replace(own, tallies=replace(own.tallies, flush=flush))
    summary = judge(replace(found, workers=[own]), Waivers()).summary
    assert named(summary, "littles_law").outcome == outcome


@pytest.mark.parametrize(
    ("trims", "outcome", "words"),
    [
        (trimming(1e6, offset=GIB), "pass", "in full beforehand"),
        (trimming(1e6), "warn", "w1 (a) reads blocks that b trims"),
        (trimming(GIB, offset=GIB), "warn", "went over its range 8.0 times"),
    ],
)
def test_blocks_that_were_trimmed_are_no_longer_filled(trims, outcome, words):
    check = named(on_one_worker(second=trims, options={"size": GIB}), "prefilled")
    assert check.outcome == outcome
    assert words in check.detail


@pytest.mark.parametrize(("bs", "outcome"), [(2300, "pass"), (4096, "warn")])
def test_whole_pages_for_a_logs_small_writes_are_not_other_traffic(bs, outcome):
    options = {"rw": "write", "direct": False, "fdatasync": 1}
    found = evidence(writes=1, bs=bs, seen=(1, 2.8), options=options, drive={"device": "8:0"})
    own = replace(found.workers[0].member.facts, machine="m0")
    worker = replace(found.workers[0], member=replace(found.workers[0].member, facts=own))
    summary = judge(replace(found, workers=[worker]), Waivers()).summary
    assert named(summary, "reached_drives").outcome == outcome
