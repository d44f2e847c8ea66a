"""The consents, and what an assignment comes to when its worker is not well."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.product import free_port
from iofleet_agent.config import Address, Target
from iofleet_agent.contract.messages import Job
from tests.support.bench import MIB, READ, WRITE, Bench, digest, doomed, offered, plant
from tests.support.fio import fio_server


@pytest.fixture
def thesis(tmp_path):
    """A file that must come through the test unchanged."""
    path = tmp_path / "thesis"
    plant(path, b"precious" * (MIB // 8))
    before = digest(path)
    yield str(path)
    assert digest(path) == before


@pytest.mark.parametrize("bench", ["local", "wire"], indirect=True)
def test_an_inspection_describes_the_worker_and_finishes_despite_problems(bench, thesis):
    outcome = bench.perform([Target(thesis), Target(f"{thesis}-not")], "inspect")
    assert (outcome.assignment, outcome.status, outcome.facts.problem) == (7, "finished", None)
    assert outcome.facts.fio_version.startswith("3.")
    assert outcome.facts.cpus >= 1
    assert outcome.facts.memory_bytes > 100 * MIB
    assert {"libaio", "psync"} <= set(outcome.facts.engines)
    present, absent = outcome.facts.targets
    assert (present.kind, present.size_bytes, present.write_refusal) == ("file", MIB, None)
    assert "does not exist" in absent.problem
    assert bench.executor.reachable(bench.worker())


def test_a_path_that_is_not_a_target_is_refused_even_for_reading(bench, thesis, tmp_path):
    targets = [offered(tmp_path / "bench.dat", MIB)]
    for outcome in (
        bench.perform(targets, "load", jobs=[Job([thesis], READ)], runtime_s=1),
        bench.perform(targets, "load", jobs=[Job([thesis], WRITE)], runtime_s=1, allow_writes=True),
        bench.perform(targets, "fill", targets=[thesis], allow_writes=True),
    ):
        assert outcome.status == "refused"
        assert "is not a target of vm01" in outcome.error


@pytest.mark.parametrize("options", [WRITE, {"rw": "randrw", "rwmixread": 100}, {"rw": "trim"}, {}])
def test_a_write_needs_both_consents(bench, thesis, options):
    unoffered = Target(thesis, destroy_existing_data=True)
    assert "set writable: true" in bench.load(unoffered, options=options).error
    assert "--allow-writes" in bench.load(doomed(thesis), options=options, allow_writes=False).error
    assert "set writable: true" in bench.fill(unoffered).error


@pytest.mark.parametrize(
    "reach",
    [
        {},
        {"size": "1M"},
        {"size": MIB // 2, "offset": 4096},
        {"size": MIB // 4, "numjobs": 3, "offset_increment": MIB // 4},
    ],
)
def test_a_write_beyond_the_offered_size_is_refused(bench, thesis, reach):
    outcome = bench.load(doomed(thesis, MIB // 2), options=WRITE | reach)
    assert outcome.status == "refused"
    assert "of which 524,288 are offered" in outcome.error


def test_a_write_load_does_not_make_a_missing_file(bench, tmp_path):
    assert bench.load(offered(tmp_path / "bench.dat", MIB)).status == "refused"
    assert not (tmp_path / "bench.dat").exists()


def test_one_refused_target_keeps_the_others_from_being_made(bench, thesis, tmp_path):
    assert bench.fill(offered(tmp_path / "bench.dat", MIB), offered(thesis)).status == "refused"
    assert not (tmp_path / "bench.dat").exists()


def test_a_read_needs_no_consent_and_no_guard(bench, thesis, monkeypatch):
    monkeypatch.delattr("iofleet_agent.targets.path.examine")
    outcome = bench.load(Target(thesis), options=READ, allow_writes=False)
    assert (outcome.status, outcome.samples) == ("finished", len(bench.samples))
    assert sum(sample.read.ios for sample in bench.samples if sample.read)


@pytest.mark.parametrize("size", [MIB, 2 * MIB])
def test_a_reader_beside_a_writer_leaves_its_target_alone(bench, thesis, tmp_path, size):
    scratch = offered(tmp_path / "bench.dat", MIB)
    bench.fill(scratch)
    jobs = [Job([thesis], READ | {"size": size}), Job([scratch.path], WRITE)]
    outcome = bench.perform(
        [Target(thesis), scratch], "load", jobs=jobs, runtime_s=1, allow_writes=True
    )
    assert outcome.status == "finished" or size > MIB


def test_a_fault_in_the_guard_is_a_refusal(bench, thesis, monkeypatch):
    monkeypatch.setattr("iofleet_agent.guard.inspection.describe", None)
    outcome = bench.load(doomed(thesis))
    assert (outcome.status, outcome.may_still_run) == ("refused", False)
    assert "please report this" in bench.executor.inspect(bench.worker(doomed(thesis))).problem


def test_workers_share_an_executor_at_the_same_time(bench, tmp_path):
    targets = [doomed(tmp_path / f"old{number}") for number in range(4)]
    for target in targets:
        plant(target.path, b"x" * MIB)
    with ThreadPoolExecutor(4) as pool:
        assert {outcome.status for outcome in pool.map(bench.fill, targets)} == {"finished"}
    assert all(facts.filled for facts in bench.inspect(*targets))


def test_a_missing_fio_is_the_workers_problem(tmp_path, thesis, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    bench = Bench(tmp_path / "state")
    assert "fio is not installed" in bench.executor.inspect(bench.worker(Target(thesis))).problem
    assert not bench.executor.reachable(bench.worker())


def test_an_unreachable_server_is_the_workers_problem(tmp_path, thesis):
    bench = Bench(tmp_path / "state", Address("127.0.0.1", free_port()))
    facts = bench.executor.inspect(bench.worker(Target(thesis)))
    assert str(bench.server) in facts.problem
    assert [target.kind for target in facts.targets] == ["unknown"]
    assert not bench.executor.reachable(bench.worker())
    assert bench.load(doomed(thesis)).status == "refused"


def test_a_frozen_server_delays_neither_a_stop_nor_an_inspection_for_long(tmp_path, thesis):
    with fio_server(tmp_path) as server:
        server.freeze()
        bench, stop = Bench(tmp_path / "state", server.address), threading.Event()
        threading.Timer(0.3, stop.set).start()
        began = time.monotonic()
        assert bench.load(doomed(thesis), stop=stop).status == "stopped"
        assert time.monotonic() - began < 3
        assert bench.executor.inspect(bench.worker(Target(thesis))).problem
        assert time.monotonic() - began < 15
        server.thaw()
        # The guard that was left behind ends now, and no load may follow it.
        for thread in threading.enumerate():
            if thread.name == "guard":
                thread.join()
        assert bench.inspect_one(Target(thesis)).kind == "file"
