"""The agent's side of SPDK, from the workers file to the outcome."""

import json
import os
import threading
import time
from dataclasses import replace

import psutil
import pytest

from harness.product import wait_for, write_json
from iofleet.analysis.figures import of_processes
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.drivers.spdk import target_kind
from iofleet_agent.executor import Executor
from iofleet_agent.workers_file import load_workers
from tests.support.spdk import WRITABLE, perf_worker, recordings, runs_of, stand_in, tcp_target

TWO = [tcp_target(2, 1), tcp_target(2, 2)]
ADDRESS = "0000:04:00.0"


def loaded(directory, worker):
    return load_workers(write_json(directory / "workers.yaml", {"workers": [worker]})).workers[0]


def load(worker, duration_s=2, warmup_s=0, allow_writes=False, **options):
    usual = {"ioengine": worker.driver.engine, "rw": "randread", "bs": 4096, "iodepth": 32}
    job = Job([target.path for target in worker.targets], usual | {"cpus_allowed": "0"} | options)
    return Assignment(
        *(1, worker.name, "load", allow_writes),
        jobs=[job],
        runtime_s=100,
        start_by_at=time.time() + 100,
        warmup_s=warmup_s,
        duration_s=duration_s,
    )


def perform(directory, worker, assignment, emit=lambda sample: None, stop=None):
    hooks = Hooks(time.time, emit, stop or threading.Event())
    return Executor(directory / "agents" / "host").perform(worker, assignment, hooks)


def replay(directory, recording, targets=None, scene=None, **options):
    worker = loaded(
        directory, perf_worker(stand_in(directory, recording, **(scene or {})), targets)
    )
    return perform(directory, worker, load(worker, **options))


@pytest.mark.parametrize(
    ("recording", "targets", "cpus", "duration_s", "printed"),
    [
        ("randread-LL", None, "0", 5, (2004831, 400965.08, 79.78, 76.904, 152.137)),
        ("warmup-LL", None, "0", 3, (642064, 214020.69, 37.36, 36.780, 75.651)),
        ("randread-2ns-1core-LL", TWO, "0", 3, (175471, 58490.33, 547.91, 110.341, 8131.814)),
        ("randrw70-2ns-2core-LL", TWO, "0,1", 5, (639919, 127983.57, 250.07, 56.424, 8024.816)),
        ("v26-randrw70-2ns-2core-LL", TWO, "0,1", 5, (155915, 31145.56, 1027.68, 63.231, 15865.4)),
    ],
)
def test_the_figures_are_those_of_perfs_tables(
    tmp_path, recording, targets, cpus, duration_s, printed
):
    outcome = replay(tmp_path, recording, targets, cpus_allowed=cpus, duration_s=duration_s)
    assert outcome.status == "finished", outcome.error
    found = of_processes(outcome.totals, "randread").measurement().total
    ios, iops, mean_us, *percentiles = printed
    assert (found.ios, found.iops) == (ios, pytest.approx(iops))
    assert found.bytes_per_s == pytest.approx(4096 * iops)
    assert found.latency_us["mean"] == pytest.approx(mean_us, abs=0.01)
    assert [found.latency_us[p] for p in ("p50", "p99")] == pytest.approx(percentiles, rel=0.012)


BOTH_NODES = [tcp_target(1), tcp_target(2)]


@pytest.mark.parametrize(
    ("recording", "targets", "duration_s", "words"),
    [
        ("connection-refused", None, 3, "connection was refused"),
        ("v26-connection-refused", None, 3, "connection was refused"),
        ("one-of-two-refused", BOTH_NODES, 2, "has no figures for tcp:"),
        ("v26-one-of-two-refused", BOTH_NODES, 2, "no figures for tcp:127.0.0.1:4420/nqn.2016-06"),
        ("bad-argument", None, 3, "io pattern type must be"),
        ("one-ns-skipped", TWO, 2, "cnode2/2: "),
        ("all-ns-skipped", TWO[1:], 2, "bs of whole sectors"),
        ("v26-all-ns-skipped", TWO[1:], 2, "bs of whole sectors"),
        ("sigint-LL", None, 3, "interrupted after 2.8 of 3 s"),
        ("target-killed-LL", None, 1, "met an error"),
        ("v26-target-killed-LL", None, 1, "met an error"),
        ("randread-512-L", None, 3, "cut off in its report"),
        ("sigint-in-warmup", None, 60, "find out what ended it"),
        ("v26-sigint", None, 60, "find out what ended it"),
        ("randread-LL", TWO[:1], 5, "cnode2/1"),
        ("randrw70-2ns-2core-LL", TWO, 5, "on the cores 0;"),
    ],
)
def test_a_run_that_is_not_whole_has_no_figures_though_it_exits_0(
    tmp_path, recording, targets, duration_s, words
):
    outcome = replay(tmp_path, recording, targets, {"exit": 0}, duration_s=duration_s)
    assert (outcome.status, outcome.totals, outcome.may_still_run) == ("lost", [], False)
    assert words in outcome.error


def test_a_warm_up_that_was_interrupted_after_the_duration_does_not_pass_for_the_window(tmp_path):
    outcome = replay(tmp_path, "randread-LL", scene={"seconds": 5}, warmup_s=30, duration_s=5)
    assert "interrupted in its warm-up" in outcome.error


def test_a_whole_report_does_not_excuse_an_exit_status_or_a_short_histogram(tmp_path):
    assert "status 1" in replay(tmp_path, "randread-LL", scene={"exit": 1}).error
    cut = {"stdout": recordings()["randread-LL"]["stdout"][:-2000]}
    assert "cut off" in replay(tmp_path, "randread-LL", scene=cut).error


def test_progress_becomes_samples_without_latency(tmp_path):
    worker, samples = loaded(tmp_path, perf_worker(stand_in(tmp_path, "pty-progress"))), []
    perform(tmp_path, worker, load(worker, 4, 2), samples.append)
    assert [s.read.ios for s in samples] == [462330, 398211, 446399, 475029, 357605, 357527]
    assert {(s.read.latency_sum_ns, s.read.histogram, s.write) for s in samples} == {(0, "", None)}


def test_each_job_is_a_process_with_only_its_own_drives_and_cores(tmp_path):
    program = stand_in(tmp_path, any_pairs=True)
    far = {"rdma": "[2001:db8::1]", "nqn": "nqn.2020-01.example.dns:7", "namespace": 3}
    entry = perf_worker(program, [tcp_target(), far])
    entry["spdk"] |= {"no_huge": True, "memory": "512MiB"}
    worker, samples = loaded(tmp_path, entry), []
    both = load(worker, 2, 1)
    jobs = [
        Job([path], both.jobs[0].options | {"cpus_allowed": cpus})
        for path, cpus in zip(both.jobs[0].targets, ("0", "4,5"), strict=True)
    ]
    outcome = perform(tmp_path, worker, replace(both, jobs=jobs), samples.append)
    assert [totals.flow.ios for totals in outcome.totals] == [2004831, 2 * 2004831]
    assert [sample.read.ios for sample in samples] == [2000] * 3
    assert outcome.job_file.splitlines()[1] == (
        f"{program} -q 32 -o 4096 -w randread -t 2 -a 1 -c 0x30 -LL -s 512 --no-huge -r 'ns:3 "
        "trtype:RDMA adrfam:IPv6 traddr:2001:db8::1 trsvcid:4420 subnqn:nqn.2020-01.example.dns:7'"
    )


@pytest.mark.parametrize(
    ("cpus", "choice"), [("127", hex(2**127)), ("5,128,255", "--lcores=0@5,1@128,2@255")]
)
def test_cpus_from_128_up_are_mapped_to_lcores(tmp_path, cpus, choice):
    outcome = replay(tmp_path, "randread-LL", scene={"any_pairs": True}, cpus_allowed=cpus)
    assert outcome.status == "finished", outcome.error
    assert f" -c {choice} " in outcome.job_file


def test_more_cores_than_spdk_was_built_for_are_named_as_the_cause(tmp_path):
    stderr = "EAL: invalid parameter for --lcores\nUnable to initialize SPDK env\n"
    outcome = replay(tmp_path, "bad-argument", scene={"stderr": stderr})
    assert (outcome.status, "--max-lcores" in outcome.error) == ("lost", True)


def test_a_stop_ends_even_a_perf_that_ignores_signals(tmp_path):
    program = stand_in(tmp_path, paced=True, deaf=True)
    worker, stop = loaded(tmp_path, perf_worker(program)), threading.Event()
    outcome = perform(tmp_path, worker, load(worker, 90), lambda sample: stop.set(), stop)
    assert (outcome.status, outcome.totals, outcome.may_still_run) == ("stopped", [], False)
    assert not psutil.pid_exists(runs_of(program)[0]["pid"])


def test_a_perf_that_never_ends_is_ended_with_its_runtime(tmp_path):
    worker = loaded(tmp_path, perf_worker(stand_in(tmp_path, paced=True)))
    outcome = perform(tmp_path, worker, replace(load(worker, 90), runtime_s=2))
    assert (outcome.status, "did not end within 2 s" in outcome.error) == ("lost", True)


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ({}, {"rw": "randwrite", "allow_writes": True}, "not offered for writing"),
        ({}, {"rw": "randrw", "rwmixread": 100, "allow_writes": True}, "not offered for writing"),
        (WRITABLE, {"rw": "write"}, "does not allow writes"),
        ({}, {"rate_iops": 100}, "can't do rate_iops"),
        ({}, {"ioengine": "libaio"}, "only ioengine spdk_perf"),
    ],
)
def test_a_refused_load_never_starts_perf(tmp_path, target, options, words):
    outcome = replay(tmp_path, "randread-LL", [tcp_target(**target)], **options)
    assert (outcome.status, runs_of(tmp_path / "perf")) == ("refused", [])
    assert words in outcome.error


@pytest.mark.parametrize("action", ["purge", "verify", "load"])
def test_perf_is_started_for_nothing_but_a_fill_or_a_load_with_targets(tmp_path, action):
    worker = loaded(tmp_path, perf_worker(stand_in(tmp_path), [tcp_target(**WRITABLE)]))
    usual = load(worker, allow_writes=True)
    (job,) = usual.jobs
    bare = replace(usual, action=action, targets=job.targets, jobs=[replace(job, targets=[])])
    assert (perform(tmp_path, worker, bare).status, runs_of(tmp_path / "perf")) == ("refused", [])


@pytest.mark.parametrize(
    ("driver", "recorded", "words"),
    [
        ("nvme", "S1", "held by the kernel's nvme driver"),
        (None, "S1", "has no driver"),
        ("vfio-pci", "S2", 'is the drive "S2", not "S1"'),
        ("vfio-pci", None, "can't be checked"),
        ("vfio-pci", "S1", None),
    ],
)
def test_a_pcie_drive_must_be_bound_and_be_the_one_that_was_named(
    tmp_path, monkeypatch, driver, recorded, words
):
    monkeypatch.setattr(target_kind, "PCI_DEVICES", tmp_path)
    (device := tmp_path / ADDRESS).mkdir()
    (device / "class").write_text("0x010802\n")
    if driver:
        (tmp_path / driver).mkdir()
        (device / "driver").symlink_to(tmp_path / driver)
    if recorded:
        (tmp_path / "vfio.json").write_text(json.dumps({ADDRESS: recorded}))
    target = {"pcie": ADDRESS, "namespace": 1, "serial": "S1", **WRITABLE}
    scene = {"any_pairs": True}
    outcome = replay(tmp_path, "randread-LL", [target], scene, rw="write", allow_writes=True)
    if words:
        assert (outcome.status, runs_of(tmp_path / "perf")) == ("refused", [])
        assert words in outcome.error
    else:
        assert outcome.status == "finished", outcome.error
        assert f"-b {ADDRESS} -r 'ns:1 trtype:PCIe traddr:{ADDRESS}'" in outcome.job_file


def test_a_pcie_drive_is_not_written_by_its_address_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(target_kind, "PCI_DEVICES", tmp_path)
    (device := tmp_path / ADDRESS).mkdir()
    (device / "class").write_text("0x010802\n")
    (tmp_path / "vfio-pci").mkdir()
    (device / "driver").symlink_to(tmp_path / "vfio-pci")
    target = {"pcie": ADDRESS, "namespace": 1, **WRITABLE}
    outcome = replay(tmp_path, "randread-LL", [target], rw="write", allow_writes=True)
    assert (outcome.status, runs_of(tmp_path / "perf")) == ("refused", [])
    assert "add its serial" in outcome.error


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"server": "127.0.0.1"}, "can't be used through a fio server"),
        ({"spdk": {"perf": "perf"}}, "not a plain path"),
        ({"spdk": {"perf": "/p", "no_huge": True}}, "needs a size"),
        ({"spdk": {"nvme_plugin": "/p"}}, 'add its "size"'),
        ({"spdk": {"bdev_plugin": "/p"}}, 'lacks "json_config"'),
        ({"targets": ["/dev/nvme0n1"]}, 'needs exactly one "pcie:" or'),
        ({"targets": [{"pcie": ADDRESS}]}, 'lacks "namespace"'),
        ({"targets": [{"pcie": "", "namespace": 1}]}, "not a PCI address"),
        ({"targets": [{"pcie": ADDRESS, "namespace": n} for n in (1, 2)]}, "already on line"),
        ({"targets": [tcp_target(namespace=0)]}, "out of range"),
        ({"targets": [tcp_target(writable=True)]}, "destroy_existing_data"),
        ({"targets": [tcp_target(size="1GiB")]}, "whole namespace"),
        ({"targets": [tcp_target(serial="S1")]}, 'unknown key "serial"'),
        ({"targets": [tcp_target(tcp="127.0.0.1 ns:2")]}, "not an address"),
        ({"targets": [tcp_target(nqn="nqn.2016-06.a ns:2")]}, "not a subsystem's name"),
        ({"targets": [tcp_target(nqn="nqn.2014-08.org.nvmexpress.discovery")]}, "every subsystem"),
    ],
)
def test_a_workers_file_that_leaves_spdk_any_choice_is_refused(tmp_path, change, words):
    with pytest.raises(InputError, match=words):
        loaded(tmp_path, perf_worker("/p") | change)


@pytest.fixture
def plugin_worker(tmp_path, monkeypatch):
    """Its fio only notes how it was started."""
    fio, library = tmp_path / "fio", tmp_path / "library"
    fio.write_text(f'#!/bin/sh\n{{ echo "$LD_PRELOAD $*"; cat; }} > {tmp_path}/started\n')
    fio.chmod(0o755)
    library.touch()
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def make(key, target, **settings):
        spdk = {key: library, **settings}
        return loaded(tmp_path, {"spdk": spdk, "targets": [target | {"size": "1MiB"}]})

    return make


def test_the_nvme_plugin_is_preloaded_and_given_the_namespace(tmp_path, plugin_worker):
    worker = plugin_worker("nvme_plugin", tcp_target(namespace=2), memory="1GiB")
    perform(tmp_path, worker, load(worker))
    first, *lines = (tmp_path / "started").read_text().splitlines()
    assert first.startswith(f"{tmp_path}/library ")
    assert "--readonly" in first
    assert lines.index("ioengine=spdk") < lines.index("mem_size_mb=1024")
    assert (
        "filename=trtype=TCP adrfam=IPv4 traddr=127.0.0.1 trsvcid=4420 "
        "subnqn=nqn.2016-06.io.spdk\\:cnode1 ns=2"
    ) in lines


def test_the_bdev_plugin_writes_only_with_consent_and_within_the_size(tmp_path, plugin_worker):
    settings = {"json_config": tmp_path / "library", "no_pci": True}
    worker = plugin_worker("bdev_plugin", {"bdev": "Malloc0", **WRITABLE}, **settings)
    write = {"rw": "write", "size": 2**20, "allow_writes": True}
    for change in ({"allow_writes": False}, {"offset": 4096}, {"sync": True}, {"ioengine": "sync"}):
        assert perform(tmp_path, worker, load(worker, **write | change)).status == "refused"
    assert not (tmp_path / "started").exists()
    perform(tmp_path, worker, load(worker, **write))
    job_file = wait_for((tmp_path / "started").read_text, "the job file")
    assert job_file.count("filename=") == job_file.count("filename=Malloc0\n") == 1
    assert f"spdk_json_conf={tmp_path}/library\nenv_context=--no-pci\n" in job_file
