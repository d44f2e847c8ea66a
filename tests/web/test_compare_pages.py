import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.product import paced
from tests.support.lab import scratch_worker


@pytest.mark.long
def test_three_campaigns_are_overlaid_and_followed_over_a_tag(lab):
    lab.agent([scratch_worker(lab.directory, "w")])
    name = f"<b>{lab.cluster}</b>"
    spec = paced([100, 200], warmup="0s", duration="1s") | {"name": name}
    spec["workers"] = {"cluster": lab.cluster}
    ids = [
        lab.server.api.post(f"campaigns?tag=stack={stack}", json=spec).json()["id"]
        for stack in ("raw", "md", "xfs")
    ]
    curves = [lab.server.result(each)["curves"][0] for each in ids]
    rates = [[point["iops"] for point in curve["points"]] for curve in curves]

    def drawn(page, kind):
        chart = page.locator(f'[data-chart="{kind}"]').first
        expect(chart.locator(".point").first).to_be_attached()
        return chart.evaluate("(node) => node.data.map(({ y }) => y.filter(Boolean))")

    with logged_in(lab.server) as visit:
        page = visit.page
        page.goto("/compare")
        for slot, campaign_id in enumerate(ids):
            page.select_option(f"#campaign-{slot}", campaign_id)
        page.get_by_role("button", name="Compare").click()
        assert drawn(page, "overlaidRates") == rates
        expect(page.locator(".curve .key a").first).to_have_text(f"{name} · stack=raw")
        expect(page.locator(".comparison")).to_have_count(2)

        page.goto("/trend")
        with page.expect_navigation():
            page.select_option("#name", name)
        expect(page.locator("#tag")).to_have_value("stack")
        expect(page.locator(".xtick").first).to_have_text("raw")
        assert drawn(page, "trendRates") == [pytest.approx([own[0] for own in rates])]
