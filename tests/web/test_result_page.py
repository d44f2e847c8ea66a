"""The page of a campaign that has ended."""

import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from iofleet.engine.results import step_document
from iofleet.model import wording
from iofleet.model.figures import Figures, Measurement
from iofleet.model.plan import Shape, StepPlan
from iofleet.model.step import Step
from iofleet.model.summary import Attendance, Summary
from iofleet.render import scopes
from iofleet.web.rendering import templates
from iofleet.web.result_view import StepView, job_files
from iofleet_agent.contract.messages import Outcome
from tests.support.campaign_pages import HOSTILE, drawn, finished_campaign

pytestmark = pytest.mark.xdist_group("finished_campaign")


@pytest.fixture(scope="module")
def campaign(server):
    return finished_campaign(server)


@pytest.mark.parametrize("rest", ["", "/steps", "/steps/2"])
def test_nothing_is_shown_without_a_token(server, campaign, rest):
    with server.client(None) as anonymous:
        response = anonymous.get(f"{server.url}/campaigns/{campaign['id']}{rest}")
    assert response.status_code in (303, 401)


def test_an_unknown_campaign_or_step_is_not_found(server, campaign):
    for path in ("nothing", f"{campaign['id']}/steps/99"):
        assert server.api.get(f"{server.url}/campaigns/{path}").status_code == 404


def test_only_an_operator_is_offered_to_run_it_again(server, campaign):
    path, link = f"{server.url}/campaigns/{campaign['id']}", f"/new?from={campaign['id']}"
    assert link in server.api.get(path).text
    with server.client(server.token("viewer")) as viewer:
        assert link not in viewer.get(path).raise_for_status().text


def test_the_page_shows_the_result_and_keeps_names_as_text(server, campaign):
    single = campaign["steps"][1]
    with logged_in(server) as visit:
        page = visit.page
        page.goto(f"/campaigns/{campaign['id']}")
        expect(page.locator("h1")).to_have_text(HOSTILE)
        row = page.locator("#envelope tbody tr").first
        skipped = sum(check["outcome"] == "skipped" for check in single["checks"])
        remark = scopes.mark(single["verdict"], single["scope"]) or f"{skipped} skip"
        for words in (wording.iops(single["total"]["iops"]), single["verdict"], remark):
            expect(row).to_contain_text(words)
        expect(page.locator("#expectations")).to_contain_text("0 of 1 held")
        expect(page.locator("#checks")).to_contain_text(f"Waived: {HOSTILE}")
        expect(drawn(page, "[data-chart=latencyCurve]")).to_contain_text("peak")
        expect(drawn(page, "[data-chart=scaling]")).to_contain_text("linear")
        distribution = drawn(page, ".single [data-chart=distribution]")
        expect(distribution.locator(".legendtext").first).to_have_text(f"#2 {HOSTILE}")
        expect(distribution).to_contain_text("p99.99")
        assert distribution.locator(".modebar-btn").count() == 2
        assert page.locator("#result :is(b, img)").count() == 0

        expect(page.locator("#step-4 .step-body")).to_be_empty()
        page.locator(".curve").get_by_role("link", name="#4").press("Enter")
        expect(page.locator("#step-4")).to_contain_text("rate_iops=100")
        expect(page.locator("#step-4")).to_contain_text("time_based=1")

        paper = "node => node.layout.paper_bgcolor"
        light = distribution.evaluate(paper)
        page.locator("#theme-toggle").click()
        assert distribution.evaluate(paper) != light
        page.set_viewport_size({"width": 390, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 390")


def test_a_step_with_nothing_but_a_rate_shows_dashes_and_leaves_the_rest_out():
    summary = Summary(Attendance(1, 1, []), Measurement(Figures(10, 1234.0, 5e6, {})))
    plan = StepPlan("key", "measure", "bare", 1, {})
    step = Step("c-1", 1, 1, plan, "completed", None, 0.0, Shape(0, 0, 0, 0, None), summary=summary)
    detail = StepView(step_document(None, step), None, [], [], {})
    html = templates.get_template("result/step.html").render(detail=detail)
    assert "1,234" in html
    assert html.count(f">{wording.NOTHING}<") == 6
    assert not any(word in html for word in ("chart", "worker", "check", "Job files"))


def test_job_files_are_shown_once_unless_more_than_their_file_names_differ():
    texts = {"a": "filename=/a\nbs=1", "b": "filename=/b\nbs=1", "c": "filename=/c\nbs=2", "d": ""}
    texts = {name: text and f"filename=/dev/zero\n{text}" for name, text in texts.items()}
    found = job_files((name, Outcome(1, "stopped", job_file=text)) for name, text in texts.items())
    assert {file.worker: file.others for file in found} == {"a": {"b": ["filename=/b"]}, "c": {}}
