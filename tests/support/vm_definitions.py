"""What the VM role would make of an inventory, worked out by Ansible with no libvirt."""

import json
import os
import subprocess
import sys
from pathlib import Path

from harness.product import CHECKOUT, write_json

AWKWARD = """a<b>&"c' $(d) #e: f"""
COMMON = {
    "facts": {"os_family": "Debian", "distribution_major_version": "12"},
    "iofleet_vms_count": 2,
    "iofleet_vms_image": "/images/base.qcow2",
    "iofleet_vms_ssh_public_key": f"ssh-ed25519 AAAA {AWKWARD}",
}
RBD_POOL = {
    "type": "rbd",
    "path": "bench",
    "monitors": [{"name": "192.0.2.1", "port": "6789"}, {"name": "192.0.2.2"}],
    "user": "libvirt",
    "secret": {"uuid": "2ec115d7-3a88-3ceb-bc12-0ac909a6fd87"},
}
# `pool` stands for what the survey of a host would find.
KINDS = {
    "block": {
        "iofleet_vms_devices": [f"/dev/disk/by-id/nvme-{letter}" for letter in "ABCD"],
        "iofleet_vms_confirm_overwrite": True,
        "iofleet_vms_disks_per_vm": 2,
        "iofleet_vms_vcpus": 2,
        "iofleet_vms_pin_cpus": [2, 3, 4, 10, 11, 12],
    },
    "files": {
        "iofleet_vms_pool": "fast",
        "iofleet_vms_uri": "qemu:///session",
        "facts": {"os_family": "RedHat", "distribution_major_version": "8"},
        "iofleet_vms_kernel": "/boot/vmlinuz",
        "iofleet_vms_kernel_line": AWKWARD,
        "pool": {"type": "dir", "path": f"/srv/{AWKWARD}"},
        "ansible_host": "192.0.2.9",
        "ansible_user": "admin",
        "ansible_ssh_private_key_file": "/keys/100% mine",
    },
    "ceph": {
        "iofleet_vms_pool": "ceph",
        "pool": RBD_POOL,
        "facts": {"os_family": "RedHat", "distribution_major_version": "9"},
    },
}
RENDER = {
    "vms": "{{ lookup('template', 'changes.json.j2') | from_json }}",
    "guests": "{{ lookup('template', 'guests.json.j2') | from_json }}",
    "units": "{{ iofleet_vms_units }}",
    # Many hosts in one process, since each host of an inventory costs half a second.
    "fleet": "[{% for host in fleet | default([]) %}"
    "{{ lookup('template', 'plan.json.j2', template_vars=host) }},{% endfor %}]",
}


def render(directory, hosts):
    """For each host its `refusal`, or what RENDER names."""
    role = CHECKOUT / "playbooks/roles/iofleet_vms"
    (directory / "templates").symlink_to(role / "templates")
    found = {"pool": "{{ pool | default(none) }}", "domains": {}, "folders": {}, "kept_volumes": []}
    attempt = {
        "block": [
            {"import_role": {"name": str(role), "tasks_from": "plan", "rolespec_validate": False}},
            {"set_fact": {"outcome": RENDER}, "vars": {"ansible_facts": "{{ facts }}"}},
        ],
        "rescue": [{"set_fact": {"outcome": {"refusal": "{{ ansible_failed_result.msg }}"}}}],
    }
    everyone = "{{ dict(groups.all | zip(groups.all | map('extract', hostvars, 'outcome'))) }}"
    output = directory / "outcomes.json"
    keep = {"copy": {"dest": str(output), "content": everyone}, "connection": "local"}
    play = {"hosts": "all", "gather_facts": False, "tasks": [attempt, keep | {"run_once": True}]}
    survey = {"iofleet_vms_found": found, "iofleet_vms_base": "/base.qcow2"}
    variables = COMMON | {"ansible_python_interpreter": sys.executable}
    inventory = {"all": {"hosts": hosts, "vars": variables}}
    done = subprocess.run(
        [
            Path(sys.executable).with_name("ansible-playbook"),
            f"--inventory={write_json(directory / 'inventory.json', inventory)}",
            f"--extra-vars=@{write_json(directory / 'survey.json', survey)}",
            write_json(directory / "render.json", [play]),
        ],
        env=os.environ | {"ANSIBLE_HOME": str(directory), "ANSIBLE_REMOTE_TMP": str(directory)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(output.read_text())
