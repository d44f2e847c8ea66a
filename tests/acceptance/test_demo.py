import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.product import CHECKOUT, IOFLEET, Command, measured, wait_for
from iofleet_agent.config import Address
from tests.support.accounts import as_nobody, overwrite
from tests.support.fio import require

DEMO = ("demo", "--listen=127.0.0.1:0", "--json")


def start_demo(directory, *flags, program=IOFLEET):
    require("fio")
    arguments = [*DEMO, f"--data-dir={directory / 'data'}", *flags]
    return contextlib.closing(Command(directory, arguments, program=program))


def assert_envelope(campaign):
    assert len(measured(campaign)) == 7
    for step in measured(campaign):
        assert (step["status"], step["workers"]["reported"]) == ("completed", 4)
        assert len(step["per_host"]) == 2
        assert step["total"]["ios"] > 0


def interrupt(demo):
    # The agents, PostgreSQL and the fio servers.
    children = psutil.Process(demo.process.pid).children()
    assert len(children) == 2 + 1 + 4
    os.killpg(demo.process.pid, signal.SIGINT)
    finished = demo.finish()
    assert not any(child.is_running() for child in children)
    wait_for(lambda: not demo.family(), "the killed fio processes to go", 2)
    return finished


@pytest.mark.long
def test_the_demo_measures_the_envelope_and_serves_until_ctrl_c(tmp_path):
    with start_demo(tmp_path) as demo:
        demo.await_text("Serving at")
        listed = Command(tmp_path, ["list", f"--data-dir={tmp_path / 'data'}"]).finish()
        assert "envelope" in listed.stdout
        (pair,) = (line for line in listed.stdout.splitlines() if "honest-and-cheat" in line)
        show = ["show", pair.split()[0], "--json", f"--data-dir={tmp_path / 'data'}"]
        honest, cheat = measured(json.loads(Command(tmp_path, show).finish().stdout))
        assert (honest["verdict"], cheat["verdict"]) == ("valid", "invalid")
        assert_envelope(interrupt(demo).json())
    assert not list(tmp_path.rglob("*.scratch"))


@pytest.mark.long
def test_ctrl_c_in_the_middle_of_the_demo_leaves_no_process(tmp_path):
    with start_demo(tmp_path) as demo:
        demo.await_text("measuring")
        assert interrupt(demo).json(3)["status"] == "cancelled"


def test_another_account_cannot_reach_the_demos_fio_servers(tmp_path):
    with start_demo(tmp_path) as demo:
        demo.await_text("Campaign ")
        planted = tmp_path / "planted"
        planted.write_text("root's own")
        children = psutil.Process(demo.process.pid).children()
        servers = [child for child in children if child.name() == "fio"]
        assert [server.net_connections("inet") for server in servers] == [[]] * 4
        paths = {each.laddr for server in servers for each in server.net_connections("unix")}
        assert len(paths) == 4
        for path in paths:
            assert as_nobody(overwrite, Address(path, 0), planted).endswith("socket's folder")
        assert planted.read_text() == "root's own"
        interrupt(demo)
    assert not any(Path(path).parent.exists() for path in paths)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_iofleet_runs_the_demo_outside_the_checkout(tmp_path, source):
    wanted = f"git+file://{CHECKOUT}"
    if source == "wheel":
        build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
        subprocess.run(build, cwd=CHECKOUT, check=True)
        (wanted,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "--quiet", wanted], check=True)
    with start_demo(tmp_path, "--exit", program=tmp_path / "venv/bin/iofleet") as demo:
        assert_envelope(demo.finish().json())
    shutil.rmtree(tmp_path / "venv")
