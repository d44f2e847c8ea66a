"""Real fio servers on loopback, for tests."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import time
import uuid

import psutil
import pytest

from harness.product import CHECKOUT, free_port, marked
from iofleet_agent.config import Address

# fio's processes leave the session and outlive their parents, but they keep the environment.
MARK = "IOFLEET_TEST_SERVER"
PATIENCE_S = 30


def require(program_or_path):
    """The program's full path. If it is missing the test is skipped, or in CI fails."""
    found = shutil.which(str(program_or_path))
    if found is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{program_or_path} is not installed; scripts/test installs what the tests need")
    return found


def new_fio():
    """The path of fio 3.41."""
    return require(os.environ.get("IOFLEET_TEST_NEW_FIO") or CHECKOUT / ".tools/conda/bin/fio")


def use_new_fio(directory, monkeypatch):
    (directory / "bin").mkdir(exist_ok=True)
    (directory / "bin/fio").symlink_to(new_fio())
    monkeypatch.setenv("PATH", f"{directory / 'bin'}:{os.environ['PATH']}")


class FioServer:
    def __init__(self, directory, fio, cgroup, sock):
        self.address = Address(str(sock), 0) if sock else Address("127.0.0.1", free_port())
        self._mark = uuid.uuid4().hex
        where = self.address if sock else f"ip:{self.address.host},{self.address.port}"
        command = [fio, f"--server={where}"]
        if cgroup is not None:
            join = 'echo $$ > "$0/cgroup.procs" && exec "$@"'
            command = ["sh", "-c", join, str(cgroup), *command]
        self.listener = subprocess.Popen(
            command,
            cwd=directory,
            env={**os.environ, MARK: self._mark},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def processes(self):
        """The listener and all of its living descendants, orphans included, oldest first."""
        found = []
        for process in marked(MARK, self._mark):
            with contextlib.suppress(psutil.Error, OSError):
                found.append((process.create_time(), process.pid, process))
        return [process for _, _, process in sorted(found)]

    def kill(self):
        # Frozen first, so that none of them lives to report the death of another.
        self.freeze()
        deadline = time.monotonic() + PATIENCE_S
        self.listener.kill()
        while self._signal(signal.SIGKILL):
            assert time.monotonic() < deadline, f"fio at {self.address} survives SIGKILL"
            time.sleep(0.01)
        self.listener.wait()

    def freeze(self):
        frozen = set()
        # One of them may fork between the listing and the signal.
        while not (found := self._signal(signal.SIGSTOP)) <= frozen:
            frozen |= found

    def thaw(self):
        self._signal(signal.SIGCONT)

    def _signal(self, number):
        processes = self.processes()
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return {process.pid for process in processes}

    def _listens(self):
        """Waits for the listener. It fails if something else took the port first."""
        deadline = time.monotonic() + PATIENCE_S
        while self.listener.poll() is None and time.monotonic() < deadline:
            if self.address.is_socket:
                with socket.socket(socket.AF_UNIX) as probe:
                    if probe.connect_ex(self.address.host) == 0:
                        return True
            with contextlib.suppress(psutil.Error):
                sockets = psutil.Process(self.listener.pid).net_connections("tcp4")
                if any(each.status == psutil.CONN_LISTEN for each in sockets):
                    return True
            time.sleep(0.02)
        return False


@contextlib.contextmanager
def fio_server(directory, *, fio="fio", cgroup=None, sock=None):
    """A `fio --server` that works in `directory`, and inside the `cgroup` directory if given.

    It listens on the Unix socket `sock`, or else on loopback.
    """
    program = require(fio)
    for _ in range(3):
        server = FioServer(directory, program, cgroup, sock)
        try:
            if server._listens():
                yield server
                return
        finally:
            server.kill()
    pytest.fail(f"{program} --server did not start to listen")


def fill(path):
    """With fio's own data, as an earlier benchmark leaves it. The guard takes that for no one's."""
    job = ["--name=fill", f"--filename={path}", "--rw=write", "--bs=1M", "--refill_buffers"]
    subprocess.run([require("fio"), *job, "--overwrite=1"], check=True, capture_output=True)
