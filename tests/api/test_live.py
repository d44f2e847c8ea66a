"""The page of a running campaign, and the events that feed it."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.product import Server, paced
from iofleet.engine.live.feed import SHOWN_S, Cursor
from iofleet.engine.live.running_step import reporting
from iofleet.engine.live.seconds import whole_until_at
from iofleet.render import phrases
from iofleet.store.assignments import AssignmentState
from tests.support.campaign_pages import HOSTILE, submit, two_workers
from tests.support.fio import require
from tests.support.lab import Lab

ENDLESS = paced(50, duration="280s")


def heard(*last_ats):
    return [AssignmentState(n, n, 99.5, at, 0.0, 0.0, None) for n, at in enumerate(last_ats)]


def test_a_second_is_sent_once_and_only_when_every_worker_has_passed_it():
    cursor = Cursor("step", 100, 100)
    assert cursor.advance(heard(102.1, 101.7), None) == range(100, 101)
    assert not cursor.advance(heard(102.1, 101.7), None)
    assert cursor.advance(heard(102.1, 102.7), None) == range(101, 102)
    assert cursor.advance(heard(104.1, 104.2), stopped_at=103.9) == range(102, 103)


def test_seconds_without_a_silent_worker_are_marked_and_later_sent_again():
    cursor, silent = Cursor("step", 100, 100), heard(110.5, 102.5)
    assert cursor.advance(silent, None) == range(100, 110)
    assert whole_until_at(silent) == 102.5
    assert cursor.advance(heard(111.5, 102.5), None) == range(110, 111)
    assert cursor.advance(heard(111.5, 111.2), None) == range(102, 111)


def test_a_reload_reads_only_the_end_of_a_long_step():
    assert len(Cursor("step", 100, 100).advance(heard(3700.5), None)) == SHOWN_S


def test_a_large_step_is_allowed_the_delay_that_it_has_when_healthy():
    assert len(reporting(heard(*[100.0] * 2000), 106.6)) == 2000
    assert not reporting(heard(*[100.0] * 2000), 110)
    assert not reporting(heard(100.0, 100.0), 104.5)


def test_many_silent_workers_make_one_short_line():
    usual = {"host": "h", "since_at": "2026-01-02T03:04:05.678+00:00", "agent_silent": True}
    silent = [usual | {"worker": f"vm{n}", "silent_s": 12.4} for n in range(90)]
    assert phrases.silence({"silent": silent, "workers": 96}) == (
        "No data since 03:04:05 UTC from 90 of 96 workers: vm0 (12 s), vm1 (12 s), vm2 (12 s), "
        "vm3 (12 s) and 86 more. No agent is heard on h."
    )


def test_the_stream_needs_a_token_and_a_campaign(server):
    with server.client(None) as anonymous:
        assert anonymous.get("campaigns/nothing/live").status_code == 401
    assert server.api.get("campaigns/nothing/live").status_code == 404


def await_more_seconds(page, than=0):
    """How many seconds the IOPS chart has, once that is more."""
    count = "(document.querySelector('#live-chart')?.data?.[0].y.length ?? 0)"
    return page.wait_for_function(f"() => {count} > {than} && {count}").json_value()


def first_seconds(server, campaign_id):
    with server.api.stream("GET", f"campaigns/{campaign_id}/live") as response:
        lines = response.iter_lines()
        next(line for line in lines if line == "event: seconds")
        return json.loads(next(lines).removeprefix("data: "))


def test_the_page_moves_survives_a_reload_and_becomes_the_result(lab):
    two_workers(lab)
    server, campaign_id = lab.server, submit(lab, ENDLESS)
    lab.stack.callback(server.api.post, f"campaigns/{campaign_id}/cancel")
    with logged_in(server) as visit:
        page = visit.page
        page.goto(f"/campaigns/{campaign_id}")
        server.await_phase(campaign_id, "measuring")
        server.api.post(f"campaigns/{campaign_id}/events", json={"text": HOSTILE})
        expect(page.locator("#live-chart")).to_contain_text(HOSTILE)
        expect(page.locator("#live-chart")).to_contain_text("window")
        expect(page.locator("#live-heat")).to_contain_text("two")
        expect(page.locator("#live-finished")).to_contain_text("prepare")
        expect(page.locator("#live-left")).to_contain_text("left")
        seconds = await_more_seconds(page, await_more_seconds(page))
        page.reload()
        await_more_seconds(page, seconds)

        sent = first_seconds(server, campaign_id)
        stored = server.get(f"campaigns/{campaign_id}/steps/{sent['step']}/series")["cluster"]
        assert sent["names"] == ["one", "two"]
        assert sent["iops"][0] == pytest.approx(sum(row[0] for row in sent["heat"]), abs=0.02)
        assert sent["iops"][0] in stored["iops"]
        assert server.api.get(f"campaigns/{campaign_id}/report").status_code == 409

        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#result")).to_contain_text("The campaign is cancelled")
        expect(page.locator("#envelope")).to_contain_text("0 of 2 workers")
        expect(page.locator("#envelope .lead")).to_have_text("–")


@pytest.mark.long
def test_the_page_goes_on_after_the_orchestrator_restarts(tmp_path):
    require("fio")
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(contextlib.closing(Server(tmp_path)))
        lab = Lab(first, tmp_path, stack)
        two_workers(lab)
        campaign_id = submit(lab, ENDLESS)
        visit = stack.enter_context(logged_in(first))
        page = visit.page
        page.goto(f"/campaigns/{campaign_id}")
        expect(page.locator("#live-chart")).to_contain_text("window")

        first.command.process.terminate()
        assert "timeout graceful shutdown" not in first.command.finish().stderr
        expect(page.locator("#live-offline")).to_be_visible()
        seconds = await_more_seconds(page)
        listen = f"--listen={first.url.removeprefix('http://')}"
        stack.enter_context(contextlib.closing(Server(tmp_path, listen)))
        expect(page.locator("#live-offline")).to_be_hidden()
        await_more_seconds(page, seconds + 1)
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#result")).to_be_visible()
        visit.problems[:] = [problem for problem in visit.problems if "net::ERR_" not in problem]
