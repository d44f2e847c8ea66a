"""What the checks make of honest and misleading runs on the set-ups that people have."""

from dataclasses import replace

import pytest

from iofleet.checks import judge
from iofleet.checks.waivers import Waivers
from iofleet.model.spec import System
from iofleet.render.findings import causes
from iofleet_agent.contract.back_ends import BackEndFacts, Pool
from iofleet_agent.contract.hosts import DriveFlow, NicFacts
from tests.checks.test_back_end import CEPH, DOWN, REBUILD, during, told
from tests.support.counters import changed
from tests.support.evidence import evidence
from tests.support.models import GIB

READS = {"options": {"rw": "randread"}}
WRITES = {"options": {"rw": "randwrite"}, "writes": 1}
MIXED = {"options": {"rw": "randrw"}, "writes": 0.5}
SMALL = {"size_bytes": GIB}
BENEATH = {"listed": False, "device": "8:0"}
VOLUME = {"drive": BENEATH, "disk": {"device": "253:0"}}
NO_DEVICE = {"kind": "file", "device": "0:50"}
NFS = {"drives": 0, "disk": NO_DEVICE | SMALL, "facts": {"nics": [NicFacts("e0", 10**10)]}}
MIRROR = BackEndFacts("md", "b", "6", [Pool("md0", 2, targets=["/dev/x"])])
RAID_5 = replace(MIRROR, pools=[Pool("md0", None, [3, 1], targets=["/dev/x"])])


def neighbour(read, written):
    """It begins in the warm-up."""
    return {"foreign": lambda tenth: (read, written) if tenth > -15 else (0, 0)}


def with_reads(found, ios, sizes=None):
    """Scales each drive's number of reads, and their bytes."""

    def scaled(flows):
        return {
            name: DriveFlow(int(f.read_ios * n), int(f.read_bytes * b), f.write_ios, f.write_bytes)
            for (name, f), n, b in zip(flows.items(), ios, sizes or [1] * len(ios), strict=True)
        }

    hosts = [
        replace(host, samples=[changed(s, drives=scaled(s.drives)) for s in host.samples])
        for host in found.hosts
    ]
    return replace(found, hosts=hosts)


def spread(found, shares):
    return with_reads(found, shares, shares)


def guest_on_ceph(seen):
    """An agent in the guest, one beside the OSDs, and no word of the pool."""
    guest = evidence(**READS, drive=BENEATH | {"virtual": True}, disk=SMALL)
    (osds,) = told(**READS, drives=3, seen=(seen, 1), facts=replace(CEPH, default_pool=None)).hosts
    osds = replace(osds, name="osds", facts=replace(osds.facts, machine="osds"))
    return replace(guest, hosts=[*guest.hosts, osds])


def counting(iops):
    return {"reading": lambda at: {"figures": {"write_iops": iops}}, "seconds": 60}


MISLEADING = {
    "large reads beside a neighbour on LVM": (
        lambda: evidence(iops=500, bs=2**20, **VOLUME, **neighbour(545e6, 0)),
        "Other traffic read",
    ),
    "large reads beside a neighbour on unknown storage": (
        lambda: evidence(iops=500, bs=2**20, disk=NO_DEVICE, **neighbour(545e6, 0)),
        "Other traffic read",
    ),
    "small reads beside large ones on Ceph": (
        lambda: with_reads(told(**READS, drives=3, **neighbour(1e9, 0)), [0.043] * 3),
        "Other traffic read",
    ),
    "a neighbour on RAID 5": (
        lambda: told(facts=RAID_5, **READS, drives=4, **neighbour(41e6, 0)),
        "Other traffic read",
    ),
    "a writing neighbour on LVM": (
        lambda: evidence(**WRITES, **VOLUME, **neighbour(0, 41e6)),
        "Other traffic wrote",
    ),
    "a writing neighbour on a mirror": (
        lambda: told(facts=MIRROR, **WRITES, drives=2, seen=(1, 2), **neighbour(0, 82e6)),
        "Other traffic wrote",
    ),
    "a writing neighbour on Ceph": (
        lambda: told(**WRITES, drives=3, seen=(1, 12), **counting(20_000)),
        "by the back end's count",
    ),
    "a cache behind a virtual disk": (
        lambda: evidence(
            **READS, drive=BENEATH | {"virtual": True}, disk=SMALL, system=System(cache_bytes=GIB)
        ),
        "1 GiB of cache",
    ),
    "the page cache, hidden by a neighbour": (
        lambda: evidence(
            options={"direct": False}, drive=BENEATH, disk=SMALL, seen=(0, 0), **neighbour(2e8, 0)
        ),
        "of RAM",
    ),
    "a zvol or loop device that fits into RAM": (
        lambda: evidence(**READS, drive=BENEATH, disk=SMALL | {"medium": "indirect"}),
        "of RAM",
    ),
    "the OSDs' caches behind a guest": (lambda: guest_on_ceph(0.02), "saw 2% of the bytes read"),
    "a cache, hidden by whole stripes": (
        lambda: with_reads(evidence(**READS, disk=NO_DEVICE | SMALL, seen=(8, 1)), [1 / 8]),
        "of RAM",
    ),
    "a cache before an erasure-coded pool": (
        lambda: told(**READS, disk=SMALL | {"pool": "ec"}, drives=6),
        "8 GiB of cache",
    ),
    "NFS reads that crossed no network": (lambda: evidence(**READS, **NFS), "of RAM"),
    "a back end that was silent in between": (
        lambda: told(lambda at: None if 105 < at < 155 else {}, seconds=60),
        "did not answer",
    ),
}
HONEST = {
    "writes on Ceph": lambda: told(**WRITES, drives=3, seen=(1, 12), **counting(10_400)),
    "a mix on Ceph": lambda: told(**MIXED, drives=3, seen=(1.1, 12), disk=SMALL),
    "a guest on Ceph": lambda: guest_on_ceph(1),
    "writes on a mirror": lambda: told(facts=MIRROR, **WRITES, drives=2, seen=(1, 2)),
    "writes on a mirror that nobody named": lambda: evidence(
        **WRITES, **VOLUME, drives=2, seen=(1, 2)
    ),
    "a recovery that the test expects": lambda: told(
        during(REBUILD), expects=["recovering"], **READS, drives=3, **neighbour(6e7, 6e7)
    ),
    "an OSD that is meant to be down": lambda: spread(
        told(during(DOWN), expects=["degraded"], **READS, drives=6), [1.2] * 5 + [0]
    ),
    "OSDs of another pool": lambda: spread(told(**READS, drives=8), [4 / 3] * 6 + [0, 0]),
    "RAID 10 that favours its first legs": lambda: spread(
        told(facts=MIRROR, **READS, drives=4), [1.8, 0.2, 1.8, 0.2]
    ),
    "hosts with an array each": lambda: told(facts=RAID_5, **READS, hosts=3, drives=4),
    "NFS reads": lambda: evidence(**READS, **NFS, nic=1.05),
    "NFS writes": lambda: evidence(**WRITES, **NFS, nic=1.05),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_misleading_run_is_caught(name):
    make, words = MISLEADING[name]
    found = causes(judge(make(), Waivers()).summary.checks)
    assert words in found[0].detail


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_run_has_no_finding(name):
    assert causes(judge(HONEST[name](), Waivers()).summary.checks) == []
