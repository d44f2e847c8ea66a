"""Every query of every dashboard, on real campaigns, PostgreSQL and Prometheus."""

import contextlib
import json
import re
import time
from dataclasses import dataclass
from datetime import datetime
from html import unescape

import psycopg
import pytest
from psycopg.rows import dict_row

from harness.grafana import BOARDS, Grafana, clone_campaign, legend
from harness.product import Server, measured, wait_for
from iofleet.model.summary import CHECK_NAMES
from iofleet.store.database import readers
from iofleet.store.database.embedded import embedded_postgres
from tests.support.fio import require
from tests.support.lab import Lab, scratch_worker
from tests.support.prometheus import node_exporter, prometheus

pytestmark = pytest.mark.xdist_group("dashboards")

GRAFANA_URL = "http://grafana.example"
# These hosts name none. test_back_end_charts.py has some that do.
OF_BACK_END = ("Back end's IOPS", "Recovery", "Degraded and misplaced objects", "Scrubbing")
STORED = sorted(set(BOARDS) - {"iofleet-live"})
LOAD = {"rw": "randrw", "rwmixread": 70, "bs": "4k", "total_iops": 200}
# So that a busy machine can't make a step invalid.
WAIVED = {"waive_failures": dict.fromkeys(set(CHECK_NAMES) - {"complete"}, "not the subject")}


@dataclass
class World:
    lab: Lab
    admin: psycopg.Connection
    reader: psycopg.Connection
    # The results of a campaign that completed, and of one that was cancelled in its last step.
    completed: dict = None
    cancelled: dict = None
    # The dashboards of the latter.
    during: list = None
    after: list = None

    def rows(self, view, campaign_id):
        query = f"SELECT * FROM reporting.{view} WHERE campaign_id = %s"
        return self.reader.cursor(row_factory=dict_row).execute(query, (campaign_id,)).fetchall()

    def submit(self, *tests):
        spec = {"name": "it's nightly", "warmup": "0s", "duration": "1s", "allow_writes": True}
        answer = self.lab.server.api.post("campaigns", json=spec | {"tests": tests})
        assert answer.is_success, answer.text
        return answer.json()["id"]

    def result(self, campaign_id):
        """Each step has its own time to end in, since a busy machine slows them all."""
        path, server = f"campaigns/{campaign_id}", self.lab.server

        def state():
            campaign = server.get(f"{path}?detail=false")
            return len(campaign["steps"]), campaign["finished_at"]

        while not (last := state())[1]:
            wait_for(lambda: state() != last, "the next step")
        return server.get(path)

    def await_rollups(self, campaign_id):
        def missing():
            loaded = {s["step_id"] for s in self.rows("steps", campaign_id) if s["iops"]}
            return loaded - {row["step_id"] for row in self.rows("series", campaign_id)}

        wait_for(lambda: not missing(), "the roll-ups")

    def unexplained(self, page):
        """What is empty, but for drives and ports that this machine doesn't have, and stalls."""
        query = (
            "SELECT count(drive_read_iops), count(sent_bytes_per_s) FROM reporting.host_counters"
        )
        found = dict(
            zip(("Drive IOPS", "Network"), self.admin.execute(query).fetchone(), strict=True)
        )
        found |= dict.fromkeys(("Silent workers", *OF_BACK_END), 0)
        return [name for name in page.empty if found.get(name, True)]


def live_workers(pages):
    (live,) = (page for page in pages if page.uid == "iofleet-live")
    return {series["metric"]["worker"] for series in live.panels["IOPS by worker"]}


@pytest.fixture(scope="module")
def world(template, tmp_path_factory):
    require("fio")
    directory = tmp_path_factory.mktemp("dashboards")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(embedded_postgres(template.copy_to(directory / "postgres")))
        flags = (f"--database-url={url}", f"--grafana-url={GRAFANA_URL}")
        server = stack.enter_context(contextlib.closing(Server(directory, *flags)))
        admin = stack.enter_context(psycopg.connect(url, autocommit=True))
        admin.execute(f"ALTER ROLE {readers.ROLE} LOGIN")
        reader = stack.enter_context(psycopg.connect(url, user=readers.ROLE, autocommit=True))
        world = World(Lab(server, directory, stack), admin, reader)
        workers = [scratch_worker(directory, name) for name in ("vm1", "vm2")]
        exporter = stack.enter_context(node_exporter(directory))
        world.lab.agent(workers, "a.lab", node_exporter=exporter)
        grafana = Grafana(reader, stack.enter_context(prometheus(directory, server)))

        sweep = {"name": "sweep \\u0000 😀", **LOAD, **WAIVED}
        first = world.submit(sweep | {"iodepth": [1, 2], "repeats": 2})
        world.completed = world.result(first)
        assert world.completed["status"] == "completed", world.completed["error"]
        world.await_rollups(first)

        second = world.submit(sweep | {"iodepth": 1}, {"name": "held", **LOAD, "duration": "9m"})
        wait_for(lambda: len(measured(server.get(f"campaigns/{second}"))) == 2, "the last step")
        server.api.post(f"campaigns/{second}/events", json={"text": "pulled"}).raise_for_status()
        world.await_rollups(second)

        def opened():
            return [grafana.open(uid) for uid in BOARDS]

        def filled(pages):
            """One worker may begin well after the other."""
            return not any(map(world.unexplained, pages)) and len(live_workers(pages)) == 2

        # Rates need two scrapes. If the wait is in vain, a test says which panels stayed empty.
        deadline = time.monotonic() + 90
        grafana.prometheus.await_series("rate(iofleet_host_latency_seconds_count[20s]) > 0")
        grafana.prometheus.await_series("rate(node_cpu_seconds_total[20s])")
        world.during = opened()
        while not filled(world.during) and time.monotonic() < deadline:
            world.during = opened()
        server.api.post(f"campaigns/{second}/cancel").raise_for_status()
        world.cancelled = server.result(second)
        world.after = opened()
        yield world


@pytest.mark.parametrize("moment", ["during", "after"])
def test_every_panel_and_variable_has_something_to_show(world, moment):
    pages = getattr(world, moment)
    print(sum(len(page.seconds) for page in pages), "queries")
    assert {page.uid: world.unexplained(page) for page in pages} == {uid: [] for uid in BOARDS}
    for page in pages:
        assert page.variables.get("campaign") in (world.cancelled["id"], None)
        if page.annotations:
            assert [row["text"] for row in page.annotations["Events"]] == ["pulled"]
            assert page.annotations["Valid steps"]
            assert len(page.annotations["Invalid steps"]) == (moment == "after")


def test_live_names_the_running_step_and_shows_its_rate(world):
    (live,) = (page for page in world.during if page.uid == "iofleet-live")
    running = live.panels["Campaigns"][0]["running step"]
    assert re.fullmatch(r"#\d held randrw 70/30 4k qd1 total_iops=200", running)
    assert live_workers(world.during) == {"vm1", "vm2"}


def test_the_baseline_is_the_campaign_before(world):
    (page,) = (page for page in world.after if page.uid == "iofleet-compare")
    assert page.variables["baseline"] == world.completed["id"]
    shared, only_before = page.panels["Against the baseline"]
    now, before = measured(world.cancelled)[0]["total"], world.completed["curves"][0]["points"][0]
    assert shared["IOPS change"] == pytest.approx(
        100 * (now["iops"] / before["iops"] - 1), abs=1e-6
    )
    assert (only_before["IOPS"], only_before["IOPS change"]) == (None, None)
    assert len(page.panels["The trend's runs"]) == 3


def assert_figures(row, result):
    total = result["total"] or {"latency_us": {}}
    expected = {name: total.get(name) for name in ("ios", "iops", "bytes_per_s")}
    expected |= {f"{k.replace('.', '_')}_us": v for k, v in total["latency_us"].items()}
    for way in ("read", "write"):
        own = result[way] or {"latency_us": {}}
        expected |= {f"{way}_{name}": own.get(name) for name in ("iops", "bytes_per_s")}
        for name in ("mean", "p99"):
            expected[f"{way}_{name}_us"] = own["latency_us"].get(name)
            expected[f"{way}_due_{name}_us"] = (own.get("due_latency_us") or {}).get(name)
    due = total.get("due_latency_us") or {"p99": None}
    expected |= {f"due_{k.replace('.', '_')}_us": v for k, v in due.items()}
    assert {name: row[name] for name in expected} == expected


def assert_curves(world, campaign):
    rows = world.rows("curve_points", campaign["id"])
    steps = {step["id"]: step for step in campaign["steps"]}
    points = [(curve, point) for curve in campaign["curves"] for point in curve["points"]]
    assert points
    for curve, point in points:
        (row,) = (row for row in rows if set(row["step_ids"]) <= set(point["step_ids"]))
        assert (row["axis"], row["x"]) == (curve["axis"], point["x"])
        assert (row["repeats"], row["verdict"]) == (point["repeats"], point["verdict"])
        assert row["held_to_iops"] == point["total_iops"]
        assert row["iops"] == pytest.approx(point["iops"])
        for prefix in ("", "due_"):
            for name in ("mean", "p50", "p99", "p99.9"):
                pooled = (point[f"{prefix}latency_us"] or {}).get(name)
                assert row[f"{prefix}{name.replace('.', '_')}_us"] == pytest.approx(pooled)
        runs = [steps[step_id]["total"]["latency_us"]["p99"] for step_id in row["step_ids"]]
        assert row["worst_p99_us"] == max(runs)


@pytest.mark.parametrize("which", ["completed", "cancelled"])
def test_the_views_equal_the_result(world, which):
    campaign = getattr(world, which)
    views = ("steps", "checks", "host_results", "worker_results")
    rows = {view: world.rows(view, campaign["id"]) for view in views}
    for step in campaign["steps"]:
        own = {view: [r for r in rows[view] if r["step_id"] == step["id"]] for view in views}
        (row,) = own["steps"]
        assert_figures(row, step)
        for name in ("test", "kind", "status", "verdict", "params", "window_s", "repeat"):
            assert row[name] == step[name]
        assert {name: row[name] for name in step["rate"] or {}} == (step["rate"] or {})
        started_at = datetime.fromisoformat(step["started_at"])
        assert abs(row["started_at"] - started_at).total_seconds() < 1
        assert row["workers_expected"] == step["workers"]["expected"]
        assert {r["check_name"]: (r["outcome"], r["detail"]) for r in own["checks"]} == {
            check["name"]: (check["outcome"], check["detail"]) for check in step["checks"]
        }
        for scope in ("host", "worker"):
            by_name = {r[scope]: r for r in own[f"{scope}_results"]}
            assert len(by_name) == len(step[f"per_{scope}"])
            for result in step[f"per_{scope}"]:
                assert_figures(by_name[result[scope]], result)


def test_curves_and_the_envelope_table_equal_the_result(world):
    assert_curves(world, world.completed)
    page = Grafana(world.reader).open("iofleet-envelope", campaign=world.completed["id"])
    points = world.completed["curves"][0]["points"]
    for name in ("mean", "p99"):
        for title in ("Tests", f"Latency against IOPS: {name}"):
            rows = [row for row in page.panels[title] if "when·due" not in row.get("curve", "")]
            assert [(row["IOPS"], row[name]) for row in rows] == [
                pytest.approx((point["iops"], point["latency_us"][name])) for point in points
            ]


def test_the_series_equal_the_apis(world):
    campaign_id, step = world.completed["id"], measured(world.completed)[0]
    served = world.lab.server.get(f"campaigns/{campaign_id}/steps/{step['id']}/series")
    rows = world.rows("series", campaign_id)
    rows = [row for row in rows if row["step_id"] == step["id"] and row["scope"] == "cluster"]
    for name in ("iops", "write_iops", "bytes_per_s", "p99_us"):
        assert [row[name] for row in rows] == pytest.approx(served["cluster"][name], rel=1e-5)
    assert rows[0]["time"] == datetime.fromisoformat(served["start_at"])


@pytest.fixture
def past(world):
    """A copy of the completed campaign, from a year ago."""
    (campaign_id,) = clone_campaign(world.admin, world.completed["id"], "past", days_apart=365)
    yield campaign_id
    world.admin.execute("DELETE FROM campaigns WHERE id = %s", (campaign_id,))


def test_every_link_to_a_past_campaign_shows_it(world, past):
    grafana, server = Grafana(world.reader), world.lab.server
    of_another = [url for uid in BOARDS for url in grafana.open(uid).links(past)]
    assert {url.split("?")[0] for url in of_another} == {"/d/iofleet-campaign", "/d/iofleet-hosts"}
    of_its_own = [url for uid in BOARDS for url in grafana.open(uid, campaign=past).links(past)]
    html = server.api.get(f"{server.url}/campaigns/{past}").raise_for_status().text
    on_the_web = [unescape(url) for url in re.findall(f'href="{GRAFANA_URL}(.*?)"', html)]
    assert len(on_the_web) == 7
    for url in {*of_another, *of_its_own, *on_the_web}:
        page = grafana.follow(url)
        assert page.variables["campaign"] == past
        assert world.unexplained(page) == [], url


def test_each_step_shows_in_its_campaigns_range(world, past):
    grafana = Grafana(world.reader)
    (url,) = grafana.open("iofleet-campaign").links(past)
    for step in world.rows("steps", past):
        if step["kind"] == "measure":
            assert world.unexplained(grafana.follow(f"{url}&var-step={step['step_id']}")) == []


def test_a_link_to_a_running_campaign_has_an_open_end(world):
    for page in world.during:
        timed = [url for url in page.links(world.cancelled["id"]) if "from=" in url]
        assert timed
        assert all(url.endswith("&to=now") for url in timed)


def test_legends_keep_whole_names(world):
    (page,) = (page for page in world.after if page.uid == "iofleet-compare")
    (panel,) = (p for p in BOARDS[page.uid]["panels"] if p["title"].endswith("IOPS: mean"))
    rows = page.panels[panel["title"]]
    names = list(dict.fromkeys(row["curve"] for row in rows))
    assert len(names) > 1
    assert legend(panel, rows) == names


@pytest.mark.parametrize("verdict", ["suspect", "invalid"])
def test_a_doubtful_step_is_never_drawn_like_a_valid_one(world, past, verdict):
    world.admin.execute(
        """
        UPDATE steps SET summary = jsonb_set(summary::jsonb, '{verdict}', to_jsonb(%s::text))
        WHERE campaign_id = %s
        """,
        (verdict, past),
    )
    for uid in ("iofleet-envelope", "iofleet-campaign", "iofleet-compare"):
        page = Grafana(world.reader).open(uid, campaign=past, baseline=past)
        for panel in BOARDS[uid]["panels"]:
            rows = page.panels[panel["title"]]
            if panel["title"] in (*OF_BACK_END, "Drive IOPS"):
                continue
            if panel["type"] in ("timeseries", "xychart"):
                matchers = [each["matcher"] for each in panel["fieldConfig"]["overrides"]]
                (mark,) = (m["options"][1:-1] for m in matchers if f"({verdict}" in m["options"])
                assert all(re.fullmatch(mark, row.get("curve") or row["metric"]) for row in rows)
            elif "IOPS" in rows[0]:
                assert {row["verdict"] for row in rows} == {verdict}
                assert verdict != "invalid" or not any(row.get("IOPS change") for row in rows)
        if page.annotations:
            assert len(page.annotations[f"{verdict.capitalize()} steps"]) == 4
            assert page.annotations["Valid steps"] == []


@pytest.mark.parametrize(
    ("scopes", "of_point"),
    [(("drives", "drives"), "drives"), (("drives", "volume"), "volume"), (("drives", None), None)],
)
def test_a_point_speaks_for_no_more_than_each_of_its_runs(world, past, scopes, of_point):
    point = world.rows("curve_points", past)[0]
    for step_id, scope, times in zip(point["step_ids"], scopes, (3, 5), strict=True):
        change = json.dumps({"scope": scope, "derived": {"write_amplification": times}})
        query = "UPDATE steps SET summary = summary::jsonb || %s::jsonb WHERE id = %s"
        world.admin.execute(query, (change, step_id))
    (row,) = (r for r in world.rows("curve_points", past) if r["step_ids"] == point["step_ids"])
    assert row["scope"] == of_point
    assert 3 < row["write_amplification"] < 5


def test_the_scope_stands_beside_every_result(world, past):
    query = "UPDATE steps SET summary = summary::jsonb || %s::jsonb WHERE campaign_id = %s"
    world.admin.execute(query, ('{"scope": "volume"}', past))
    for uid in ("iofleet-envelope", "iofleet-campaign", "iofleet-compare"):
        page = Grafana(world.reader).open(uid, campaign=past, baseline=past)
        for title in page.panels.keys() - {*OF_BACK_END, "Drive IOPS", "Workers over time"}:
            for row in page.panels[title]:
                if name := row.get("curve") or row.get("metric"):
                    assert name.endswith("(volume)"), title
                elif "IOPS" in row:
                    assert row["scope"] == "volume", title


def test_odd_escapes_in_stored_json_break_nothing(world, past):
    odd = json.dumps("a\0 \\u0000 \\\0 \ud83d \ude00 😀")[1:-1]
    for table, key, column, field in (
        ("campaigns", "id", "spec", "name"),
        ("steps", "campaign_id", "plan", "test"),
        ("steps", "campaign_id", "summary", "detail"),
        ("steps", "campaign_id", "breakdown", "worker"),
    ):
        world.admin.execute(
            f"UPDATE {table} SET {column} = replace({column}::text, %s, %s)::json WHERE {key} = %s",
            (f'"{field}": "', f'"{field}": "{odd}', past),
        )
    assert world.rows("steps", past)[0]["test"].startswith(
        "a\ufffd \\u0000 \\\ufffd \ufffd \ufffd 😀"
    )
    for uid in STORED:
        page = Grafana(world.reader).open(uid, (0, time.time()), campaign=past)
        assert world.unexplained(page) == []


def test_odd_and_empty_variables_give_empty_panels_and_no_error(world):
    odd = "o'clock\\"
    for uid in BOARDS:
        for several in ([], [odd, "'"]):
            lists = dict.fromkeys(("step", "host", "cluster"), several)
            page = Grafana(world.reader).open(uid, campaign=odd, baseline=odd, load=odd, **lists)
            page.panels.pop("Pick a campaign", None)
            assert not any(page.panels.values())


@pytest.mark.long
def test_searches_matrices_and_mixed_loads_equal_the_result(world):
    search = {"rw": "randread", "latency_limit": {"p99": "10s"}, "max_depth": 2}
    groups = {name: {"workers": {"name": name}, **LOAD} for name in ("vm1", "vm2")}
    campaign = world.result(
        world.submit(
            search | {"name": "search", "ioengine": "null", "probe_duration": "1s"},
            {"name": "matrix", **LOAD, "iodepth": [1, 2], "bs": ["4k", "8k"]},
            {"name": "mixed", "groups": groups},
        )
    )
    try:
        assert_curves(world, campaign)
        curves = {row["curve"] for row in world.rows("curve_points", campaign["id"])}
        assert curves == {"search", "matrix bs=4k", "matrix bs=8k", "mixed"}
        rows = {row["group_name"]: row for row in world.rows("group_results", campaign["id"])}
        for name, result in campaign["steps"][-1]["groups"].items():
            assert_figures(rows[name], result)
    finally:
        world.await_rollups(campaign["id"])
        world.admin.execute("DELETE FROM campaigns WHERE id = %s", (campaign["id"],))
