"""The agent role passes several orchestrators on, and nothing but URLs."""

import json

import pytest
import yaml

from tests.deploy.test_playbooks import (
    PLAYBOOKS,
    provision,  # noqa: F401
)


@pytest.mark.long
@pytest.mark.parametrize(
    ("urls", "code"), [("http://a:1,https://[::1]:2", 0), ("http://a:1,b --transient", 3)]
)
def test_the_inventory_check(provision, urls, code):  # noqa: F811
    tasks = yaml.safe_load((PLAYBOOKS / "roles/iofleet_agent/tasks/main.yml").read_text())
    (check,) = (task for task in tasks if task["name"] == "Check the inventory")
    variables = json.dumps({"iofleet_agent_url": urls, "iofleet_agent_workers": []})
    done = provision("own.yml", "-e", variables, tasks=[check])
    assert done.code == code, done.stderr
    assert ("iofleet_agent_url is not an address" in done.stdout) == bool(code)
