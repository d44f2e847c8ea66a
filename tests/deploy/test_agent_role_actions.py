"""The agent role's actions. The examples break things, so they are parsed and never run."""

import json
import subprocess

import pytest
import yaml

from iofleet_agent.workers_file import load_workers
from tests.deploy.test_playbooks import (
    PLAYBOOKS,
    provision,  # noqa: F401
)

ROLE = PLAYBOOKS / "roles/iofleet_agent"


def test_every_example_is_a_script_that_parses():
    known = yaml.safe_load((ROLE / "vars/main.yml").read_text())["iofleet_agent_examples"]
    scripts = list((ROLE / "files/actions").iterdir())
    assert {script.name for script in scripts} == set(known)
    for script in scripts:
        subprocess.run(["sh", "-n", script], check=True)
        assert ("\nundo)" in script.read_text()) == known[script.name]["has_undo"]


@pytest.fixture
def install(provision, tmp_path):  # noqa: F811
    def install(actions):
        role = {"name": "iofleet_agent", "tasks_from": "actions"}
        tasks = [{"ansible.builtin.import_role": role}]
        for name in ("workers.yaml", "iofleet-agent.service"):
            paths = {"src": ROLE / f"templates/{name}.j2", "dest": tmp_path / name}
            tasks.append({"ansible.builtin.template": paths})
        variables = {
            "iofleet_agent_actions": actions,
            "iofleet_agent_examples_folder": str(tmp_path / "actions"),
            "iofleet_agent_found": {"workers": []},
            "iofleet_agent_copy": {},
            "iofleet_agent_workers_file": {},
            "iofleet_agent_ca": {},
        }
        return provision("own.yml", "-e", json.dumps(variables), tasks=tasks)

    return install


@pytest.mark.long
def test_examples_and_own_actions_reach_the_workers_file(install, tmp_path):
    done = install(
        {
            "stop-osd": {"example": "ceph-stop-osd", "args": [2], "timeout": "2m", "affects": []},
            "drop": {"example": "drop-caches"},
            "own": {"do": ["/bin/true"]},
        }
    )

    assert done.code == 0, done.stdout
    drop, own, stop = load_workers(tmp_path / "workers.yaml").actions
    script = str(tmp_path / "actions/ceph-stop-osd")
    assert (stop.do, stop.undo) == ((script, "do", "2"), (script, "undo", "2"))
    assert (stop.timeout_s, stop.affects) == (120, ())
    assert (drop.do, drop.undo) == ((str(tmp_path / "actions/drop-caches"),), None)
    assert own.do == ("/bin/true",)
    unit = (tmp_path / "iofleet-agent.service").read_text().splitlines()
    assert {"KillMode=control-group", "TimeoutStopSec=300"} <= set(unit)


@pytest.mark.long
def test_an_example_without_its_arguments_is_refused(install, tmp_path):
    done = install({"pull": {"example": "link-down"}})

    assert done.code == 3
    assert "{example: link-down, args: [INTERFACE]}" in done.stdout
    assert not (tmp_path / "actions").exists()
