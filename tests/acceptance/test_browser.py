"""From the login page to a report, in real Chromium."""

import json

from playwright.sync_api import expect

from tests.support.browser import visit
from tests.support.product import paced, scratch_worker, wait_for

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
        page.get_by_label("Spec as YAML").fill(json.dumps(paced(50)))
        expect(page.get_by_label("Test name").first).to_have_value("paced")
        page.get_by_label("Name", exact=True).and_(page.locator("input")).fill("<i>first</i>")
        page.get_by_role("group", name="cluster").get_by_label(lab.cluster).check()
        page.get_by_label("Block size").fill("4kk")
        expect(page.locator("[data-key=bs] .field-error")).to_contain_text("4kk")
        page.get_by_label("Block size").fill("4k")
        launch(page)
        expect(page.locator("#result")).to_be_visible()
        first = page.url.split("/")[-1]
        lab.server.result(first)
        expect(page.locator("h1")).to_contain_text("<i>first</i>")
        with page.expect_download() as download:
            page.get_by_role("link", name="Download report").click()
        assert "&lt;i&gt;first" in download.value.path().read_text()

        page.goto(f"/new?from={first}")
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
        page.get_by_role("button", name="Cancel").click()
        # The page turns into the result by itself, which would cut across any other navigation.
        expect(page.locator("#result")).to_be_visible()
        assert lab.server.result(page.url.split("/")[-1])["status"] == "cancelled"

        page.goto(f"/history?search={lab.cluster}&status=completed")
        expect(page.locator("tbody tr")).to_have_count(1)
