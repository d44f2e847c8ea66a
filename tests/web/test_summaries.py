"""Headlines, views and reports say what the result says."""

import csv
import io
import re
import uuid

import psycopg
import pytest
from playwright.sync_api import expect
from psycopg.rows import dict_row

from harness.browser import logged_in
from harness.grafana import Grafana
from harness.product import measured, paced
from iofleet.model import wording
from iofleet.model.figures import Figures, due_differs
from iofleet.model.result import CampaignDocument
from iofleet.render.highlights import highlights
from iofleet.render.phrases import DUE_NOTE
from tests.support.campaign_pages import drawn, submit, two_workers
from tests.support.result_files import ENDED_AT, fio_result


def imported(server, *runs, **options):
    files = [
        ("files", (f"{n}.json", fio_result(bins, ended_at=ENDED_AT + 60 * n, **options)))
        for n, bins in enumerate(runs)
    ]
    answer = server.api.post("imports", files=files, params={"name": uuid.uuid4().hex})
    return answer.raise_for_status().json()


def headline(campaign):
    found = highlights(CampaignDocument(**campaign))
    return {each.title: (each.value, *each.remarks) for each in found}


@pytest.fixture
def db(server):
    with psycopg.connect(server.database_url, autocommit=True) as connection:
        yield connection


def points_of(db, campaign):
    query = "SELECT * FROM reporting.curve_points WHERE campaign_id = %s ORDER BY x"
    return db.cursor(row_factory=dict_row).execute(query, (campaign["id"],)).fetchall()


def test_the_headline_quotes_the_point_and_not_its_luckiest_repeat(server):
    campaign = imported(server, {1350: 18_010}, {3000: 10_000}, {4000: 8_170})
    found = headline(campaign)
    assert found["IOPS"] == ("1,206", "3 repeats, 95% interval 0 to 2,506")
    assert found["p99 latency"][0] == "4.01 ms"

    campaign["curves"][0] |= {"latency_limit": {"p99": 2000}, "answer": "No load meets it."}
    assert headline(campaign) == {"IOPS within the limit": ("none",)}


@pytest.mark.parametrize(
    ("runs", "plus", "p99_us"),
    [
        (({100: 99_000, 300: 200}, {200: 500, 9000: 300}), True, 100),
        (({100: 98_999}, {200: 701, 9000: 300}), True, 200),
        (({100: 200}, {7000: 200}), True, 7000),
        (({100: 1000}, {7000: 1000}), False, None),
        (({7000: 1000},), False, 7000),
    ],
)
def test_a_point_has_one_p99(server, db, runs, plus, p99_us):
    campaign = imported(server, *runs, plus=plus)
    point = campaign["curves"][0]["points"][0] if runs[1:] else campaign["steps"][0]["total"]
    (row,) = points_of(db, campaign)
    assert row["p99_us"] == (p99_us and pytest.approx(p99_us, rel=0.008))
    for name in ("p50", "p99", "p99.9"):
        assert row[f"{name.replace('.', '_')}_us"] == pytest.approx(point["latency_us"][name])
    assert row["worst_p99_us"] == max(s["total"]["latency_us"]["p99"] for s in campaign["steps"])
    if p99_us:
        (load,) = server.get(f"trends?name={campaign['name']}")["loads"]
        assert load["points"][0]["figures"]["p99"]["pooled"] == pytest.approx(row["p99_us"])


def test_a_break_is_no_part_of_the_duration_and_those_who_ran_in_it_are_named(lab, db):
    two_workers(lab)
    spec = paced(warmup="0s", duration="1s")
    first, other = (lab.server.result(submit(lab, spec | {"repeats": n}))["id"] for n in (2, 1))

    def report():
        return lab.server.api.get(f"campaigns/{first}/report").text

    assert "no other iofleet campaign used the cluster" in report()
    # Its last step now comes an hour later, after the other campaign.
    # The one before was only closed then, as after the loss of an orchestrator.
    db.execute("UPDATE campaigns SET finished_at = finished_at + 3600 WHERE id = %s", (first,))
    db.execute(
        """
        UPDATE steps SET finished_at = finished_at + 3600,
                         started_at = started_at + 3600 * ((plan->>'repeat')::int - 1)
        WHERE campaign_id = %s AND plan->>'kind' = 'measure'
        """,
        (first,),
    )
    db.execute(
        """
        UPDATE assignments SET last_at = last_at + 3600 WHERE step_id =
            (SELECT id FROM steps WHERE campaign_id = %s AND plan->>'repeat' = '2')
        """,
        (first,),
    )
    resumed = report()
    assert "no other iofleet campaign" not in resumed
    assert f"1 other campaign used the cluster: {other}" in resumed
    assert re.search(r"took \d[^h,]*, and was interrupted for (59 min|1 h 00 min)", resumed)


@pytest.mark.long
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_missed_rate_and_its_due_latency_are_shown_everywhere(lab, db, repeats):
    two_workers(lab)
    # No machine comes near this rate, so the load falls further behind all the time.
    load = {"rw": "randread", "total_iops": 50_000_000}
    tests = [{"name": "one", **load, "expect": {"mean": "<= 100ms"}}]
    tests.append({"name": "curve", **load, "iodepth": [1, 2], "repeats": repeats})
    campaign = lab.server.result(submit(lab, {"warmup": "0s", "duration": "1s", "tests": tests}))
    step, path = measured(campaign)[0], f"campaigns/{campaign['id']}"
    due = wording.latency(step["total"]["due_latency_us"]["p99"])
    missed = f"asked 50,000,000, got {wording.iops(step['total']['iops'])}"
    assert due != wording.latency(step["total"]["latency_us"]["p99"])

    shown = [lab.iofleet("show", campaign["id"], *f) for f in ([], [f"--step={step['number']}"])]
    for text in (*(each.stdout for each in shown), lab.server.api.get(f"{path}/summary.md").text):
        assert all(words in text for words in (due, missed, DUE_NOTE)), text
    row = next(csv.DictReader(io.StringIO(lab.server.api.get(f"{path}/steps.csv").text)))
    assert float(row["due_p99_us"]) == step["total"]["due_latency_us"]["p99"]
    assert float(row["asked_iops"]) == 50_000_000

    panels = Grafana(db).open("iofleet-envelope", campaign=campaign["id"]).panels
    results = [step["total"], *campaign["curves"][0]["points"]]
    assert panels["Tests"][0]["missed rate"] == missed
    for name in ("mean", "p99"):
        assert [row[f"{name} from when due"] for row in panels["Tests"]] == pytest.approx(
            [each["due_latency_us"][name] for each in results]
        )
    assert sum("from·when·due" in r["curve"] for r in panels["Latency against IOPS: p99"]) == 3

    with logged_in(lab.server) as visit:
        page = visit.page
        page.goto(f"/{path}")
        for words in (f"{due} from when due", missed, DUE_NOTE):
            expect(page.locator("#envelope")).to_contain_text(words)
        expect(page.locator(".stats")).to_contain_text("from when due; fio's own is")
        expect(page.locator("#expectations")).to_contain_text("from when due")
        expect(drawn(page, "[data-chart=latencyCurve]")).to_contain_text("p99 from when due")
        expect(drawn(page, ".single [data-chart=distribution]")).to_contain_text("from when due")
        page.goto(f"/compare?campaign={campaign['id']}")
        expect(page.locator("table")).to_contain_text(f"{due} from when due")
        chart = drawn(page, "[data-chart=overlaidLatency]")
        assert chart.evaluate("node => node.data[1].y") == [
            point["due_latency_us"]["p99"] for point in results[1:]
        ]


@pytest.mark.parametrize(("due_us", "differs"), [(None, False), (109, False), (111, True)])
def test_the_due_latency_is_shown_only_where_it_differs(due_us, differs):
    figures = Figures(1, 1, 1, {"p99": 100}, due_latency_us=due_us and {"p99": due_us})
    assert due_differs(figures) is differs


@pytest.mark.parametrize(("pause_s", "said"), [(None, "–"), (0.0, "none seen"), (0.8, "0.8 s")])
def test_a_pause_is_never_given_as_zero(pause_s, said):
    assert wording.metric("longest_pause", pause_s) == said
