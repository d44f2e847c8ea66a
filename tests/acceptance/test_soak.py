"""Many short campaigns on real processes and disks, with faults at random.

It needs root. RBD images have a soak of their own, on a Ceph bed. These variables change it:

- IOFLEET_SOAK_SEED decides the specs and the faults, but not which cluster is free for a campaign.
- IOFLEET_SOAK_CAMPAIGNS is how many run, and IOFLEET_SOAK_CLUSTERS how many side by side. Five
  clusters have every kind of target but RBD. IOFLEET_SOAK_RBD_CAMPAIGNS is how many run on that.
- IOFLEET_SOAK_LOG gets a line as each campaign ends, and PROBLEM for each finding.
"""

import contextlib
import functools
import os
import time
from pathlib import Path

import pytest

from tests.support.disks import require_root
from tests.support.soak import Soak
from tests.support.soak_ceph import OsdWitness, RbdCluster, inside_a_bed
from tests.support.soak_cluster import clusters_of_disks
from tests.support.soak_leftovers import leftovers
from tests.support.soak_plan import NEED_A_SERVER, trials
from tests.support.soak_summary import ending, summary

SEED = int(os.environ.get("IOFLEET_SOAK_SEED", "1"))
CAMPAIGNS = int(os.environ.get("IOFLEET_SOAK_CAMPAIGNS", "200"))
CLUSTERS = int(os.environ.get("IOFLEET_SOAK_CLUSTERS", "8"))
RBD_CAMPAIGNS = int(os.environ.get("IOFLEET_SOAK_RBD_CAMPAIGNS", "24"))
VALID_SHARE = 1 / 4
# In fewer, a fault may well miss the one load that it was dealt to.
EVERY_FAULT_FROM = 200


pytestmark = pytest.mark.long


@pytest.fixture
def log(tmp_path, capsys):
    require_root()
    path = Path(os.environ.get("IOFLEET_SOAK_LOG", tmp_path / "soak.log"))
    with capsys.disabled():
        print(f"\nThe soak's progress is in {path}")
    return path


@pytest.mark.timeout(1500 + 100 * CAMPAIGNS // CLUSTERS)
def test_no_campaign_sticks_nothing_is_left_and_no_wrong_number_is_valid(tmp_path, log, capsys):
    with contextlib.ExitStack() as stack:
        soak = Soak(stack, tmp_path, log, functools.partial(clusters_of_disks, count=CLUSTERS))
        see_through(soak, trials(SEED, CAMPAIGNS), capsys)
    assert len(soak.witness.loads_seen) >= VALID_SHARE * CAMPAIGNS


@pytest.mark.timeout(1500 + 100 * RBD_CAMPAIGNS)
def test_the_same_holds_for_rbd_images(tmp_path, log, capsys):
    with inside_a_bed() as bed, contextlib.ExitStack() as stack:
        soak = Soak(stack, tmp_path, log, lambda *site: [RbdCluster(*site, bed)], OsdWitness)
        see_through(soak, trials(SEED, RBD_CAMPAIGNS, without=NEED_A_SERVER), capsys)


def see_through(soak, plan, capsys):
    began = time.monotonic()
    soak.say(f"ready; CPU seconds: {soak.cpu_s()}")
    soak.run(plan)
    soak.say(f"done; CPU seconds: {soak.cpu_s()}")
    runs, clusters = soak.runs, soak.clusters
    report = f"Seed {SEED}. {summary(runs, soak.readings, time.monotonic() - began)}"
    soak.say(report)
    missed = {each.fault for each in plan if each.fault} - {
        run.trial.fault for run in runs if run.struck
    }
    found = {
        "left over": leftovers(soak.service, soak.agents, soak.fio_servers),
        "actions never undone": [each.name for each in clusters if each.mark.exists()],
        "written though read-only": [each.name for each in clusters if each.was_wronged()],
        "two loads at once": soak.witness.doubled,
        "agents that died": [a.host for a in soak.agents if a.process.poll() is not None],
        "faults that met no load": len(plan) >= EVERY_FAULT_FROM and missed,
    }
    for name, what in found.items():
        if what:
            soak.complain(f"{name}: {what}")
    (stored,) = soak.service.query("SELECT count(*) FROM campaigns")
    with capsys.disabled():
        print(report)

    assert not soak.problems, "\n".join(soak.problems)
    assert len(runs) == stored["count"] == len(plan)
    # Without these, the checks above could pass for having seen nothing.
    assert sum(ending(run) == "valid" for run in runs) >= VALID_SHARE * len(plan)
    assert sum(each.off_kernel is not None for each in soak.readings) >= VALID_SHARE * len(plan)
