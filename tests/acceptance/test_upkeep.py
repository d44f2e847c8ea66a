"""Deleting, retention, backups and the log."""

import contextlib
import json
import stat

import psycopg
import pytest

from harness.product import Command, Server, wait_for
from harness.simulated_fleet import simulated_fleet

BRIEF = {"warmup": "0s", "duration": "1s", "tests": [{"rw": "randread"}]}


def finished_campaigns(server, count):
    with simulated_fleet(server.url, server.token("agent"), "c", hosts=1, workers=2):
        ids = [server.api.post("campaigns", json=BRIEF).json()["id"] for _ in range(count)]
        return [server.result(each) for each in ids]


@pytest.mark.long
def test_a_backup_of_a_running_server_is_restored_whole(tmp_path):
    with contextlib.closing(Server(tmp_path, "--log-format=json")) as server:
        (campaign,) = finished_campaigns(server, 1)
        backup = ["backup", "-o", "b.dump", f"--data-dir={server.data_dir}"]
        assert Command(tmp_path, backup).finish().code == 0
    entries = [json.loads(line) for line in server.command.stderr.splitlines()]
    ended = [(e.get("step"), e["status"]) for e in entries if e.get("campaign") == campaign["id"]]
    assert ended == [(campaign["steps"][0]["id"], "completed"), (None, "completed")]
    assert stat.S_IMODE((tmp_path / "b.dump").stat().st_mode) == 0o600
    elsewhere = tmp_path / "elsewhere"
    restore = ["restore", "b.dump", f"--data-dir={elsewhere / 'data'}"]
    assert Command(tmp_path, restore).finish().code == 0
    with contextlib.closing(Server(elsewhere)) as restored:
        with restored.client(server.admin_token) as api:
            assert api.get(f"campaigns/{campaign['id']}").json() == campaign
        again = Command(tmp_path, restore).finish()
        assert (again.code, "not empty" in again.stderr) == (2, True)


@pytest.mark.long
def test_old_campaigns_go_and_baselines_stay(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        baseline, old, unwanted, young = (c["id"] for c in finished_campaigns(server, 4))
        server.api.put("baselines/main", json={"campaign_id": baseline}).raise_for_status()
        refused = server.api.delete(f"campaigns/{baseline}")
        assert (refused.status_code, '"main"' in refused.json()["detail"]) == (409, True)
        deleting = ["delete", unwanted, f"--data-dir={server.data_dir}"]
        assert Command(tmp_path, deleting).finish().code == 0
        with psycopg.connect(server.database_url) as db:
            aged = "UPDATE campaigns SET finished_at = finished_at - 31 * 86400 WHERE id = ANY(%s)"
            db.execute(aged, ([baseline, old],))
    with contextlib.closing(Server(tmp_path, "--retain=30d")) as server:
        wait_for(lambda: server.api.get(f"campaigns/{old}").status_code == 404, "retention")
        assert {each["id"] for each in server.get("campaigns")} == {baseline, young}
        with psycopg.connect(server.database_url) as db:
            left = db.execute("SELECT DISTINCT campaign_id FROM assignments").fetchall()
        assert set(left) == {(baseline,), (young,)}
