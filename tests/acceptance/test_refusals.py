"""Exit 2: the message names the cause, and nothing starts."""

import os

import pytest

from harness.product import Command, free_port, paced
from tests.support import disks
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker


def assert_refused(finished, *words):
    assert finished.code == 2, finished.stderr
    assert "Campaign " not in finished.stderr
    for each in words:
        assert each in finished.stderr


@pytest.mark.parametrize("wire", [True, False], ids=["wire", "local"])
def test_a_file_on_a_mounted_disk_survives_a_write_campaign(lab, wire):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 32 * 2**20))
    link = lab.directory / "by-id"
    link.symlink_to(disk.path)
    target = {"path": link, "writable": True, "destroy_existing_data": True}
    worker = {"name": "w", "targets": [target]}
    if wire:
        worker["server"] = lab.stack.enter_context(fio_server(lab.directory)).address
    planted = os.urandom(2**20)
    with disks.mounted(disk, lab.directory / "mnt") as mount:
        (mount / "precious").write_bytes(planted)
        assert_refused(lab.run(paced(rw="randwrite"), [worker], "--allow-writes"), "mounted")
    with disks.mounted(disk, lab.directory / "mnt", make=False) as mount:
        assert (mount / "precious").read_bytes() == planted


def test_a_disk_that_was_mounted_after_its_agent_started_is_refused_before_any_load(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 32 * 2**20))
    other = scratch_worker(lab.directory, "other")
    lab.agent([{"name": "w", "targets": [{"path": disk.path, "writable": True}]}, other])
    with disks.mounted(disk, lab.directory / "mnt"):
        finished = lab.run(paced(rw="randwrite"), None, "--allow-writes")
    assert finished.code == 2
    assert "mounted" in finished.stderr
    assert not (lab.directory / "other.dat").exists()


def test_writing_needs_both_consents(lab):
    worker = scratch_worker(lab.directory, "w")
    assert_refused(lab.run(paced(rw="write"), [worker]), "--allow-writes")
    assert not (lab.directory / "w.dat").exists()
    (lab.directory / "w.dat").write_bytes(b"x" * 2**20)
    worker["targets"] = [lab.directory / "w.dat"]
    assert_refused(lab.run(paced(rw="write"), [worker], "--allow-writes"), "writable: true")
    assert (lab.directory / "w.dat").read_bytes() == b"x" * 2**20


def test_an_unreachable_server(lab):
    address = f"127.0.0.1:{free_port()}"
    worker = scratch_worker(lab.directory, "vm7") | {"server": address}
    assert_refused(lab.run(paced(), [worker]), "vm7", address)


def test_a_missing_target(lab):
    worker = {"name": "w", "targets": [lab.directory / "absent"]}
    assert_refused(lab.run(paced(), [worker]), f"{lab.directory}/absent")


def test_a_selector_that_matches_no_worker(lab):
    spec = paced() | {"workers": {"role": "db"}}
    assert_refused(lab.run(spec, [scratch_worker(lab.directory, "w")]), "matches no worker")


def test_a_file_system_without_direct_io(lab):
    disks.require_root()
    memory = lab.directory / "memory"
    memory.mkdir()
    disks.run("mount", "-t", "ramfs", "ramfs", memory)
    lab.stack.callback(disks.run, "umount", "--lazy", memory)
    assert_refused(lab.run(paced(), [scratch_worker(memory, "w")]), "O_DIRECT", "direct: false")
    assert not list(memory.iterdir())


def test_mistakes_in_files_are_named_by_file_and_line(lab):
    (lab.directory / "s.yaml").write_text("tests:\n  - rw: read\n    iodpeth: 4\n")
    assert_refused(lab.iofleet("run", "s.yaml"), 's.yaml:3: unknown key "iodpeth"', '"iodepth"')
    (lab.directory / "w.yaml").write_text("workers:\n  - name: w\n    tragets: [x]\n")
    assert_refused(lab.iofleet("run", "envelope", "--workers=w.yaml"), "w.yaml:3:", '"targets"')
    assert_refused(lab.iofleet("run", "envelop"), "envelop: No such file", "envelope")
    assert_refused(lab.iofleet("show", "nosuch"), 'no campaign "nosuch"')


def test_a_converted_spec_is_never_written_to_a_disk(tmp_path):
    (tmp_path / "job.fio").write_text("[read]\nrw=randread\nruntime=10\ntime_based\n")
    with disks.loop_disk(tmp_path, 2**20) as disk:
        finished = Command(tmp_path, ["convert", "job.fio", "-o", disk.path]).finish()
        assert_refused(finished, "it is a disk")
    assert Command(tmp_path, ["convert", "job.fio", "-o", "spec.yaml"]).finish().code == 0
    assert "randread" in (tmp_path / "spec.yaml").read_text()
