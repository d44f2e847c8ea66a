"""A script of the guard's that runs out of time is ended, with all that it started."""

import contextlib
import secrets

import psutil
import pytest

from harness.product import wait_for
from iofleet_agent.config import Worker
from iofleet_agent.guard import shell
from tests.support.fio import fio_server


@pytest.fixture(params=["local", "server"])
def worker(request, tmp_path):
    if request.param == "local":
        yield Worker("w", ())
    else:
        with fio_server(tmp_path) as server:
            yield Worker("w", (), server.address)


def sleepers(seconds):
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cmdline() == ["sleep", seconds]:
                found.append(process)
    return found


def test_a_script_that_hangs_is_ended(worker, monkeypatch, tmp_path):
    monkeypatch.setattr(shell, "TIMEOUT_S", 1.0)
    monkeypatch.setattr(shell, "_ANSWER_S", 60)
    seconds = f"200.{secrets.randbelow(10**9)}"
    script = f'sleep {seconds} & : "$(sh -c "sleep {seconds}; :")"; touch {tmp_path}/went-on'
    with pytest.raises(shell.ShellError, match="took over 1 s"):
        shell.run_script(worker, script)
    wait_for(lambda: not sleepers(seconds), "the script's children to end", 30)
    assert not (tmp_path / "went-on").exists()


def test_a_script_that_ends_in_time_leaves_no_timer_behind(worker, monkeypatch):
    limit_s = 1000 + secrets.randbelow(10**6)
    monkeypatch.setattr(shell, "TIMEOUT_S", float(limit_s))
    assert shell.run_script(worker, "echo done & wait") == b"done\n"
    assert not sleepers(str(limit_s))
