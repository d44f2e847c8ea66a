"""The report: one file that stands alone."""

import pytest
from playwright.sync_api import expect

from harness.browser import visit
from iofleet.model import wording
from tests.support.campaign_pages import HOSTILE, drawn, finished_campaign

pytestmark = pytest.mark.xdist_group("finished_campaign")


@pytest.fixture(scope="module")
def campaign(server):
    return finished_campaign(server)


def test_it_needs_a_token(server, campaign):
    with server.client(None) as anonymous:
        assert anonymous.get(f"campaigns/{campaign['id']}/report").status_code == 401


def test_an_unknown_campaign_leaves_no_file(lab):
    finished = lab.iofleet("report", "nothing", "-o", "report.html")
    assert finished.code == 2
    assert 'there is no campaign "nothing"' in finished.stderr
    assert not (lab.directory / "report.html").exists()


def test_it_opens_from_a_file_without_any_request_and_prints(lab, campaign):
    path = lab.directory / "report.html"
    assert lab.iofleet("report", campaign["id"], "-o", path).code == 0
    with visit(lab.server.url, color_scheme="dark", offline=True) as opened:
        page, requests = opened.page, []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        expect(page.locator("h1")).to_have_text(HOSTILE)
        iops = wording.iops(campaign["steps"][1]["total"]["iops"])
        expect(page.locator("#envelope")).to_contain_text(iops)
        for section, words in {
            "#overview .lede": " delivered up to",
            "#overview": "It failed its gate: 0 of 1 expectation held.",
            "#overview .halves": "2, loading 2 targets of 2 MiB in all",
            "#method": "never averaged",
            "#checks": "littles_law",
            "#environment": campaign["environment"]["hosts"][0]["facts"]["kernel"],
            "#spec": "replicas",
            "#step-4": "time_based=1",
        }.items():
            expect(page.locator(section)).to_contain_text(words)
        distribution = drawn(page, ".single [data-chart=distribution]")
        expect(distribution.locator(".legendtext").first).to_have_text(f"#2 {HOSTILE}")
        assert distribution.locator(".modebar-btn").count() == 2
        assert page.locator("main :is(b, img)").count() == 0

        assert page.pdf(format="A4").startswith(b"%PDF")
        undrawn = ".step[open] .chart:not(:has(.main-svg))"
        assert page.locator(undrawn).count() == 0
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
