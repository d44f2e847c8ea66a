import random
from dataclasses import replace

import pytest

from iofleet.checks import judge, with_read_back
from iofleet.model.spec import System
from iofleet.model.summary import CHECK_NAMES
from iofleet_agent.contract.hosts import NicFacts
from iofleet_agent.contract.messages import ReadBack
from tests.support.evidence import evidence, judged, named
from tests.support.models import GIB

NICS = {"nics": [NicFacts("eth0", 10**9)]}
CLUSTER = {"hosts": 8, "facts": NICS, "system": System(replicas=3)}
HOLES = {"filled": False, "unwritten_bytes": 32 * GIB}
SAMPLED = {"filled": False, "sampled_blocks": 64}
CASES = {
    "reached_drives": [
        ({}, "pass", "100% of the bytes read"),
        ({"seen": (0, 1), "options": {"direct": False}}, "fail", "`direct: true`"),
        ({"seen": (0.2, 9), "writes": 0.5}, "fail", "20% of the bytes read"),
        ({"writes": 1, **CLUSTER}, "fail", "33% of the bytes written × 3"),
        ({"seen": (0.89, 1)}, "warn", "too short"),
        ({"other": 4e6}, "warn", "10% of the load"),
        ({"drive": {"virtual": True}}, "warn", "left the guest"),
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
        ({"options": {"size": GIB, "numjobs": 4}}, "warn", "spans 1 GiB"),
        ({"facts": {"memory_bytes": None}}, "skipped", "RAM of h1"),
    ],
    "durable_writes": [
        ({"writes": 1, "options": {"sync": True}}, "pass", "direct and synced"),
        ({"writes": 1, "options": {"fsync": 32}}, "warn", "once in 32"),
        ({}, "skipped", "Nothing was written"),
    ],
    "steady": [
        ({}, "pass", "range of 0.0%"),
        ({"pace": lambda tenth: 1 + tenth / 50}, "warn", "`warmup: auto`"),
        ({"seconds": 4}, "skipped", "5 s"),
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


def test_an_honest_step_is_valid_and_claims_no_limit():
    summary = judged()
    assert (summary.verdict, tuple(check.name for check in summary.checks)) == (
        "valid",
        CHECK_NAMES,
    )
    assert "unknown" in summary.limit


def test_a_waived_check_keeps_its_outcome_and_does_not_count():
    assert judged(seen=(0, 0)).verdict == "invalid"
    summary = judge(evidence(seen=(0, 0)), {"reached_drives": "the cache"}).summary
    assert (summary.verdict, named(summary, "reached_drives").outcome) == ("valid", "fail")


def test_agents_on_one_machine_count_once():
    found = evidence(seen=(0.5, 1))
    twins = replace(found, hosts=[*found.hosts, replace(found.hosts[0], name="twin")])
    assert judge(twins, {}).summary == judge(found, {}).summary


def test_a_gap_in_the_counters_leaves_a_step_suspect():
    found = evidence()
    del found.hosts[0].samples[5]
    assert judge(found, {}).summary.verdict == "suspect"


def test_the_read_back_decides_a_verified_step():
    summary = judged(checksums=True)
    assert summary.verdict == with_read_back(summary, {}).verdict == "suspect"
    assert with_read_back(summary, {"w1": ReadBack(GIB, [])}).verdict == "valid"
    assert with_read_back(summary, {"w1": ReadBack(GIB, ["at byte 0"])}).verdict == "invalid"


@pytest.mark.parametrize("seed", range(50))
def test_a_noisy_honest_run_never_fails(seed):
    rng = random.Random(seed)
    noise = {"pace": lambda _: rng.lognormvariate(0, 1.5), "seed": seed, "seconds": 1 + seed % 5}
    assert judged(hosts=2, workers=2, writes=0.3, **noise).verdict != "invalid"
