"""RBD targets without a cluster: the workers file, job files, markers and attached images."""

import base64
import re
from dataclasses import replace

import pytest

from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import Job
from iofleet_agent.drivers import checksums, jobfile
from iofleet_agent.drivers.base import JobStats
from iofleet_agent.drivers.rbd import plugin_of
from iofleet_agent.executor import Executor
from iofleet_agent.guard import fio_probe
from iofleet_agent.targets.rbd import attachments, rules
from iofleet_agent.targets.rbd.image import Header, Image, Survey, unwritten_bytes
from iofleet_agent.workers_file import load_workers
from tests.support.bench import MIB

LOGIN = BackEndSettings("ceph", "/etc/ceph/ceph.conf")
LOAD = {"rw": "randwrite", "ioengine": "rbd", "direct": True, "size": MIB}
HEADER = Header("a1", 16 * MIB, 4 * MIB, "rbd_data.a1", "rbd")


def worker_with(folder, targets, more="", back_end=""):
    file = folder / "workers.yaml"
    file.write_text(f"workers: [{{name: w, {more} targets: [{targets}]}}]\n{back_end}")
    return load_workers(file).workers[0]


@pytest.mark.parametrize(
    ("targets", "more", "error"),
    [
        ("{rbd: bench}", "", "is not POOL/IMAGE"),
        ("{rbd: rbd/--help}", "", "is not POOL/IMAGE"),
        ('{rbd: "rbd/a\\nexec_prerun=x"}', "", "is not POOL/IMAGE"),
        ("{rbd: rbd/a@snap}", "", "names a snapshot"),
        ("{rbd: rbd/team/a}", "", "is in a namespace"),
        ("{rbd: rbd/a, size: 5000}", "", "is not whole sectors"),
        ("{rbd: rbd/a, destroy_existing_data: true}", "", 'needs "writable: true"'),
        ("{rbd: rbd/a}, {rbd: rbd/a}", "", "rbd:rbd/a is already on line 1"),
        ("{rbd: rbd/a}", "server: 192.0.2.1,", "can't be on a fio server"),
        ("/dev/vdb, {rbd: rbd/a}", "", "give each kind a worker of its own"),
    ],
)
def test_a_faulty_entry_is_refused(tmp_path, targets, more, error):
    with pytest.raises(InputError, match=error):
        worker_with(tmp_path, targets, more)


def test_each_job_names_its_image_and_the_conf_goes_by_the_environment(tmp_path):
    conf = tmp_path / "ceph.conf"
    conf.touch()
    back_end = f"back_end: {{kind: ceph, conf: {conf}, user: bench}}"
    plugin = plugin_of(worker_with(tmp_path, "{rbd: p/a}, {rbd: q/b}", back_end=back_end))
    text = jobfile.load_job_file([Job(["rbd:p/a"], LOAD), Job(["rbd:q/b"], LOAD)], 5, plugin=plugin)
    named = re.findall(r"(?s)ioengine=rbd.*?clientname=bench\npool=(.)\nrbdname=(.)", text)
    assert named == [("p", "a"), ("q", "b")]
    assert "filename" not in text
    assert plugin.environment["CEPH_CONF"] == str(conf)
    with pytest.raises(InputError, match="takes one target"):
        jobfile.load_job_file([Job(["rbd:p/a", "rbd:q/b"], LOAD)], 5, plugin=plugin)
    with pytest.raises(InputError, match="needs a worker with `rbd`"):
        jobfile.load_job_file([Job(["/dev/vdb"], LOAD)], 5)


def test_a_fio_without_the_engine_is_named_with_its_package(tmp_path, monkeypatch):
    monkeypatch.setattr(fio_probe, "engines", lambda worker: ["libaio"])
    facts = Executor(tmp_path).inspect(worker_with(tmp_path, "{rbd: rbd/a}"))
    assert "fio-engine-rbd" in facts.problem


def test_a_mismatch_is_put_down_to_its_image():
    said = ["verify: bad magic header 0, wanted acca at file fill1.0.0 offset 4096, length 512"]
    paths = {"fill0": "rbd:p/a", "fill1": "rbd:p/b"}
    assert checksums.mismatches(paths, [JobStats("fill1", error=84)], said) == {
        "rbd:p/b": "rbd:p/b at byte 4,096: zeros where a checksum should be"
    }


@pytest.mark.parametrize(
    ("change", "sector", "valid"),
    [
        ({}, b"\0", True),
        ({"id": "b2"}, b"\0", False),
        ({"size_bytes": MIB}, b"\0", False),
        ({"digest": "earlier"}, b"\0", False),
        ({"digest": ""}, b"\0", True),
        ({"digest": ""}, b"precious", False),
    ],
)
def test_a_marker_holds_only_for_the_image_as_iofleet_left_it(change, sector, valid):
    marker = replace(rules.Marker("a1", 16 * MIB, True, 16 * MIB, digest="now"), **change)
    sectors = [(0, base64.b64encode((sector * 2048)[:2048]).decode())]
    found = rules.Found(HEADER, Survey("fsid", {}, "now", sectors), marker)
    assert (found.valid_marker is not None) == valid


@pytest.mark.parametrize(
    ("held_mib", "span_mib", "unwritten_mib"),
    [
        ({0: 4, 1: 4, 2: 4, 3: 4}, (0, 16), 0),
        ({0: 4, 1: 1, 2: 0, 3: 4}, (0, 16), 7),
        ({0: 4, 1: 1, 2: 0, 3: 4}, (6, 9), 3),
        ({0: 4, 3: 0}, (0, 16), 4),
        ({0: 4, 3: 4}, (0, 16), None),
    ],
)
def test_unwritten_bytes_are_zero_only_if_every_object_was_seen(held_mib, span_mib, unwritten_mib):
    seen = Survey("fsid", {number: mib * MIB for number, mib in held_mib.items()}, "", [])
    found = unwritten_bytes(Image(LOGIN, "rbd", "a"), HEADER, seen, *(n * MIB for n in span_mib))
    assert found == (unwritten_mib and unwritten_mib * MIB)


def tree(root, files, links):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "sys/dev/block").mkdir(parents=True)
    for device, name in links.items():
        (root / "sys/dev/block" / device).symlink_to(root / "sys/block" / name)


@pytest.mark.parametrize("snapshot", ["-", "monday"])
def test_a_krbd_device_is_followed_through_partitions_and_loop_devices(tmp_path, snapshot):
    bus = {"pool": "vms", "pool_ns": "team", "name": "a", "image_id": "a1", "cluster_fsid": "f"}
    files = {f"sys/bus/rbd/devices/3/{key}": f"{value}\n" for key, value in bus.items()} | {
        "sys/bus/rbd/devices/3/current_snap": snapshot,
        "sys/block/rbd3/size": "32768",
        "sys/block/rbd3/rbd3p1/partition": "1",
        "sys/block/rbd3/rbd3p1/start": "2048",
        "sys/class/block/rbd3p1/dev": "252:49",
        "sys/block/loop0/loop/backing_file": "/dev/rbd3p1",
        "sys/block/loop0/loop/offset": "4096",
    }
    tree(tmp_path, files, {"252:48": "rbd3", "252:49": "rbd3/rbd3p1", "7:0": "loop0"})
    found = [attachments.of_device(tmp_path, each, LOGIN) for each in ("252:48", "252:49", "7:0")]
    image = Image(LOGIN, "vms", "a", "team")
    expected = [
        attachments.Attachment(image, 16 * MIB, at, "f", "a1") for at in (0, MIB, MIB + 4096)
    ]
    assert found == (expected if snapshot == "-" else [None] * 3)


@pytest.mark.parametrize(
    ("command", "image"),
    [
        ("rbd-nbd map vms/a", "vms/a"),
        ("/usr/bin/rbd-nbd --id bench map --exclusive vms/team/a --io-timeout=30", "vms/team/a"),
        ("rbd-nbd attach --device /dev/nbd0 a", "rbd/a"),
        ("rbd-nbd map vms/a@monday", None),
        ("rbd-nbd -c /etc/ceph/other.conf map vms/a", None),
        ("rbd-nbd --cluster other map vms/a", None),
        ("qemu-nbd map vms/a", None),
    ],
)
def test_an_nbd_device_is_known_by_its_server(tmp_path, command, image):
    files = {"sys/block/nbd0/pid": "42", "proc/42/cmdline": command.replace(" ", "\0") + "\0"}
    tree(tmp_path, files, {"43:0": "nbd0"})
    found = attachments.of_device(tmp_path, "43:0", LOGIN)
    assert (found and str(found.image)) == image


@pytest.mark.parametrize("remark", ["", " (deleted)"])
def test_a_loop_device_is_followed_to_its_file_of_rbd_fuse(tmp_path, remark):
    files = {
        "sys/block/loop0/loop/backing_file": f"/mnt/a{remark}\n",
        "proc/self/mounts": "rbd-fuse /mnt fuse.rbd-fuse rw 0 0\n",
        "proc/42/comm": "rbd-fuse\n",
        "proc/42/cmdline": "rbd-fuse\0-p\0vms\0/mnt\0",
        "mnt/a": "x" * 512,
    }
    tree(tmp_path, files, {"7:0": "loop0"})
    found = attachments.of_device(tmp_path, "7:0", LOGIN)
    assert found == attachments.Attachment(Image(LOGIN, "vms", "a"), 512)
