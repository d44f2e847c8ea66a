"""What only the whole fleet shows: one target or one file system under several workers."""

import shutil

import pytest

from harness.product import measured, paced
from tests.support import disks
from tests.support.bench import MIB, digest, plant
from tests.support.fio import fio_server
from tests.support.lab import scratch_worker

WRITING = paced(rw="randwrite", duration="1s")


def local_and_wire(lab, one, other):
    server = lab.stack.enter_context(fio_server(lab.directory))
    return [
        {"name": "local", "targets": [one]},
        {"name": "wire", "server": server.address, "targets": [other]},
    ]


def test_a_read_only_offer_of_another_host_is_kept_though_it_is_not_selected(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 8 * MIB))
    plant(disk.path)
    before, link = digest(disk.path), lab.directory / "link"
    link.symlink_to(disk.path)
    doomed = {"path": link, "writable": True, "destroy_existing_data": True}
    reader, writer = local_and_wire(lab, disk.path, doomed)
    lab.agent([reader], "b")
    spec = WRITING | {"workers": {"cluster": lab.cluster, "name": "wire"}}
    finished = lab.run(spec, [writer], "--allow-writes")
    assert finished.code == 2
    assert f"{lab.cluster}-b/local offers read-only" in finished.stderr
    assert digest(disk.path) == before


@pytest.mark.long
def test_one_file_takes_two_writers_only_if_both_say_shared_and_counts_once(lab):
    target = {"path": lab.directory / "one.dat", "size": "8MiB", "writable": True}
    workers = local_and_wire(lab, target | {"shared": True}, target)
    finished = lab.run(WRITING, workers, "--allow-writes")
    assert (finished.code, target["path"].exists()) == (2, False)
    assert "set shared: true on each offer" in finished.stderr

    target["shared"] = True
    campaign = lab.run(WRITING, workers, "--allow-writes").json()
    assert [step["workers"]["reported"] for step in campaign["steps"]] == [1, 2]
    (check,) = (c for c in measured(campaign)[0]["checks"] if c["name"] == "active_set")
    assert "The load spans 8 MiB" in check["detail"]


@pytest.mark.long
def test_one_image_attached_twice_is_filled_once_and_for_good(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 8 * MIB))
    twin = lab.stack.enter_context(disks.attached(disk.image))
    offers = [{"path": path, "writable": True, "shared": True} for path in (disk.path, twin)]
    lab.agent(local_and_wire(lab, *offers))
    campaign = lab.run(WRITING, None, "--allow-writes").json()
    assert [step["workers"]["reported"] for step in campaign["steps"]] == [1, 2]
    (check,) = (c for c in measured(campaign)[0]["checks"] if c["name"] == "active_set")
    assert "The load spans 8 MiB" in check["detail"]
    assert len(lab.run(WRITING, None, "--allow-writes", "--dry-run").json()["steps"]) == 1


def test_files_of_two_workers_that_do_not_fit_together_are_not_made(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 32 * MIB))
    root = lab.stack.enter_context(disks.mounted(disk, lab.directory / "mnt"))
    size = shutil.disk_usage(root).free * 6 // 10
    offers = [scratch_worker(root, name, size=size)["targets"][0] for name in "ab"]
    finished = lab.run(paced(), local_and_wire(lab, *offers))
    assert finished.code == 2
    assert "there is no room for local" in finished.stderr
    assert [path.name for path in root.iterdir()] == ["lost+found"]


@pytest.mark.long
def test_a_host_list_overwrites_data_only_with_its_flag(lab):
    disk = lab.stack.enter_context(disks.loop_disk(lab.directory, 8 * MIB))
    plant(disk.path)
    before, hosts = digest(disk.path), lab.directory / "hosts"
    hosts.write_text(f"{lab.stack.enter_context(fio_server(lab.directory)).address}\n")
    spec = lab.spec_file(paced(duration="1s") | {"workers": {}})
    command = ("run", spec, f"--workers={hosts}", f"--target={disk.path}", "--allow-writes")
    finished = lab.iofleet(*command)
    assert (finished.code, digest(disk.path)) == (2, before)
    assert "--destroy-existing-data" in finished.stderr
    assert lab.iofleet(*command, "--destroy-existing-data").code == 0
    assert digest(disk.path) != before


@pytest.mark.long
def test_data_between_one_devices_samples_keeps_all_from_being_written(lab):
    blank, used = (lab.stack.enter_context(disks.loop_disk(lab.directory, 128 * MIB)) for _ in "ab")
    plant(used.path, offset=(at := 77 * MIB))
    workers = local_and_wire(lab, *({"path": d.path, "writable": True} for d in (blank, used)))
    lab.agent(workers)
    before = [digest(disk.path) for disk in (blank, used)]
    finished = lab.run(WRITING, None, "--allow-writes")
    assert (finished.code, [digest(disk.path) for disk in (blank, used)]) == (2, before)
    assert f"(at byte {at:,})" in finished.stderr

    plant(used.path, bytes(4096), at)
    steps = lab.run(WRITING, None, "--allow-writes").json()["steps"]
    assert [step["test"] for step in steps[:-1]] == ["scan for data", "prepare"]
    assert {step["status"] for step in steps} == {"completed"}
