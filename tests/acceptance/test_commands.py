import contextlib
import json
import signal

import pytest

from harness.product import Server, measured, paced, wait_for
from iofleet.store.database.embedded import embedded_postgres
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker


def test_one_command_runs_a_campaign_and_later_ones_find_it(lab):
    worker = scratch_worker(lab.directory, "w")
    spec = paced() | {"name": "[red]it's 100%[/red]"}
    run = lab.start_run(spec, [worker], embedded=True)
    first = run.finish().json()
    assert not run.family()
    assert [(step["kind"], step["status"]) for step in first["steps"]] == [
        ("prepare", "completed"),
        ("measure", "completed"),
    ]
    assert first["steps"][0]["total"] is None
    assert first["gate"] is None
    written = (lab.directory / "w.dat").read_bytes()
    assert len(written) == 8 * 2**20
    assert bytes(512) not in written

    second = lab.run(spec, [worker], embedded=True).json()
    assert [step["kind"] for step in second["steps"]] == ["measure"]
    assert (lab.directory / "w.dat").read_bytes() == written
    assert lab.iofleet("show", first["id"], "--json", embedded=True).json() == first
    assert "[red]it's 100%[/red]" in lab.iofleet("list", embedded=True).stdout
    assert "rate_iops=200" in lab.iofleet("show", first["id"], "--step=2", embedded=True).stdout


@pytest.mark.long
def test_a_second_run_on_the_same_folder_waits_its_turn(lab):
    worker = scratch_worker(lab.directory, "w")
    first = lab.start_run(paced(duration="8s"), [worker], embedded=True)
    first.campaign_id()
    impatient = lab.run(paced(), [worker], "--timeout=0.5s", embedded=True)
    assert "--timeout was up" in impatient.json(3)["error"]
    second = lab.run(paced(), [worker], embedded=True).json()
    assert first.finish().json()["finished_at"] <= second["started_at"]


def test_expectations_decide_the_exit_code(lab):
    lab.agent([scratch_worker(lab.directory, "w")])
    met = lab.run(paced(expect={"iops": [">= 20", "< 1k"], "p99.5": "<= 10s"}), None).json(0)
    assert met["gate"]["outcome"] == "pass"
    missed = lab.iofleet("run", lab.spec_file(paced(expect={"iops": ">= 1M"})))
    assert missed.code == 1
    assert "expected iops >= 1M, measured" in missed.stdout
    unmeasured = lab.run(paced(expect={"write.p99": "<= 1s"}), None).json(3)
    assert unmeasured["gate"]["outcome"] == "inconclusive"


def test_a_dry_run_shows_what_would_be_overwritten_and_touches_nothing(lab):
    workers = lab.workers_file([scratch_worker(lab.directory, "w")])
    flags = ("run", "envelope", f"--workers={workers}", "--dry-run")
    writing = lab.iofleet(*flags, "--allow-writes", "--json").json()
    assert [step["kind"] for step in writing["steps"]] == ["prepare", *["measure"] * 7]
    assert [(t["path"], t["use"]) for t in writing["targets"]] == [
        (f"{lab.directory}/w.dat", "create")
    ]
    assert writing["estimated_s"] > 7 * 90
    reading = lab.iofleet(*flags).stdout
    assert "Left out the tests that write" in reading
    assert "4 steps in about 4 min" in reading
    assert not list(lab.directory.glob("w.dat*"))


@pytest.mark.long
def test_a_plain_fio_host_list_reads_a_target_without_changing_it(lab):
    servers = [lab.stack.enter_context(fio_server(lab.directory)) for _ in range(2)]
    hosts = lab.directory / "hosts"
    hosts.write_text("".join(f"ip:127.0.0.1,{server.address.port}\r\n" for server in servers))
    data = lab.directory / "data.bin"
    data.write_bytes(b"x" * 2**20)
    spec = lab.spec_file(paced() | {"workers": {}})
    flags = (f"--workers={hosts}", f"--target={data}", "--json")
    (step,) = measured(lab.iofleet("run", spec, *flags, embedded=True).json())
    assert step["workers"]["reported"] == 2
    assert data.read_bytes() == b"x" * 2**20


@pytest.mark.long
def test_a_run_can_wait_for_its_workers(lab):
    lab.agent([scratch_worker(lab.directory, "early")], "a")
    run = lab.start_run(paced(), None, "--wait-for-workers=2")
    run.await_text("only 1 of the 2 workers")
    lab.agent([scratch_worker(lab.directory, "late")], "b")
    assert measured(run.finish().json())[0]["workers"]["reported"] == 2


def test_token_create_prints_the_token_alone(lab):
    token = lab.iofleet("token", "create", "--role", "viewer").stdout.removesuffix("\n")
    assert isinstance(json.loads(lab.iofleet("list", "--json", token=token).stdout), list)
    refused = lab.iofleet("run", "envelope", token=token)
    assert (refused.code, "operator" in refused.stderr) == (2, True)


def test_serve_uses_the_database_that_it_is_given(tmp_path):
    with embedded_postgres(tmp_path / "elsewhere") as url:
        for count in (3, 4):
            with contextlib.closing(Server(tmp_path, f"--database-url={url}")) as server:
                server.token("viewer")
                assert len(server.get("tokens")) == count
    assert not (tmp_path / "data" / "postgres").exists()


def test_nothing_outlives_an_orchestrator_that_is_killed(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        server.command.process.send_signal(signal.SIGKILL)
        wait_for(lambda: not server.command.family(), "PostgreSQL to shut down")
    with contextlib.closing(Server(tmp_path)) as again:
        assert again.admin_token == server.admin_token


def test_a_dry_run_reckons_with_the_speed_of_an_earlier_fill(lab):
    lab.agent([scratch_worker(lab.directory, "w")])
    spec = paced(warmup="0s", duration="1s") | {"precondition": "fill", "allow_writes": True}

    def basis():
        selected = spec | {"workers": {"cluster": lab.cluster}}
        return lab.server.api.post("campaigns/preview", json=selected).json()["time_basis"]

    assert "is assumed for each worker" in basis()[0]
    assert lab.run(spec, None).json()["status"] == "completed"
    assert "on these targets" in basis()[0]
