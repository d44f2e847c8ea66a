"""Commands under Ctrl-C, in a plain terminal, and with a built-in agent that fails."""

import contextlib
import signal
import socket
import subprocess
import sys

import pytest

from harness.product import Command, paced, write_json
from tests.support.lab import scratch_worker

# Runs a package as `python -m` does, and presses Ctrl-C when it first asks for a module.
INTERRUPT = """
import runpy, signal, sys
package, module, how = sys.argv[1:4]
del sys.argv[1:4]
signal.signal(signal.SIGINT, signal.default_int_handler)

class Finalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(self, name, *_):
        if name != module:
            return
        sys.meta_path.remove(self)
        if how == "in a finalizer":
            Finalizer()
            return
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            if how == "plainly":
                raise
            raise ImportError("as C extensions do") from None

sys.meta_path.insert(0, Finder())
runpy.run_module(package, run_name="__main__")
"""
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def interrupted(directory, *arguments):
    command = Command(directory, ["-c", INTERRUPT, *arguments], program=sys.executable)
    with contextlib.closing(command):
        return command.finish(60)


@pytest.mark.parametrize(
    ("module", "how"),
    [
        ("typer", "plainly"),
        ("httpx", "plainly"),
        ("httpx", "as another error"),
        ("httpx", "in a finalizer"),
    ],
)
def test_ctrl_c_while_modules_load_ends_a_command_cleanly(tmp_path, module, how):
    # A server that never answers, so that only Ctrl-C can end the command.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"--url=http://127.0.0.1:{silent.getsockname()[1]}"
        done = interrupted(tmp_path, "iofleet", module, how, "list", "--json", url)
    assert done.json(3) == {"error": "interrupted", "refused": False}
    assert done.stderr == "iofleet: interrupted\n"


def test_ctrl_c_before_the_handlers_are_there(tmp_path):
    done = interrupted(tmp_path, "iofleet", "iofleet.cli.interrupts", "plainly", "--version")
    assert (done.code, done.stdout, done.stderr) == (3, "", "")


def test_nothing_is_loaded_before_ctrl_c_can_be_answered():
    script = (
        "import sys; before = set(sys.modules); import iofleet.cli.main; "
        "print(*sorted(set(sys.modules) - before))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.split() == ["iofleet", "iofleet.cli", "iofleet.cli.main"]


def test_ctrl_c_while_the_agent_loads(tmp_path):
    done = interrupted(tmp_path, "iofleet_agent", "iofleet_agent.executor", "plainly", "--version")
    assert (done.code, done.stdout, done.stderr) == (-signal.SIGINT, "", "")


def test_results_are_printed_in_a_terminal_that_has_only_ascii(server, tmp_path):
    job = ["--name=größe", "--ioengine=null", "--size=1m", "--output-format=json+"]
    subprocess.run(["fio", *job, "--output=out.json"], cwd=tmp_path, check=True)
    env = ASCII | {"IOFLEET_URL": server.url, "IOFLEET_TOKEN": server.admin_token}

    def printed(*arguments):
        with contextlib.closing(Command(tmp_path, arguments, env)) as command:
            done = command.finish()
        assert done.code == 0, done.stderr
        assert done.stdout.isascii()
        return done.stdout

    table = printed("import", "out.json")
    assert "gr??e" in table
    assert "?" not in table.replace("gr??e", "")
    campaign_id = table.split()[2]
    assert "IOPS" in printed("show", campaign_id)
    assert campaign_id in printed("list")


@pytest.mark.parametrize(
    ("text", "words"), [("workers: [{name: a, tragets: []}]", '"tragets"'), (None, "No such file")]
)
def test_why_the_built_in_agent_did_not_start_is_in_the_json(lab, text, words):
    if text:
        (lab.directory / "w.yaml").write_text(text)
    done = lab.iofleet("run", "envelope", "--workers=w.yaml", "--json")
    answer = done.json(2)
    assert answer["refused"]
    assert "w.yaml" in answer["error"]
    assert words in answer["error"]
    assert done.stderr.count(words) == 1


@pytest.mark.long
def test_why_the_built_in_agent_ended_is_in_the_result(lab):
    workers = lab.workers_file([scratch_worker(lab.directory, "w")])
    spec = write_json(lab.directory / "spec.json", paced(duration="10s"))
    run = lab.start("run", spec, f"--workers={workers}", "--json")
    lab.server.await_phase(run.campaign_id(), "measuring")
    (agent,) = (p for p in run.family() if "--transient" in p.cmdline())
    agent.kill()
    assert "the built-in agent was killed by signal 9" in run.finish().json(3)["error"]
