"""The agent as a process, with real fio."""

import contextlib
import json
import os
import signal
import stat
import subprocess
import sys
import zipfile

import pytest

from harness.product import CHECKOUT
from iofleet_agent.contract import VERSION
from iofleet_agent.contract.data_dir import default_data_dir
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.main import main
from tests.support.fio import fio_server, require
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator, eventually

MODULE = (sys.executable, "-m", "iofleet_agent")
OPTIONS = {"rw": "randread", "bs": 4096, "ioengine": "psync", "direct": False, "rate_iops": 100}


@pytest.fixture(autouse=True)
def bare_environment(monkeypatch, tmp_path):
    for name in ("IOFLEET_URL", "IOFLEET_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "workers.yaml").write_text("host: node1\ncluster: lab\n")


@pytest.fixture
def mock():
    with MockOrchestrator() as mock:
        yield mock


@pytest.fixture
def start(mock):
    """Starts an agent. Each is ended with the test."""
    with contextlib.ExitStack() as stack:

        def start(*arguments, program=MODULE, env=None):
            env = {"IOFLEET_URL": mock.url, "IOFLEET_TOKEN": TOKEN} if env is None else env
            agent = subprocess.Popen(
                [*program, "--workers", "workers.yaml", "--data-dir", "data", *arguments],
                env=os.environ | env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(agent)
            stack.callback(agent.terminate)
            return agent

        yield start


@pytest.fixture
def begin_loads(mock, tmp_path):
    """Offers a local worker and a fio server, and gives a function that loads both."""
    paths = {name: tmp_path / f"{name}.dat" for name in ("local", "remote")}
    for path in paths.values():
        path.write_bytes(os.urandom(2**20))

    def begin():
        eventually(lambda: mock.registrations)
        for number, (name, path) in enumerate(paths.items(), 1):
            mock.assign(
                Assignment(number, name, "load", jobs=[Job([str(path)], OPTIONS)], runtime_s=60)
            )
        eventually(lambda: mock.outcomes or (mock.sequences(1) and mock.sequences(2)))
        assert not mock.outcomes

    with fio_server(tmp_path) as server:
        (tmp_path / "workers.yaml").write_text(
            "host: node1\nworkers:\n"
            "- {name: local, targets: [local.dat]}\n"
            f"- {{name: remote, server: '{server.address}', targets: [{paths['remote']}]}}\n"
        )
        yield begin


def refusal(agent):
    assert agent.wait(30) == 2
    (line,) = agent.stderr.read().splitlines()
    return line


def test_a_transient_agent_announces_itself_and_ends_with_its_parent(start, mock, tmp_path):
    agent = start("--transient")
    assert json.loads(agent.stdout.readline()) == {"host": "node1", "cluster": "lab"}
    assert mock.registrations[0]["transient"]
    assert agent.communicate(timeout=30) == ("", "")
    assert agent.returncode == 0
    assert "/leave" in mock.calls
    assert stat.S_IMODE((tmp_path / "data").stat().st_mode) == 0o700


def test_transient_agents_take_turns_and_a_lasting_one_is_refused(start, mock):
    first = start("--transient")
    first.stdout.readline()
    second, orphan = start("--transient"), start("--transient")
    for waiting in (second, orphan):
        assert "waiting for another run on node1" in waiting.stderr.readline()
    orphan.stdin.close()
    assert orphan.wait(30) == 0
    assert f"already runs on {os.path.realpath('data/agents/node1')}" in refusal(start())
    assert len(mock.registrations) == 1
    first.stdin.close()
    assert "node1" in second.stdout.readline()


def test_it_follows_the_orchestrator_of_its_data_folder_past_any_proxy(start, mock, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/address").write_text(mock.url + "\n")
    (tmp_path / "data/agent.token").write_text(TOKEN + "\n")
    with MockOrchestrator() as proxy, MockOrchestrator() as moved:
        start(env={"http_proxy": proxy.url, "no_proxy": ""})
        eventually(lambda: mock.registrations)
        (tmp_path / "data/address").write_text(moved.url)
        mock.faults["/poll"] = lambda _: "hang up"
        eventually(lambda: "/poll" in moved.calls)
        assert proxy.calls == []


def test_refusals_by_the_orchestrator_are_one_line(start, mock):
    wrong = start("--url", mock.url, env={"IOFLEET_TOKEN": "wrong"})
    assert refusal(wrong).endswith("the token is not valid; check the agent's token")
    assert "has no iofleet API; check the URL" in refusal(start("--url", mock.url + "/ui"))
    mock.fail("/register", 409)
    assert refusal(start()).endswith("mock refusal 409")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give --url"),
        (["--url", "localhost:8080"], "write http://HOST:8080"),
        (["--url", "http://localhost:x"], "write http://HOST:8080"),
        (["--url", "http://localhost"], "give a token in IOFLEET_TOKEN or --token-file"),
        (["--url", "http://localhost", "--token-file", "workers.yaml"], "more than one word"),
        (["--target", "/a"], "leave out --target"),
        (["--allow"], "unrecognized arguments: --allow"),
    ],
)
def test_bad_input_is_one_line_and_makes_nothing(arguments, message, capsys, tmp_path):
    assert main(["--workers", "workers.yaml", "--data-dir", "data", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("user", "data_home", "folder"),
    [
        (0, "/xdg", "/var/lib/iofleet"),
        (1000, "/xdg", "/xdg/iofleet"),
        (1000, "", "/home/ann/.local/share/iofleet"),
    ],
)
def test_the_default_data_folder(monkeypatch, user, data_home, folder):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("XDG_DATA_HOME", data_home)
    assert str(default_data_dir()) == folder


def test_a_signal_stops_real_loads_and_reports_them_lost(begin_loads, start, mock):
    agent = start()
    begin_loads()
    agent.send_signal(signal.SIGINT)
    assert agent.wait(30) == 0
    for number in (1, 2):
        outcome = mock.outcomes[number]
        assert (outcome["status"], outcome["may_still_run"]) == ("lost", False)
        assert outcome["error"] == "the agent on node1 was shut down"
        assert mock.sequences(number) == list(range(outcome["samples"]))


def test_what_a_killed_agent_had_spooled_arrives_with_the_next(begin_loads, start, mock, tmp_path):
    def spooled_outcomes():
        segments = (tmp_path / "data/agents/node1/spool").iterdir()
        return sum(path.read_text().count('["outcomes"') for path in segments)

    agent = start()
    begin_loads()
    mock.faults["/report"] = lambda _: 503
    mock.wait_for_calls("/report", 1)
    for number in (1, 2):
        mock.stop(number)
    eventually(lambda: spooled_outcomes() == 2)
    agent.kill()
    agent.wait()
    mock.faults = {}
    start()
    eventually(lambda: len(mock.registrations) == 2)
    for number in (1, 2):
        assert mock.outcomes[number]["status"] == "stopped"
        assert mock.sequences(number) == list(range(mock.outcomes[number]["samples"]))


def test_the_bundle_drives_fio_on_a_bare_python_3_9(begin_loads, start, mock, tmp_path):
    python = require(
        os.environ.get("IOFLEET_TEST_OLD_PYTHON") or CHECKOUT / ".tools/conda/bin/python3.9"
    )
    assert main(["build", "-o", "agent.pyz"]) == 0
    with zipfile.ZipFile("agent.pyz") as archive:
        assert b"Permission is hereby granted" in archive.read("yaml/LICENSE")
        assert not [name for name in archive.namelist() if name.endswith((".so", ".pyc"))]
    bare = (python, "-I", "-S", "agent.pyz")
    assert subprocess.check_output([*bare, "--version"], text=True) == f"iofleet-agent {VERSION}\n"
    subprocess.check_output([*bare, "build", "-o", "again.pyz"])
    assert (tmp_path / "again.pyz").read_bytes() == (tmp_path / "agent.pyz").read_bytes()

    start(program=bare)
    begin_loads()
    for number in (1, 2):
        mock.stop(number)
        assert mock.outcome(number)["status"] == "stopped"
    loaded = {number for (number, _), sample in mock.samples.items() if sample["read"]}
    assert loaded == {1, 2}
