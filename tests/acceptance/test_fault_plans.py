"""From a spec with actions to its plan, its consent and its result, with a real agent."""

import json

import pytest
from playwright.sync_api import expect

from harness.browser import visit
from harness.product import measured, paced, wait_for
from tests.support.lab import scratch_worker


def marker_action(path, *undo):
    return {"do": ["touch", str(path)], "undo": list(undo or ["rm", "-f", str(path)])}


@pytest.mark.long
def test_a_dry_run_lists_each_action_and_runs_none(lab):
    marker = lab.directory / "marker"
    actions = {"mark": marker_action(marker, "true")}
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")], actions=actions)
    flags = ("--fault=mark", "--allow-writes", "--allow-faults", "--dry-run")
    spec = lab.spec_file({"preset": "failover"})
    shown = lab.iofleet("run", spec, *flags)
    assert shown.code == 0, shown.stderr
    row = f"mark {lab.cluster}-a 1 min into the window 1 min 30 s later"
    assert row in " ".join(shown.stdout.split())
    assert "names a back_end" in shown.stdout
    assert not marker.exists()


@pytest.mark.long
def test_the_launch_dialog_lists_each_action_and_asks_for_consent(lab):
    marker = lab.directory / "marker"
    actions = {"mark": marker_action(marker)}
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")], actions=actions)
    fault = {"at": "2s", "action": "mark", "for": "100s"}
    spec = paced(50, duration="2m", faults=[fault]) | {"workers": {"cluster": lab.cluster}}
    with visit(lab.server.url) as visitor:
        page = visitor.page
        page.goto("/new")
        page.get_by_label("Token").fill(lab.server.admin_token)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda url: "/login" not in url)
        page.get_by_label("Spec as YAML").fill(json.dumps(spec))
        expect(page.locator("#refusal")).to_contain_text('tick "Allow faults"')
        expect(page.locator("[data-rest]")).to_have_text("Also in the YAML: faults")
        page.get_by_role("checkbox", name="Allow faults").check()
        expect(page.locator("#plan")).to_contain_text("Runs actions on 1 host")
        page.get_by_role("button", name="Launch", exact=True).click()
        dialog = page.locator("#confirm")
        expect(dialog).to_contain_text(f"mark {lab.cluster}-a 2 s into the window")
        dialog.get_by_role("button", name="Run the actions and launch").click()
        expect(dialog).to_be_visible()
        dialog.get_by_label("may disrupt the storage").check()
        dialog.get_by_role("button", name="Run the actions and launch").click()
        page.wait_for_url("**/campaigns/*")
        campaign_id = page.url.split("/")[-1]
        wait_for(marker.exists, "the fault")
        page.goto(f"/new?from={campaign_id}")
        expect(page.locator("#refusal")).to_contain_text('tick "Allow faults"')
    assert lab.iofleet("cancel", campaign_id).code == 0
    assert not marker.exists()


@pytest.mark.long
def test_swept_hooks_make_one_curve_and_each_is_compared_with_its_like(lab):
    actions = {name: marker_action(lab.directory / name) for name in ("two", "three")}
    workers = lab.workers_file([scratch_worker(lab.directory, "vm1", size="1MiB")], actions=actions)

    def run(before):
        spec = lab.spec_file(paced(50, before=before))
        return lab.iofleet("run", spec, f"--workers={workers}", "--allow-faults", "--json").json()

    first, second = run([["two"], ["three"]]), run([["three"], []])
    (curve,) = first["curves"]
    assert (curve["axis"], [p["x"] for p in curve["points"]]) == ("before", ["two", "three"])
    ran = [[each["name"] for each in step["actions"]] for step in measured(second)]
    assert ran == [["three"], []]
    report = lab.directory / "report.html"
    assert lab.iofleet("report", first["id"], "-o", report).code == 0
    assert "before=three" in report.read_text()
    compared = lab.iofleet("compare", first["id"], second["id"], "--json").json(3)
    paired = [step for step in compared["steps"] if step["base_step_ids"] and step["new_step_ids"]]
    assert [step["params"]["before"] for step in paired] == ["three"]


@pytest.mark.long
def test_the_failover_preset_runs_the_users_action_and_reads_the_data_back(lab):
    actions = {"mark": marker_action(lab.directory / "marker")}
    workers = lab.workers_file([scratch_worker(lab.directory, "vm1", size="1MiB")], actions=actions)
    flags = ["--fault=mark", "--warmup=1s", "--duration=10s", "--allow-writes", "--allow-faults"]
    campaign = lab.iofleet("run", "failover", f"--workers={workers}", *flags, "--json").json()
    assert campaign["status"] == "completed", campaign["error"]
    (step,) = measured(campaign)
    assert [event["text"] for event in step["events"]] == ["mark"]
    assert campaign["steps"][-1]["test"] == "read back"
    assert not (lab.directory / "marker").exists()
