"""docs/how-to/fleet.md with Ansible, from first command to last, on one host with one VM."""

import contextlib
import tempfile
import time
import zipfile
from pathlib import Path

import pytest
import yaml

from harness.product import Command, measured, write_json
from tests.support.container_host import HOW_TO, container_host, kvm_works
from tests.support.guests import IMAGE, SSH_OPTIONS
from tests.support.networks import two_machines

pytestmark = pytest.mark.lab

# Low enough for an emulated guest, and high enough to answer 64 I/Os within a short window.
CAP_IOPS = 100
URL = "http://192.0.2.1:8080"
AGENT_PID = "systemctl show --property=MainPID --value iofleet-agent"
TRACES = (
    "virsh list --all --name; find /srv/bench -type f; "
    "find /etc /usr/local /var/lib -iname '*iofleet*'; pgrep -l 'qemu|node.exp|prometheus'"
)


class Story:
    """An empty host with a storage pool, and the how-to's first two steps."""

    def __init__(self, directory, stack, *, kvm):
        self.directory = directory
        controller, machine = stack.enter_context(two_machines())
        stack.enter_context(controller.entered())
        self.host = stack.enter_context(container_host(directory, machine, kvm=kvm))
        self.host.ssh("virsh pool-create-as bench dir --target /srv/bench --build")
        serve = Command(directory, ["serve", "--listen", "192.0.2.1:8080", "--data-dir", "fleet"])
        stack.enter_context(contextlib.closing(serve)).await_text("Serving at")
        token = (directory / "fleet/admin.token").read_text().strip()
        self.env = {"IOFLEET_URL": URL, "IOFLEET_TOKEN": token}
        # Every such host has the same address, and must not get another's SSH connection.
        sockets = stack.enter_context(tempfile.TemporaryDirectory(prefix="ssh-", dir="/tmp"))
        self.env["ANSIBLE_SSH_CONTROL_PATH_DIR"] = sockets

    def iofleet(self, *arguments):
        began = time.monotonic()
        with contextlib.closing(Command(self.directory, arguments, self.env)) as command:
            done = command.finish(2400)
        print(f"{' '.join(arguments[:2])}: exit {done.code} in {time.monotonic() - began:.0f} s")
        assert done.code == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done

    def write_inventory(self, **vms):
        """The example, with this host and these settings for its VMs."""
        example = Path(self.iofleet("playbooks").stdout.strip(), "inventories/kvm-12x8.yml")
        fleet = yaml.safe_load(example.read_text())
        login = {
            "ansible_host": self.host.address,
            "ansible_user": "root",
            "ansible_ssh_private_key_file": str(IMAGE / "key"),
            "ansible_ssh_common_args": " ".join(SSH_OPTIONS),
        }
        fleet["iofleet_hosts"]["hosts"] = {"kvm02": login}
        fleet["iofleet_hosts"]["vars"] |= {f"iofleet_vms_{key}": vms[key] for key in vms}
        fleet["all"] = {"vars": {"ansible_timeout": 120}}
        write_json(self.directory / "fleet.yml", fleet)


def test_from_an_empty_host_to_a_report_and_back(tmp_path, stack):
    kvm = kvm_works()
    print("with KVM" if kvm else "with software emulation")
    story = Story(tmp_path, stack, kvm=kvm)
    story.write_inventory(
        count=1,
        vcpus=1,
        memory_mib=768,
        image=str(HOW_TO / "cloud.qcow2"),
        disk_size="128MiB",
        disk_iops=CAP_IOPS,
        ssh_private_key_file=str(IMAGE / "key"),
        **({} if kvm else {"domain_type": "qemu", "boot_timeout_s": 1500}),
    )

    story.iofleet("provision", "site", "-i", "fleet.yml")
    story.iofleet("doctor")
    short = ("--warmup=2s", "--duration=4s", "--json")
    campaign = story.iofleet("run", "envelope", "--allow-writes", *short).json()
    steps = measured(campaign)
    for step in steps:
        print(f"{step['test']}: {step['total']['iops']:.1f} IOPS, {step['verdict']}")
    story.iofleet("report", campaign["id"], "-o", "report.html")
    story.iofleet("provision", "teardown", "-i", "fleet.yml")

    assert story.host.ssh(TRACES, check=False) == ""
    assert story.iofleet("workers", "--json").json() == []
    assert len(steps) == 7
    assert steps[0]["total"]["iops"] == pytest.approx(CAP_IOPS, rel=0.1)
    assert "kvm02-vm01" in (tmp_path / "report.html").read_text()


def test_a_playbook_that_replaces_the_agents_file_restarts_it_once(tmp_path, stack):
    story = Story(tmp_path, stack, kvm=False)
    story.write_inventory()
    agent = tmp_path / "agent.pyz"
    story.iofleet("agent", "build", "-o", agent.name)

    def pid_after(playbook):
        story.iofleet("provision", playbook, "-i", "fleet.yml", "-e", f"iofleet_agent_pyz={agent}")
        return story.host.ssh(AGENT_PID)

    old = pid_after("agent")
    assert pid_after("tune") == old
    with zipfile.ZipFile(agent, "a") as newer:
        newer.writestr("newer", "")
    new = pid_after("tune")
    assert new not in (old, "0")
    assert pid_after("agent") == new
