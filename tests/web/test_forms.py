"""The pages that act: Fleet, New campaign, Tokens and a campaign's buttons, in real Chromium."""

import contextlib
import json
import re
import tarfile
from pathlib import Path

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import chromium, logged_in
from harness.product import paced
from harness.simulated_fleet import simulated_fleet
from tests.support.fio import require
from tests.support.lab import Lab, scratch_worker
from tests.support.result_files import fio_result

pytestmark = pytest.mark.xdist_group("forms")

NARROW = {"width": 375, "height": 740}
DISK = "/dev/disk/by-id/virtio-simulated"
TYPED = "name: mine\nworkers: {cluster: sim}\ntests:\n  - rw: randwrite  # my own\n"
ARCHIVE = Path(__file__).parents[1] / "data/archives/version-1.zip"


@pytest.fixture(scope="module")
def server(template, tmp_path_factory):
    """Of its own, since the pages count the whole fleet."""
    with (
        contextlib.closing(template.serve(tmp_path_factory.mktemp("forms"))) as running,
        simulated_fleet(running.url, running.token("agent"), "sim", hosts=2, workers=1),
    ):
        yield running
    assert "Traceback" not in running.command.stderr, running.command.stderr


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visitor(server, browser):
    with logged_in(server, browser=browser) as visit:
        yield visit


@pytest.fixture
def page(visitor):
    return visitor.page


def button(within, name):
    """Once the page's scripts have come, without which a click does nothing."""
    getattr(within, "page", within).wait_for_load_state()
    return within.get_by_role("button", name=name, exact=True)


def answer(page, name, *, agree, within=None):
    """Clicks a button that asks first. The question."""
    asked = []

    def reply(dialog):
        asked.append(dialog.message)
        dialog.accept() if agree else dialog.dismiss()

    page.once("dialog", reply)
    button(within or page, name).click()
    return asked[0]


def offered(page):
    return page.locator("#controls button")


def imported(server, name="old"):
    body = fio_result({100: 1000})
    answered = server.api.post("imports", params={"name": name}, content=body)
    return answered.raise_for_status().json()["id"]


def submitted(server, spec):
    spec = {"workers": {"cluster": "sim"}} | spec
    return server.api.post("campaigns", json=spec).raise_for_status().json()["id"]


def excuse(visitor, status):
    """Chromium logs each refused request."""
    visitor.problems[:] = [each for each in visitor.problems if f"status of {status}" not in each]


def log_in_again(server, page):
    page.wait_for_url("**/login?next=*")
    page.get_by_label("Token", exact=True).fill(server.admin_token)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: "/login" not in url)


def new_page_with(page, text):
    page.goto("/new")
    yaml = page.get_by_label("Spec as YAML")
    yaml.fill(text)
    expect(page.locator("#field-name")).to_have_value("mine")
    return yaml


def test_a_typed_spec_survives_back_a_preset_and_a_login_but_its_consent_does_not(server, visitor):
    page = visitor.page
    yaml = new_page_with(page, TYPED)
    consent = page.get_by_role("checkbox", name="Allow writes")

    def is_back_without_consent():
        expect(page.locator("#refusal")).to_contain_text('tick "Allow writes"')
        expect(yaml).to_have_value(TYPED)
        expect(consent).not_to_be_checked()
        expect(page.locator("#restored")).to_contain_text("A consent is never brought back")
        consent.check()
        expect(page.locator("#plan")).to_contain_text("Overwrites 2 targets")

    consent.check()
    page.get_by_role("link", name="Schedules").click()
    page.wait_for_url("**/schedules")
    page.go_back()
    is_back_without_consent()

    page.locator("[data-preset=quick]").click()
    expect(yaml).not_to_have_value(re.compile("my own"))
    page.get_by_role("button", name="Bring back mine").click()
    is_back_without_consent()

    page.context.clear_cookies()
    button(page, "Launch").click()
    log_in_again(server, page)
    is_back_without_consent()

    # A login in another tab gives the session a new CSRF token.
    assert page.context.request.post("/login", data={"token": server.admin_token}).ok
    page.get_by_label("Block size").fill("8k")
    expect(yaml).to_have_value(re.compile("bs: 8k"))

    yaml.fill(f"allow_writes: true\n{TYPED}[")
    page.reload()
    expect(page.locator("#yaml-error")).to_contain_text("not valid YAML")
    yaml.press("Control+End")
    yaml.press("Backspace")
    expect(yaml).to_have_value(TYPED)
    excuse(visitor, 401)
    excuse(visitor, 403)


def test_every_error_stands_beside_its_field_at_once(page):
    tests = [{"rw": "randread", "bs": "1000", "iodepth": "x"}, {"rw": "read", "numjobs": "0"}]
    spec = {"name": "mine", "workers": {"cluster": "sim"}, "duration": "soon", "tests": tests}
    new_page_with(page, json.dumps(spec | {"targets": "/dev/nvme*", "baseline": "nosuch"}))
    expected = {
        "duration": "soon",
        "baseline": "nosuch",
        "targets": "matches no target",
        "tests[0].bs": "whole sectors",
        "tests[0].iodepth": '"x"',
        "tests[1].numjobs": '"0"',
    }
    for field, words in expected.items():
        control = page.locator(f'.field[data-field="{field}"]').locator("input, select")
        expect(control).to_have_accessible_description(re.compile(words))
    expect(page.locator("#form .field-error")).to_have_count(len(expected))


def test_targets_and_a_baseline_are_chosen_and_a_retired_host_is_unticked(server, page):
    base = imported(server)
    server.api.put("baselines/main", json={"campaign_id": base}).raise_for_status()
    yaml = new_page_with(page, "name: mine\nworkers: {host: [sim-01, gone]}\ntests: [{rw: read}]\n")
    page.get_by_label("host: gone").uncheck()
    page.get_by_role("checkbox", name=DISK).check()
    picker = page.get_by_role("combobox", name="Baseline")
    expect(picker.locator(f'[value="{base}"]')).to_contain_text("baseline main")
    picker.select_option("main")
    expect(page.locator("#plan")).to_contain_text(f"The baseline is campaign {base}")
    expect(yaml).to_have_value(re.compile(rf"host: sim-01}}\ntargets: {DISK}\nbaseline: main"))
    expect(page.locator("#plan .targets tbody tr")).to_have_text(
        [re.compile(rf"sim-01/vm01\s+{DISK}\s+100 GiB\s+read")]
    )


@pytest.mark.long
def test_a_named_baseline_never_drops_out_of_the_picker(server, page):
    base = imported(server, "first")
    server.api.put("baselines/ancient", json={"campaign_id": base}).raise_for_status()
    with psycopg.connect(server.database_url) as db:
        db.execute("UPDATE campaigns SET created_at = 0 WHERE id = %s", (base,))
    later = [imported(server, f"later {number}") for number in range(31)]
    page.goto("/new")
    picker = page.get_by_role("combobox", name="Baseline")
    expect(picker).to_contain_text("★ ancient · first")
    expect(picker).not_to_contain_text(base)
    for each in later:
        server.api.delete(f"campaigns/{each}").raise_for_status()


@pytest.mark.long
def test_a_campaign_is_tagged_named_and_deleted_from_its_page(server, visitor):
    page, path = visitor.page, f"campaigns/{imported(server, '<b>old')}"
    server.api.patch(path, json={"tags": {"rack": "a", "build": "1"}})
    page.goto(f"/{path}")
    expect(offered(page)).to_have_text(["Name as a baseline", "Edit tags", "Delete"])

    button(page, "Edit tags").press("Enter")
    page.get_by_label("NAME=VALUE").fill("rack")
    button(page, "Save").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has no value")
    page.get_by_label("NAME=VALUE").fill("rack=<i>a=b")
    button(page, "Save").press("Enter")
    expect(page.locator(".campaign-head")).to_contain_text("rack=<i>a=b")
    assert server.get(path)["tags"] == {"rack": "<i>a=b"}

    button(page, "Name as a baseline").press("Enter")
    page.keyboard.type("release/1\n")
    expect(page.locator("#controls")).to_contain_text("baseline release/1")
    expect(button(page, "Delete")).to_have_count(0)
    for role, wanted in (("viewer", []), ("operator", ["baseline", "forget", "tags"])):
        with server.client(server.token(role)) as client:
            html = client.get(f"{server.url}/{path}").text
        assert re.findall(r'data-(?:do|open)="(\w+)', html) == wanted
    answer(page, "Forget the baseline release/1", agree=True)

    expect(button(page, "Delete")).to_be_visible()
    with page.expect_response("**/controls"):
        assert "Delete <b>old" in answer(page, "Delete", agree=False)
    assert server.api.get(path).status_code == 200
    answer(page, "Delete", agree=True)
    page.wait_for_url("**/history")
    assert server.api.get(path).status_code == 404


@pytest.mark.long
def test_a_campaign_is_marked_cancelled_and_resumed_from_its_page(server, page):
    ahead, own = (submitted(server, paced(warmup="0s", duration="5m")) for _ in range(2))
    page.goto(f"/campaigns/{own}")
    expect(offered(page)).to_have_text(["Edit tags", "Cancel"])
    server.api.post(f"campaigns/{ahead}/cancel")
    button(page, "Mark an event").click()
    page.keyboard.type("node 3 off\n")
    expect(page.locator("#controls-said")).to_contain_text("node 3 off")
    with page.expect_response("**/controls"):
        answer(page, "Cancel", agree=False)
    server.await_phase(own, "measuring")
    answer(page, "Cancel", agree=True)
    expect(offered(page)).to_have_text(["Resume", "Edit tags", "Delete"])
    assert [event["text"] for event in server.get(f"campaigns/{own}")["events"]] == ["node 3 off"]
    button(page, "Resume").click()
    expect(page.locator("#live-status")).to_have_text("running")
    answer(page, "Cancel", agree=True)
    expect(page.locator("#result")).to_be_visible()


@pytest.mark.long
@pytest.mark.parametrize("where", ["campaign", "fleet"])
def test_a_held_cluster_is_released_from_a_page(server, page, tmp_path, stack, where):
    require("fio")
    lab = Lab(server, tmp_path, stack)
    stack.callback(server.api.delete, f"hosts/{lab.cluster}-a")
    jam = {"do": ["true"], "undo": ["false"]}
    lab.agent([scratch_worker(tmp_path, "w", size="1MiB")], actions={"jam": jam})
    spec = paced(50, duration="20s", faults=[{"at": "3s", "action": "jam", "for": "1s"}])
    held = submitted(server, spec | {"workers": {"cluster": lab.cluster}, "allow_faults": True})
    server.result(held)
    page.goto("/fleet" if where == "fleet" else f"/campaigns/{held}")
    name = "Release" if where == "fleet" else "Release the cluster"
    assert server.get("holds")
    assert "`" not in page.locator("#fleet, #controls").inner_text()
    answer(page, name, agree=True)
    expect(button(page, name)).to_have_count(0)
    assert not server.get("holds")


def test_an_admin_makes_and_revokes_a_token(server, page):
    page.goto("/tokens")
    page.get_by_label("What it is for").fill("<b>ci")
    page.get_by_label("Role").select_option("operator")
    button(page, "Make a token").press("Enter")
    expect(button(page, "Copy")).to_be_focused()
    row = page.get_by_role("row", name="<b>ci")
    with server.client(page.locator("#secret").inner_text()) as client:
        assert 'href="/tokens"' not in client.get(f"{server.url}/fleet").raise_for_status().text
        assert client.get(f"{server.url}/tokens").status_code == 403
        answer(page, "Revoke", agree=True, within=row)
        expect(row).to_contain_text("revoked")
        assert client.get("workers").status_code == 401
    agents = page.get_by_role("row", name="sim-01")
    assert "stops the agent on sim-01, sim-02" in answer(page, "Revoke", agree=False, within=agents)


@pytest.mark.long
def test_the_fleet_is_checked_again_and_counts_only_what_can_be_written(
    server, page, tmp_path, stack
):
    require("fio")
    lab = Lab(server, tmp_path, stack)
    stack.callback(server.api.delete, f"hosts/{lab.cluster}-a")
    with tarfile.open(tmp_path / "backup.tar", "w") as backup:
        backup.add(__file__)
    with (tmp_path / "backup.tar").open("ab") as backup:
        backup.write(bytes(2**20))
    (tmp_path / "doomed").write_bytes(bytes(2**20))
    targets = [
        {"path": tmp_path / "backup.tar", "writable": True},
        {"path": tmp_path / "doomed"},
        {"path": tmp_path / "absent"},
    ]
    lab.agent([{"name": "w", "targets": targets}])
    page.goto("/fleet")
    host = page.locator(f"#host-{lab.cluster}-a")

    def target(name):
        return host.locator("td > div", has_text=name)

    expect(target("backup.tar")).to_contain_text("writes refused")
    expect(page.locator(".stats")).to_contain_text("5 (2 writable)")
    expect(target("absent").locator(".field-error")).to_be_visible()
    (tmp_path / "doomed").rename(tmp_path / "absent")
    with psycopg.connect(server.database_url) as db:
        # A look that is under two seconds old is not repeated.
        db.execute("UPDATE workers SET inspected_at = inspected_at - 2")
    button(page, "Check again").press("Enter")
    expect(target("doomed").locator(".field-error")).to_be_visible()
    expect(target("absent").locator(".field-error")).to_have_count(0)


@pytest.mark.long
def test_an_ended_session_leads_to_the_login_from_a_step_a_download_and_a_list(server, visitor):
    page, path = visitor.page, f"/campaigns/{imported(server)}"
    page.goto(path)
    step = page.locator("details.step").first
    step.evaluate("step => { step.open = false; delete step.dataset.filled; }")
    page.wait_for_load_state("networkidle")
    for act in (step.locator("summary").first, page.get_by_role("link", name="Export")):
        page.context.clear_cookies()
        act.click()
        log_in_again(server, page)
        assert path in page.url
        page.wait_for_load_state("networkidle")
    page.goto("/history?search=old")
    page.context.clear_cookies()
    page.wait_for_url("**/login?next=%2Fhistory%3Fsearch%3Dold")
    page.goto(f"/api/v1{path}/report")
    expect(page.locator("h1")).to_have_text("Log in")
    excuse(visitor, 401)


@pytest.mark.long
def test_no_link_on_a_campaigns_page_or_in_the_history_leads_to_an_error(server, page):
    base, old = imported(server), imported(server)
    restored = server.api.post("imports", content=ARCHIVE.read_bytes()).json()["id"]
    gated = submitted(server, paced(warmup="0s", duration="1s") | {"baseline": base, "repeats": 1})
    assert server.result(gated)["gate"]["baseline_id"] == base
    server.api.delete(f"campaigns/{base}").raise_for_status()
    links = {f"/new?from={old}"}
    for path in ("/history", *(f"/campaigns/{each}" for each in (old, restored, gated))):
        html = page.request.get(path).text()
        assert f"from={old}" not in html
        links |= set(re.findall(r'href="(/(?:new|compare|campaigns|trend)[^"]*)"', html))
    assert {f"/compare?campaign={gated}", f"/new?from={restored}"} <= links
    assert [link for link in links if not page.request.get(link.replace("&amp;", "&")).ok] == []


def fits(page, selector="html"):
    """Whether nothing in it has to be scrolled sideways."""
    return page.locator(selector).evaluate(
        "root => [root, ...root.querySelectorAll('.scroller, nav, dialog[open]')]"
        ".every((each) => each.scrollWidth <= each.clientWidth)"
    )


def test_at_375_px_the_pages_fit_and_a_write_is_confirmed_by_keyboard(server, page):
    page.set_viewport_size(NARROW)
    for path in ("/fleet", "/tokens"):
        page.goto(path)
        assert fits(page), path
    for entry in page.locator(".topbar nav > a").all():
        expect(entry).to_be_in_viewport(ratio=1)
    page.goto("/fleet")
    button(page, "Add an agent").press("Enter")
    expect(page.locator("#agent-commands")).to_contain_text(f"--url {server.url}")
    assert fits(page)

    new_page_with(page, f"allow_writes: true\n{TYPED}")
    button(page, "Save or schedule").press("Enter")
    expect(page.get_by_label("Save as")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("Cron")).to_be_in_viewport(ratio=1)
    assert fits(page)
    page.get_by_label("Save as").press("Enter")
    dialog = page.locator("#confirm")
    path = dialog.get_by_text(DISK).first
    expect(path).to_be_in_viewport(ratio=1)
    assert path.evaluate("path => path.getClientRects().length") == 1
    expect(dialog.get_by_text("overwritten", exact=True).first).to_be_in_viewport(ratio=1)
    assert fits(page)
    for key in ("Shift+Tab", "Space", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/schedules")
    expect(page.get_by_role("region", name="mine")).to_contain_text("May overwrite 2 targets")
    assert fits(page)
    server.api.delete("specs/mine").raise_for_status()
