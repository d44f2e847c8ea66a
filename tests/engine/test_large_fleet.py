"""The pages, with 12 simulated hosts of 8 workers each."""

import contextlib
import math

import psycopg
import pytest
from playwright.sync_api import expect
from psycopg.rows import dict_row

from harness.browser import visit
from harness.product import measured, paced
from harness.simulated_fleet import simulated_fleet
from iofleet.analysis.table import Intervals
from iofleet.model.step import Window
from iofleet.store.samples import numbers_in

pytestmark = pytest.mark.xdist_group("large_fleet")


@pytest.fixture(scope="module")
def server(template, tmp_path_factory):
    with contextlib.closing(template.serve(tmp_path_factory.mktemp("large"))) as running:
        yield running
    assert "Traceback" not in running.command.stderr, running.command.stderr


@pytest.fixture(scope="module")
def hosts(server):
    with simulated_fleet(server.url, server.token("agent"), "lab", hosts=12, workers=8) as fleet:
        yield fleet


def rows_since(db, step_id, since_at):
    block = numbers_in(db, step_id, Window(since_at, math.inf))
    return sorted(zip(block.assignments.tolist(), Intervals(block.table).end_at, strict=True))


def test_rates_add_up_and_the_latest_samples_can_be_read_alone(server, hosts):
    running, behind, brief = (
        server.api.post("campaigns", json=paced(100, duration=duration)).json()["id"]
        for duration in ("1h", "1h", "2s")
    )
    server.api.post(f"campaigns/{behind}/cancel").raise_for_status()
    assert server.result(behind)["status"] == "cancelled"
    with psycopg.connect(server.database_url, row_factory=dict_row) as db:
        # One snapshot, while more samples arrive.
        db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
        server.await_phase(running, "measuring")
        step_id = db.execute("SELECT id FROM steps").fetchone()["id"]
        whole = rows_since(db, step_id, 0)
        assert len({key for key, _ in whole}) == 96
        ends = sorted(at for _, at in whole)
        for since_at in (ends[0] - 1, ends[len(ends) // 2], ends[-1]):
            assert rows_since(db, step_id, since_at) == [row for row in whole if row[1] > since_at]
    server.api.post(f"campaigns/{running}/cancel").raise_for_status()
    (step,) = measured(server.result(brief))
    assert step["total"]["iops"] == pytest.approx(100 * step["workers"]["reported"])


@pytest.mark.long
def test_a_link_logs_in_a_host_is_retired_and_an_ended_session_logs_in_again(server, hosts):
    with simulated_fleet(server.url, server.token("agent"), "gone", hosts=1, workers=1) as (host,):
        host.leave()
        with visit(server.url) as visitor:
            page = visitor.page
            code = server.api.post("login-codes").json()["code"]
            page.goto(f"/login?next=/fleet#code={code}", wait_until="commit")
            expect(page.locator("details.host")).to_have_count(13)
            page.once("dialog", lambda dialog: dialog.accept())
            page.get_by_role("button", name="Retire").first.click()
            expect(page.locator("details.host")).to_have_count(12)

            page.goto("/new")
            expect(page.locator("#plan")).to_contain_text("96 workers")
            assert not visitor.problems
            page.context.clear_cookies()
            page.get_by_role("button", name="Launch", exact=True).click()
            page.wait_for_url("**/login?next=%2Fnew")
            visitor.problems[:] = [each for each in visitor.problems if "401" not in each]
