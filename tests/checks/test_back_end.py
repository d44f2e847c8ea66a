"""The check `back_end`, and what the other checks take from it."""

from dataclasses import replace

import pytest

from iofleet.checks import back_end
from iofleet.checks.measured_step import MeasuredStep
from iofleet.model.spec import System
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool, Scrub
from tests.support.evidence import evidence, judged, named

OSDS = ["osd.0", "osd.1"]
CEPH = BackEndFacts(
    "ceph", "fsid", "16.2.15", [Pool("rbd", 3), Pool("one", 1), Pool("ec", None, [4, 2])],
    cache_bytes=2**33, default_pool="rbd", stores=OSDS, watched=OSDS,
)  # fmt: skip
DOWN = {"degraded": "1 osds down"}
REBUILD = DOWN | {"recovering": "9 of 33 placement groups recovering"}
GONE = {"problem": "`ceph` can't be run; install ceph-common"}


def told(reading=lambda at: {}, *, facts=CEPH, expects=(), **model):
    """The load runs from 100 s, and its window from 102 s. `reading` gives a reading's fields."""
    found = evidence(facts={"back_end": facts}, **model)

    def heard(sample):
        fields = reading(sample.end_at)
        states = [] if fields is None else [BackEndState(sample.end_at, **fields)]
        return replace(sample, back_end=states)

    hosts = [replace(host, samples=[*map(heard, host.samples)]) for host in found.hosts]
    return replace(found, hosts=hosts, plan=replace(found.plan, conditions=list(expects)))


def during(conditions, start_at=0, end_at=999, **more):
    return lambda at: {"conditions": conditions if start_at <= at < end_at else {}, **more}


def scrubbed(start_at, end_at):
    """Only the stamps tell of it, after the load."""
    news = {"conditions": {"scrubbing": "1"}, "scrubs": [Scrub("2.1f", True, start_at, end_at)]}
    return lambda at: news | {"lag_s": 7} if at > 110 else {}


CASES = [
    ({}, "pass", "Ceph 16.2.15 was clean. The pool rbd has 3 copies."),
    ({"disk": {"pool": "ec"}}, "pass", "The pool ec has erasure coding 4+2."),
    ({"facts": replace(CEPH, default_pool=None)}, "pass", "name their `pool`"),
    ({"reading": during(DOWN)}, "warn", "The back end was degraded (1 osds down). Repair"),
    ({"reading": during(REBUILD)}, "warn", "The back end was recovering (9 of 33"),
    ({"reading": during(REBUILD)}, "warn", "`conditions: [recovering]`"),
    ({"reading": during(DOWN, 104, 105)}, "warn", "was degraded"),
    ({"reading": during(DOWN, 0, 100)}, "pass", "clean"),
    ({"reading": during(DOWN, 109)}, "pass", "clean"),
    ({"reading": during(DOWN, 109, lag_s=7)}, "warn", "was degraded"),
    ({"reading": scrubbed(106, 109)}, "warn", "scrubbing (a deep scrub of placement group 2.1f)"),
    ({"reading": scrubbed(108.5, 109)}, "pass", "clean"),
    ({"reading": scrubbed(97, 99)}, "pass", "clean"),
    ({"reading": scrubbed(103, 104), "expects": ["scrubbing"]}, "pass", "as the test expects"),
    ({"reading": during(DOWN), "expects": ["degraded"]}, "pass", "degraded, as the test expects"),
    ({"reading": during(REBUILD), "expects": ["recovering"]}, "pass", "recovering and degraded"),
    ({"reading": during(REBUILD), "expects": ["degraded"]}, "warn", "The back end was recovering"),
    ({"expects": ["degraded"]}, "warn", "The back end was not degraded"),
    ({"reading": during(DOWN, 0, 104), "expects": ["degraded"]}, "warn", "degraded for only"),
    ({"reading": lambda at: GONE}, "warn", "could not be asked on h1: `ceph` can't be run; inst"),
    ({"reading": lambda at: GONE if at > 104 else {}}, "warn", "could not be asked"),
    ({"reading": lambda at: GONE if 103 < at < 105 else {}}, "pass", "clean"),
    ({"reading": lambda at: None}, "warn", "it did not answer during the load"),
    ({"reading": lambda at: None if at > 104 else {}, "seconds": 30}, "warn", "did not answer"),
    ({"system": System(replicas=3)}, "pass", "3 copies"),
    ({"system": System(3), "disk": {"pool": "one"}}, "warn", "declares 3, but the pool has 1"),
    ({"system": System(erasure_coding=(4, 2))}, "warn", "coding 4+2, but the pool has 3"),
]


@pytest.mark.parametrize(("model", "outcome", "text"), CASES)
def test_the_check_says_what_the_back_end_did(model, outcome, text):
    found = back_end.check(MeasuredStep(told(**model)))
    assert (found.outcome, text in found.detail) == (outcome, True), found.detail


def test_without_a_back_end_a_step_is_valid():
    summary = judged()
    assert (summary.verdict, named(summary, "back_end").outcome) == ("valid", "skipped")


def test_conditions_are_told_though_they_are_expected():
    found = told(during(REBUILD), expects=["recovering"])
    assert list(back_end.conditions_in(found)) == ["recovering", "degraded"]
    assert back_end.check(MeasuredStep(found)).figures["recovering_pct"] == pytest.approx(100)


def test_the_pool_outranks_the_declaration():
    declared = System(replicas=2, price=5)
    found = back_end.system_of(told(system=declared, disk={"pool": "ec"}))
    assert found == System(erasure_coding=(4, 2), cache_bytes=2**33, price=5)
    unknown = back_end.system_of(told(system=declared, disk={"pool": "other"}))
    assert unknown == replace(declared, cache_bytes=2**33)


def with_second_host(found, facts):
    first, second = found.hosts
    return replace(
        found, hosts=[first, replace(second, facts=replace(second.facts, back_end=facts))]
    )


def test_targets_in_pools_that_differ_leave_the_declaration():
    found = with_second_host(told(hosts=2), replace(CEPH, default_pool="one"))
    assert back_end.system_of(found) == System(cache_bytes=2**33)


def test_a_client_that_names_no_back_end_is_in_the_pool_that_others_name():
    assert back_end.system_of(with_second_host(told(hosts=2), None)).replicas == 3


def test_osds_are_watched_by_all_hosts_together():
    found = told(hosts=2, facts=replace(CEPH, watched=["osd.0"]))
    assert "no agent watches the drives of osd.1;" in back_end.unwatched(found)
    assert back_end.unwatched(with_second_host(found, replace(CEPH, watched=["osd.1"]))) is None
    assert back_end.unwatched(evidence()) is None
