import contextlib
import json
import os
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.product import IOFLEET, free_port, measured, write_json
from tests.support.disks import loop_disk, run
from tests.support.fio import require
from tests.support.guests import IMAGE, INSIDE, KERNEL_LINE
from tests.support.libvirt_session import PYTHON, URI, libvirt_session
from tests.support.vm_definitions import KINDS, render

pytestmark = pytest.mark.lab

# Low enough for an emulated guest that gets a fraction of a core.
CAP = 100
VMS = "playbooks/vms.yml"
# The image boots only from NVMe, and is reached only through forwarded loopback ports.
LAB_DEVICES = """<qemu:commandline>
  <qemu:arg value="-drive"/><qemu:arg value="file=@ROOT@,if=none,id=r,cache=unsafe"/>
  <qemu:arg value="-device"/><qemu:arg value="nvme,drive=r,serial=ROOT,bus=pcie.0,addr=0x10"/>
  <qemu:arg value="-netdev"/><qemu:arg value="user,id=n,restrict=on,ipv6=off,{forwards}"/>
  <qemu:arg value="-device"/><qemu:arg value="virtio-net-pci,netdev=n,romfile=,bus=pcie.0,addr=0x11"/>
</qemu:commandline>"""  # noqa: E501


class Host:
    """This machine as a host, with a domain and a volume that are someone else's."""

    def __init__(self, session):
        self.session, self.home = session, session.home
        self.pool, self.workers = self.home / "pool", self.home / "workers.d"
        session.virsh("pool-create-as", "bench", "dir", f"--target={self.pool}", "--build")
        self.plant_domain("other-vm01")
        self.planted = self.plant_volume("iofleet-third-vm01-1")
        self.definition = session.virsh("dumpxml", "other-vm01")
        self.variables = {
            "ansible_connection": "local",
            "ansible_python_interpreter": PYTHON,
            "iofleet_vms_install": False,
            "iofleet_vms_become": False,
            "iofleet_vms_uri": URI,
            "iofleet_vms_domain_type": "qemu",
            "iofleet_vms_directory": str(self.home / "vms"),
            "iofleet_vms_workers_directory": str(self.workers),
            "iofleet_vms_count": 1,
            "iofleet_vms_vcpus": 1,
            "iofleet_vms_pool": "bench",
            "iofleet_vms_disk_size": "32MiB",
            "iofleet_vms_network": "",
            "iofleet_vms_first_address": "127.0.0.1/8",
        }
        self.guest_variables = {}

    def plant_domain(self, name, devices=""):
        path = self.home / "foreign.xml"
        path.write_text(
            f"<domain type='qemu'><name>{name}</name><memory unit='MiB'>64</memory>"
            f"<os><type arch='x86_64'>hvm</type></os><devices>{devices}</devices></domain>"
        )
        self.session.virsh("define", path)

    def plant_volume(self, name):
        self.session.virsh("vol-create-as", "bench", name, "4KiB")
        (self.pool / name).write_text("precious")
        return self.pool / name

    def use_blank_image(self):
        """Its VMs run, but never boot."""
        image = self.home / "blank & odd.img"
        image.write_bytes(bytes(2**20))
        self.set(image=str(image), memory_mib=64, shutdown_timeout_s=0, ssh_public_key="ssh-rsa A")

    def set(self, **settings):
        self.variables |= {f"iofleet_vms_{name}": value for name, value in settings.items()}

    def play(self, *arguments, **settings):
        variables = self.variables | {f"iofleet_vms_{k}": v for k, v in settings.items()}
        inventory = {
            "iofleet_hosts": {"hosts": {"node": variables}},
            "iofleet_guests": {"vars": self.guest_variables},
        }
        return self.session.play(inventory, *arguments)

    def role(self, tasks_from="main", *arguments, **settings):
        task = {"include_role": {"name": "iofleet_vms", "tasks_from": tasks_from}}
        play = {"hosts": "iofleet_hosts", "gather_facts": False, "tasks": [task]}
        return self.play(
            write_json(self.home / "playbooks/role.json", [play]), *arguments, **settings
        )

    def refusal(self, **settings):
        play = self.role(**settings)
        assert play.code == 2, play.output
        assert " changed=0 " in play.output
        return play.output

    def assert_nothing_of_ours(self, *volumes):
        assert self.session.domains() == ["other-vm01"]
        assert self.session.virsh("dumpxml", "other-vm01") == self.definition
        assert set(self.pool.iterdir()) == {self.planted, *volumes}
        assert {path.read_text() for path in self.pool.iterdir()} == {"precious"}
        assert not (self.home / "vms").exists()
        assert not self.workers.exists()


@pytest.fixture
def host():
    with libvirt_session() as session:
        yield Host(session)


@contextlib.contextmanager
def timed(what):
    began = time.monotonic()
    yield
    print(f"\n{what}: {time.monotonic() - began:.0f} s", end="")


def test_definitions_fit_libvirts_schema(tmp_path):
    for outcome in render(tmp_path, KINDS).values():
        path = tmp_path / "domain.xml"
        path.write_text(outcome["vms"][0]["xml"])
        subprocess.run([require("virt-xml-validate"), path, "domain"], check=True)


def test_a_vm_serves_a_campaign_and_teardown_leaves_nothing(host, lab):
    ssh_port, fio_port = free_port(), free_port()
    forwards = (
        f"hostfwd=tcp:127.0.0.@NUMBER@:{ssh_port}-:22,"
        f"hostfwd=tcp:127.0.0.@NUMBER@:{fio_port}-:{fio_port}"
    )
    image = host.home / "root.img"
    run("cp", "--sparse=always", IMAGE / "root.img", image)
    before = image.stat()
    host.set(
        image=str(image),
        image_on_host=True,
        memory_mib=768,
        disk_iops=CAP,
        cloud_init=False,
        user="root",
        ssh_private_key_file=str(host.session.take(IMAGE / "key")),
        ssh_port=ssh_port,
        fio_port=fio_port,
        root_bus="none",
        kernel=str(host.session.take(IMAGE / "vmlinuz")),
        kernel_line=KERNEL_LINE,
        extra_xml=LAB_DEVICES.format(forwards=forwards),
    )
    host.guest_variables = {
        "ansible_python_interpreter": PYTHON,
        "ansible_timeout": 120,
        "iofleet_fio_server_listen_address": INSIDE,
        "iofleet_fio_server_allow": ["10.0.2.2"],
    }

    with timed("VM made and provisioned"):
        assert host.play(VMS, "playbooks/fio-server.yml").changes() > 0
    volume = (host.pool / "iofleet-node-vm01-1").stat()
    assert volume.st_blocks * 512 >= volume.st_size == 32 * 2**20

    lab.agent(json.loads((host.workers / "vms.json").read_text()))
    test = {"name": "capped", "rw": "randrw", "bs": "4k", "iodepth": 8}
    spec = {"warmup": "3s", "duration": "15s", "tests": [test]}
    with timed("campaign"):
        [step] = measured(lab.start_run(spec, None, "--allow-writes").finish(900).json())
    print(
        f"\n{step['total']['iops']:.1f} IOPS on a disk capped at {CAP}; {step['verdict']}", end=""
    )
    assert step["workers"]["reported"] == 1

    with timed("second run, with no change"):
        assert host.play(VMS, "playbooks/fio-server.yml").changes() == 0
    with timed("teardown"):
        assert host.role("remove").changes() > 0
    host.assert_nothing_of_ours()
    assert image.stat().st_ctime_ns == before.st_ctime_ns
    assert step["total"]["iops"] == pytest.approx(CAP, rel=0.05)


def test_changes_touch_only_what_is_ours(host):
    host.use_blank_image()
    assert "the domain other-vm01 exists" in host.refusal(name_prefix="other-vm")
    assert "has a volume iofleet-third-vm01-1" in host.refusal(name_prefix="third-vm")
    assert "holds files that iofleet didn't make" in host.refusal(directory=str(host.pool))
    assert host.play(VMS, "--check").changes() > 0
    host.assert_nothing_of_ours()

    assert host.role(count=2).changes() > 0
    assert run("blkid", "-p", "-ovalue", "-sLABEL", host.home / "vms/vm-node-vm02/seed.iso") == (
        "cidata"
    )
    volume = host.pool / "iofleet-node-vm01-1"
    with volume.open("r+") as file:
        file.write("filled")
    host.set(vcpus=2)
    lowered = host.role()
    assert lowered.changes() > 0
    assert "node-vm01 restarts" in lowered.output
    assert "node-vm02 is removed" in lowered.output
    assert host.session.domains() == ["node-vm01", "other-vm01"]
    assert host.session.virsh("vcpucount", "node-vm01", "--live", "--active") == "2"
    assert set(host.pool.iterdir()) == {host.planted, volume}
    assert volume.read_bytes().startswith(b"filled")

    host.session.virsh("destroy", "node-vm01")
    host.session.virsh("vol-delete", "--pool=bench", volume.name)
    host.plant_volume(volume.name)
    assert f"has a volume {volume.name}" in host.refusal()
    assert host.role("remove").changes() > 0
    host.assert_nothing_of_ours(volume)


def test_devices_that_are_taken_are_refused(host, tmp_path):
    host.use_blank_image()
    agent, one, alias = (host.home / name for name in ("agent.pyz", "one", "alias"))
    run(IOFLEET, "agent", "build", "-o", agent)
    host.set(pool="", confirm_overwrite=True, agent_file=str(agent))
    with loop_disk(tmp_path, 32 * 2**20) as disk:
        run("mkfs.ext4", "-q", disk.path)
        before = disk.image.read_bytes()
        one.symlink_to(disk.path)
        alias.symlink_to(disk.path)
        assert "Ask the guard" in host.refusal(devices=[str(one)]).split("TASK")[-1]
        host.plant_domain(
            "owner", f"<disk type='block'><source dev='{disk.path}'/><target dev='vda'/></disk>"
        )
        refusal = host.refusal(count=3, devices=[str(one), str(alias), disk.path])
        assert f"{one} and {alias} are the same device" in refusal
        assert f"{one} belongs to the domain owner" in refusal
        assert f"{disk.path} may be another drive after a reboot" in refusal
        assert disk.image.read_bytes() == before
    host.session.virsh("undefine", "owner")
    host.assert_nothing_of_ours()


def test_a_device_is_guarded_before_its_vm_starts_and_outlives_it(host, tmp_path):
    host.use_blank_image()
    # The real guard passes a device only for root, so a mock notes what it is asked.
    guard, asked, node = (host.home / name for name in ("guard.py", "asked", "node"))
    guard.write_text(f"import sys; print(*sys.argv[1:], file=open({str(asked)!r}, 'a'))")
    cpu = min(os.sched_getaffinity(0))
    host.set(pool="", devices=[str(node)], confirm_overwrite=True, agent_file=str(guard))
    host.set(pin_cpus=[cpu, cpu])
    with loop_disk(tmp_path, 32 * 2**20) as disk:
        os.mknod(node, stat.S_IFBLK | 0o600, Path(disk.path).stat().st_rdev)
        shutil.chown(node, "nobody")
        assert host.role().changes() > 0
        assert str(node) in host.session.virsh("domblklist", "node-vm01")
        assert host.session.virsh("iothreadinfo", "node-vm01").split()[-2:] == ["1", str(cpu)]
        assert host.role().changes() == 0
        assert asked.read_text() == f"guard {node}\n" * 2
        assert host.role(count=0).changes() > 0
        assert node.is_block_device()
        assert not any(disk.image.read_bytes())
    host.assert_nothing_of_ours()
