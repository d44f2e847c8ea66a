"""The picture of a fault: live, in the result, in the report and in Grafana."""

import contextlib
import re

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in, visit
from harness.grafana import Grafana
from harness.product import Server
from iofleet.cli.progress import ProgressDisplay
from iofleet.engine.live.feed import Feed, status_of
from iofleet.engine.live.progress import progress_of
from iofleet.engine.rollup import roll_up
from iofleet.engine.series import step_series
from iofleet.render.fault_bands import bands_of
from iofleet.store import campaigns, steps
from iofleet.web.report import report_of
from iofleet.web.result_view import result_view
from tests.engine.test_lifecycle import cluster  # noqa: F401
from tests.support.acting import action
from tests.support.campaign_pages import HOSTILE, drawn
from tests.support.failover import RATE, failing_over
from tests.support.faults import fault

pytestmark = pytest.mark.xdist_group("lifecycle")


def plan(more="", top=""):
    load = f"name: failover, rw: randread, iodepth: 4, rate_iops: {RATE}"
    test = f"{load}, faults: [{{at: 6s, action: stop-osd, for: 6s}}], {more}"
    return f"{{allow_faults: true, warmup: 2s, duration: 22s, {top} tests: [{{{test}}}]}}"


@pytest.fixture
def lab(cluster):  # noqa: F811
    return failing_over(cluster, [action("stop-osd"), action("drop", undo=False)], heals_in_s=14)


def finished(lab, text):
    campaign, _ = lab.finish(lab.submit(text))
    lab.db.commit()
    return campaign


def spans(bands):
    return [(band["label"], band["from_s"], band["to_s"]) for band in bands]


def words_of(html):
    body = re.sub(r"(?s)<(script|style).*?</\1>", "", html)
    return " ".join(re.sub(r"<[^>]+>", " ", body).split())


def test_bands_for_an_action_without_an_undo_and_for_healing_before_the_undo():
    assert spans(bands_of([fault(110, healed_at=130)], 100, [])) == [
        ("stop on h1", 10, 10.05),
        ("healed after 20 s", 10.05, 30),
    ]
    assert spans(bands_of([fault(110, 60, healed_at=130)], 100, []))[-1][1:] == (30, 30)


def test_a_later_faults_damage_is_no_part_of_an_earlier_ones_healing():
    bands = bands_of([fault(10, 5), fault(40, 5)], 0, [12, 20, 42, 60])
    assert [band["to_s"] for band in bands if band["kind"] == "healing"] == [20, 60]


def test_the_picture_has_the_bands_the_stall_and_the_errors_on_the_figures_axis(lab):
    lab.clients[0].failing = 4
    campaign = finished(lab, plan())
    view = result_view(lab.db, campaign)
    timeline, (impact,) = view.worst_timeline, view.worst_run.faults
    assert spans(timeline["faults"]) == [
        ("stop-osd on node2", 6, 12),
        ("undo, under 0.1 s", 12, 12),
        ("healed after 20 s", 12, 26),
    ]
    assert impact.offset_s == 6
    assert timeline["iops"][-1] == pytest.approx(2 * RATE)
    assert timeline["until"] > 26 > timeline["first"] + len(timeline["iops"])
    worst_s = max(timeline["lag_s"])
    assert worst_s == pytest.approx(3, abs=0.1)
    assert timeline["first"] + timeline["lag_s"].index(worst_s) == pytest.approx(9, abs=1.01)
    assert sum(timeline["errors"]) == pytest.approx(impact.errors, abs=0.05) == 4

    fresh = step_series(lab.db, campaign.id, "1").cluster.lag_s
    lab.db.commit()
    roll_up(lab.pool, campaign.id, view.worst_run.id)
    assert not lab.db.execute("SELECT FROM blocks").rowcount
    assert step_series(lab.db, campaign.id, "1").cluster.lag_s == pytest.approx(fresh)
    query = "SELECT max(lag_s) AS lag_s FROM reporting.series"
    assert lab.db.execute(query).fetchone()["lag_s"] == pytest.approx(worst_s)


@pytest.mark.long
def test_the_report_leads_with_the_worst_repeat_and_lists_them_all(lab):
    for client in lab.clients:
        client.stalls_s = (2, 3)
    said = words_of(report_of(lab.pool, finished(lab, plan("repeats: 2, before: [drop]")).id))
    opening = said[: said.index("Conclusion")]
    assert re.search(r"#2 failover .* the worst of 2 runs .* longest pause: 3\.0 s", opening)
    for words in ("stop-osd on node2 at 6 s, undone after 6 s", "during 6–", "undo stop-osd"):
        assert words in opening
    assert re.search(r"mean stop-osd on node2 .* 2\.5 s \(0 to 8\.\d s\) .* #1 .* #2", said)
    assert "Injected on purpose, in #1, #2: stop-osd on node2." in said.replace("–", ", #")
    assert "drop before the load" in said
    assert "Faults were injected on purpose. A host's agent" in said


def test_a_campaign_without_faults_says_nothing_of_them(cluster):  # noqa: F811
    campaign, _ = cluster.finish(cluster.submit())
    cluster.db.commit()
    assert not re.search(r"\bfault", words_of(report_of(cluster.pool, campaign.id)), re.I)


def annotations(lab, campaign_id, uid):
    lab.db.commit()
    with psycopg.connect(lab.pool.conninfo, autocommit=True) as db:
        period = lab.now_at - 900, lab.now_at
        found = Grafana(db).open(uid, period, campaign=campaign_id).annotations
    start_at = steps.steps_of(lab.db, campaign_id)[0].warmed_at
    return [
        (row["text"], *(round(row[end].timestamp() - start_at) for end in ("time", "timeend")))
        for name in ("Faults", "Undo", "Healing")
        for row in found[name]
    ]


def test_grafana_shades_it_and_sees_no_output(lab):
    campaign = finished(lab, plan("before: [drop]"))
    for uid in ("iofleet-campaign", "iofleet-live"):
        assert annotations(lab, campaign.id, uid) == [
            ("fault stop-osd on node2", 6, 12),
            ("undo of stop-osd on node2", 12, 12),
            ("healing after stop-osd on node2", 12, 26),
        ]
    rows = lab.db.execute("SELECT * FROM reporting.actions ORDER BY began_at").fetchall()
    assert [(row["role"], row["settled"]) for row in rows] == [("before", True), ("fault", True)]
    assert "do stop-osd" not in str(rows)


def test_a_fault_whose_undo_failed_has_no_end(lab):
    lab.node.errors["undo", "stop-osd"] = HOSTILE
    campaign = finished(lab, plan())
    held, undo = result_view(lab.db, campaign).worst_timeline["faults"]
    assert (held["to_s"], undo["label"]) == (None, "undo failed")
    texts = [text for text, *_ in annotations(lab, campaign.id, "iofleet-campaign")]
    assert texts == ["fault stop-osd on node2", "failed undo of stop-osd on node2"]
    html = report_of(lab.pool, campaign.id)
    assert HOSTILE not in html
    assert "not known to be put back" in html


def test_it_is_told_live_even_while_no_sample_comes(lab, capsys):
    campaign_id = lab.submit(plan())
    feed, seen = Feed(campaign_id), {}
    with ProgressDisplay() as display:
        while campaigns.get(lab.db, campaign_id).finished_at is None:
            lab.second()
            progress, fresh = progress_of(lab.db, campaign_id), feed.seconds(lab.db)
            display.update(progress.model_dump(mode="json"))
            if (shaded := feed.faults(lab.db)) and shaded["faults"]:
                last, status = shaded["faults"][-1], status_of(progress)
                state = last["kind"], last["to_s"] is None, status["in_force"], bool(fresh)
                seen[state] = status["detail"]
                assert shaded["set_rate"]
    assert ("fault", True, "stop-osd on node2", False) in seen
    assert ("healing", False, "", True) in seen
    assert seen["healing", False, "", False].startswith("waiting for the back end to heal")
    told = " ".join(capsys.readouterr().err.split())
    assert re.findall(r"UTC: fault stop-osd on node2 (began|was undone)", told) == [
        "began",
        "was undone",
    ]
    assert "measuring under stop-osd on node2" in told


@pytest.mark.long
def test_the_pages_draw_it(lab, tmp_path):
    lab.clients[0].failing = 4
    campaign_id = lab.submit(plan())
    lab.until(campaign_id, "measuring")
    # It leaves a campaign from before its start alone, so the test goes on advancing it.
    server = Server(tmp_path, f"--database-url={lab.pool.conninfo}")
    with contextlib.closing(server), logged_in(server) as opened:
        page = opened.page
        page.goto(f"/campaigns/{campaign_id}")
        while not lab.log:
            lab.second()
        lab.db.commit()
        expect(page.locator("#live-in-force")).to_have_text("fault: stop-osd on node2")
        expect(page.locator("#live-chart")).to_contain_text("stop-osd on node2")
        lab.until(campaign_id, "healing")
        lab.db.commit()
        expect(page.locator("#live-chart")).to_contain_text("not yet healed")
        expect(page.locator("#live-detail")).to_contain_text("waiting for the back end to heal")
        expect(page.locator("#live-fault-log")).to_contain_text("was undone")
        expect(page.locator("#live-errors")).to_be_visible()
        lab.until(campaign_id)
        lab.db.commit()
        expect(drawn(page, "#faults .chart")).to_contain_text("healed after 20 s")
    path = tmp_path / "report.html"
    path.write_text(report_of(lab.pool, campaign_id))
    with visit(server.url, offline=True, viewport={"width": 375, "height": 800}) as opened:
        opened.page.goto(path.as_uri())
        picture = drawn(opened.page, "#faults .chart")
        for words in ("stop-osd on node2", "undo", "behind the rate", "errors"):
            expect(picture).to_contain_text(words)
        assert opened.page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_lost_worker_is_named_and_not_said_to_be_left_out(cluster):  # noqa: F811
    lab = failing_over(cluster, [action("stop-osd", affects=["b"])])
    campaign_id = lab.submit(plan())
    while not lab.log:
        lab.second()
    lab.clients[1].heard = False
    lab.finish(campaign_id)
    lab.db.commit()
    said = words_of(report_of(lab.pool, campaign_id))
    assert "Lost with the fault: b/w1." in said[: said.index("Conclusion")]
    assert re.search(r"b/w1 lost b \d", said)
    assert "These figures are only of" not in said
