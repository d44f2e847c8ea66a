"""The roll-up of a step that ended without word from one of its agents."""

import pytest

from iofleet.engine import campaign_lifecycle, rollup
from iofleet.engine.ingest import ingest
from iofleet.engine.series import sampled_grid, step_series
from iofleet.store import steps
from iofleet_agent.contract.messages import Report, Sample
from tests.engine.test_ingest import flow
from tests.engine.test_lifecycle import cluster  # noqa: F401
from tests.support import blocks

pytestmark = pytest.mark.xdist_group("lifecycle")


@pytest.fixture
def lab(cluster):  # noqa: F811
    cluster.db.execute("DELETE FROM procrastinate_jobs")
    return cluster


def run_roll_ups(lab):
    """As the background would. Returns how many there were."""
    lab.db.commit()
    for _ in range(2):
        rollup.catch_up(lab.pool)
    query = "DELETE FROM procrastinate_jobs WHERE task_name = 'roll_up' RETURNING args"
    jobs = lab.db.execute(query).fetchall()
    lab.db.commit()
    for job in jobs:
        rollup.roll_up(lab.pool, **job["args"])
    return len(jobs)


def stored_ios(lab, step):
    query = "SELECT name, iops FROM series WHERE step_id = %s AND scope = 'host'"
    return {r["name"]: sum(filter(None, r["iops"])) for r in lab.db.execute(query, (step.id,))}


def send_backlog(lab, agent, step):
    """One more second of its load."""
    ((key, sequence),) = agent.sent.items()
    start_at = step.started_at + 3
    sample = Sample(key, sequence, start_at, start_at + 1, 1, 1, flow(agent.iops, 10**5), None)
    ingest(lab.db, [(agent.token_id, Report(agent.host, blocks.text([sample])))])


def cancelled_in_silence(lab, silent):
    campaign_id = lab.submit("{duration: 1h, tests: [{rw: read}]}")
    while not lab.agents[0].sent:
        lab.second()
    assert run_roll_ups(lab) == 0
    silent.heard = False
    campaign_lifecycle.cancel(lab.db, campaign_id)
    lab.until(campaign_id)
    (step,) = steps.steps_of(lab.db, campaign_id)
    assert [run_roll_ups(lab), run_roll_ups(lab)] == [1, 0]
    assert sampled_grid(lab.db, step)
    return campaign_id, step


def test_it_is_repeated_with_the_samples_of_an_agent_that_comes_back(lab):
    slow = lab.agents[1]
    _, step = cancelled_in_silence(lab, slow)
    before = stored_ios(lab, step)
    send_backlog(lab, slow, step)
    assert run_roll_ups(lab) == 0
    slow.work_a_second(lab.db, lab.now_at)
    assert [run_roll_ups(lab), run_roll_ups(lab)] == [1, 0]
    assert not sampled_grid(lab.db, step)
    assert stored_ios(lab, step) == pytest.approx(before | {"slow": before["slow"] + slow.iops})


def test_an_agent_that_stays_away_is_waited_for_a_day_and_then_changes_nothing(lab):
    fast, slow = lab.agents
    campaign_id, step = cancelled_in_silence(lab, slow)
    # As if not even its first sample had got through.
    lab.db.execute("DELETE FROM blocks WHERE host = 'slow'")
    lab.wait(rollup.PATIENCE_S - 60)
    assert run_roll_ups(lab) == 0
    lab.wait(120)
    assert [run_roll_ups(lab), run_roll_ups(lab)] == [1, 0]
    send_backlog(lab, slow, step)
    assert not sampled_grid(lab.db, step)
    series = step_series(lab.db, campaign_id, step.id).cluster
    assert sum(filter(None, series.iops)) == pytest.approx(fast.iops * sum(fast.sent.values()))
