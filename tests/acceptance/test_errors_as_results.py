"""A fault that brings I/O errors and takes a VM away, from the command to the stored series."""

import sys

import psycopg
import pytest

from harness.product import measured, wait_for
from tests.support.disks import loop_disk
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker

pytestmark = pytest.mark.long

RATE, WINDOW_S, AT_S, FOR_S = 200, 18, 7, 4
# The action only raises a flag, at which the test breaks the storage and the VM.
FLAG = "import sys, pathlib; pathlib.Path(sys.argv[1]).touch()"


def test_errors_and_a_lost_vm_are_results(lab, tmp_path):
    done, undone = tmp_path / "done", tmp_path / "undone"
    do, undo = ([sys.executable, "-c", FLAG, str(flag)] for flag in (done, undone))
    load = {"name": "t", "rw": "randwrite", "rate_iops": RATE, "iodepth": 4}
    faults = [{"at": f"{AT_S}s", "action": "pull", "for": f"{FOR_S}s"}]
    spec = {"allow_writes": True, "allow_faults": True, "warmup": "2s", "duration": f"{WINDOW_S}s"}
    with loop_disk(tmp_path, 16 * 2**20) as disk, fio_server(tmp_path) as server:
        workers = [
            {"name": "disk", "targets": [{"path": disk.path, "writable": True}]},
            scratch_worker(lab.directory, "vm") | {"server": server.address},
        ]
        lab.agent(workers, actions={"pull": {"do": do, "undo": undo}})
        spec |= {"tests": [load | {"faults": faults}]}
        campaign_id = lab.start_run(spec, None).campaign_id()
        wait_for(done.exists, "the fault", 200)
        with disk.vanished():
            server.kill()
            wait_for(undone.exists, "the undo")
        campaign = lab.server.result(campaign_id)

    (step,) = measured(campaign)
    checks = {check["name"]: check for check in step["checks"]}
    assert (step["status"], step["workers"]["missing"]) == ("completed", ["vm"])
    assert checks["complete"]["outcome"] == checks["rate"]["outcome"] == "pass"
    assert step["errors"] == pytest.approx(RATE * FOR_S, rel=0.25)
    busy_s = WINDOW_S - FOR_S + AT_S
    assert step["total"]["iops"] == pytest.approx(RATE * busy_s / WINDOW_S, rel=0.15)
    (fault,) = step["events"]
    assert (fault["errors"], fault["lost_workers"]) == (step["errors"], ["vm"])
    assert fault["longest_pause_s"] == pytest.approx(FOR_S, abs=1)

    with psycopg.connect(lab.server.database_url, autocommit=True) as db:
        stored = "SELECT FROM series WHERE step_id = %s"
        wait_for(lambda: db.execute(stored, (step["id"],)).rowcount, "the roll-up")
    series = lab.server.get(f"campaigns/{campaign_id}/steps/{step['id']}/series")
    for own in (series["cluster"], series["workers"]["disk"]):
        assert sum(filter(None, own["errors"])) == pytest.approx(step["errors"], abs=0.1)
    assert not any(series["workers"]["vm"]["errors"])
