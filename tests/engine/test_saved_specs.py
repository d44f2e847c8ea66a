"""Saved specs, on a real orchestrator. Their runs are made due by changing their rows."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psycopg
import pytest
from playwright.sync_api import expect

from harness.browser import logged_in
from harness.product import paced, wait_for
from iofleet.engine import saved_specs as engine
from iofleet.errors import PlanChangedError
from iofleet.model.actions import HostActions
from iofleet.planning import actions
from iofleet.planning.consent import check_within, consent_needed
from iofleet.planning.preflight import check_as_planned
from iofleet.planning.preview import Admitted
from iofleet.specs.parser import parse_spec
from iofleet.specs.schedule import Schedule
from iofleet.store import saved_specs, tokens
from iofleet.store.database.embedded import embedded_postgres
from iofleet.store.database.pool import open_pool
from iofleet_agent.contract.actions import ActionFacts
from tests.support.lab import scratch_worker
from tests.support.models import member

# Half a year away, so that no run comes due by itself.
RARELY = {"cron": f"0 2 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *", "time_zone": "Europe/Berlin"}


@pytest.fixture
def pool(lab):
    lab.stack.callback(lab.server.api.delete, f"specs/{lab.cluster}")
    return lab.stack.enter_context(open_pool(lab.server.database_url))


@pytest.fixture(scope="module")
def own_pool(template, tmp_path_factory):
    data = template.copy_to(tmp_path_factory.mktemp("schedules") / "postgres")
    with embedded_postgres(data) as url, open_pool(url) as opened:
        yield opened


def text_of(lab, **options):
    spec = paced(50, warmup="0s", duration="1s", **options)
    return json.dumps({"workers": {"cluster": lab.cluster}} | spec)


def make_due(pool, name, ago_s=1):
    with pool.connection() as db:
        db.execute(
            "UPDATE saved_specs SET next_at = epoch_now() - %s WHERE name = %s", (ago_s, name)
        )
        return saved_specs.get(db, name)


def await_runs(lab, count):
    def runs():
        found = lab.server.get(f"specs/{lab.cluster}")["runs"]
        return len(found) >= count and found

    found = wait_for(runs, f"{count} runs")
    assert len(found) == count
    return lab.server.result(found[0]["id"])


def test_a_schedule_runs_once_within_its_consent_and_shows_what_it_missed(lab, pool):
    name, api = lab.cluster, lab.server.api
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")])
    wanted = {"text": text_of(lab, rw="randwrite"), "allow_writes": True, "schedule": RARELY}
    assert "digest" in api.put(f"specs/{name}", json=wanted).json()["detail"]
    assert api.put(f"specs/{name}", json=wanted | {"plan": "0"}).status_code == 409
    with lab.server.client(lab.server.token("viewer")) as viewer:
        assert viewer.put(f"specs/{name}", json=wanted).status_code == 403
    plan = api.post("campaigns/preview?allow_writes=true", content=wanted["text"]).json()["digest"]
    token = api.post("tokens", json={"role": "operator"}).json()
    with lab.server.client(token["token"]) as operator:
        saved = operator.put(f"specs/{name}", json=wanted | {"plan": plan}).json()
    assert [each["path"] for each in saved["targets"]] == [str(lab.directory / "vm1.dat")]

    # With the orchestrator's own, three try to start it.
    due = make_due(pool, name)
    with ThreadPoolExecutor() as threads:
        list(threads.map(engine.start_due, [pool] * 2, [due] * 2))
    run = await_runs(lab, 1)
    assert (run["name"], run["status"]) == (name, "completed")
    assert lab.server.get(f"specs/{name}")["next_at"] == saved["next_at"]

    make_due(pool, name, engine.LATEST_S + 60)
    missed = await_runs(lab, 2)
    assert (missed["exit_code"], missed["clusters"], missed["steps"]) == (2, [name], [])
    assert missed["missed"]
    assert "was missed, since no orchestrator was serving" in missed["error"]
    assert "was missed" in api.get(f"{lab.server.url}/campaigns/{missed['id']}").text
    assert api.post(f"campaigns/{missed['id']}/resume").status_code == 409

    lab.agent([scratch_worker(lab.directory, "vm2", size="1MiB")], host="b")
    engine.start_due(pool, make_due(pool, name, engine.WAIT_FOR_WORKERS_S))
    assert f"would write to {lab.directory}/vm2.dat" in await_runs(lab, 3)["error"]
    assert "vm2.dat" in api.post(f"specs/{name}/runs").json()["detail"]
    assert not (lab.directory / "vm2.dat").exists()

    api.delete(f"tokens/{token['id']}")
    engine.start_due(pool, make_due(pool, name))
    assert "has been revoked" in await_runs(lab, 4)["error"]


def keep(pool, ago_s):
    """A spec that runs each minute, and has been due for so long. No orchestrator attends to it."""
    with pool.connection() as db:
        token_id = tokens.create_token(db, "operator", "")[0].id
    engine.save(pool, "often", engine.SpecToSave(text="tests: [{rw: read}]"), token_id)
    with pool.connection() as db:
        saved = saved_specs.get(db, "often")
        saved = replace(saved, schedule=Schedule("* * * * *"), next_at=saved.saved_at - ago_s)
        saved_specs.save(db, saved)
        return saved_specs.get(db, "often")


def test_a_late_run_hides_neither_the_times_since_nor_a_fault(own_pool, monkeypatch):
    monkeypatch.setattr(engine, "admit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.start_due(own_pool, keep(own_pool, 0))
    late = keep(own_pool, engine.WAIT_FOR_WORKERS_S)
    engine.start_due(own_pool, late)
    with own_pool.connection() as db:
        assert late.next_at < saved_specs.get(db, "often").next_at <= late.next_at + 60
        (run,) = db.execute("SELECT error FROM campaigns").fetchall()
    assert "a fault of its own, ZeroDivisionError" in run["error"]


def test_schedules_go_on_after_any_error_of_the_database(own_pool, monkeypatch):
    closing, errors = threading.Event(), [psycopg.errors.IdleInTransactionSessionTimeout()]

    def due(_):
        if errors:
            raise errors.pop()
        closing.set()
        return []

    monkeypatch.setattr(saved_specs, "due", due)
    monkeypatch.setattr(engine, "_TICK_S", 0)
    engine.run_schedules(own_pool, closing)
    assert closing.is_set()


def admitted(members, hosts=(), **options):
    test = {"rw": "randwrite", **options}
    text = json.dumps({"allow_writes": True, "allow_faults": True, "tests": [test]})
    spec = actions.resolve(parse_spec(text.encode(), "spec"), hosts)
    return Admitted(spec, members, [], hosts=list(hosts))


@pytest.mark.parametrize("change", [{"identity": "another"}, {"size_bytes": 2**40}, {"path": "/b"}])
def test_a_consent_is_not_for_another_target_or_server(change):
    was = member()
    given = consent_needed(admitted([was]))
    check_within(given, admitted([was]))
    changed = [replace(target, **change) for target in was.facts.targets]
    for facts in (replace(was.facts, targets=changed), replace(was.facts, server="192.0.2.9:1")):
        with pytest.raises(PlanChangedError, match="would write to"):
            check_within(given, admitted([replace(was, facts=facts)]))
        # The workers file may change while the run is in the queue, too.
        with pytest.raises(PlanChangedError, match="would be overwritten"):
            check_as_planned(admitted([was]).spec, [was], [replace(was, facts=facts)])


def test_a_consent_is_not_for_another_hosts_action():
    hosts = [HostActions(name, True, [ActionFacts("stop", True, 60)]) for name in "ab"]
    given = consent_needed(admitted([member()], hosts[:1], before=["stop"]))
    check_within(given, admitted([member()], hosts[:1], before=["stop"]))
    with pytest.raises(PlanChangedError, match="would run stop on b,"):
        check_within(given, admitted([member()], hosts, before=["stop"]))


@pytest.mark.long
def test_the_commands_save_run_and_forget_a_spec(lab, pool):
    name, path = lab.cluster, lab.directory / "nightly.yaml"
    path.write_text(text_of(lab, rw="randwrite"))
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")])
    save = "spec", "save", name, path, f"--cron={RARELY['cron']}"
    assert "--allow-writes" in lab.iofleet(*save).stderr
    assert f"overwrite {lab.directory}/vm1.dat" in lab.iofleet(*save, "--allow-writes").stdout
    assert lab.iofleet("spec", "show", name).stdout.strip() == path.read_text()
    run = lab.iofleet("spec", "run", name, "--json").json()
    assert run["id"] in lab.iofleet("spec", "list").stdout
    assert lab.iofleet("spec", "remove", name).code == 0
    assert lab.server.get(f"campaigns/{run['id']}")["status"] == "completed"


@pytest.mark.long
def test_a_spec_is_scheduled_edited_run_and_deleted_in_the_browser(lab, pool):
    lab.agent([scratch_worker(lab.directory, "vm1", size="1MiB")])
    with logged_in(lab.server) as visitor:
        page = visitor.page
        page.on("dialog", lambda dialog: dialog.accept())

        def save():
            page.get_by_role("button", name="Save", exact=True).click()
            expect(page.locator("#confirm")).to_contain_text("vm1.dat")
            page.get_by_label("may be destroyed").check()
            page.get_by_role("button", name="Allow and save").click()
            page.wait_for_url("**/schedules")

        page.goto("/new")
        page.get_by_label("Spec as YAML").fill(text_of(lab, rw="randwrite"))
        expect(page.get_by_label("Test name").first).to_have_value("paced")
        page.get_by_label("Allow writes").check()
        page.get_by_role("button", name="Save or schedule").click()
        page.get_by_label("Save as").fill(lab.cluster)
        page.get_by_label("Runs", exact=True).select_option("At other times")
        page.get_by_label("Cron").fill(RARELY["cron"])
        page.get_by_label("Time zone").fill("Asia/Tokyo")
        save()
        card = page.get_by_role("region", name=lab.cluster)
        expect(card).to_contain_text("02:00 JST")
        expect(card).to_contain_text("May overwrite 1 target")

        card.get_by_role("link", name="Edit").click()
        expect(page.get_by_label("Test name").first).to_have_value("paced")
        expect(page.get_by_label("Allow writes")).not_to_be_checked()
        page.get_by_label("Allow writes").check()
        page.get_by_role("button", name="Save or schedule").click()
        expect(page.get_by_label("Cron")).to_have_value(RARELY["cron"])
        page.get_by_label("Runs", exact=True).select_option("Only when asked")
        save()
        expect(card).to_contain_text("No schedule")

        card.get_by_role("button", name="Run now").click()
        page.wait_for_url("**/campaigns/*")
        assert await_runs(lab, 1)["status"] == "completed"
        expect(page.locator("#result")).to_be_visible()
        page.goto("/schedules")
        expect(card).to_contain_text("completed")
        card.get_by_role("button", name="Delete").click()
        expect(card).to_have_count(0)
