"""An agent, its own fio and its fio server, all on a wall clock that is wrong."""

import time
from datetime import datetime

import psycopg
import pytest

from harness.product import CHECKOUT, measured, paced, wait_for
from iofleet_agent import bundle
from tests.support.agents import start_agent
from tests.support.clocks import WrongClock
from tests.support.counted import CountedDisks
from tests.support.fio import fio_server, require

pytestmark = pytest.mark.long


def await_clock(lab, ahead_s):
    """The agent's own word that its clock is as wrong as we meant it to be."""

    def told():
        with psycopg.connect(lab.server.database_url) as db:
            query = "SELECT clock_ahead_s FROM hosts WHERE cluster = %s"
            return db.execute(query, (lab.cluster,)).fetchone()[0] == pytest.approx(ahead_s, abs=2)

    wait_for(told, f"a clock that is {ahead_s} s ahead", 30)


@pytest.mark.parametrize(("first_s", "then_s"), [(-420, 600), (600, -420)], ids=["forward", "back"])
def test_a_clock_that_is_minutes_out_and_then_stepped_changes_nothing(lab, first_s, then_s):
    clock = WrongClock(lab.directory, first_s)
    disks = CountedDisks(lab)
    fio = lab.stack.enter_context(fio_server(lab.directory, fio=clock.wrap("fio")))
    # On the oldest Python: from 3.11, time.sleep fails under libfaketime 0.9.10.
    bundle.build(packed := lab.directory / "agent.pyz")
    program = (require(CHECKOUT / ".tools/conda/bin/python3.9"), packed)
    start_agent(lab, disks.workers(fio.address), program=program, env=clock.env)
    await_clock(lab, first_s)
    disks.begin()
    began_at = time.time()
    run = lab.start_run(paced(bs="64k", duration="8s") | {"repeats": 2}, None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    clock.set(then_s)
    steps = measured(run.finish().json())
    await_clock(lab, then_s)
    assert [step["status"] for step in steps] == ["completed"] * 2
    disks.assert_all_stored(lab.server.database_url, steps)
    for step in steps:
        print(step["total"]["iops"], step["total"]["latency_us"]["max"], step["verdict"])
        assert began_at < datetime.fromisoformat(step["window_start_at"]).timestamp() < time.time()
        assert step["window_s"] == pytest.approx(8, abs=1)
        assert step["total"]["iops"] == pytest.approx(400, rel=0.03)
        assert step["total"]["latency_us"]["max"] < 5e6
        outcomes = {check["name"]: check["outcome"] for check in step["checks"]}
        # It sets the host's samples against the workers', by their times.
        assert outcomes["reached_drives"] == "pass"
