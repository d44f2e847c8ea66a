"""Many short campaigns on real processes and disks, with faults at random.

IOFLEET_SOAK_SEED, IOFLEET_SOAK_CAMPAIGNS and IOFLEET_SOAK_CLUSTERS change the soak. The seed
decides the specs and the faults, but not which cluster is free for a campaign.
"""

import contextlib
import os
import time

import pytest

from tests.support.disks import require_root
from tests.support.soak import Soak
from tests.support.soak_leftovers import leftovers
from tests.support.soak_oracle import readings
from tests.support.soak_plan import FAULTS, trials
from tests.support.soak_summary import blames_itself, ending, summary

SEED = int(os.environ.get("IOFLEET_SOAK_SEED", "1"))
CAMPAIGNS = int(os.environ.get("IOFLEET_SOAK_CAMPAIGNS", "200"))
CLUSTERS = int(os.environ.get("IOFLEET_SOAK_CLUSTERS", "10"))
VALID_SHARE = 1 / 3


@pytest.mark.long
@pytest.mark.timeout(900 + 100 * CAMPAIGNS // CLUSTERS)
def test_no_campaign_sticks_nothing_is_left_and_no_wrong_number_is_valid(tmp_path, capsys):
    require_root()
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        soak = Soak(stack, tmp_path, CLUSTERS)
        runs = soak.run(trials(SEED, CAMPAIGNS))
        left = leftovers(soak.service, soak.agents, [each.fio for each in soak.clusters])
        valid = readings(soak, runs)
        (stored,) = soak.service.query("SELECT count(*) FROM campaigns")
        died = [each.host for each in soak.agents if each.process.poll() is not None]
    with capsys.disabled():
        print(f"\nSeed {SEED}. {summary(runs, valid, time.monotonic() - began)}")
    for run in runs:
        print(run, ending(run), run.campaign["error"] or "")

    found = {
        "wrong numbers": [complaint for each in valid for complaint in each.complaints],
        "two loads at once": soak.witness.doubled,
        "left over": left,
        "agents that died": died,
        "faults of iofleet's own": [str(run) for run in runs if blames_itself(run.campaign)],
        "faults that met no load": set(FAULTS) - {run.trial.fault for run in runs if run.struck},
    }
    assert not any(found.values()), "\n".join(f"{k}: {v}" for k, v in found.items() if v)
    assert len(runs) == stored["count"] == CAMPAIGNS
    # Without these, the checks above could pass for having seen nothing.
    assert sum(ending(run) == "valid" for run in runs) >= VALID_SHARE * CAMPAIGNS
    assert len(soak.witness.loads_seen) >= 0.9 * len(valid)
