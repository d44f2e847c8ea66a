"""An agent records this machine for a mock orchestrator."""

import contextlib
import itertools
import mmap
import os
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from iofleet_agent import lifecycle
from iofleet_agent.actions.pool import ActionPool
from iofleet_agent.config import HostConfig, Target, Worker
from iofleet_agent.contract.messages import Assignment, Outcome, TargetFacts, WorkerFacts
from iofleet_agent.host import recorder
from iofleet_agent.spool import Spool
from iofleet_agent.workers_file import load_workers
from tests.agent.test_lifecycle import DiscreetLink
from tests.support.disks import loop_disk
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually

MIB = 2**20
STORAGE_NODE = HostConfig("node1", "lab", ())
ONE_WORKER = HostConfig("node1", "lab", (Worker("a", (Target("/none"),)),))


class Executor:
    device = None

    def __init__(self):
        self.began = threading.Event()

    def inspect(self, worker):
        return WorkerFacts(worker.name, None, {}, [TargetFacts("/none", False, device=self.device)])

    def reachable(self, worker):
        return True

    def perform(self, worker, assignment, hooks):
        if assignment.action == "inspect":
            return Outcome(assignment.id, "finished", facts=self.inspect(worker))
        self.began.set()
        hooks.stop.wait()
        self.ended_at = hooks.now()
        return Outcome(assignment.id, "stopped")


@pytest.fixture
def mock():
    with MockOrchestrator() as mock:
        yield mock


@pytest.fixture
def tools():
    return Executor()


@pytest.fixture
def start(mock, tools, tmp_path, monkeypatch):
    monkeypatch.setattr("iofleet_agent.client.MAX_BACKOFF_S", 0.1)
    monkeypatch.setattr(lifecycle, "PAUSE_S", 0.02)
    monkeypatch.setattr(recorder, "SAMPLE_S", 0.2)
    monkeypatch.setattr(recorder, "TICK_S", 0.04)
    monkeypatch.setattr(recorder, "CUT_TIMEOUT_S", 40)
    for name in ("STOP", "RECORDER", "FLUSH", "LEAVE"):
        monkeypatch.setattr(lifecycle, f"{name}_TIMEOUT_S", 20)
    with contextlib.ExitStack() as stack:

        def start(config):
            spool = stack.enter_context(contextlib.closing(Spool(tmp_path / "spool")))
            link = stack.enter_context(contextlib.closing(DiscreetLink(lambda: mock.url, TOKEN)))
            stack.callback(setattr, link, "closed", True)
            actions = ActionPool((), spool.folder, spool.add)
            agent = lifecycle.Agent(config, link, spool, tools, actions)
            stack.enter_context(ThreadPoolExecutor(1)).submit(agent.run)
            stack.callback(agent.ask_to_end)
            mock.record(7)
            return agent

        yield start


def finish(mock, recording=7):
    """The recording's samples, which must be whole."""
    mock.record(None)
    mock.snapshot(recording, "after")
    samples = mock.recorded(recording)
    assert [each["sequence"] for each in samples] == list(range(len(samples)))
    assert all(a["end_at"] == b["start_at"] for a, b in itertools.pairwise(samples))
    return samples


def spooled(folder):
    count = 0
    for path in folder.glob("spool/0*"):
        with contextlib.suppress(FileNotFoundError):
            count += path.read_text().count('["host_samples"')
    return count


def test_a_storage_node_is_recorded_on_the_orchestrators_clock(start, mock):
    began_at = mock.now()
    start(STORAGE_NODE)
    eventually(lambda: len(mock.recorded(7)) >= 2 and mock.polled_recording == 7)
    samples, facts = finish(mock), mock.snapshot(7, "before")
    assert began_at - 1 < samples[0]["start_at"] < samples[-1]["end_at"] < mock.now() + 1
    assert next(r for r in mock.reports if "snapshots" in r or "host_samples" in r)["snapshots"]
    assert (facts["cpus"], facts["kernel"]) == (os.cpu_count(), os.uname().release)
    assert "`drives: []`" in facts["drives_problem"]
    assert len(samples[0]["busy_pct"]) == len(samples[0]["steal_pct"]) == os.cpu_count()
    assert 0 < samples[0]["available_memory_bytes"] < facts["memory_bytes"]


def test_a_listed_disks_bytes_are_those_that_were_read_from_it(start, mock, tmp_path):
    with loop_disk(tmp_path, 16 * MIB) as disk:
        (tmp_path / "link").symlink_to(disk.path)
        (tmp_path / "w.yaml").write_text(f"drives: [link, {disk.path}]")
        # udev reads a disk that has just appeared.
        if udevadm := shutil.which("udevadm"):
            subprocess.run([udevadm, "settle", "--timeout=10"], capture_output=True)
        start(load_workers(tmp_path / "w.yaml"))
        facts = mock.snapshot(7, "before")
        descriptor = os.open(disk.path, os.O_RDONLY | os.O_DIRECT)
        with mmap.mmap(-1, 65536) as block:
            for index in range(128):
                os.preadv(descriptor, [block], index * len(block))
        os.close(descriptor)
        samples = finish(mock)
    name = Path(disk.path).name
    (drive,) = facts["drives"]
    assert (drive["name"], drive["size_bytes"], drive["virtual"]) == (name, 16 * MIB, False)
    assert facts["drives_problem"] is None
    flows = [each["drives"][name] for each in samples]
    totals = {key: sum(flow[key] for flow in flows) for key in flows[0]}
    assert totals == {"read_ios": 128, "read_bytes": 8 * MIB, "write_ios": 0, "write_bytes": 0}
    assert sum(tick["read_bytes"] for each in samples for tick in each["ticks"]) == 8 * MIB


def test_a_target_that_is_found_on_a_drive_later_is_recorded_from_then(
    start, mock, tools, tmp_path
):
    with loop_disk(tmp_path, MIB) as disk:
        start(ONE_WORKER)
        assert "behind /none" in mock.snapshot(7, "before")["drives_problem"]
        tools.device = disk.number
        mock.assign(Assignment(1, "a", "inspect"))
        eventually(lambda: mock.snapshot(7, "before")["drives_problem"] is None)
        eventually(lambda: any(Path(disk.path).name in s["drives"] for s in mock.recorded(7)))
        finish(mock)


def test_a_busy_processs_cpu_is_what_it_used(start, mock, tmp_path):
    program = shutil.copy(shutil.which("bash"), tmp_path / f"osd-with-a-long-name-{os.getpid()}")
    script = "echo; read; for ((i = 0; i < 100000; i++)); do :; done; echo; read"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([program, "-c", script], **pipes) as busy:
        busy.stdout.readline()
        pattern = f"osd-*-{os.getpid()}"
        start(HostConfig("node1", "lab", (), processes=(pattern,)))
        mock.snapshot(7, "before")
        busy.stdin.write(b"\n")
        busy.stdout.readline()
        uses = [each["processes"][pattern] for each in finish(mock)]
        busy.stdin.close()
        usage = os.wait4(busy.pid, 0)[2]
    used_ms = 1000 * (usage.ru_utime + usage.ru_stime)
    assert sum(use["cpu_ms"] for use in uses) == pytest.approx(used_ms, abs=40, rel=0.2)
    assert all(use["count"] == 1 and use["memory_bytes"] > 0 for use in uses)


def test_a_loads_end_is_covered_before_its_outcome(start, mock, tools, monkeypatch):
    monkeypatch.setattr(recorder, "SAMPLE_S", 600)
    start(ONE_WORKER)
    mock.assign(Assignment(1, "a", "load"))
    assert tools.began.wait(30)
    mock.stop(1)
    mock.outcome(1)
    eventually(lambda: any(report["outcomes"] for report in mock.reports))
    last = next(n for n, report in enumerate(mock.reports) if report["outcomes"])
    (sample,) = [s for report in mock.reports[: last + 1] for s in report.get("host_samples", [])]
    assert sample["end_at"] >= tools.ended_at


def test_an_outage_loses_no_sample(start, mock, tmp_path):
    start(STORAGE_NODE)
    eventually(lambda: mock.recorded(7))
    mock.faults = dict.fromkeys(("/poll", "/report"), lambda _: 503)
    eventually(lambda: spooled(tmp_path) >= 4)
    mock.faults = {}
    assert len(finish(mock)) >= 5


def test_a_new_recording_ends_the_old_one_and_a_shutdown_ends_that(start, mock):
    agent = start(STORAGE_NODE)
    mock.snapshot(7, "before")
    mock.record(8)
    mock.snapshot(7, "after")
    mock.snapshot(8, "before")
    agent.ask_to_end()
    mock.snapshot(8, "after")
    assert mock.recorded(7)
    assert mock.recorded(8)


def test_a_pause_becomes_one_long_sample(start, mock, monkeypatch):
    asked = []
    start(STORAGE_NODE)
    eventually(lambda: mock.recorded(7))
    with monkeypatch.context() as patch:
        # Nothing is less than this, so the agent has always been alone for too long.
        never = type("Never", (), {"__gt__": lambda *_: bool(asked.append(1))})
        patch.setattr(lifecycle, "RECORD_ALONE_S", never())
        eventually(lambda: len(asked) >= 4)
    assert max(each["end_at"] - each["start_at"] for each in finish(mock)) >= 0.55


def test_a_fault_in_recording_leaves_the_load_alone(start, mock, tools, monkeypatch, caplog):
    monkeypatch.setattr("iofleet_agent.host.meter.HostMeter.cut", lambda *_: 1 / 0)
    start(ONE_WORKER)
    mock.assign(Assignment(1, "a", "load"))
    assert tools.began.wait(30)
    eventually(lambda: "recording 7 broke" in caplog.text)
    eventually(lambda: all(thread.name != "recorder" for thread in threading.enumerate()))
    mock.stop(1)
    assert mock.outcome(1)["status"] == "stopped"
