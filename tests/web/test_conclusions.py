"""A scope stands wherever its figures do, and a comparison's file says what the command does."""

import csv
import io
from types import SimpleNamespace

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in, visit
from iofleet.engine.webhooks import webhook_fields
from iofleet.model.result import CampaignDocument
from iofleet.model.summary import Check, Derived
from iofleet.render import phrases
from iofleet.web.overview import overview_of
from tests.web.test_summaries import imported


def judged(server, ios, verdict, *scopes):
    """Three repeats, as if the checks had found this of them."""
    campaign = imported(server, *({1000: ios + n} for n in (0, 20, 40)))
    with psycopg.connect(server.database_url, autocommit=True) as db:
        for step, scope in zip(campaign["steps"], scopes, strict=True):
            db.execute(
                "UPDATE steps SET summary = summary::jsonb || jsonb_build_object("
                "'verdict', %s::text, 'scope', %s::text) WHERE id = %s",
                (verdict, scope, step["id"]),
            )
    return server.get(f"campaigns/{campaign['id']}")


@pytest.fixture(scope="module")
def three(server):
    return (
        judged(server, 10_000, "valid", *["drives"] * 3),
        judged(server, 15_000, "valid", "drives", "volume", "drives"),
        judged(server, 90_000, "invalid", *["volume"] * 3),
    )


def test_the_narrowest_scope_is_said_wherever_the_figures_are(lab, three):
    wide, narrow, _ = three
    assert [c["curves"][0]["points"][0]["scope"] for c in (wide, narrow)] == ["drives", "volume"]
    assert webhook_fields(CampaignDocument(**narrow))["scope"] == "volume"
    assert "valid, volume only" in lab.iofleet("show", narrow["id"]).stdout
    assert "volume only" in lab.iofleet("list", "--name", narrow["name"]).stdout
    for campaign in (wide, narrow):
        own, name = f"/api/v1/campaigns/{campaign['id']}", campaign["name"]
        for path in (f"{own}/summary.md", f"{own}/junit.xml"):
            text = lab.server.api.get(lab.server.url + path).raise_for_status().text
            assert ("valid, volume only" in text) == (campaign is narrow), path
        for path in (f"/campaigns/{campaign['id']}", f"/history?search={name}"):
            text = lab.server.api.get(lab.server.url + path).raise_for_status().text
            assert (">volume only<" in text) == (campaign is narrow), path
        trend = lab.server.api.get(f"{lab.server.url}/trend?name={name}").text
        assert ("Volume only in 1 of 1" in trend) == (campaign is narrow)
    table = lab.server.api.get(f"campaigns/{narrow['id']}/steps.csv").text
    assert [r["scope"] for r in csv.DictReader(io.StringIO(table))] == [
        "drives",
        "volume",
        "drives",
    ]
    difference = lab.server.get(f"comparisons?base={wide['id']}&new={narrow['id']}")["environment"]
    assert {"what": "scope", "base": "seen on the drives", "new": "volume only"} in difference


def test_a_report_claims_nothing_of_drives_that_were_not_seen(three):
    def opening(campaign):
        document = CampaignDocument(**campaign | {"imported": None})
        for step in document.steps:
            step.checks = [Check("reached_drives", "pass", "")]
        overview = overview_of(document, SimpleNamespace(tests=[]), document.environment)
        return overview.figures.split(" delivered")[0], overview.conditions["Other traffic"]

    assert opening(three[0]) == ("The storage", "None seen on the drives.")
    assert opening(three[1]) == (
        "The volume",
        "None seen on the volume; not known on the drives behind it.",
    )


def test_a_comparison_of_volumes_says_so(lab, three):
    other = judged(lab.server, 10_000, "valid", *["volume"] * 3)
    said = " ".join(lab.iofleet("compare", other["id"], three[1]["id"]).stdout.split())
    assert "50% more IOPS. It speaks for the volumes only" in said


@pytest.mark.parametrize(
    ("backend_iops", "shown"), [(270, ["270"]), (None, ["270"]), (90, ["90.0", "270"])]
)
def test_the_drives_count_is_shown_once(backend_iops, shown):
    rows = phrases.derived(Derived(backend_iops=backend_iops, drive_iops=270))
    assert [value for _, value in rows] == shown
    assert (rows[0][0] == "Back-end IOPS") == bool(backend_iops)


def test_the_file_the_page_and_the_command_say_the_same(lab, three):
    ids, (base, quick, cheat) = [c["id"] for c in three], [c["name"] for c in three]
    path = lab.directory / "comparison.html"
    finished = lab.iofleet("compare", *ids, "-o", path)
    assert finished.code == 3, finished.stderr
    said = [
        f"{quick} is faster than {base}: 50% more IOPS. The two differ in scope.",
        f"{cheat} can't be compared with {base}. In the new campaign, step 1 is invalid; "
        "mend that, and run it again.",
    ]
    assert all(sentence in " ".join(finished.stdout.split()) for sentence in said)
    with visit(lab.server.url, offline=True) as opened:
        opened.page.goto(path.as_uri())
        expect(opened.page.locator(".conclusion .lede")).to_have_text(said)
        expect(opened.page.locator(".speeds").first).to_contain_text("valid volume only")
        expect(opened.page.locator(".overview").last).to_contain_text("can't be believed")
    with logged_in(lab.server) as opened:
        opened.page.goto("/compare?" + "&".join(f"campaign={each}" for each in ids))
        expect(opened.page.locator(".conclusion .lede")).to_have_text(said)
        with opened.page.expect_download() as download:
            opened.page.get_by_role("link", name="Download report").click()
        assert download.value.path().read_bytes() == path.read_bytes()


def test_a_comparison_that_makes_no_sense_is_refused(lab, three):
    one, two, other = (campaign["id"] for campaign in three)
    twice = lab.iofleet("compare", one, two, two, "-o", "twice.html")
    assert (twice.code, "given twice" in twice.stderr) == (2, True)
    assert not (lab.directory / "twice.html").exists()
    several = lab.iofleet("compare", one, two, other, "--csv", "out.csv")
    assert (several.code, "give one NEW" in several.stderr) == (2, True)
