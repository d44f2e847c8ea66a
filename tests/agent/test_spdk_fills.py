"""Fills of SPDK's targets, and the record of them."""

import json
import threading
import time

import psutil
import pytest

from harness.product import write_json
from iofleet_agent.contract.messages import Assignment
from iofleet_agent.drivers.base import Extent, Hooks
from iofleet_agent.drivers.fill import plan
from iofleet_agent.drivers.jobfile import fill_job_file
from iofleet_agent.drivers.spdk import target_kind
from iofleet_agent.drivers.spdk.command import Geometry
from iofleet_agent.drivers.spdk.plugin import plugin_of
from iofleet_agent.executor import Executor
from iofleet_agent.guard.ledger import Ledger
from iofleet_agent.workers_file import load_workers
from tests.support.spdk import WRITABLE, perf_worker, runs_of, stand_in, tcp_target


def loaded(directory, worker):
    return load_workers(write_json(directory / "workers.yaml", {"workers": [worker]})).workers[0]


def perf(directory, targets=None, recording="randread-LL", **scene):
    program = stand_in(directory, recording, **scene)
    return loaded(directory, perf_worker(program, targets or [tcp_target(**WRITABLE)]))


def executor(directory):
    return Executor(directory / "agents" / "host")


def fill(directory, worker, allow_writes=True, **hooks):
    paths = [target.path for target in worker.targets]
    order = Assignment(1, worker.name, "fill", allow_writes, paths, start_by_at=time.time() + 100)
    usual = {"emit": lambda sample: None, "stop": threading.Event(), "in_touch": lambda: True}
    return executor(directory).perform(worker, order, Hooks(time.time, **usual | hooks))


def filled(directory, worker):
    return [target.filled for target in executor(directory).inspect(worker).targets]


def test_each_namespace_is_written_to_its_own_end_and_remembered(tmp_path):
    targets = [tcp_target(namespace=n, **WRITABLE) for n in (1, 2, 3)]
    worker, samples = perf(tmp_path, targets, sizes={"2": 2**31}), []
    assert filled(tmp_path, worker) == [False] * 3
    outcome = fill(tmp_path, worker, emit=samples.append)
    assert outcome.status == "finished", outcome.error
    small, large = outcome.job_file.splitlines()[3:]
    assert all(words in small for words in ("-o 131072 -w write", "-d 8192 ", "ns:1", "ns:3"))
    assert ("-d 16384 " in large, large.count(" -r ")) == (True, 1)
    assert sum(sample.write.bytes for sample in samples) == 2**32
    assert [sample.sequence for sample in samples] == list(range(outcome.samples))
    read_only = [tcp_target(namespace=n) for n in (1, 2, 3, 4)]
    assert filled(tmp_path, perf(tmp_path, read_only)) == [True, True, True, False]


@pytest.mark.parametrize(
    ("size_bytes", "block_bytes"),
    [(3_840_755_982_336, 131072), (2**20 + 4096, 4096), (2**20, 131072)],
)
def test_the_blocks_of_a_fill_leave_next_to_nothing_at_the_end(size_bytes, block_bytes):
    assert Geometry(size_bytes, 512).block_bytes == block_bytes


@pytest.mark.parametrize(
    ("target", "allow_writes", "words"),
    [({}, True, "not offered for writing"), (WRITABLE, False, "does not allow writes")],
)
def test_a_fill_needs_both_consents(tmp_path, target, allow_writes, words):
    outcome = fill(tmp_path, perf(tmp_path, [tcp_target(**target)]), allow_writes)
    assert (outcome.status, runs_of(tmp_path / "perf")) == ("refused", [])
    assert words in outcome.error


@pytest.mark.parametrize(
    ("scene", "words"),
    [
        ({"fill_share": 0.5}, "only 4,096 of the 8,192 blocks"),
        ({"stderr": "Write completed with error (sct=0, sc=8)"}, "met an error"),
        ({"exit": 1}, "status 1"),
        ({"recording": "v26-connection-refused"}, "connection was refused"),
    ],
)
def test_a_fill_that_is_not_whole_takes_the_record_away(tmp_path, scene, words):
    assert fill(tmp_path, perf(tmp_path)).facts.targets[0].filled
    outcome = fill(tmp_path, perf(tmp_path, **scene))
    assert (outcome.status, outcome.facts.targets[0].filled) == ("failed", False)
    assert words in outcome.error


@pytest.mark.parametrize("status", ["stopped", "failed"])
def test_a_fill_ends_on_a_stop_and_out_of_touch(tmp_path, status):
    worker, begun = perf(tmp_path, paced=True, seconds=100), threading.Event()
    hook = {"stop": begun} if status == "stopped" else {"in_touch": lambda: not begun.is_set()}
    outcome = fill(tmp_path, worker, emit=lambda sample: begun.set(), **hook)
    assert (outcome.status, outcome.may_still_run) == (status, False)
    assert not psutil.pid_exists(runs_of(tmp_path / "perf")[-1]["pid"])
    assert filled(tmp_path, worker) == [False]


def test_a_pcie_drive_is_filled_and_remembered_by_its_serial(tmp_path, monkeypatch):
    address = "0000:04:00.0"
    monkeypatch.setattr(target_kind, "PCI_DEVICES", tmp_path)
    (device := tmp_path / address).mkdir()
    (device / "class").write_text("0x010802\n")
    (tmp_path / "vfio-pci").mkdir()
    (device / "driver").symlink_to(tmp_path / "vfio-pci")
    (tmp_path / "vfio.json").write_text(json.dumps({address: "S1"}))
    drive = {"pcie": address, "namespace": 1, **WRITABLE}
    for serial in ({}, {"serial": "S2"}):
        assert fill(tmp_path, perf(tmp_path, [drive | serial])).status == "refused"
    assert runs_of(tmp_path / "perf") == []
    assert fill(tmp_path, perf(tmp_path, [drive | {"serial": "S1"}])).facts.targets[0].filled
    (tmp_path / "vfio.json").write_text(json.dumps({address: "S2"}))
    assert filled(tmp_path, perf(tmp_path, [drive | {"serial": "S2"}])) == [False]


def bdev_worker(directory, size):
    spdk = {"bdev_plugin": "/lib/plugin", "json_config": directory / "bdevs.json"}
    return loaded(directory, {"spdk": spdk, "targets": [{"bdev": "A", "size": size, **WRITABLE}]})


def test_a_plugin_fills_through_its_own_engine_without_a_flush(tmp_path):
    spans = plan([Extent("bdev:A", 2**20 + 4096, 512, direct=True)])
    job_file = fill_job_file(spans, 20, plugin=plugin_of(bdev_worker(tmp_path, "1028KiB")))
    assert job_file.count("filename=") == job_file.count("filename=A\n") == 2
    assert job_file.count("ioengine=") == job_file.count("ioengine=spdk_bdev\nspdk_json_conf=") == 2
    assert "bs=4096\noffset=1048576\nsize=4096\n" in job_file
    assert "sync" not in job_file


def test_the_record_of_a_bdev_holds_for_its_size_and_its_configuration(tmp_path, monkeypatch):
    (tmp_path / "bdevs.json").write_text("{}")
    worker, ledger = bdev_worker(tmp_path, "2MiB"), Ledger(tmp_path / "agents/host/ledger.json")
    monkeypatch.setattr(target_kind, "_installation_problem", lambda spdk: None)
    kind = target_kind.SpdkKind(ledger, tmp_path)
    kind.record_fill(worker, kind.guard(worker, worker.targets, thorough=True), {"bdev:A": 2**21})
    assert [filled(tmp_path, bdev_worker(tmp_path, f"{n}MiB")) for n in (2, 3)] == [[True], [False]]
    (tmp_path / "bdevs.json").write_text('{"subsystems": []}')
    assert filled(tmp_path, worker) == [False]
