"""What can be known of the playbooks without a host. tests/lab runs them."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jinja2
import pytest
import yaml

from harness.product import CHECKOUT, Command, free_port, write_json
from iofleet.bundle import bundled
from iofleet_agent.workers_file import load_workers

PLAYBOOKS = bundled("playbooks")
INVENTORIES = sorted((PLAYBOOKS / "inventories").glob("*.yml"))
TOKEN = "iof_not_to_be_seen"


def ansible(directory, program, *arguments):
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "ANSIBLE_HOME": str(directory),
        "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "true",
    }
    done = subprocess.run(
        [program, *arguments],
        cwd=CHECKOUT,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.long
def test_they_pass_ansible_lint_at_its_production_profile(tmp_path):
    ansible(tmp_path, "ansible-lint", "--offline", "--profile=production", "--strict", "playbooks")


@pytest.mark.parametrize("inventory", INVENTORIES, ids=lambda path: path.stem)
def test_every_playbook_parses_with_every_example(tmp_path, inventory):
    playbooks = PLAYBOOKS.glob("*.yml")
    ansible(tmp_path, "ansible-playbook", "--syntax-check", "-i", inventory, *playbooks)


def test_the_examples_set_only_variables_that_a_role_reads():
    roles = "".join(path.read_text() for path in PLAYBOOKS.glob("roles/*/[mt]*/*"))
    examples = "".join(path.read_text() for path in INVENTORIES)

    names = set(re.findall(r"(iofleet_\w+):", examples))

    assert names - set(re.findall(r"iofleet_\w+", roles)) == set()


def test_they_need_no_collection():
    # ansible-lint insists on full names, so every module shows here.
    files = [*PLAYBOOKS.glob("*.yml"), *PLAYBOOKS.glob("roles/*/*/*.yml")]
    modules = (re.findall(r"^[ -]*(\w+\.\w+)\.\w+:", path.read_text(), re.M) for path in files)

    assert {collection for found in modules for collection in found} == {"ansible.builtin"}


@pytest.fixture
def provision(tmp_path):
    """Runs the given tasks on the controller, with no Ansible on PATH."""

    def run(*arguments, tasks=(), inventory=None):
        hosts = {"iofleet_hosts": {"hosts": {"node1": {"ansible_connection": "local"}}}}
        write_json(tmp_path / "hosts.json", hosts if inventory is None else inventory)
        play = {"hosts": "iofleet_hosts", "gather_facts": False, "tasks": list(tasks)}
        write_json(tmp_path / "own.yml", [play])
        env = {
            "PATH": "/usr/bin:/bin",
            "ANSIBLE_HOME": str(tmp_path / "ansible"),
            "TMPDIR": str(tmp_path),
            "IOFLEET_URL": f"http://127.0.0.1:{free_port()}",
            "IOFLEET_TOKEN": TOKEN,
        }
        words = ["provision", "-i", "hosts.json", "--json", *arguments]
        with contextlib.closing(Command(tmp_path, words, env)) as command:
            done = command.finish()
        assert TOKEN not in done.stdout + done.stderr
        assert not list(tmp_path.glob("iofleet-provision.*"))
        return done

    return run


@pytest.mark.parametrize(
    ("arguments", "inventory", "error"),
    [
        (["sight"], None, 'there is no playbook "sight"; give a file, or one of agent, fio-server'),
        (["own.yml", "-i", "absent.yml"], None, "there is no inventory absent.yml"),
        (["own.yml", "-e", "@absent.yml"], None, "-e @absent.yml: there is no such file"),
        (["own.yml", "-e", "word"], None, '-e "word" sets nothing'),
        (["own.yml", "--limit", ""], None, "--limit is empty"),
        (["own.yml"], {"other": {"hosts": {"node1": {}}}}, "own.yml found no host to work on"),
        (["own.yml"], [1], "Ansible refused to start"),
    ],
)
def test_bad_input_is_refused(provision, arguments, inventory, error):
    assert error in provision(*arguments, inventory=inventory).json(2)["error"]


def test_a_failure_names_its_host_task_and_reason(provision):
    reach = {"ansible.builtin.import_role": {"name": "iofleet_agent", "tasks_from": "reach"}}

    [failure] = provision("own.yml", tasks=[reach]).json(3)["failures"]

    assert failure["host"] == "node1"
    assert "Connection refused" in failure["message"]
    assert "set IOFLEET_URL" in failure["message"]


def test_the_workers_file_merges_guests_fragments_and_the_hosts_own(provision, tmp_path):
    guest = {"iofleet_guest_host": "node1", "iofleet_fio_server_address": "192.0.2.1"}
    inventory = {
        "iofleet_hosts": {"hosts": {"node1": {}}},
        "iofleet_guests": {
            "hosts": {
                "vm1": guest,
                "vm2": guest | {"iofleet_fio_server_address": "2001:db8::2"},
                "elsewhere": guest | {"iofleet_guest_host": "node2"},
            },
            "vars": {"iofleet_guest_targets": [{"path": "/dev/vdb"}]},
        },
    }
    fragment = {"name": "md", "labels": {"stack": "raid0"}, "targets": ["/dev/md0"]}
    variables = {
        "iofleet_agent_host": "node1",
        "iofleet_agent_cluster": "lab",
        "iofleet_agent_settings": {"drives": []},
        "iofleet_agent_node_exporter": "node1:9100",
        "iofleet_agent_found": {"workers": [fragment]},
        "iofleet_agent_workers": [{"name": "md", "labels": {"rack": "010"}}],
    }
    template = PLAYBOOKS / "roles/iofleet_agent/templates/workers.yaml.j2"
    written = tmp_path / "workers.yaml"
    task = {
        "name": "Render",
        "ansible.builtin.template": {"src": template, "dest": written},
        "delegate_to": "localhost",
    }

    done = provision("own.yml", "-e", json.dumps(variables), tasks=[task], inventory=inventory)

    assert done.json()["changes"] == [{"host": "node1", "task": "Render"}]
    assert not any(t.writable for w in load_workers(written).workers for t in w.targets)
    targets = {"labels": {}, "targets": [{"path": "/dev/vdb"}]}
    assert yaml.safe_load(written.read_text())["workers"] == [
        fragment | {"labels": {"stack": "raid0", "rack": "010"}},
        {"name": "vm1", "server": "192.0.2.1:8765", **targets},
        {"name": "vm2", "server": "[2001:db8::2]:8765", **targets},
    ]


def program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def test_node_exporters_port_is_open_in_firewalld_while_it_runs(provision, tmp_path):
    unit = tmp_path / "exporter.service"
    template = PLAYBOOKS / "roles/iofleet_agent/templates/iofleet-node-exporter.service.j2"
    task = {
        "ansible.builtin.template": {"src": template, "dest": unit},
        "vars": {
            "iofleet_agent_node_exporter": "[2001:db8::1]:9101",
            "iofleet_agent_node_exporter_zone": "internal",
        },
    }
    provision("own.yml", tasks=[task]).json()
    program(tmp_path / "bin/firewall-cmd", 'printf "%s\\n" "$@"')

    for key, action in {"StartPre": "add", "Reload": "add", "StopPost": "remove"}.items():
        # As root, and a failure doesn't stop the unit.
        (line,) = re.findall(rf"^Exec{key}=-\+(.*)", unit.read_text(), re.M)
        said = subprocess.check_output(shlex.split(line), env={"PATH": tmp_path / "bin"}, text=True)
        rule = f"--{action}-rich-rule=rule port port=9101 protocol=tcp accept"
        assert said.splitlines() == ["--quiet", "--zone=internal", rule]


@pytest.mark.parametrize(
    ("programs", "installs"),
    [({"dnf": 0, "fio": 1}, True), ({"dnf": 0, "fio": 0}, False), ({"fio": 1}, False)],
)
def test_the_libaio_engine_is_installed_where_red_hats_fio_lacks_it(tmp_path, programs, installs):
    probe, install = yaml.safe_load(
        (PLAYBOOKS / "roles/iofleet_agent/tasks/libaio.yml").read_text()
    )
    for name, code in programs.items():
        program(tmp_path / name, f"exit {code}")
    done = subprocess.run(["/bin/sh", "-c", probe["ansible.builtin.shell"]], env={"PATH": tmp_path})
    condition = jinja2.Environment().compile_expression(install["when"])
    assert condition({probe["register"]: {"rc": done.returncode}}) == installs
