"""The system's programs, as the agent runs them."""

import contextlib
import subprocess
import sys

import psutil
import pytest

from harness.product import wait_for
from iofleet_agent.programs import run_program

_AGENT = """
from iofleet_agent.programs import run_program
run_program("sleep", "600", timeout_s=600)
"""


def test_a_program_gives_its_code_and_its_words_or_runs_out_of_time():
    done = run_program("sh", "-c", "echo out; echo err >&2; exit 3", timeout_s=60)
    assert (done.returncode, done.stdout, done.stderr) == (3, "out\n", "err\n")
    with pytest.raises(subprocess.TimeoutExpired):
        run_program("sleep", "600", timeout_s=0.01)


def test_a_program_that_hangs_does_not_outlive_the_agent():
    def ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    def started():
        children = psutil.Process(agent.pid).children()
        return {each.name() for each in children} == {"sleep", "sh"} and children

    with subprocess.Popen([sys.executable, "-c", _AGENT]) as agent:
        try:
            children = wait_for(started, "the program and its watchdog")
        finally:
            agent.kill()
    wait_for(lambda: all(map(ended, children)), "their end")
