"""History, Schedules, Result, Compare and Trend, on stored campaigns in one browser."""

import contextlib
import re

import pytest
from playwright.sync_api import expect

from harness.browser import chromium, logged_in
from harness.product import Command
from iofleet.model import wording
from iofleet.store import campaigns
from iofleet.store.database.pool import column, update
from iofleet.web.rendering import templates
from tests.support.campaign_pages import drawn
from tests.support.stored_campaigns import shelf_of
from tests.support.weeks_of_work import ADVICE, EVENT, LONG, READ, store_all

pytestmark = pytest.mark.xdist_group("views")

WIDE, NARROW = {"width": 1280, "height": 900}, {"width": 375, "height": 800}
# The words of each label of a chart that reaches beyond it.
CLIPPED = """(node) => {
  const box = node.getBoundingClientRect();
  return [...node.querySelectorAll("text")].filter((text) => {
    const own = text.getBoundingClientRect();
    return own.width && (own.left < box.left - 1 || own.right > box.right + 1 || own.bottom > box.bottom + 1);
  }).map((text) => text.textContent);
}"""  # noqa: E501


@pytest.fixture(scope="module")
def server(template, tmp_path_factory):
    """Its own, since these tests count on all that it holds."""
    with contextlib.closing(template.serve(tmp_path_factory.mktemp("views"))) as running:
        yield running
    assert not re.search("Traceback|summed up", running.command.stderr), running.command.stderr


@pytest.fixture(scope="module")
def ids(server):
    return store_all(server)


@pytest.fixture(scope="module")
def visit(server, ids):
    with chromium() as browser, logged_in(server, browser=browser) as opened:
        yield opened


@pytest.fixture
def page(visit):
    visit.page.set_viewport_size(WIDE)
    yield visit.page
    problems, visit.problems[:] = list(visit.problems), []
    assert not problems


def compare(*chosen):
    return "/compare?" + "&".join(f"campaign={each}" for each in chosen)


def fits(page):
    return page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def within_window(locator):
    box = locator.bounding_box()
    return box and box["x"] >= 0 and box["x"] + box["width"] <= NARROW["width"]


def test_a_trend_gives_each_change_with_its_size_and_what_differs(server, ids):
    (load,) = server.get("trends?name=nightly")["loads"]
    (change,) = load["changes"]
    # The invalid night between the two is passed over.
    assert (change["previous_id"], change["campaign_id"]) == (ids.nightly[6], ids.nightly[8])
    sizes = {name: level["change_pct"] for name, level in change["figures"].items()}
    assert sizes == pytest.approx({"iops": -20, "mean": 25, "p99": 25}, abs=2)
    assert {each["what"]: each["new"] for each in change["differences"]} == {
        "tag release": "release-2026.10.8",
        "host kernel": "6.8",
        "drive firmware": "B2",
        "fio version": "fio-3.39 (×2)",
    }
    assert server.get(f"campaigns/{ids.nightly[8]}")["exit_code"] == 0


def test_invalid_runs_and_another_fleet_make_no_change_point(server, ids):
    (load,) = server.get("trends?name=steady")["loads"]
    assert {point["figures"]["iops"]["middle"] for point in load["points"]} == {5e3, 1e4, 2e4}
    assert load["changes"] == []


@pytest.mark.long
def test_the_trend_page_marks_a_change_and_long_tags_can_be_read(page, ids):
    page.goto("/trend?name=nightly")
    chart = drawn(page, "[data-chart=trendRates]")
    expect(chart.locator(".annotation-text")).to_have_text("−20%")
    expect(chart.locator(".xtick")).to_have_text([f"release-2026.10.{n}" for n in range(14)])
    assert chart.evaluate("(node) => node.layout.shapes.map(({ x0 }) => x0)") == [7.5]
    expect(page.locator(".change")).to_contain_text(re.compile(r"IOPS -(19|20)\.\d%"))
    expect(page.locator(".change tr", has_text="kernel")).to_have_text(re.compile("6.1.*6.8"))
    link = page.get_by_role("link", name="Compare the two")
    expect(link).to_have_attribute("href", compare(ids.nightly[6], ids.nightly[8]))
    page.set_viewport_size(NARROW)
    page.wait_for_function("() => document.querySelector('.chart').layout.width < 375")
    assert chart.evaluate(CLIPPED) == []


def test_a_charts_points_are_read_and_opened_by_keyboard(page, ids):
    page.goto("/trend?name=nightly")
    chart = drawn(page, "[data-chart=trendRates]")
    page.get_by_role("button", name="Show").focus()
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(chart.locator(".hovertext")).to_contain_text("baseline golden")
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.get_by_role("status").first).to_contain_text("release-2026.10.12, ")
    page.keyboard.press("Enter")
    page.wait_for_url(f"/campaigns/{ids.nightly[12]}")


@pytest.mark.long
def test_after_back_a_picker_names_what_is_shown(page, ids):
    page.goto("/trend?name=nightly")
    with page.expect_navigation():
        page.select_option("#name", "steady")
    page.go_back()
    expect(page.locator(".change")).to_have_count(1)
    expect(page.locator("#name")).to_have_value("nightly")

    page.goto(compare(ids.base, ids.uneven))
    page.select_option("#campaign-1", ids.resumed)
    with page.expect_navigation():
        page.get_by_role("button", name="Compare").click()
    page.go_back()
    expect(page.locator(".chosen")).to_contain_text("rack=alphabet")
    expect(page.locator("#campaign-1")).to_have_value(ids.uneven)


def test_history_shows_gates_figures_tags_and_baselines_and_finds_a_tag(page, ids):
    page.goto("/history?search=gated")
    rows = page.locator(".history tbody tr")
    expect(rows).to_have_count(2)
    for words in ("gate: fail", "7,667", "track=alpha"):
        expect(rows.filter(has_text=ids.uneven)).to_contain_text(words)
    page.get_by_role("searchbox").fill("rack=alpha")
    expect(rows).to_have_count(1)
    for words in (ids.base, "gate: pass", "10,002", "baseline main"):
        expect(rows).to_contain_text(words)
    page.set_viewport_size(NARROW)
    assert all(within_window(rows.get_by_text(words)) for words in ("gate: pass", "10,002"))


@pytest.mark.parametrize(
    ("search", "count"),
    [("RACK=Alpha", 1), ("rack=", 2), ("alpha", 2), ("rack=alp", 0), ("golden", 1), ("%", 0)],
)
def test_a_tag_is_found_whole(server, ids, search, count):
    assert len(server.api.get("campaigns", params={"search": search}).json()) == count


def test_a_list_works_a_result_out_once_for_each_ending(server, ids):
    def listed():
        (found,) = server.get("campaigns?name=once")
        return found["status"], found["headline"] and found["headline"]["value"]

    with shelf_of(server) as shelf:
        made = shelf.add(READ, name="once", days_ago=90)
    assert listed() == ("completed", "10,000")
    with shelf_of(server) as shelf:
        shelf.db.execute("DELETE FROM steps WHERE campaign_id = %s", (made,))
    assert listed() == ("completed", "10,000")
    with shelf_of(server) as shelf:
        campaigns.finish(shelf.db, made, "failed", None, refused=False)
    assert listed() == ("failed", None)


def test_a_missed_run_is_told_from_a_refused_one(page):
    page.goto("/schedules")
    expect(page.locator(".runs .badge")).to_have_text(["refused", "missed"])
    expect(page.locator(".runs .reason code").first).to_have_text("iofleet agent --workers FILE")
    page.locator(".runs tr", has_text="missed").get_by_role("link").click()
    expect(page.locator(".campaign-head .badge")).to_have_text(["missed"])
    expect(page.locator("#outcome")).to_contain_text(re.compile(r"Missed\..*no orchestrator", re.S))


@pytest.mark.long
def test_a_baseline_is_marked_and_stays_in_the_picker(server, page, ids):
    with shelf_of(server) as shelf:
        copies = """
            INSERT INTO campaigns
                (id, name, version, source, spec, members, clusters, notes, status)
            SELECT 'copy' || n, 'copy', version, source, spec, members, clusters, notes, status
            FROM campaigns, generate_series(1, 200) n WHERE id = %s RETURNING id"""
        made = column(shelf.db, copies, ids.base)
    try:
        page.goto(compare(ids.base))
    finally:
        with shelf_of(server) as shelf:
            for each in made:
                update(shelf.db, "campaigns", each, created_at=0)
    offered = page.locator("#campaign-1")
    expect(offered.locator(f"[value='{ids.nightly[1]}']")).to_have_count(0)
    expect(offered.locator(f"[value='{ids.nightly[0]}']")).to_contain_text("baseline golden")
    expect(page.locator(".chosen .baseline")).to_contain_text("baseline main")
    for campaign_id, where in ((ids.base, "#controls"), (ids.uneven, ".comparison")):
        page.goto(f"/campaigns/{campaign_id}")
        expect(page.locator(where)).to_contain_text("baseline main")


@pytest.mark.long
def test_the_command_lists_gates_figures_and_baselines(server, ids, tmp_path):
    env = {"IOFLEET_URL": server.url, "IOFLEET_TOKEN": server.admin_token}
    shown = Command(tmp_path, ["list", "--tag=rack=alpha"], env).finish().stdout
    assert all(words in shown for words in (ids.base, "baseline main", "pass", "10,002"))


def test_a_resumed_step_replaces_its_stopped_attempt(page, ids):
    page.goto(f"/campaigns/{ids.resumed}")
    expect(page.locator(".campaign-head .badge")).to_have_text(["completed", "3 suspect"])
    expect(page.locator("#step-1")).to_contain_text("was cancelled, and #2 replaces it")
    expect(page.locator("#result")).not_to_contain_text(re.compile("invalid|run it again"))


def assert_findings_and_events(page):
    cases = page.locator("#checks .case")
    expect(cases).to_have_text(
        [
            f"#2, 4, as in #2 Uneven: vm01 did 2,000 IOPS, 32% of its peers'. {ADVICE}".replace(
                "`", ""
            ),
            "#3 Uneven: vm07 did 3,000 IOPS, 33% of its peers'. Also at fault: vm08, vm0.",
        ]
    )
    first, second = page.locator("#events p").all()
    expect(first).to_contain_text(f"{EVENT} in step #3: IOPS dipped by 60%, from 10,000 to 4,000")
    expect(first.get_by_role("link")).to_have_attribute("href", "#step-3")
    expect(second).to_contain_text("coffee: no step was running")
    for each in (cases.last, first):
        expect(each).to_be_visible()


def test_findings_name_all_at_fault_and_an_event_has_its_step_and_effect(page, ids):
    page.goto(f"/campaigns/{ids.resumed}")
    assert_findings_and_events(page)
    page.locator("#events a").click()
    expect(page.locator("#step-3")).to_contain_text("recovered after 7 s")


@pytest.mark.long
def test_so_does_the_report_on_paper(server, visit, ids, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(server.api.get(f"campaigns/{ids.resumed}/report").text)
    with visit.page.context.new_page() as page:
        page.goto(path.as_uri())
        page.emulate_media(media="print")
        assert_findings_and_events(page)
        expect(page.locator("#overview")).to_contain_text(re.compile("vm01.*vm07.*vm08", re.S))
        expect(page.locator("#overview")).not_to_contain_text("`drives`")
        assert b"/Dest /step-3" in page.pdf(format="A4")
    assert not visit.problems


@pytest.mark.long
def test_probes_full_runs_and_a_search_without_an_answer_look_different(page, ids):
    page.goto(f"/campaigns/{ids.answered}")
    curve = page.locator(".curve")
    expect(curve.locator("tr:has(.mark:text-is('answer'))")).to_contain_text("full run")
    expect(curve.locator("tbody tr").first.locator(".probe")).to_be_visible()
    expect(curve).not_to_contain_text("answer yet")
    marks = "(node) => node.data.flatMap(({ marker }) => marker.opacity)"
    assert set(drawn(page, "[data-chart=latencyCurve]").evaluate(marks)) == {0.5, 1}
    page.goto(f"/campaigns/{ids.unanswered}")
    expect(curve.locator(".notice")).to_contain_text(re.compile("No answer yet.*3 probes and 0"))


@pytest.mark.long
def test_each_compared_line_has_its_whole_name_its_own_colour_and_a_link(page, ids):
    page.goto(compare(*ids.drives))
    links = page.locator(".curve .key a")
    names = [f"{LONG} · firmware={each} · nvme{n}" for each in ("A1", "B2") for n in range(3)]
    expect(links).to_have_text(names)
    expect(links.last).to_have_attribute("href", f"/campaigns/{ids.drives[1]}#step-5")
    lines = drawn(page, "[data-chart=overlaidRates]").locator(".js-line")
    colours = lines.evaluate_all("(all) => all.map((each) => getComputedStyle(each).stroke)")
    keys = "(all) => all.map((each) => getComputedStyle(each).color)"
    assert page.locator(".curve .swatch").evaluate_all(keys) == colours
    assert len(set(colours)) == 6


def test_two_p99s_of_one_campaign_are_explained(server, page, ids):
    (point,) = server.get(f"campaigns/{ids.uneven}")["curves"][0]["points"]
    pooled = f"{wording.latency(point['latency_us']['p99'])} pooled"
    page.goto(compare(ids.base, ids.uneven))
    expect(page.locator(".beside").last).to_contain_text(pooled)
    row = page.locator(".comparison tr", has_text=re.compile(r"^\s*p99[^.]"))
    expect(row.locator("td.num").nth(1)).to_have_text(re.compile(rf"^\d+ µs {pooled}$"))
    expect(page.locator(".comparison")).to_contain_text("geometric means of the repeats")


@pytest.mark.long
def test_a_narrow_window_keeps_intervals_and_the_limits_own_figure(page, ids):
    page.set_viewport_size(NARROW)
    page.goto(f"/campaigns/{ids.answered}")
    heads = page.locator(".curve thead th.num:visible")
    expect(heads).to_have_text(["IOPS", "p95"])
    assert within_window(page.locator(".curve th.verdict"))
    page.goto(f"/campaigns/{ids.uneven}")
    assert within_window(page.locator(".curve .under", has_text="±"))
    assert within_window(page.locator(".comparison .under:visible", has_text="% to ").first)
    assert within_window(page.locator(".comparison .tall .badge").first)
    assert fits(page)


def test_messages_show_commands_as_code_and_users_words_as_they_are(page, ids):
    page.goto(f"/campaigns/{ids.resumed}")
    notice = page.locator(".notice", has_text="ignores")
    expect(notice).to_have_text('The test "a `b`" <i>ignores</i> ramp_time.')
    expect(notice.locator("*")).to_have_text(["ramp_time"])
    by_script = """async (message) => {
      const node = document.createElement("p");
      (await import("/static/dom.js")).showMessage(node, message);
      return node.innerHTML;
    }"""
    for message, html in {
        "see `a <b>`, then `c`": "see <code>a &lt;b&gt;</code>, then <code>c</code>",
        "a`b and c`d, or one ` alone": "a`b and c`d, or one ` alone",
        "“a `b`” `c`": "“a `b`” <code>c</code>",
    }.items():
        assert templates.filters["prose"](message) == page.evaluate(by_script, message) == html
