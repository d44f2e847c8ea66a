"""From the login page to a report, in real Chromium."""

import json
import re

import psycopg
from playwright.sync_api import expect

from harness.browser import visit
from harness.product import paced, wait_for
from tests.support.lab import scratch_worker

POINTS = "(document.querySelector('#live-chart')?.data?.[0]?.y?.length ?? 0)"


def launch(page):
    page.get_by_role("button", name="Launch", exact=True).click()


def test_a_campaign_is_launched_watched_and_reported_and_another_cancelled(lab):
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")])
    with visit(lab.server.url) as visitor:
        page = visitor.page
        page.goto("/new")
        page.get_by_label("Token").fill(lab.server.admin_token)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "/login" not in url)
        page.get_by_label("Spec as YAML").fill(json.dumps(paced(50)))
        expect(page.get_by_label("Test name").first).to_have_value("paced")
        page.get_by_label("Name", exact=True).and_(page.locator("input")).fill("<i>first</i>")
        clusters = page.get_by_role("group", name="cluster")
        # Other tests' clusters may be so many that the list is folded.
        for fold in clusters.locator("summary").all():
            fold.click()
        clusters.get_by_label(lab.cluster).check()
        page.get_by_label("Block size").fill("4kk")
        expect(page.locator("[data-key=bs] .field-error")).to_contain_text("4kk")
        page.get_by_label("Block size").fill("4k")
        rate = page.get_by_label("IOPS cap per job")
        rate.fill("1,500")
        expect(page.locator("[data-key=rate_iops] .field-error")).to_contain_text("write 1500")
        rate.fill("1, 500,1000")
        expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile(r"\[1, 500, 1000\]"))
        rate.fill("50")
        launch(page)
        expect(page.locator("#result")).to_be_visible()
        first = page.url.split("/")[-1]
        lab.server.result(first)
        expect(page.locator("h1")).to_contain_text("<i>first</i>")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download report").click()
        assert "&lt;i&gt;first" in download.value.path().read_text()

        lab.server.api.patch(f"campaigns/{first}", json={"tags": {"build": "7"}})
        page.goto(f"/new?from={first}")
        expect(page.get_by_label("Spec as YAML")).to_have_value(re.compile("tags: {build: 7}"))
        page.get_by_label("Duration of a step").fill("5m")
        page.get_by_label("Pattern").select_option("randwrite")
        page.get_by_label("Allow writes").check()
        launch(page)
        expect(page.locator("#confirm")).to_contain_text("vm1.dat")
        page.get_by_label("may be destroyed").check()
        page.get_by_role("button", name="Overwrite and launch").click()
        page.wait_for_url("**/campaigns/*")
        # This one lasts until it is cancelled, so a slow browser can't miss its chart.
        seen = wait_for(lambda: page.evaluate(POINTS), "the live chart")
        wait_for(lambda: page.evaluate(POINTS) > seen, "the live chart to move")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel").click()
        # The page turns into the result by itself, which would cut across any other navigation.
        expect(page.locator("#result")).to_be_visible()
        assert lab.server.result(page.url.split("/")[-1])["status"] == "cancelled"

        page.goto(f"/history?search={lab.cluster}&status=completed")
        expect(page.locator("tbody tr")).to_have_count(1)

        a_changed_plan_is_shown_first_and_launched_once(lab, visitor, first)


def a_changed_plan_is_shown_first_and_launched_once(lab, visitor, first):
    page, scratch = visitor.page, lab.directory / "vm1.dat"
    plan, changed = page.locator("#plan"), page.locator("#plan-changed")

    def campaigns():
        return len(lab.server.get(f"campaigns?cluster={lab.cluster}"))

    page.goto(f"/new?from={first}")
    expect(plan).to_contain_text("on 1 worker ")
    expect(plan).not_to_contain_text("Creates")
    scratch.unlink()
    with psycopg.connect(lab.server.database_url) as db:
        # A look that is under two seconds old is not repeated.
        db.execute("UPDATE workers SET inspected_at = inspected_at - 2")
    launch(page)
    expect(changed).to_be_visible()
    expect(plan.locator(".notice").get_by_text("vm1.dat")).to_be_visible()

    lab.agent([scratch_worker(lab.directory, "vm2", size="1MiB")], host="b")
    launch(page)
    expect(plan).to_contain_text(f"{lab.cluster}-b/vm2")
    expect(changed).to_be_visible()
    assert (campaigns(), list(lab.directory.glob("*.dat"))) == (2, [])

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/api/v1/campaigns?*", lose_the_answer, times=1)
    launch(page)
    expect(page.locator("#refusal")).to_contain_text("can't be reached")
    assert "ERR_FAILED" in visitor.problems.pop()
    # A 204 keeps this page on screen, as a slow next page does.
    page.route(re.compile(r":\d+/campaigns/\w+$"), lambda route: route.fulfill(status=204))
    with page.expect_request(re.compile(r":\d+/campaigns/")) as opened:
        launch(page)
    expect(page.get_by_role("button", name="Launched")).to_be_disabled()
    assert campaigns() == 3
    lab.server.api.post(f"campaigns/{opened.value.url.split('/')[-1]}/cancel")
