"""Imports through the API, the command and the page."""

import contextlib
import http.client
import uuid

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from tests.support.result_files import SPDK_OUTPUT, fio_result

SWEEP = {
    "qd1.json": fio_result({100: 10_000}),
    "qd4.json": fio_result({200: 30_000}, iodepth=4),
    "qd4-again.json": fio_result({400: 10_000}, iodepth=4),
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
        page.locator("#folder").set_input_files(write(tmp_path / "old", SWEEP | {"README": b"x"}))
        dropped = page.evaluate_handle(
            "text => { const d = new DataTransfer(); d.items.add(new File([text], 'perf.txt')); "
            "return d; }",
            SPDK_OUTPUT,
        )
        page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
        expect(page.get_by_role("status")).to_contain_text("5 files")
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
