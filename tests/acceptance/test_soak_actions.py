"""Campaigns with faults and hooks are cancelled, or lose a process, at random moments.

IOFLEET_SOAK_SEED and IOFLEET_SOAK_SCENARIOS change the soak. The seed decides the specs, the blows
and the moments at which they are aimed, but not which cluster is free for a scenario.
"""

import contextlib
import os
import time

import pytest

from tests.support.disks import require_root
from tests.support.soak_action_oracle import Oracle
from tests.support.soak_action_plan import BLOWS, MOMENTS, waves
from tests.support.soak_actions import ActionSoak
from tests.support.soak_leftovers import leftovers

SEED = int(os.environ.get("IOFLEET_SOAK_SEED", "1"))
SCENARIOS = int(os.environ.get("IOFLEET_SOAK_SCENARIOS", "100"))


@pytest.mark.long
@pytest.mark.timeout(900 + 10 * SCENARIOS)
def test_every_fault_is_undone_and_none_is_begun_twice(tmp_path, capsys):
    require_root()
    began, plan = time.monotonic(), waves(SEED, SCENARIOS)
    with contextlib.ExitStack() as stack:
        soak = ActionSoak(stack, tmp_path)
        runs = soak.run(plan)
        left = leftovers(soak.service, soak.agents)
        oracle = Oracle(soak, runs)
        dead = {each.host for each in soak.agents if each.process.poll() is not None}
    with capsys.disabled():
        print(f"\nSeed {SEED}. {len(runs)} scenarios in {time.monotonic() - began:.0f} s")
        print(oracle.summary())
    for run in runs:
        print(run, oracle.moment(run), *((each["status"], each["error"]) for each in run.campaigns))

    complaints = [*oracle.complaints(), *(f"left over: {each}" for each in left)]
    assert not complaints, "\n".join(complaints)
    assert dead == {run.cluster.acting.host for run in runs if run.scenario.blow == "agent_gone"}
    # Without these, the checks above could pass for having seen nothing.
    assert len(runs) == SCENARIOS
    assert {run.scenario.blow for run in runs if oracle.struck(run)} == set(BLOWS)
    assert {oracle.moment(run) for run in runs} >= set(MOMENTS)
    assert {each.order["role"] for each in oracle.begun} == {"before", "fault", "after"}
    assert oracle.run_again()
    assert oracle.followed()
