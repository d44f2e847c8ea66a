"""A campaign and its back end, on real PostgreSQL. The tests play the agents and move the clock."""

from dataclasses import replace

import pytest

from iofleet.engine import campaign_lifecycle as lifecycle
from iofleet.engine.ingest import ingest
from iofleet.engine.live.feed import status_of
from iofleet.engine.live.progress import progress_of
from iofleet.errors import InputError
from iofleet.store import campaigns, fleet, recordings, steps
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Scrub
from iofleet_agent.contract.hosts import HostFacts, HostSample, HostSnapshot
from iofleet_agent.contract.messages import Report
from tests.engine.test_lifecycle import Agent, cluster  # noqa: F401
from tests.support.counters import carried
from tests.support.evidence import named
from tests.support.models import spec

pytestmark = pytest.mark.xdist_group("lifecycle")

SWEEP = "{warmup: 1s, duration: 2s, wait_for_clean: %s, tests: [{rw: randread, iodepth: [1, 2]%s}]}"
DOWN = {"conditions": {"degraded": "1 osds down"}}


class Asking(Agent):
    """Each second it reads its back end, which says `state`; or nothing, if that is None."""

    def __init__(self, db):
        super().__init__(db, "fast", 100)
        self.facts = replace(self.facts, labels={"back_end": "ceph"})
        self.register(db, "first")
        self.state, self.lag_s, self.sequence = {}, 0, 0

    def work_a_second(self, db, end_at):
        super().work_a_second(db, end_at)
        (host,) = fleet.own_hosts(db, [(self.token_id, self.host)])
        for recording in recordings.current(db, [host.id]).values():
            known = {"lag_s": self.lag_s, "complete_until_at": end_at - self.lag_s}
            states = [] if self.state is None else [BackEndState(end_at, **known, **self.state)]
            self.sequence += 1
            sample = HostSample(
                recording, self.sequence, end_at - 1, end_at, {}, [], {}, [], [], None, {}, states
            )
            facts = HostFacts(back_end=BackEndFacts("ceph", "fsid"))
            snapshots = [HostSnapshot(recording, "before", facts)]
            report = Report(self.host, host_counters=carried(sample), snapshots=snapshots)
            ingest(db, [(self.token_id, report)])


@pytest.fixture
def lab(cluster, monkeypatch):  # noqa: F811
    # Bounds lie between the clock's whole seconds, where rounding can't move them.
    monkeypatch.setattr("iofleet.engine.back_end_waits.FIRST_READING_S", 4.5)
    cluster.db.execute("TRUNCATE hosts CASCADE")
    cluster.agents = [Asking(cluster.db)]
    return cluster


def waits(lab, campaign_id):
    """The seconds before each step, and what its check found."""
    campaign, done = lab.finish(campaign_id)
    ends = [campaign.started_at, *(step.finished_at for step in done)]
    lengths = [round(step.started_at - at) for step, at in zip(done, ends, strict=False)]
    return lengths, [named(step.summary, "back_end").outcome for step in done]


@pytest.mark.parametrize(
    ("state", "bound", "test", "expected"),
    [
        ({}, "19.5s", "", ([1, 0], ["pass"] * 2)),
        (DOWN, "19.5s", "", ([20, 0], ["warn"] * 2)),
        # Longer than a block of samples.
        (DOWN, "69.5s", "", ([70, 0], ["warn"] * 2)),
        (DOWN, "0", "", ([1, 0], ["warn"] * 2)),
        (DOWN, "19.5s", ", conditions: degraded", ([1, 0], ["pass"] * 2)),
        ({"problem": "no ceph"}, "19.5s", "", ([1, 0], ["warn"] * 2)),
        (None, "19.5s", "", ([5, 0], ["warn"] * 2)),
    ],
)
def test_a_step_waits_only_for_what_may_end_and_only_so_long(lab, state, bound, test, expected):
    lab.agents[0].state = state
    assert waits(lab, lab.submit(SWEEP % (bound, test))) == expected


@pytest.mark.parametrize(("left", "second_wait_s"), [(100, 20), (10_000, 0)])
def test_a_recovery_is_waited_for_again_if_its_end_is_near(lab, left, second_wait_s):
    figures = {"degraded_objects": left, "recovery_objects_per_s": 10}
    lab.agents[0].state = {"conditions": {"recovering": "9 groups"}, "figures": figures}
    assert waits(lab, lab.submit(SWEEP % ("19.5s", "")))[0] == [20, second_wait_s]


def test_the_wait_shows_its_reason_and_ends_with_it(lab):
    lab.agents[0].state = DOWN
    campaign_id = lab.submit(SWEEP % ("5m", ""))
    for _ in range(10):
        lab.second()
    status = status_of(progress_of(lab.db, campaign_id))
    assert (status["phase"], status["heading"]) == ("waiting", "Waiting")
    assert status["detail"].startswith("the back end is degraded; the next step begins")
    lab.agents[0].state = {}
    assert waits(lab, campaign_id) == ([10, 0], ["pass"] * 2)


def test_the_wait_can_be_cancelled(lab):
    lab.agents[0].state = DOWN
    campaign_id = lab.submit(SWEEP % ("5m", ""))
    for _ in range(5):
        lab.second()
    lifecycle.cancel(lab.db, campaign_id)
    lab.second()
    assert campaigns.get(lab.db, campaign_id).status == "cancelled"
    assert not steps.steps_of(lab.db, campaign_id)


def test_a_scrub_that_is_heard_of_late_counts_for_its_own_step(lab):
    agent = lab.agents[0]
    agent.lag_s = 7
    campaign_id = lab.submit(SWEEP % ("5m", ""))
    lab.until(campaign_id, "stopping")
    end_at = steps.running_step(lab.db, campaign_id).window.end_at
    for _ in range(4):
        lab.second()
    scrub = Scrub("2.0", True, end_at - 0.5, end_at + 0.5)
    agent.state = {"conditions": {"scrubbing": "1 group"}, "scrubs": [scrub]}
    lab.second()
    agent.state = {}
    assert waits(lab, campaign_id) == ([1, 0], ["warn", "pass"])


def test_a_test_s_conditions_replace_the_spec_s():
    found = spec("{conditions: [degraded], tests: [{rw: read}, {rw: read, conditions: []}]}")
    assert [test.conditions for test in found.tests] == [["degraded"], []]
    with pytest.raises(InputError, match=r'"degarded" is not known; .*degraded'):
        spec("{tests: [{rw: read, conditions: [degarded]}]}")
