import random
from dataclasses import replace

import pytest

from iofleet.checks import judge, with_read_back
from iofleet.checks.limit import throttling
from iofleet.checks.waivers import Waivers
from iofleet.model.result import Environment, HostEnvironment
from iofleet.model.spec import System
from iofleet.model.summary import CHECK_NAMES
from iofleet_agent.contract.hosts import DriveFacts, HostFacts, NicFacts, Smart
from iofleet_agent.contract.messages import Place, ReadBack
from tests.support.evidence import evidence, judged, named
from tests.support.models import GIB

NICS = {"nics": [NicFacts("eth0", 10**9)]}
CLUSTER = {"hosts": 8, "facts": NICS, "system": System(replicas=3)}
HOLES = {"filled": False, "unwritten_bytes": 32 * GIB}
SAMPLED = {"filled": False, "sampled_blocks": 64}
PLAIN = {"drive": {"device": "8:0"}}
UNSEEN = {"drives": 0}
ON_NFS = UNSEEN | {"disk": {"kind": "file", "device": "0:44"}}
SLOW = {"writes": 1, "bs": 2**20, "iops": 8, "depth": 64, "options": {"sync": True}}
ONE_IMAGE = {"places": [Place("image", 0, 64 * GIB)]}
CASES = {
    "reached_drives": [
        ({}, "pass", "100% of the bytes read"),
        ({"seen": (0, 1), "options": {"direct": False}}, "fail", "`direct: true`"),
        ({"seen": (0.2, 9), "writes": 0.5}, "fail", "20% of the bytes read"),
        ({"writes": 1, **CLUSTER}, "fail", "33% of the bytes written × 3"),
        ({"seen": (0.89, 1)}, "warn", "too short"),
        ({"foreign": lambda t: (6e6 * (t > -10), 0), **PLAIN}, "warn", "read 6.00 MB/s"),
        ({"foreign": lambda t: (6e6, 0)}, "pass", "115% of the bytes read"),
        ({"foreign": lambda t: (0, 2e7)}, "warn", "Other traffic wrote 20.0 MB/s"),
        ({"foreign": lambda t: (0, 2e7), "writes": 1, **PLAIN}, "warn", "49% of the load"),
        ({"foreign": lambda t: (0, 4e7), "writes": 1}, "warn", "just before the step"),
        ({"foreign": lambda t: (2e8 * (200 <= t < 210), 0), "seconds": 60}, "warn", "a burst"),
        ({"foreign": lambda t: (0, 1e5), "iops": 20, **PLAIN}, "pass", "100%"),
        ({"writes": 1, "seen": (1, 10), **CLUSTER}, "pass", "333% of the bytes written × 3"),
        ({"writes": 1, "seen": (1, 0.5), "options": {"sync": True}}, "fail", "were synced"),
        ({"seen": (1, 0.5), **SLOW}, "warn", "too short for I/Os that take so long"),
        ({"seen": (0, 1)}, "fail", "came from a cache; use larger targets"),
        ({"disk": {"medium": "memory"}}, "fail", "/dev/x lies in memory"),
        ({"facts": {"drives_problem": "name them"}}, "skipped", "h1: name them"),
        ({"system": System(data_reduction=True)}, "skipped", "`data_reduction`"),
        ({"options": {"ioengine": "null"}}, "skipped", "null engine"),
    ],
    "prefilled": [
        ({"disk": HOLES}, "fail", "50% of w1 /dev/x was never written"),
        ({"disk": HOLES, "options": {"size": GIB}}, "warn", "may be"),
        ({"disk": SAMPLED | {"blank_blocks": 9}}, "warn", "9 of 64"),
        ({"disk": SAMPLED}, "pass", "not proof"),
        ({"disk": {"filled": False}}, "skipped", "`precondition: fill`"),
    ],
    "active_set": [
        ({"system": System(capacity_bytes=128 * GIB)}, "pass", "50% of the capacity"),
        ({"options": {"size": GIB, "numjobs": 4}, **ON_NFS}, "warn", "spans 1 GiB"),
        ({"options": {"size": GIB}}, "pass", "the drives were seen to serve it"),
        ({"options": {"size": GIB}, "seen": (0.5, 1)}, "warn", "spans 1 GiB"),
        ({"options": {"size": GIB}, **UNSEEN}, "pass", "past the page cache"),
        ({"system": System(cache_bytes=64 * GIB), **UNSEEN}, "warn", "64 GiB of cache"),
        ({"facts": {"memory_bytes": None}, **ON_NFS}, "skipped", "RAM of h1"),
        ({"workers": 2, "disk": ONE_IMAGE}, "warn", "w1 /dev/x and w2 /dev/x are the same"),
        ({"workers": 2, "disk": ONE_IMAGE | {"shared": True}}, "pass", "spans 64 GiB"),
    ],
    "durable_writes": [
        ({"writes": 1, "options": {"sync": True}}, "pass", "direct and synced"),
        ({"writes": 1, "options": {"fsync": 32}}, "pass", "once in 32, so they may have been lost"),
        ({"writes": 1, "drive": {"volatile_cache": False}}, "pass", "without a volatile cache"),
        ({"writes": 1, "seen": (1, 0.5)}, "warn", "didn't see them all"),
        ({"writes": 1, "options": {"direct": False}}, "warn", "into the page cache"),
        ({"writes": 1, "options": {"direct": False, "fdatasync": 1}}, "pass", "each was flushed"),
        ({}, "skipped", "Nothing was written"),
    ],
    "steady": [
        ({}, "pass", "range of 0.0%"),
        ({"pace": lambda tenth: 1 + tenth / 50}, "warn", "`warmup: auto`"),
        ({"seconds": 4}, "skipped", "5 s"),
        (SLOW, "warn", "too short for I/Os that take 8.00 s each. Raise `duration` to 4"),
    ],
    "littles_law": [
        ({"full": 0.5}, "warn", "4 in flight, of 8"),
        ({"options": {"rate_iops": 10_000}}, "skipped", "rate-limited"),
    ],
    "generator_cpu": [
        ({}, "pass", "10% of the 1 CPU"),
        ({"cpu_ms": 980}, "warn", "`numjobs`"),
        ({"busy": 95}, "warn", "h1 was 95% busy"),
        ({"params": {"cores": 1}}, "skipped", "`cores`"),
    ],
    "ceilings": [
        ({"system": System(drive_iops=5000)}, "pass", "200% of the rated"),
        ({"drive": {"pcie_bytes_per_s": 1e7}}, "fail", "PCIe"),
        ({"drives": 0, "facts": NICS, "iops": 99_000, "nic": 0.3}, "fail", "without drives"),
        ({"iops": 99_000, **CLUSTER}, "pass", "may be local"),
        ({}, "skipped", "`drive_iops`"),
    ],
    "locality": [
        ({"nic": 0.9, **CLUSTER}, "pass", "received 90%"),
        ({"nic": 0.1, **CLUSTER}, "warn", "at least 90%"),
        ({}, "skipped", "own hosts' drives"),
    ],
    "balance": [
        ({"workers": 4}, "pass", "4 workers did 100%"),
        ({"workers": 4, "speeds": [1, 0.25]}, "warn", "w2 did 2,500 IOPS, 25%"),
        ({"workers": 4, "speeds": [1, 0.25]}, "warn", "w2 has 100% of the slowest"),
        ({"hosts": 3, "workers": 2, "speeds": [0.6, 0.6]}, "warn", "host h1"),
        ({}, "skipped", "two workers"),
    ],
}


@pytest.mark.parametrize(
    ("name", "model", "outcome", "text"), [(n, *case) for n in CASES for case in CASES[n]]
)
def test_a_check_says_what_it_found(name, model, outcome, text):
    check = named(judged(**model), name)
    assert (check.outcome, text in check.detail) == (outcome, True), check.detail


def test_a_check_lists_all_at_fault_though_its_words_name_only_the_worst():
    check = named(judged(workers=14, speeds=[0.25] * 6), "balance")
    assert (check.at_fault, "w6" in check.detail) == ([f"w{n}" for n in range(1, 7)], False)


def test_an_honest_step_is_valid():
    summary = judged()
    assert (summary.verdict, tuple(check.name for check in summary.checks)) == (
        "valid",
        CHECK_NAMES,
    )


@pytest.mark.parametrize(
    ("model", "verdict", "scope"),
    [
        ({}, "valid", "drives"),
        ({"drive": {"virtual": True, "listed": False}}, "valid", "volume"),
        ({"disk": {"medium": "indirect"}, "drive": {"listed": False}}, "valid", "volume"),
        ({"disk": {"medium": "indirect"}}, "valid", "drives"),
        ({"disk": {"medium": "memory"}}, "invalid", "volume"),
        ({"seen": (0.5, 1)}, "invalid", "volume"),
        (UNSEEN, "valid", "volume"),
        (UNSEEN | {"options": {"direct": False}}, "suspect", "volume"),
        ({"facts": {"drives_problem": "a listed one is gone"}}, "suspect", "volume"),
        ({"system": System(data_reduction=True)}, "valid", "volume"),
        ({"options": {"ioengine": "null"}}, "suspect", None),
    ],
)
def test_the_scope_is_apart_from_the_verdict(model, verdict, scope):
    summary = judged(**model)
    assert (summary.verdict, summary.scope) == (verdict, scope)


def test_a_waiver_lifts_a_failure_only_where_it_says_so():
    reasons = {"reached_drives": "the cache"}
    assert judge(evidence(seen=(0.89, 1)), Waivers(reasons)).summary.verdict == "valid"
    summary = judge(evidence(seen=(0, 0)), Waivers(reasons)).summary
    assert summary.verdict == "invalid"
    assert "`waive_failures`" in named(summary, "reached_drives").detail
    summary = judge(evidence(seen=(0, 0)), Waivers(failures=reasons)).summary
    assert (summary.verdict, named(summary, "reached_drives").outcome) == ("valid", "fail")


def test_agents_on_one_machine_count_once():
    found = evidence(seen=(0.5, 1))
    twins = replace(found, hosts=[*found.hosts, replace(found.hosts[0], name="twin")])
    assert judge(twins, Waivers()).summary == judge(found, Waivers()).summary


def test_a_gap_in_the_counters_leaves_a_step_suspect():
    found = evidence()
    del found.hosts[0].samples[5]
    assert judge(found, Waivers()).summary.verdict == "suspect"


def test_the_read_back_decides_a_verified_step():
    summary = judged(checksums=True)
    assert summary.verdict == with_read_back(summary, {}, Waivers()).verdict == "suspect"
    assert with_read_back(summary, {"w1": ReadBack(GIB, [])}, Waivers()).verdict == "valid"
    assert with_read_back(summary, {"w1": ReadBack(GIB, [])}, Waivers(), 1).verdict == "suspect"
    assert (
        with_read_back(summary, {"w1": ReadBack(GIB, ["at byte 0"])}, Waivers()).verdict
        == "invalid"
    )


@pytest.mark.parametrize("seed", range(50))
def test_a_noisy_honest_run_never_fails(seed):
    rng = random.Random(seed)
    noise = {"pace": lambda _: rng.lognormvariate(0, 1.5), "seed": seed, "seconds": 1 + seed % 5}
    assert judged(hosts=2, workers=2, writes=0.3, **noise).verdict != "invalid"


@pytest.mark.parametrize(
    ("before_s", "after_s", "said"),
    [(40, 160, "nvme0n1 on h1 throttled itself for 2 min"), (40, 40, None), (None, 160, None)],
)
def test_a_drive_that_throttled_itself_is_named(before_s, after_s, said):
    drive = DriveFacts("nvme0n1", listed=True, smart=Smart(throttled_s=before_s))
    after = {"nvme0n1": Smart(throttled_s=after_s)}
    host = HostEnvironment(name="h1", facts=HostFacts(drives=[drive]), smart_after=after)
    found = throttling(Environment.model_construct(hosts=[host]))
    assert said in found if said else found is None
