"""Imports through the API, the command and the page."""

import contextlib
import http.client
import random
import subprocess
import uuid

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.product import paced
from tests.support.lab import scratch_worker
from tests.support.result_files import ENDED_AT, SPDK_OUTPUT, fio_result, fio_text

SWEEP = {
    "qd1.json": fio_result({100: 10_000}),
    "qd4.json": fio_result({200: 30_000}, iodepth=4),
    "qd4-again.json": fio_result({400: 10_000}, iodepth=4, ended_at=ENDED_AT + 11),
}


def upload(server, files, **params):
    return server.api.post("imports", files=[("files", f) for f in files.items()], params=params)


def write(folder, files):
    folder.mkdir()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def test_it_takes_an_operator(server):
    for token, status in ((None, 401), (server.token("viewer"), 403)):
        with server.client(token) as api:
            assert api.post("imports", content=SWEEP["qd1.json"]).status_code == status


def test_files_become_a_curve_in_the_document_and_the_views(server):
    answer = upload(server, SWEEP, name="old", tag=["fw=2.1"])
    assert answer.status_code == 201, answer.text
    campaign = answer.json()
    assert (campaign["name"], campaign["tags"]) == ("old", {"fw": "2.1"})
    assert campaign["created_at"].startswith("2023-11-14")
    assert {step["verdict"] for step in campaign["steps"]} == {"suspect"}
    (curve,) = campaign["curves"]
    points = [(p["x"], p["repeats"], p["iops"], p["latency_us"]["mean"]) for p in curve["points"]]
    assert points == [(1, 1, 1000, 100), (4, 2, 2000, 250)]
    assert curve["points"][1]["latency_us"]["p99"] == pytest.approx(400, rel=0.008)
    with psycopg.connect(server.database_url) as db:
        rows = db.execute(
            "SELECT x, repeats, iops, mean_us FROM reporting.curve_points "
            "WHERE campaign_id = %s ORDER BY x",
            (campaign["id"],),
        )
        assert rows.fetchall() == points


def test_what_a_raw_body_lacks_is_null_and_its_report_is_made(server):
    campaign = server.api.post("imports?filename=perf.txt", content=SPDK_OUTPUT).json()
    (step,) = campaign["steps"]
    assert (step["total"]["iops"], step["total"]["latency_us"]["p50"]) == (1000, 101)
    assert {step[name] for name in ("read", "write", "started_at", "warmup_s")} == {None}
    assert "imported from perf.txt" in server.api.get(f"campaigns/{campaign['id']}/report").text


def test_nothing_is_stored_unless_every_file_can_be_read(server):
    name = uuid.uuid4().hex
    answer = upload(server, SWEEP | {"job.fio": b"[j]\nrw=read\n"}, name=name)
    assert answer.status_code == 422
    assert "iofleet convert" in answer.json()["detail"]
    assert name not in server.api.get("campaigns").text


def test_a_body_over_the_limit_is_refused_before_it_is_sent(server):
    headers = {"Authorization": f"Bearer {server.admin_token}", "Content-Length": str(2**30)}
    address = server.url.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
        connection.request("POST", "/api/v1/imports", headers=headers)
        assert b"limit of 256 MiB" in connection.getresponse().read()


def test_a_failed_run_exits_3_and_cannot_be_resumed(lab):
    folder = write(lab.directory / "old", SWEEP | {"bad.json": fio_result({9: 10}, error=5)})
    campaign = lab.iofleet("import", folder, "--json").json(3)
    assert (campaign["name"], campaign["status"]) == ("old", "failed")
    assert [step["total"] for step in campaign["steps"] if step["verdict"] == "invalid"] == [None]
    assert "imported" in lab.server.api.post(f"campaigns/{campaign['id']}/resume").json()["detail"]


def test_the_page_shows_a_refusal_and_then_the_campaign(server, tmp_path):
    with logged_in(server) as visit:
        page = visit.page
        page.goto("/import")
        others = {"README": b"x", "j.0.0": random.Random(1).randbytes(8192)}
        folder = write(tmp_path / "old", SWEEP | others | {"unwanted.json": fio_result({7: 70})})
        with (folder / "j.0.0").open("ab") as data:
            data.truncate(2**30)
        page.locator("#folder").set_input_files(folder)
        page.get_by_role("button", name="Remove old/README").click()
        expect(page.get_by_role("status")).to_contain_text("5 files")
        # Chosen again, each file is still listed once.
        page.locator("#folder").set_input_files(folder)
        expect(page.get_by_role("status")).to_contain_text("6 files")
        dropped = page.evaluate_handle(
            "text => { const d = new DataTransfer(); d.items.add(new File([text], 'perf.txt')); "
            "return d; }",
            SPDK_OUTPUT,
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        expect(page.get_by_role("status")).to_contain_text("7 files")
        page.get_by_role("button", name="Remove old/unwanted.json").click()
        page.get_by_label("Merge").check()
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("not workers of one step")
        page.get_by_label("Merge").uncheck()
        page.get_by_role("button", name="Import", exact=True).click()
        expect(page.locator(".byline")).to_contain_text("imported from 4 files")
        expect(page.locator(".curve")).to_contain_text("along iodepth")
        expect(page.get_by_role("link", name="Run again")).to_have_count(0)
        visit.problems[:] = [problem for problem in visit.problems if "422" not in problem]


def test_the_list_counts_the_workers_in_the_files(server):
    name = uuid.uuid4().hex
    files = {f"{n}.json": fio_result({100: 1000 * n}) for n in (1, 2)}
    upload(server, files, name=name, merge=True)
    (listed,) = server.get(f"campaigns?name={name}")
    assert listed["workers"] == 2


def test_imports_of_one_load_are_one_line_whatever_their_names(server):
    name = uuid.uuid4().hex
    upload(server, {"jan.json": fio_result({100: 1000}, size="1g")}, name=name)
    upload(server, {"feb.txt": fio_text(110, name="other", engine="libaio")}, name=name)
    drives = fio_text(120, name="other") + fio_text(900, name="second", minute=12, disk="sdc")
    upload(server, {"march.txt": drives, "seq.txt": fio_text(9, rw="read")}, name=name)
    loads = server.get(f"trends?name={name}")["loads"]
    lines = [[point["figures"]["iops"]["middle"] for point in load["points"]] for load in loads]
    assert lines == [[100, 110, 120], [900], [9]]
    assert [point["unlike"] for point in loads[0]["points"]] == [None] * 3


def test_flushes_and_trims_reach_the_result(server):
    files = {"etcd.txt": fio_text(200, rw="write", flushed=True), "t.txt": fio_text(50, rw="trim")}
    campaign = upload(server, files).json()
    wal, trims = campaign["steps"]
    assert (wal["total"]["iops"], wal["flush"]["latency_us"]["p99"]) == (200, 4490)
    assert (trims["status"], trims["total"], trims["trim"]["iops"]) == ("completed", None, 50)
    report = server.api.get(f"campaigns/{campaign['id']}/report").text
    assert "4.49 ms" in report
    assert "fdatasync" in report


@pytest.mark.long
def test_an_import_is_a_live_runs_baseline_and_the_archive_exits_by_its_gate(lab):
    name, files = uuid.uuid4().hex, []
    load = "--rw=randread --bs=4k --direct=1 --size=4m --rate_iops=200 --runtime=2 --time_based"
    for number in range(3):
        files.append(lab.directory / f"{number}.json")
        output = ["--output-format=json+", f"--output={files[-1]}"]
        command = ["fio", "--name=old", "--filename=old.dat", *load.split(), *output]
        subprocess.run(command, cwd=lab.directory, check=True)
    imported = lab.iofleet("import", *files, "--name", name, "--json").json()
    assert [step["repeat"] for step in imported["steps"]] == [1, 2, 3]
    spec = paced(200, expect={"iops": ">= 1000"}) | {"repeats": 2}
    done = lab.run(spec, [scratch_worker(lab.directory, "vm1")], f"--baseline={imported['id']}")
    campaign = done.json(1)
    comparison = campaign["gate"]["baseline"]
    (step,) = comparison["steps"]
    assert step["obstacle"] is None
    (iops,) = (change for change in step["changes"] if change["metric"] == "iops")
    assert (iops["base"], iops["noise_from"]) == (pytest.approx(200, rel=0.1), "repeats")
    listed = {each["what"]: (each["base"], each["new"]) for each in comparison["environment"]}
    assert (listed["size"], listed["targets"]) == (("4M", "unset"), ("not shown", "1 × 8M"))
    archive = lab.directory / "run.zip"
    assert lab.iofleet("export", campaign["id"], "-o", archive).code == 0
    lab.server.api.delete(f"campaigns/{campaign['id']}").raise_for_status()
    assert lab.iofleet("import", archive).code == 1
