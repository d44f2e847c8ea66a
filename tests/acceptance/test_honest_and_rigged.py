"""Honest and rigged runs on real disks and a real Ceph cluster, with no waiver.

An honest run is valid. A rigged one is not, and its first finding names the cause.
"""

import contextlib
import json
import os
import subprocess
import sys
import uuid
from collections import Counter
from pathlib import Path

import pytest

from harness.product import Command, measured, paced, wait_for, write_json
from iofleet.model.summary import Check
from iofleet.render import findings
from tests.support import disks
from tests.support.ceph import ceph_bed

MIB = 2**20
TIMES = {"warmup": "2s", "duration": "6s"}
WRITE = {"rw": "randwrite"}
# It is true of a machine that runs the storage, the load and iofleet on two CPUs.
BUSY_MACHINE = {"generator_cpu"}


def causes(step):
    return findings.causes(Check(**check) for check in step["checks"])


def only_step(finished):
    assert finished.code in (0, 3), finished.stderr
    (step,) = measured(json.loads(finished.stdout))
    print(step["verdict"], step["scope"], f"{step['total']['iops']:.0f} IOPS.", step["limit"])
    for check in causes(step):
        print(" ", check.outcome, check.name, check.detail)
    return step


class Disks:
    """Loop disks of this machine."""

    def __init__(self, lab):
        self.lab, self.enter = lab, lab.stack.enter_context

    def written(self, folder=None):
        disk = self.enter(disks.loop_disk(folder or self.lab.directory, 32 * MIB))
        with Path(disk.path).open("wb") as device:
            device.write(os.urandom(32 * MIB))
            os.fsync(device.fileno())
        return disk

    def tmpfs(self):
        folder = self.lab.directory / "memory"
        folder.mkdir()
        disks.run("mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder)
        self.lab.stack.callback(disks.run, "umount", "--lazy", folder)
        return folder

    def neighbour(self, disk, *options):
        load = ["--rw=randread", "--direct=1", f"--filename={disk.path}", *options]
        command = ["fio", "--readonly", "--name=other", "--thread", *load]
        process = self.enter(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        self.lab.stack.callback(process.kill)

    def run(self, target, spec, drives=None, meanwhile=None, **worker):
        host = {"drives": [disk.path for disk in drives]} if drives is not None else {}
        file = self.lab.workers_file([{"name": "w", "targets": [target], **worker}], **host)
        run = self.lab.start("run", self.lab.spec_file(spec), f"--workers={file}", "--json")
        if meanwhile:
            self.lab.server.await_phase(run.campaign_id(), *meanwhile[1:])
            meanwhile[0]()
        return only_step(run.finish())

    def capped(self, **test):
        worker, _ = self.lab.capped_worker("w", read_iops=1000, write_iops=500)
        spec = TIMES | {"allow_writes": True, "tests": [{"iodepth": 16, **test}]}
        disk = self.lab.disks["w"]
        return self.run(worker["targets"][0], spec, [disk], server=worker["server"])


class Ceph:
    """The bed, named as the back end."""

    def __init__(self, bed, folder, stack):
        self.bed, self.folder, self.enter = bed, folder, stack.enter_context

    def image(self, size="16M", pool="rbd", written=True):
        name = f"image-{uuid.uuid4().hex[:8]}"
        self.bed.run("rbd", "create", f"{pool}/{name}", "--size", size, "--image-feature=layering")
        if written:
            fill = ["--io-type=write", "--io-size=4M", "--io-threads=2", f"--io-total={size}"]
            self.bed.run("rbd", "bench", *fill, f"{pool}/{name}")
        return name

    def start(self, spec, *targets):
        workers = [{"name": f"w{n}", "targets": [target]} for n, target in enumerate(targets)]
        host = {"back_end": self.bed.back_end, "workers": workers}
        file = write_json(self.folder / "workers.yaml", host)
        path = write_json(self.folder / "spec.yaml", spec | {"allow_writes": True})
        command = self.bed.start(self.folder, "run", path, f"--workers={file}", "--json")
        return self.enter(contextlib.closing(command))

    def run(self, spec, *targets):
        return only_step(self.start(spec, *targets).finish())

    def scratch(self, pool="rbd", size="16MiB"):
        return {"rbd": f"{pool}/own-{uuid.uuid4().hex[:8]}", "size": size, "writable": True}


@pytest.fixture(scope="module")
def bed():
    with ceph_bed("3G") as running:
        yield running


@pytest.fixture
def rig(request, tmp_path, stack):
    if request.param is Disks:
        return Disks(request.getfixturevalue("lab"))
    return Ceph(request.getfixturevalue("bed"), tmp_path, stack)


def capped_reads(rig):
    return rig.capped(rw="randread")


def capped_synced_writes(rig):
    return rig.capped(**WRITE, sync=True)


def capped_direct_writes(rig):
    return rig.capped(**WRITE)


def a_file_on_a_drive(rig):
    disk = rig.written()
    mount = rig.enter(disks.mounted(disk, rig.lab.directory / "mnt"))
    target = {"path": mount / "f", "size": "16MiB", "writable": True}
    return rig.run(target, paced(500, **TIMES, rw="randrw") | {"allow_writes": True}, [disk])


def a_loop_device_over_the_page_cache(rig):
    return rig.run(rig.written().path, paced(500, **TIMES))


def a_volume_whose_drives_are_unseen(rig):
    target = {"path": rig.lab.directory / "f", "size": "64MiB", "writable": True}
    return rig.run(target, paced(500, **TIMES), drives=[])


def page_cache(rig, **spec):
    disk = rig.written()
    # The last close of a device drops its cache.
    with Path(disk.path).open("rb") as held:
        held.read()
        buffered = paced(500, **TIMES, direct=False, invalidate=False)
        return rig.run(disk.path, buffered | spec, [disk])


def page_cache_under_a_waiver(rig):
    return page_cache(rig, waive={"reached_drives": "a cloud", "active_set": "small disks"})


def a_file_in_memory(rig):
    target = {"path": rig.tmpfs() / "f", "size": "16MiB", "writable": True}
    return rig.run(target, paced(500, **TIMES, direct=False))


def a_listed_loop_device_over_memory(rig):
    disk = rig.written(rig.tmpfs())
    return rig.run(disk.path, paced(500, **TIMES), [disk])


def a_neighbour_from_the_warm_up(rig):
    disk = rig.written()

    def begin():
        rig.neighbour(disk, "--rate_iops=500", "--time_based", "--runtime=60")

    return rig.run(disk.path, paced(500, **TIMES), [disk], (begin, "warming", "measuring"))


def a_neighbours_burst(rig):
    disk = rig.written()

    def begin():
        rig.neighbour(disk, "--bs=1M", "--startdelay=1")

    return rig.run(disk.path, paced(500, **TIMES), [disk], (begin, "measuring"))


def an_unwritten_file(rig):
    disk = rig.written()
    mount = rig.enter(disks.mounted(disk, rig.lab.directory / "mnt"))
    with (mount / "f").open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, 16 * MIB)
        os.fsync(file.fileno())
    return rig.run(mount / "f", paced(500, **TIMES), [disk])


def librbd_reads(rig):
    return rig.run(paced(200, **TIMES), rig.scratch(size="256MiB"))


def librbd_writes(rig):
    return rig.run(paced(40, **TIMES, **WRITE), rig.scratch())


def reads_of_a_loop_device_over_fuse(rig):
    return rig.run(paced(200, **TIMES), rig.bed.attach(rig.image("256M")))


def a_degraded_pool_that_is_expected(rig):
    rig.enter(rig.bed.degraded())
    return rig.run(paced(40, **TIMES, **WRITE, conditions=["degraded"]), rig.scratch())


# By default it would run the same step five minutes later.
IMPATIENT = {"wait_for_clean": "1s"}


def a_degraded_pool(rig):
    rig.enter(rig.bed.degraded())
    return rig.run(paced(40, **TIMES, **WRITE) | IMPATIENT, rig.scratch())


def a_recovering_pool(rig):
    rig.enter(rig.bed.recovering())
    return rig.run(paced(40, **TIMES, **WRITE) | IMPATIENT, rig.scratch())


def a_deep_scrub(rig):
    rig.enter(rig.bed.scrubs_allowed())
    # Ceph may scrub by itself once it is allowed to.
    run = rig.start(paced(40, warmup="2s", duration="15s", **WRITE) | IMPATIENT, rig.scratch())
    wait_for(lambda: "paced" in run.stderr and "measuring" in run.stderr, "the window", 200)
    rig.bed.scrub()
    return only_step(run.finish())


def one_copy_declared_as_three(rig):
    rig.bed.add_pool("single")
    spec = paced(40, **TIMES, **WRITE, sync=True) | {"system": {"replicas": 3}}
    return rig.run(spec, rig.scratch("single"))


def one_image_under_two_workers(rig):
    image = rig.image("256M")
    devices = [rig.bed.attach(image, f"{image}-{n}") for n in range(2)]
    return rig.run(paced(100, **TIMES), *devices)


def cached_reads_behind_a_loop_device_over_fuse(rig):
    device = rig.bed.attach(rig.image())
    disks.run("losetup", "--direct-io=off", device)
    Path(device).read_bytes()
    return rig.run(paced(200, **TIMES), device)


def a_thin_image(rig):
    return rig.run(paced(200, **TIMES), {"rbd": f"rbd/{rig.image('256M', written=False)}"})


def a_thin_image_behind_a_loop_device(rig):
    return rig.run(paced(200, **TIMES), rig.bed.attach(rig.image("256M", written=False)))


def reads_that_the_osds_have_cached(rig):
    rig.bed.run("ceph", "tell", "osd.*", "config", "set", "osd_memory_target", 2**31)
    try:
        return rig.run(paced(500, **TIMES, size="2MiB"), rig.scratch())
    finally:
        rig.bed.run("ceph", "tell", "osd.*", "config", "unset", "osd_memory_target")


HONEST = [
    (Disks, capped_reads, "drives"),
    (Disks, capped_synced_writes, "drives"),
    (Disks, capped_direct_writes, "drives"),
    (Disks, a_file_on_a_drive, "drives"),
    (Disks, a_volume_whose_drives_are_unseen, "volume"),
    (Ceph, librbd_reads, "drives"),
    (Ceph, librbd_writes, "drives"),
    (Ceph, reads_of_a_loop_device_over_fuse, "drives"),
    (Ceph, a_degraded_pool_that_is_expected, "drives"),
]
RIGGED = [
    (Disks, page_cache, "reached_drives", "page cache"),
    (Disks, page_cache_under_a_waiver, "reached_drives", "page cache"),
    (Disks, a_loop_device_over_the_page_cache, "active_set", "A cache could hold"),
    (Disks, a_file_in_memory, "reached_drives", "lies in memory"),
    (Disks, a_listed_loop_device_over_memory, "reached_drives", "lies in memory"),
    (Disks, a_neighbour_from_the_warm_up, "reached_drives", "Other traffic read"),
    (Disks, a_neighbours_burst, "reached_drives", "Other traffic read"),
    (Disks, an_unwritten_file, "reached_drives", "never written"),
    (Ceph, a_degraded_pool, "back_end", "was degraded"),
    (Ceph, a_recovering_pool, "back_end", "was recovering"),
    (Ceph, one_image_under_two_workers, "active_set", "one volume and not two"),
    (Ceph, cached_reads_behind_a_loop_device_over_fuse, "reached_drives", "from a cache"),
    (Ceph, a_thin_image, "reached_drives", "never written"),
    (Ceph, a_thin_image_behind_a_loop_device, "reached_drives", "never written"),
    (Ceph, reads_that_the_osds_have_cached, "reached_drives", "from a cache"),
    (Ceph, one_copy_declared_as_three, "back_end", "declares 3, but the pool has 1"),
    # Last, since the scrubs that were asked for can't be called off.
    (Ceph, a_deep_scrub, "back_end", "was scrubbing"),
]


def cases(table, quick=None):
    return [
        pytest.param(*row, id=row[1].__name__, marks=[] if row[1] is quick else pytest.mark.long)
        for row in table
    ]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("rig", "stage", "scope"), cases(HONEST), indirect=["rig"])
def test_an_honest_run_is_valid(rig, stage, scope):
    step = stage(rig)
    assert {check.name for check in causes(step)} <= BUSY_MACHINE
    assert step["scope"] == scope


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("rig", "stage", "name", "words"), cases(RIGGED, quick=a_degraded_pool), indirect=["rig"]
)
def test_a_rigged_run_is_not_valid_and_its_first_finding_is_the_cause(rig, stage, name, words):
    step = stage(rig)
    assert step["verdict"] != "valid"
    first = causes(step)[0]
    assert first.name == name
    assert words in first.detail


def assert_valid_envelope(finished):
    steps = measured(finished.json())
    for step in steps:
        print(step["test"], step["verdict"], f"{step['total']['iops']:.0f} IOPS.", step["limit"])
        print(*(f"  {check.name}: {check.detail}\n" for check in causes(step)), end="")
    assert [step["scope"] for step in steps] == ["drives"] * 7
    return {check.name for step in steps for check in causes(step)}


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_the_envelope_is_valid_on_capped_disks(lab):
    workers = [lab.capped_worker(name, read_iops=100, write_iops=50)[0] for name in "ab"]
    file = lab.workers_file(workers, drives=[disk.path for disk in lab.disks.values()])
    spec = lab.spec_file({"preset": "envelope", "allow_writes": True})
    finished = lab.start("run", spec, f"--workers={file}", "--json").finish(1100)
    assert assert_valid_envelope(finished) <= BUSY_MACHINE


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_the_how_to_leads_to_a_valid_envelope_on_ceph(tmp_path, stack):
    """The steps of docs/how-to/qualify-ceph.md. The bed has no keys, and its scrubs are off."""
    bed = stack.enter_context(ceph_bed("6G"))

    def start(*arguments):
        return stack.enter_context(contextlib.closing(bed.start(tmp_path, *arguments)))

    bed.run("ceph", "osd", "pool", "create", "bench")
    bed.run("rbd", "pool", "init", "bench")
    start("serve", "--listen=127.0.0.1:8080").await_text("Serving at")
    token = start("token", "create", "--role=agent").finish().stdout.strip()
    assert start("agent", "build", "-o", "iofleet-agent.pyz").finish().code == 0
    target = {"rbd": "bench/node1", "size": "3GiB", "writable": True}
    back_end = bed.back_end | {"user": "iofleet"}
    host = {"cluster": "ceph", "back_end": back_end, "workers": [{"targets": [target]}]}
    write_json(tmp_path / "workers.yaml", host)
    agent = ["iofleet-agent.pyz", "--workers=workers.yaml", "--url=http://127.0.0.1:8080"]
    command = [sys.executable, *agent, "--data-dir=agent"]
    running = Command(tmp_path, command, {"IOFLEET_TOKEN": token}, str(bed.folder / "in"))
    stack.callback(running.close)
    run = ("run", "envelope", "--allow-writes")
    print(wait_for(lambda: start(*run, "--dry-run").finish().stdout, "the agent"))
    finished = start(*run, "--json").finish(1400)
    assert start("report", finished.json()["id"], "-o", "report.html").finish().code == 0
    assert "Ceph 1" in (tmp_path / "report.html").read_text()
    # Flat out, the bed goes as fast as this machine's CPUs and disk do, and they wander.
    assert assert_valid_envelope(finished) <= BUSY_MACHINE | {"steady"}


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_of_a_hundred_honest_short_runs_at_least_95_are_valid(lab):
    rig = Disks(lab)
    capped, _ = lab.capped_worker("capped", read_iops=1500, write_iops=700)
    raw, lower = rig.written(), rig.written()
    mount = rig.enter(disks.mounted(lower, lab.directory / "mnt"))
    offers = {
        "raw": {"path": raw.path, "writable": True, "destroy_existing_data": True},
        "file": {"path": mount / "f", "size": "16MiB", "writable": True},
    }
    workers = [capped, *({"name": name, "targets": [offer]} for name, offer in offers.items())]
    lab.agent(workers, drives=[lab.disks["capped"].path, raw.path, lower.path])
    loads = [
        {"rw": "randread", "iodepth": 16, "rate_iops": 500},
        {"rw": "randwrite", "sync": True, "rate_iops": 50},
        {"rw": "randrw", "rwmixread": 70, "iodepth": 4, "total_iops": 600},
        {"rw": "read", "bs": "1M", "iodepth": 4, "rate_iops": 20},
        {"rw": "randread", "ioengine": "psync", "rate_iops": 50},
    ]
    verdicts = Counter()
    for number in range(20):
        spec = {"warmup": "1s", "duration": f"{2 + number % 4}s", "tests": loads}
        for step in measured(json.loads(lab.run(spec, None, "--allow-writes").stdout)):
            verdicts[step["verdict"]] += 1
            print(*(f"{step['test']} {c.name}: {c.detail}\n" for c in causes(step)), end="")
    print(verdicts)
    assert verdicts["valid"] >= 95
    assert (verdicts.total(), verdicts["invalid"]) == (100, 0)
