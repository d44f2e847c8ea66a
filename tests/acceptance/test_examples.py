import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
import typer
import yaml

from harness.product import Command, paced
from iofleet.cli.app import app
from iofleet.specs.parser import Overrides, parse_spec
from tests.support.fio import require
from tests.support.lab import scratch_worker

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_curl_example_gates_a_real_campaign(lab):
    require("curl")
    lab.agent([scratch_worker(lab.directory, "w", size="1MiB")])
    env = {"IOFLEET_URL": lab.server.url, "IOFLEET_TOKEN": lab.server.token("operator")}

    def curl(spec):
        arguments = [EXAMPLES / "curl.sh", lab.spec_file(spec), "tag=commit=1a2b3c"]
        command = Command(lab.directory, arguments, env | {"no_proxy": "*"}, program="sh")
        lab.stack.callback(command.close)
        return command.finish()

    refused = curl(paced(bs="4kk"))
    assert (refused.code, "4kk" in refused.stderr) == (2, True)
    ran = curl(paced(warmup="0s", duration="1s", expect={"iops": ">= 1M"}))
    result = json.loads((lab.directory / "result.json").read_text())
    assert (result["status"], result["tags"]) == ("completed", {"commit": "1a2b3c"})
    # A busy machine may spoil the step, which outranks the failed expectation.
    assert ran.code == (3 if result["steps"][-1]["verdict"] == "invalid" else 1)
    assert list(ElementTree.parse(lab.directory / "junit.xml").iter("testcase"))
    assert result["id"] in ran.stdout


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_a_pipeline_uses_flags_and_a_spec_that_exist(name):
    pipeline = yaml.safe_load((EXAMPLES / name).read_text())
    if "jobs" in pipeline:
        script = [step.get("run", "") for step in pipeline["jobs"]["gate"]["steps"]]
    else:
        script = pipeline["storage"]["script"]
    (line,) = [line for line in script if "iofleet run" in line]
    run = typer.main.get_command(app).commands["run"]
    arguments = shlex.split(line.partition("iofleet run")[2])
    run.make_context("run", list(arguments))
    assert parse_spec((EXAMPLES / arguments[0]).read_bytes(), arguments[0], Overrides()).tests
