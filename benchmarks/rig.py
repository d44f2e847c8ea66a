"""A real orchestrator, agents and fio servers on loopback, and what they cost."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from harness.product import Command, Server, free_port, measured, wait_for, write_json
from iofleet_agent import bundle

Document = dict[str, Any]
# On a host, the agent runs on the distribution's own.
AGENT_PYTHON = shutil.which("python3", path="/usr/bin") or sys.executable
_TARGET_BYTES = 8 * 2**20


@contextlib.contextmanager
def orchestrator() -> Iterator[Server]:
    """`iofleet serve` with its embedded database, in a scratch folder."""
    with tempfile.TemporaryDirectory(prefix="iofleet-bench-") as folder:
        # PostgreSQL runs as another user under root.
        Path(folder).chmod(0o755)
        with contextlib.closing(Server(Path(folder))) as server:
            yield server
            if "Traceback" in server.command.stderr:
                raise SystemExit(server.command.stderr)


@dataclass(frozen=True)
class Cluster:
    server: Server
    folder: Path
    agents: list[psutil.Process]
    fio_servers: list[psutil.Process]
    ports: list[int]


@contextlib.contextmanager
def cluster(hosts: int, workers: int, *, writable: bool = True) -> Iterator[Cluster]:
    """`hosts` agents, from the single-file build, with `workers` fio servers each.

    The guard of a writable target looks at every process on its machine. Here all the workers
    share one, so that costs the square of their number.
    """
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(orchestrator())
        folder = server.data_dir.parent
        bundle.build(folder / "agent.pyz")
        ports: list[int] = []
        fio_servers, agents = [], []
        for _ in range(hosts * workers):
            ports.append(next(port for port in iter(free_port, None) if port not in ports))
            fio_servers.append(stack.enter_context(_fio_server(folder, ports[-1])))
        for number in range(hosts):
            own = ports[number * workers : (number + 1) * workers]
            command = _agent(server, folder, f"host{number + 1:02}", own, writable)
            stack.callback(command.close)
            agents.append(psutil.Process(command.process.pid))
            # One by one, since each begins by inspecting its workers.
            wait_for(lambda: len(server.get("workers")) == len(agents) * workers, "an agent", 300)
        yield Cluster(server, folder, agents, fio_servers, ports)


@contextlib.contextmanager
def _fio_server(folder: Path, port: int) -> Iterator[psutil.Process]:
    quiet = subprocess.DEVNULL
    command = ["fio", f"--server=ip:127.0.0.1,{port}"]
    with psutil.Popen(command, cwd=folder, stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            wait_for(lambda: process.net_connections("tcp4"), f"fio on port {port}")
            yield process
        finally:
            for each in (*process.children(recursive=True), process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


def _target(path: Path, writable: bool) -> Document:
    if writable:
        return {"path": path, "size": _TARGET_BYTES, "writable": True}
    path.write_bytes(os.urandom(_TARGET_BYTES))
    return {"path": path}


def _agent(server: Server, folder: Path, host: str, ports: list[int], writable: bool) -> Any:
    workers = [
        {
            "name": f"{host}-vm{number}",
            "server": f"127.0.0.1:{port}",
            "labels": {"port": str(port)},
            "targets": [_target(folder / f"{port}.dat", writable)],
        }
        for number, port in enumerate(ports, 1)
    ]
    path = write_json(folder / f"{host}.yaml", {"host": host, "workers": workers})
    arguments = ["agent.pyz", f"--workers={path}", f"--data-dir={folder / host}"]
    env = {"IOFLEET_URL": server.url, "IOFLEET_TOKEN": server.token("agent")}
    return Command(folder, arguments, env, program=AGENT_PYTHON)


def launch(server: Server, spec: Document) -> str:
    answer = server.api.post("campaigns", json=spec)
    if answer.is_error:
        raise SystemExit(answer.text)
    return str(answer.json()["id"])


def await_phase(server: Server, campaign_id: str, *phases: str) -> None:
    """If the campaign fails first, its error ends the benchmark."""
    while (phase := server.get(f"campaigns/{campaign_id}/progress")["phase"]) not in phases:
        if phase == "done":
            steps_of(server, campaign_id)
            raise SystemExit(f"the campaign ended before it was seen {phases[-1]}")
        time.sleep(0.3)


def steps_of(server: Server, campaign_id: str) -> list[Document]:
    """Its measured steps. It waits as a pipeline does, which costs the orchestrator nothing."""
    while (campaign := server.get(f"campaigns/{campaign_id}?wait=60"))["exit_code"] is None:
        pass
    if campaign["status"] != "completed":
        raise SystemExit(f"the campaign is {campaign['status']}: {campaign['error']}")
    return list(measured(campaign))


def cpu_s(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


def peak_mb(process: psutil.Process) -> float:
    """The most resident memory that it has ever had."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
