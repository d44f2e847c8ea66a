"""The product as its users meet it: the iofleet command, and the API of a running orchestrator."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import socket
import ssl
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import psutil

CHECKOUT = Path(__file__).resolve().parents[1]


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


IOFLEET = str(Path(sys.executable).with_name("iofleet"))
MARK = "IOFLEET_TEST_MARK"


def wait_for(condition: Callable[[], Any], what: str, timeout_s: float = 90) -> Any:
    deadline, pause_s = time.monotonic() + timeout_s, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # Asking costs CPU, which the other tests need.
        time.sleep(pause_s := min(1.5 * pause_s, 0.25))
    return result


def write_json(path: Path, document: object) -> Path:
    path.write_text(json.dumps(document, indent=1, default=str))
    return path


def measured(campaign: Any) -> list[Any]:
    return [step for step in campaign["steps"] if step["kind"] == "measure"]


def paced(
    rate_iops: int = 200, *, warmup: str = "1s", duration: str = "2s", **options: object
) -> dict[str, Any]:
    """A spec with a load that is light on a busy machine."""
    test = {"name": "paced", "rw": "randread", "rate_iops": rate_iops, **options}
    return {"warmup": warmup, "duration": duration, "tests": [test]}


def marked(variable: str, value: str) -> list[psutil.Process]:
    """The living processes that have this in their environment."""
    wanted, found = f"{variable}={value}".encode(), []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if sys.platform == "linux":
                # Far cheaper than to have psutil parse every process's environment.
                with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:  # noqa: PTH123
                    has_it = wanted in file.read()
            else:
                has_it = psutil.Process(pid).environ().get(variable) == value
            if has_it:
                found.append(psutil.Process(pid))
    return found


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    def json(self, code: int = 0) -> Any:
        assert self.code == code, self.stderr
        return json.loads(self.stdout)


class Command:
    """A running command. Everything that it starts carries its mark."""

    def __init__(
        self,
        directory: Path,
        arguments: Iterable[object],
        env: dict[str, str] | None = None,
        program: str = IOFLEET,
        **options: Any,
    ) -> None:
        self.mark = uuid.uuid4().hex
        self._out, self._err = (directory / f"{self.mark}.{name}" for name in ("out", "err"))
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("IOFLEET_")}
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [program, *map(str, arguments)],
                cwd=directory,
                env=inherited | {MARK: self.mark} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
                **options,
            )

    @property
    def stderr(self) -> str:
        return self._err.read_text()

    def await_text(self, text: str) -> None:
        def said() -> bool:
            running = self.process.poll() is None
            found = text in self.stderr
            assert found or running, f"it ended before saying {text!r}:\n{self.stderr}"
            return found

        wait_for(said, repr(text), 200)

    def campaign_id(self) -> str:
        self.await_text("Campaign ")
        return self.stderr.split("Campaign ")[1].split()[0]

    def finish(self, timeout_s: float = 250) -> Finished:
        code = self.process.wait(timeout_s)
        assert "Traceback" not in self.stderr, self.stderr
        return Finished(code, self._out.read_text(), self.stderr)

    def family(self) -> set[psutil.Process]:
        """Its living processes. PostgreSQL's children overwrite their environment."""
        found = []
        for process in marked(MARK, self.mark):
            with contextlib.suppress(psutil.Error, OSError):
                found += [process, *process.children(recursive=True)]
        return set(found)

    def close(self) -> None:
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.kill()
        self.process.wait()


@functools.cache
def _authorities() -> ssl.SSLContext:
    """Each client would load them anew, which takes longer than most requests."""
    return httpx.create_ssl_context(trust_env=False)


class Server:
    """`iofleet serve` on a data folder of its own."""

    def __init__(self, directory: Path, *arguments: str) -> None:
        self.data_dir = directory / "data"
        serve = ["serve", "--listen=127.0.0.1:0", f"--data-dir={self.data_dir}", *arguments]
        self.command = Command(directory, serve)
        self.command.await_text("Serving at")
        self.url = (self.data_dir / "address").read_text().strip()
        self.admin_token = (self.data_dir / "admin.token").read_text().strip()
        self.api = self.client(self.admin_token)

    @functools.cached_property
    def database_url(self) -> str:
        """Through a descriptor, since a socket's path may be only about 100 bytes long."""
        folder = os.open(self.data_dir / "postgres", os.O_RDONLY)
        return f"host=/proc/{os.getpid()}/fd/{folder} user=postgres dbname=postgres"

    def client(self, token: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers=headers,
            timeout=90,
            trust_env=False,
            verify=_authorities(),
        )

    def token(self, role: str) -> Any:
        return self.api.post("tokens", json={"role": role}).json()["token"]

    def get(self, path: str) -> Any:
        return self.api.get(path).raise_for_status().json()

    def await_phase(self, campaign_id: str, *phases: str) -> Any:
        def reached() -> Any:
            progress = self.get(f"campaigns/{campaign_id}/progress")
            assert progress["phase"] in phases or progress["phase"] != "done", progress
            return progress if progress["phase"] in phases else None

        return wait_for(reached, f"the phase {phases}")

    def result(self, campaign_id: str) -> Any:
        self.await_phase(campaign_id, "done")
        return self.get(f"campaigns/{campaign_id}")

    def close(self) -> None:
        self.api.close()
        self.command.close()
