"""Models of the published tests. The figures are their authors'."""

from dataclasses import replace

import pytest

from iofleet.checks import judge
from iofleet.checks.waivers import Waivers
from iofleet.model.spec import System
from iofleet_agent.contract.hosts import NicFacts, ProcessUse
from tests.support.evidence import evidence, judged, named
from tests.support.models import GIB

STORPOOL = {
    "hosts": 12,
    "workers": 8,
    "drives": 4,
    "depth": 64,
    "nic": 1.0,
    "disk": {"size_bytes": 500 * GIB},
    "facts": {"cpus": 56, "memory_bytes": 384 * GIB, "nics": [NicFacts(n, 25e9) for n in "ab"]},
    "system": System(replicas=3),
    "processes": {"storpool": ProcessUse(1, 6000, 25 * GIB)},
}


def test_storpool_random_reads():
    summary = judged(**STORPOOL, iops=13.8e6 / 96, full=0.9)
    assert summary.verdict == "valid"
    assert "75% of the network's 75.0 GB/s" in named(summary, "ceilings").detail
    assert summary.derived.iops_per_worker == pytest.approx(143_000, rel=0.01)
    assert round(summary.derived.storage_cpu_pct) == 11


def test_storpool_sequential_reads_are_held_by_the_network():
    summary = judged(**STORPOOL, iops=64.6e9 / 96 / 2**20, bs=2**20)
    assert summary.verdict == "valid"
    assert "the network; the load came to 86%" in summary.limit


def test_microsofts_active_set_is_flagged():
    cached = {"system": System(cache_bytes=18 * 10**12), "disk": {"size_bytes": 3 * 10**12 // 96}}
    found = evidence(**STORPOOL | cached)
    # The cache is a tier of drives, so the drives' counters can't rule it out.
    drives = found.hosts[0].facts.drives
    drives[0] = replace(drives[0], model="persistent memory")
    assert named(judge(found, Waivers()).summary, "active_set").outcome == "warn"


def test_spdk_obeys_littles_law():
    load = {"iops": 120e6, "bs": 512, "depth": 3072, "full": 120 * 25.56 / 3072}
    summary = judged(**load, drives=24, params={"cores": 12}, facts={"drives_problem": "bypassed"})
    assert "3,067 in flight, of 3,072" in named(summary, "littles_law").detail
    assert summary.verdict == "suspect"


def test_oberstein_at_2048_jobs_is_not_invalid():
    assert judged(iops=9e6, bs=8192, depth=2048, drives=16, busy=99).verdict != "invalid"


def test_intels_million_iops_beat_the_drives_ratings():
    system = System(drive_iops=35_000, controller_iops=300_000, controllers=5, price=18_000)
    summary = judged(workers=19, iops=1e6 / 19, depth=46, drives=28, busy=83, system=system)
    assert summary.verdict == "valid"
    assert "102% of the rated IOPS of 28 drives; 67%" in named(summary, "ceilings").detail
    assert summary.derived.price_per_iops == pytest.approx(0.018, rel=0.001)
