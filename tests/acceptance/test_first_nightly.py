"""From an empty orchestrator to a scheduled, gated nightly, with a shell only for the agent."""

import contextlib

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import visit
from harness.product import Command, Server
from tests.support.fio import require

SPEC = """\
name: nightly
warmup: 1s
duration: 2s
repeats: 3
# A busy machine needs this much.
tolerance: {iops: 50%, mean: 9999%, p99: 9999%}
tests: [{name: paced, rw: randread, rate_iops: 100}]
"""


@pytest.mark.long
def test_a_new_user_schedules_a_gated_nightly_in_the_browser(tmp_path, stack):
    require("fio")
    server = stack.enter_context(contextlib.closing(Server(tmp_path)))
    page = stack.enter_context(visit(server.url)).page

    def click(name, role="button"):
        control = page.get_by_role(role, name=name, exact=True).first
        control.wait_for()
        # A button does nothing until the page's scripts have come.
        page.wait_for_load_state()
        control.click()

    page.goto("/")
    page.get_by_label("Token", exact=True).fill(
        (server.data_dir / "admin.token").read_text().strip()
    )
    click("Log in")
    click("Make an agent's token")
    page.get_by_label("size of a scratch file").select_option("64MiB")
    expect(page.locator("#agent-commands")).to_contain_text("IOFLEET_TOKEN=iof_")
    host = tmp_path / "host"
    host.mkdir()
    # Like another machine, it has the system's own Python and none of the orchestrator's files.
    env = {"PATH": "/usr/bin:/bin:/usr/sbin", "IOFLEET_DATA_DIR": str(host / "state")}
    words = page.locator("#agent-commands").inner_text()
    shell = Command(host, ["-c", words], env | {"no_proxy": "*"}, program="sh")
    stack.callback(shell.close)
    shell.await_text("is registered")
    expect(page.locator(".stats")).to_contain_text("1 (1 writable)")

    click("New campaign", "link")
    page.get_by_label("Spec as YAML").fill(SPEC)
    expect(page.locator("#plan")).to_contain_text("paced")
    expect(page.locator("#plan .plan-targets")).to_contain_text(f"{host}/iofleet-scratch.dat")
    click("Launch")
    click("Name as a baseline")
    page.keyboard.type("main\n")
    expect(page.locator("#controls")).to_contain_text("baseline main")

    click("Run again", "link")
    page.get_by_role("combobox", name="Baseline").select_option("main")
    click("Save or schedule")
    page.get_by_label("Runs", exact=True).select_option("Every night at 02:00")
    expect(page.locator("#save")).to_contain_text("held to the baseline main")
    click("Save")
    card = page.get_by_role("region", name="nightly")
    expect(card).to_contain_text("0 2 * * *")

    with psycopg.connect(server.database_url) as db:
        # Night falls.
        db.execute("UPDATE saved_specs SET next_at = epoch_now() - 1")
    card.get_by_role("row", name="completed").get_by_role("link").first.click()
    expect(page.locator(".campaign-head")).to_contain_text("gate: ")
    gate = server.get(f"campaigns/{page.url.split('/')[-1]}")["gate"]
    assert gate["baseline_id"] == server.get("baselines")[0]["campaign_id"]
    assert gate["baseline"]["steps"][0]["changes"][0]["outcome"] == "pass"
