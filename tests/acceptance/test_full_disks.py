"""The database's disk, or an agent's, fills up."""

import contextlib

import psycopg
import pytest

from harness.product import Command, measured, paced, wait_for
from iofleet.engine.step_timing import SILENCE_S
from iofleet.store.database.embedded import embedded_postgres
from tests.support.agents import await_spooled, start_agent
from tests.support.counted import CountedDisks, serve
from tests.support.fio import fio_server
from tests.support.lab import Lab, scratch_worker
from tests.support.result_files import fio_result
from tests.support.small_disks import small_disk

FULL = "disk is full; make room"


@pytest.fixture
def disk(stack, tmp_path):
    return stack.enter_context(small_disk(tmp_path / "small", 160))


def serve_on(stack, tmp_path, disk):
    """Only its data folder is on the disk, and not its log."""
    (disk.folder / "data").mkdir()
    (tmp_path / "data").symlink_to(disk.folder / "data")
    return serve(stack, tmp_path)


def begin_campaign(stack, tmp_path, server):
    lab = Lab(server, tmp_path, stack)
    disks = CountedDisks(lab)
    agent = start_agent(lab, disks.workers(stack.enter_context(fio_server(tmp_path)).address))
    disks.begin()
    run = lab.start_run(paced(bs="64k", duration="10s"), None)
    server.await_phase(run.campaign_id(), "measuring")
    return lab, disks, agent, run


def assert_nothing_was_lost(server, disks, run):
    (step,) = measured(run.finish().json())
    assert (step["status"], step["attempt"]) == ("completed", 1)
    disks.assert_all_stored(server.database_url, [step])
    assert step["total"]["iops"] == pytest.approx(400, rel=0.03)
    assert "fault of its own" not in server.command.stderr


def exhaust_the_wal(database_url):
    with pytest.raises(psycopg.OperationalError), psycopg.connect(database_url) as db:  # noqa: PT012
        for _ in range(200):
            db.execute("SELECT pg_logical_emit_message(true, 'test', repeat('x', 1000000))")


@pytest.mark.long
def test_tables_that_cannot_grow_are_named_and_lose_nothing(stack, tmp_path, disk):
    server = serve_on(stack, tmp_path, disk)
    lab, disks, agent, run = begin_campaign(stack, tmp_path, server)
    disk.fill()
    for command in (server.command, agent, run):
        command.await_text(FULL)
    # It is too large for what is left of any page.
    bins = dict.fromkeys(range(1, 20_000, 7), 3)
    result = tmp_path / "result.json"
    result.write_bytes(fio_result(bins, numjobs=64))
    answer = server.api.post("imports?filename=result.json", content=result.read_bytes())
    assert (answer.status_code, answer.json()["type"]) == (503, "urn:iofleet:database-full")
    refused = lab.iofleet("import", result)
    assert (refused.code, FULL in refused.stderr) == (2, True)
    await_spooled(tmp_path, "outcomes", 2)
    with psycopg.connect(server.database_url, autocommit=True) as db:
        overdue = "SELECT FROM steps WHERE epoch_now() > stopped_at + %s"
        wait_for(lambda: db.execute(overdue, (SILENCE_S,)).rowcount, "a silent agent's time")
    disk.make_room()
    assert_nothing_was_lost(server, disks, run)


@pytest.mark.long
def test_a_panic_over_the_wal_is_named_and_loses_nothing(stack, tmp_path, disk):
    server = serve_on(stack, tmp_path, disk)
    lab, disks, _, run = begin_campaign(stack, tmp_path, server)
    disk.fill()
    exhaust_the_wal(server.database_url)
    answer = wait_for(lambda: disk.fill() or ((a := server.api.get("hosts")).is_error and a), "503")
    assert (answer.status_code, answer.json()["type"]) == (503, "urn:iofleet:database-full")
    refused = lab.iofleet("list")
    assert (refused.code, FULL in refused.stderr) == (2, True)
    for command in (server.command, run):
        command.await_text(FULL)
    disk.make_room()
    assert_nothing_was_lost(server, disks, run)


def refusal_to_serve(stack, tmp_path, *flags):
    command = Command(tmp_path, ["serve", "--listen=127.0.0.1:0", *flags])
    finished = stack.enter_context(contextlib.closing(command)).finish(60)
    assert finished.code == 2
    return " ".join(finished.stderr.split())


@pytest.mark.long
def test_a_start_on_a_full_disk_is_refused_and_harms_nothing(stack, tmp_path, disk):
    server = serve_on(stack, tmp_path, disk)
    token = server.token("viewer")
    server.close()
    disk.fill()
    assert FULL in refusal_to_serve(stack, tmp_path, "--data-dir=data")
    disk.make_room()
    with serve(stack, tmp_path).client(token) as viewer:
        assert viewer.get("hosts").status_code == 200


def test_a_first_start_without_room_is_refused(stack, tmp_path):
    disk = stack.enter_context(small_disk(tmp_path / "small", 20))
    assert FULL in refusal_to_serve(stack, tmp_path, f"--data-dir={disk.folder}")


@pytest.mark.long
def test_a_full_database_elsewhere_is_named_at_the_start(stack, tmp_path, disk):
    url = stack.enter_context(embedded_postgres(disk.folder / "postgres"))
    disk.fill()
    flags = ("--data-dir=data", f"--database-url={url}")
    assert f"database's {FULL}" in refusal_to_serve(stack, tmp_path, *flags)
    disk.make_room()
    assert serve(stack, tmp_path, flags[1]).get("hosts") == []


@pytest.mark.long
def test_a_full_spool_fails_the_step_by_name_and_the_agent_goes_on(lab):
    disk = lab.stack.enter_context(small_disk(lab.directory / "small", 2))
    start_agent(lab, [scratch_worker(lab.directory, "w")], data_dir=disk.folder)
    run = lab.start_run(paced(duration="5m"), None)
    lab.server.await_phase(run.campaign_id(), "measuring")
    # Each segment that is sent frees its room again.
    wait_for(lambda: disk.fill() or run.process.poll() is not None, "the step's end")
    (step,) = measured(run.finish().json(3))
    assert (step["status"], step["verdict"]) == ("failed", "invalid")
    assert "can't write its spool" in step["error"]
    assert "No space left on device; make room" in step["error"]
    disk.make_room()
    assert measured(lab.run(paced(), None).json())[0]["status"] == "completed"
