"""A back end that recovers during a step, in the API, the pages, the views and an archive."""

import contextlib
from dataclasses import replace

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.grafana import Grafana
from harness.product import Server, measured
from harness.replay import replayed
from harness.simulated_fleet import simulated_fleet
from iofleet.compare.differences import differences
from iofleet.engine.results import campaign_document
from iofleet.store import campaigns
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool
from tests.support.campaign_pages import HOSTILE, drawn

pytestmark = pytest.mark.xdist_group("back_end_charts")
SECONDS = 150
CEPH = BackEndFacts("ceph", "fsid", "19.2.3", [Pool("rbd", 3)], {"osd_op_queue": HOSTILE})


def reading_of(sample):
    """Degraded from its 30th second to its 80th, and without an answer from 110 to 120."""
    second = sample.sequence
    if second % 2:
        return None
    if 110 <= second < 120:
        return BackEndState(sample.end_at, problem="no answer")
    conditions = {}
    figures = {"read_iops": 1000, "write_iops": 990, "scrubbing_parts": 0, "degraded_objects": 0}
    figures["recovery_bytes_per_s"] = 0
    if 30 <= second < 80:
        conditions["degraded"] = f"{HOSTILE}\0"
        figures["degraded_objects"] = min(600, 20 * (80 - second))
    if 50 <= second < 80:
        conditions["recovering"] = "40 MB/s"
        figures["recovery_bytes_per_s"] = 40e6
    if 90 <= second < 100:
        conditions["scrubbing"] = "2 placement groups"
        figures["scrubbing_parts"] = 2
    return BackEndState(sample.end_at, conditions, figures)


@pytest.fixture(scope="module")
def finished(template, tmp_path_factory):
    test = {"name": "mix", "rw": "randrw", "rate_iops": 500}
    spec = {"warmup": "5s", "duration": f"{SECONDS}s", "tests": [test], "allow_writes": True}
    with contextlib.closing(template.serve(tmp_path_factory.mktemp("back-end"))) as server:
        token = server.token("agent")
        with simulated_fleet(server.url, token, "lab", hosts=2, workers=2, drives=3) as fleet:
            for host in fleet:
                host.back_end, host.reading_of = CEPH, reading_of
            with replayed(server, fleet, spec, SECONDS) as campaign_id:
                pass
            campaign = server.result(campaign_id)
        yield server, campaign


def series_of(server, campaign):
    (step,) = measured(campaign)
    return server.get(f"campaigns/{campaign['id']}/steps/{step['id']}/series")


def test_the_series_count_the_system_once_and_add_up_the_drives(finished):
    series = series_of(*finished)
    (ceph,) = series["back_ends"]
    assert (ceph["id"], ceph["hosts"]) == ("fsid", ["lab-01", "lab-02"])
    assert set(ceph["read_iops"]) == {1000, None}
    assert set(ceph["misplaced_objects"]) == {None}
    assert max(filter(None, ceph["degraded_objects"])) == 600
    lengths = {span["condition"]: span["to_s"] - span["from_s"] for span in ceph["conditions"]}
    assert lengths == pytest.approx({"degraded": 50, "recovering": 30, "scrubbing": 10}, abs=4)
    # A simulated host spreads its last report's I/O over the time after the load too.
    for way in ("read_iops", "write_iops"):
        assert series["drives"][way][5:105] == pytest.approx([1000] * 100, rel=0.06)


def test_a_nul_in_what_the_back_end_said_does_not_stop_the_list(finished):
    server, campaign = finished
    (step,) = measured(campaign)
    assert any("\0" in check["detail"] for check in step["checks"])
    assert [each["verdict"] for each in server.get("campaigns")] == [step["verdict"]]


def test_the_page_charts_it_and_describes_it_once(finished):
    server, campaign = finished
    number = measured(campaign)[0]["number"]
    with logged_in(server) as visit:
        page = visit.page
        page.goto(f"/campaigns/{campaign['id']}#step-{number}")
        for chart, words in {
            "iops": "recovering",
            "behind": "drives",
            "objects": "degraded objects",
            "recovery": "MB/s",
            "scrubbing": "window",
        }.items():
            expect(drawn(page, f"[data-chart={chart}]")).to_contain_text(words)
        expect(page.locator(f"#step-{number}")).to_contain_text(f" s: {HOSTILE}")
        expect(page.locator(f"#step-{number}")).to_contain_text("state is unknown for")
        for words in ("19.2.3", "rbd, 3 copies", HOSTILE):
            expect(page.locator("#environment").get_by_text(words)).to_have_count(1)
        assert page.locator("#result :is(b, img)").count() == 0


def test_grafana_charts_it_once(finished):
    server, campaign = finished
    with psycopg.connect(server.database_url, autocommit=True) as db:
        page = Grafana(db).open("iofleet-campaign", campaign=campaign["id"])

    def highest(title):
        return max(row["value"] or 0 for row in page.panels[title])

    titles = ("Back end's IOPS", "Recovery", "Degraded and misplaced objects", "Scrubbing")
    assert [highest(title) for title in titles] == [1000, 40e6, 600, 2]
    assert None in [row["value"] for row in page.panels["Recovery"]]
    assert {row["metric"] for row in page.panels["Drive IOPS"]} == {"lab-01", "lab-02"}
    spans = page.annotations["Back end not clean"]
    lengths = [(row["tags"], (row["timeend"] - row["time"]).total_seconds()) for row in spans]
    expected = {"degraded": 48, "recovering": 28, "scrubbing": 8}
    assert lengths == [(name, pytest.approx(s, abs=4)) for name, s in expected.items()]


@pytest.mark.long
def test_an_archive_carries_it(finished, tmp_path):
    server, campaign = finished
    archive = server.api.get(f"campaigns/{campaign['id']}/export").raise_for_status().content

    def readings(of):
        with psycopg.connect(of.database_url) as db:
            return db.execute("TABLE reporting.back_end_readings ORDER BY time, host").fetchall()

    with contextlib.closing(Server(tmp_path)) as other:
        answer = other.api.post("imports", files={"files": ("a.zip", archive)})
        assert answer.is_success, answer.text
        there, here = series_of(other, campaign), series_of(server, campaign)
        assert there["back_ends"] == here["back_ends"]
        assert there["drives"] == here["drives"]
        assert readings(other) == readings(server)


def test_a_comparison_names_what_differs_once(finished):
    server, campaign = finished
    with psycopg.connect(server.database_url, row_factory=psycopg.rows.dict_row) as db:
        stored = campaigns.get(db, campaign["id"])
        before = campaign_document(db, campaign["id"]).environment
    after = before.model_copy(deep=True)
    newer = replace(CEPH, version="20.1", pools=[Pool("rbd", None, [4, 2])], settings={})
    for host in after.hosts:
        drives = [replace(drive, volatile_cache=True) for drive in host.facts.drives]
        host.facts = replace(host.facts, back_end=newer, drives=drives)
    assert {d.what: (d.base, d.new) for d in differences((stored, before), (stored, after))} == {
        "back end version": ("19.2.3", "20.1"),
        "back end redundancy": ("3 copies", "erasure coding 4+2"),
        "back end setting osd_op_queue": (HOSTILE, None),
        "drive volatile cache": (None, "True (×6)"),
    }
