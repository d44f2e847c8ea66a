"""The checks on mixed loads, external storage, erasure codes and uneven hosts."""

import math
from dataclasses import replace

import pytest

from iofleet.checks import judge
from iofleet.checks.waivers import Waivers
from iofleet.model.spec import System
from iofleet_agent.contract.hosts import DriveFlow, NicFacts, ProcessUse
from tests.support.counters import changed as changed_counters
from tests.support.evidence import evidence, judged, named
from tests.support.models import GIB

NICS = {"nics": [NicFacts("eth0", 10**9)]}
# One gigabit carries 30,500 of these I/Os a second.
CLIENT = {"drives": 0, "facts": NICS}
RANDOM = {"rw": "randread"}


def noise(tenth):
    return 1 + 0.08 * math.sin(tenth / 5)


def summary_of(found):
    return judge(found, Waivers()).summary


def says(summary, name, outcome, text=""):
    check = named(summary, name)
    assert (check.outcome, text in check.detail) == (outcome, True), check.detail


def with_samples(host, change):
    return replace(host, samples=[changed_counters(each, **change(each)) for each in host.samples])


def renamed(host, name):
    return replace(host, name=name, facts=replace(host.facts, machine=name))


def with_facts(worker, **facts):
    member = worker.member
    return replace(worker, member=replace(member, facts=replace(member.facts, **facts)))


def mixed(**groups):
    """Each group is one worker on a host of its own."""
    parts = {name: evidence(**model) for name, model in groups.items()}
    workers = [
        with_facts(
            replace(part.workers[0], group=name, member=replace(who, name=name, host=name)),
            machine=name,
        )
        for name, part in parts.items()
        for who in [part.workers[0].member]
    ]
    hosts = [renamed(part.hosts[0], name) for name, part in parts.items()]
    return summary_of(replace(next(iter(parts.values())), workers=workers, hosts=hosts))


def with_storage_node(client, **model):
    node = renamed(evidence(**model).hosts[0], "store")
    return summary_of(replace(client, hosts=[*client.hosts, node]))


SCAN = {"iops": 1000, "bs": 2**20, "depth": 64, "options": {"rw": "read"}}


def test_an_honest_mixed_load_is_valid():
    assert mixed(scan=SCAN, db={"options": RANDOM}).verdict == "valid"


def test_large_blocks_do_not_hide_small_ones_that_a_cache_served():
    summary = mixed(scan=SCAN, db={"options": RANDOM, "seen": (0, 0)})
    says(summary, "reached_drives", "warn", "10% as many reads")


@pytest.mark.parametrize(("rw", "outcome"), [("randread", "warn"), ("read", "pass")])
def test_few_large_reads_of_the_drives_pass_only_where_merging_explains_them(rw, outcome):
    found = evidence(options={"rw": rw})

    def merged(sample):
        flow = sample.drives["d0"]
        return {"drives": {"d0": replace(flow, read_ios=flow.read_ios // 32)}}

    found = replace(found, hosts=[with_samples(found.hosts[0], merged)])
    says(summary_of(found), "reached_drives", outcome)


def test_a_deep_group_does_not_hide_one_that_missed_its_depth():
    says(mixed(scan=SCAN, db={"full": 0.3}), "littles_law", "warn", "of 8 asked for (30%) in db")


def test_a_large_slow_group_does_not_hide_a_small_busy_one():
    cached = {"disk": {"size_bytes": GIB}, "options": RANDOM, "seen": (0, 0)}
    summary = mixed(scan=SCAN, db=cached)
    says(summary, "active_set", "warn", "91% of the I/Os")


def test_the_ram_of_workers_beyond_their_agents_host_counts():
    found = evidence(drives=0, disk={"kind": "file", "device": "0:44"})
    far = with_facts(found.workers[0], server="192.0.2.1:8765", memory_bytes=256 * GIB)
    says(summary_of(replace(found, workers=[far])), "active_set", "warn", "256 GiB of RAM")


def test_an_idle_agents_cpu_is_not_that_of_its_remote_workers():
    found = evidence(busy=1, cpu_ms=700)
    far = with_facts(found.workers[0], server="192.0.2.1:8765")
    derived = summary_of(replace(found, workers=[far])).derived
    assert (derived.cpu_us_per_io, derived.iops_per_core) == (None, None)
    assert derived.fio_cpu_us_per_io == pytest.approx(70)


@pytest.mark.parametrize("iops", [29_000, 200_000])
def test_a_fibre_channel_client_is_not_judged_by_its_idle_nics(iops):
    summary = judged(**CLIENT, iops=iops)
    assert (summary.verdict, summary.scope, "network" in summary.limit) == (
        "valid",
        "volume",
        False,
    )
    says(summary, "ceilings", "skipped")
    says(summary, "locality", "skipped", "Fibre Channel")


def test_a_buffered_load_beyond_idle_nics_is_doubted():
    says(judged(**CLIENT, iops=200_000, options={"direct": False}), "ceilings", "warn", "cache")


def test_an_iscsi_client_is_held_by_its_nics():
    summary = judged(**CLIENT, iops=28_000, nic=1.03)
    assert summary.limit.startswith("Likely limit: the network; the load came to 92%")
    says(summary, "locality", "pass")


@pytest.mark.parametrize("client", [{"drives": 0}, {"drive": {"listed": False, "virtual": True}}])
def test_a_clients_view_of_the_storage_is_not_counted_beside_its_drives(client):
    summary = with_storage_node(evidence(**client))
    says(summary, "reached_drives", "pass", "100% of the bytes read")
    assert summary.derived.drive_iops == pytest.approx(10_000, rel=0.01)


def test_an_idle_storage_node_does_not_fail_a_guest_with_a_disk_of_its_own():
    guest = evidence(drive={"listed": False, "virtual": True})
    summary = with_storage_node(guest, seen=(0, 0))
    assert (summary.verdict, summary.scope) == ("valid", "volume")


@pytest.mark.parametrize(("written", "outcome"), [(1.5, "pass"), (3, "pass"), (1, "fail")])
def test_erasure_coded_writes_come_to_their_parity_too(written, outcome):
    summary = judged(hosts=6, writes=1, seen=(1, written), system=System(erasure_coding=(4, 2)))
    says(summary, "reached_drives", outcome, "× 1.5")
    assert summary.derived.backend_iops == pytest.approx(written * 60_000, rel=0.01)
    assert summary.derived.write_amplification == pytest.approx(written, rel=0.01)


def test_back_end_figures_need_the_physical_drives():
    derived = judged(writes=1, drive={"virtual": True}, system=System(replicas=3)).derived
    assert derived.backend_iops is derived.write_amplification is derived.iops_per_drive is None


@pytest.mark.parametrize(
    ("busy", "steal", "text"),
    [
        (30, [65] * 8, "took 65% of the CPU time of h1"),
        (20, [12] * 8, "took 12% of the CPU time of h1"),
        (10, [50] + [0] * 7, "took 50% of the time of a CPU of h1"),
    ],
)
def test_stolen_time_is_named_as_such(busy, steal, text):
    found = evidence(busy=busy)
    robbed = with_samples(found.hosts[0], lambda _: {"steal_pct": steal})
    summary = summary_of(replace(found, hosts=[robbed]))
    says(summary, "generator_cpu", "warn", text)
    assert text in summary.limit


def with_drive_shares(found, *shares):
    def scaled(sample):
        flows = zip(sample.drives.items(), shares, strict=True)
        return {
            "drives": {
                name: DriveFlow(round(flow.read_ios * share), round(flow.read_bytes * share), 0, 0)
                for (name, flow), share in flows
            }
        }

    return replace(found, hosts=[with_samples(found.hosts[0], scaled)])


@pytest.mark.parametrize("system", [System(), System(replicas=2)])
def test_a_slow_drive_is_named(system):
    found = with_drive_shares(evidence(drives=4, system=system), 1.25, 1.25, 0.25, 1.25)
    says(summary_of(found), "balance", "warn", "h1 d2 did 625 IOPS, 20%")


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        ({"system": System(replicas=2)}, "warn"),
        ({}, "pass"),
        ({"system": System(replicas=2), "options": {"rw": "read"}}, "pass"),
    ],
)
def test_an_idle_drive_is_named_and_is_a_doubt_where_the_load_should_spread(model, outcome):
    found = with_drive_shares(evidence(**{"drives": 3, "options": RANDOM} | model), 1.5, 0, 1.5)
    says(summary_of(found), "reached_drives", outcome, "h1 d1 stayed idle")


def test_large_records_are_not_taken_for_a_neighbour():
    found = evidence(options=RANDOM, seen=(4, 1))

    def as_few_as_asked(sample):
        flow = sample.drives["d0"]
        return {"drives": {"d0": replace(flow, read_ios=flow.read_ios // 4)}}

    says(summary_of(found), "reached_drives", "warn", "Other traffic")
    found = replace(found, hosts=[with_samples(found.hosts[0], as_few_as_asked)])
    says(summary_of(found), "reached_drives", "pass", "400% of the bytes read")


def test_a_drive_that_holds_more_targets_is_no_outlier():
    found = with_drive_shares(evidence(workers=5, drives=3), 1.8, 0.6, 0.6)
    workers = [
        with_facts(worker, targets=[replace(worker.member.facts.targets[0], device=device)])
        for worker, device in zip(found.workers, ["8:0"] * 3 + ["8:16", "8:32"], strict=True)
    ]
    workers = [with_facts(worker, machine="m0") for worker in workers]
    says(summary_of(replace(found, workers=workers)), "balance", "pass")


def test_a_drive_whose_host_has_more_workers_is_no_outlier():
    crowded, others = evidence(workers=3), evidence(hosts=4)
    found = replace(
        others,
        workers=[*crowded.workers, *others.workers[1:]],
        hosts=[*crowded.hosts, *others.hosts[1:]],
    )
    says(summary_of(found), "balance", "pass")


def test_workers_whose_rates_differ_by_rounding_are_peers():
    found = evidence(workers=4, speeds=[0.25], options={"rate_iops": 10_000})
    first, *rest = found.workers
    job = replace(first.jobs[0], options=first.jobs[0].options | {"rate_iops": 10_001})
    found = replace(found, workers=[replace(first, jobs=[job]), *rest])
    says(summary_of(found), "balance", "warn", "w1 did 2,500 IOPS")


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ({"options": {"rate_iops": 10_000}}, "the rate that was asked for"),
        ({"options": {"rate_iops": 20_000}}, "asked 20,000, got 10,000"),
        ({"options": {"ioengine": "null"}}, "fio itself"),
        ({"seen": (0, 0)}, "not the drives"),
        ({"seen": (0.6, 1), "system": System(drive_iops=10_000)}, "unknown"),
        ({"disk": {"unwritten_bytes": 64 * GIB}}, "not the drives"),
        ({"disk": {"unwritten_bytes": 2 * GIB}}, "unknown"),
        ({"cpu_ms": 980}, "the load generator's CPU"),
        ({"busy": 95}, "the CPU of the workers' hosts"),
        ({"cpu_ms": 980, "params": {"cores": 1}}, "the cores that the load was given"),
        ({"system": System(drive_iops=11_000)}, "the drives; the load came to 91%"),
        ({"system": System(controller_iops=5500, controllers=2)}, "the controllers"),
        ({"drive": {"pcie_bytes_per_s": 4.4e7}}, "PCIe; the load came to 93%"),
        ({"workers": 4, "speeds": [0.25]}, "a straggler"),
        ({"depth": 1}, "the latency of 100"),
        ({}, "a cap, or the most that the storage can do; the load stayed at 10,000 IOPS"),
        ({"seconds": 60, "pace": lambda tenth: 1 + 0.04 * (-1) ** (tenth // 20)}, "a cap, or"),
        ({"pace": noise}, "the storage, at this depth"),
        ({"pace": noise, "full": 0.5}, "unknown"),
        ({"pace": lambda tenth: 3 if tenth < 60 else 1, "seconds": 12}, "from 30,000 to 10,000"),
        ({"pace": lambda tenth: 1 if 60 < tenth < 110 else 3, "seconds": 12}, "unknown"),
        ({"foreign": lambda tenth: (4e7, 0)}, "other traffic on the drives, which came to 98%"),
        ({"busy": 95, "processes": {"osd": ProcessUse(1, 6000, GIB)}}, "storage software's CPU"),
    ],
)
def test_the_likely_limit(model, text):
    assert text in judged(**model).limit


def test_a_full_storage_host_is_the_likely_limit():
    osd = {"osd": ProcessUse(1, 6000, GIB // 4)}
    summary = with_storage_node(evidence(drives=0), busy=95, processes=osd)
    assert "store was 95% busy, 75% in the storage software" in summary.limit
    assert summary.derived.storage_memory_pct == pytest.approx(25)
