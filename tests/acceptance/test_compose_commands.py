"""The containers' own commands, run on this machine with loopback and folders in place of
networks and volumes. The images, PostgreSQL's password and Grafana are not part of it."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from harness.product import CHECKOUT, Command, free_port, measured, paced, wait_for, write_json
from iofleet.store.database.embedded import embedded_postgres
from tests.support.compose import made_env, services_of
from tests.support.fio import require
from tests.support.prometheus import Prometheus, node_exporter

pytestmark = pytest.mark.long


class Rehearsal:
    def __init__(self, directory, stack):
        self.directory, self.stack = directory, stack
        self.services = services_of(made_env(directory), "--profile=demo")
        self.ports = {name: free_port() for name in ("orchestrator", "prometheus")}
        self.addresses = {"orchestrator:8080": f"127.0.0.1:{self.ports['orchestrator']}"}
        self.sockets = stack.enter_context(tempfile.TemporaryDirectory())
        self.addresses["node-exporter:9100"] = stack.enter_context(node_exporter(directory))

    def translate(self, name, text):
        """What `text` would mean inside the service, on this machine."""
        places = {"/opt/deploy": CHECKOUT / "deploy", "/scratch": self.directory / "scratch"}
        for volume in self.services[name].get("volumes", ()):
            places[volume["target"]] = self.directory / Path(volume["source"]).name
            places[volume["target"]].mkdir(exist_ok=True)
        places["/sockets"] = self.sockets
        paths = "|".join(places)
        text = re.sub(rf"(?<![\w/])({paths})\b", lambda found: str(places[found[0]]), text)
        own = r"(?:0\.0\.0\.0|127\.0\.0\.1)([:,/])\d+"
        text = re.sub(own, lambda found: f"127.0.0.1{found[1]}{self.ports[name]}", text)
        for inside, outside in self.addresses.items():
            text = text.replace(inside, outside)
        assert "0.0.0.0" not in text
        return text.replace("$$", "$")

    def start(self, name, program=None, *flags, **env):
        service = self.services[name]
        words = [self.translate(name, word) for word in service["command"]]
        for volume in service["volumes"]:
            for file in Path(volume["source"]).iterdir() if volume["type"] == "bind" else ():
                copy = self.directory / file.parent.name / file.name
                copy.write_text(self.translate(name, file.read_text()))
        given = service.get("environment", {})
        env = {key: self.translate(name, value) for key, value in given.items()} | self.path() | env
        program = program or words.pop(0)
        command = Command(self.directory, [*words, *flags], env, program)
        self.stack.callback(command.close)
        if "healthcheck" in service:
            check = [self.translate(name, word) for word in service["healthcheck"]["test"][1:]]
            # The Prometheus image's wget is BusyBox's.
            check = [require("busybox"), *check] if check[0] == "wget" else check

            def healthy():
                assert command.process.poll() is None, command.stderr
                done = subprocess.run(check, env=env, capture_output=True)
                return done.returncode == 0

            wait_for(healthy, f"{name} to be healthy")
        return command

    def path(self):
        return {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_the_demo_profile_runs_a_campaign_that_prometheus_sees(tmp_path):
    with contextlib.ExitStack() as stack:
        database = stack.enter_context(embedded_postgres(tmp_path / "postgres"))
        stage = Rehearsal(tmp_path, stack)
        data = {"IOFLEET_DATA_DIR": str(tmp_path / "orchestrator")}
        stage.start("orchestrator", IOFLEET_DATABASE_URL=database, **data)
        for name in ("tokens", "agent-token"):
            assert stage.start(name).finish().code == 0
        address = f"127.0.0.1:{stage.ports['prometheus']}"
        stage.start("prometheus", require("prometheus"), f"--web.listen-address={address}")
        for name in ("fio1", "fio2", "agent"):
            stage.start(name)

        spec = write_json(tmp_path / "spec.yaml", paced())
        run = Command(tmp_path, ["run", spec, "--wait-for-workers=2", "--json"], data)
        stack.callback(run.close)
        finished = run.finish()
        assert finished.stdout, finished.stderr
        (step,) = measured(json.loads(finished.stdout))
        assert (step["status"], step["workers"]["reported"]) == ("completed", 2)
        http = stack.enter_context(httpx.Client(trust_env=False, timeout=60))
        for expression in ('iofleet_agent_up{host="demo"}', 'up{job="node",host="demo"}'):
            Prometheus(f"http://{address}", http).await_series(f"{expression} == 1")


@pytest.mark.timeout(900)
def test_the_image_s_install_script_makes_a_whole_iofleet(tmp_path):
    subprocess.run(["sh", CHECKOUT / "deploy/install.sh", tmp_path / "opt"], check=True)
    arguments = ["serve", "--listen=127.0.0.1:0", f"--data-dir={tmp_path / 'data'}"]
    with contextlib.closing(Command(tmp_path, arguments, None, tmp_path / "opt/bin/iofleet")) as it:
        it.await_text("Serving at")
    assert not (tmp_path / "opt/bin/pytest").exists()
