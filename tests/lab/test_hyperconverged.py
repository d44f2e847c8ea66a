"""One host runs Ceph's OSDs, the agent, and a guest whose disk is an RBD image."""

import contextlib

import pytest

from harness.product import measured, wait_for, write_json
from tests.support.ceph import ceph_bed
from tests.support.guests import INSIDE, guest

pytestmark = pytest.mark.lab

# QEMU's. It is low enough for an emulated guest that shares its cores with three OSDs.
CAP_IOPS = 50
SPEC = {
    "allow_writes": True,
    "warmup": "5s",
    "duration": "30s",
    "tests": [{"name": rw, "rw": rw, "bs": "4k", "iodepth": 8} for rw in ("randread", "randwrite")],
}


def test_a_guests_load_is_seen_on_the_drives_of_the_osds(tmp_path):
    with ceph_bed() as bed, guest(tmp_path, "vm", {"DATA": CAP_IOPS}, bed=bed) as vm:
        vm.await_boot()
        vm.ssh(f"systemd-run fio --server=ip:{INSIDE},8765")
        wait_for(lambda: vm.ssh("ss -Hltn sport = :8765").stdout, "the fio server")
        target = {"path": "/dev/disk/by-id/virtio-DATA", "writable": True}
        worker = {"name": "vm", "server": f"127.0.0.1:{vm.fio_port}", "targets": [target]}
        # No drives are listed and no copies declared: both must come from Ceph.
        workers = write_json(
            tmp_path / "workers.yaml", {"back_end": bed.back_end, "workers": [worker]}
        )
        spec = write_json(tmp_path / "spec.yaml", SPEC)
        command = bed.start(tmp_path, "run", spec, "--workers", workers, "--json")
        with contextlib.closing(command):
            read, write = measured(command.finish(1500).json())

    for step, copies in ((read, 1), (write, 3)):
        checks = {check["name"]: check for check in step["checks"]}
        print(f"{step['test']}: {step['total']['iops']:.1f} IOPS, {step['verdict']}")
        print(checks["reached_drives"]["detail"])
        assert step["scope"] == "drives"
        assert checks["reached_drives"]["outcome"] == "pass"
        expected_iops = checks["reached_drives"]["figures"]["expected_iops"]
        assert expected_iops == pytest.approx(copies * CAP_IOPS, rel=0.05)
        assert checks["back_end"]["outcome"] == "pass"
        assert step["total"]["iops"] == pytest.approx(CAP_IOPS, rel=0.05)
