"""The product as its users meet it: the iofleet command, and the API of a running orchestrator."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from tests.support.disks import capped, loop_disk
from tests.support.fio import fio_server

IOFLEET = str(Path(sys.executable).with_name("iofleet"))
MARK = "IOFLEET_TEST_MARK"


def wait_for(condition, what, timeout_s=90):
    deadline, pause_s = time.monotonic() + timeout_s, 0.02
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        # Asking costs CPU, which the other tests need.
        time.sleep(pause_s := min(1.5 * pause_s, 0.25))
    return result


def write_json(path, document):
    path.write_text(json.dumps(document, indent=1, default=str))
    return path


def measured(campaign):
    return [step for step in campaign["steps"] if step["kind"] == "measure"]


def scratch_worker(directory, name, server=None, size="8MiB", **more):
    target = {"path": directory / f"{name}.dat", "size": size, "writable": True}
    address = {"server": server.address} if server else {}
    return {"name": name, "targets": [target], **address, **more}


def paced(rate_iops=200, *, warmup="1s", duration="2s", **options):
    """A spec with a load that is light on a busy machine."""
    test = {"name": "paced", "rw": "randread", "rate_iops": rate_iops, **options}
    return {"warmup": warmup, "duration": duration, "tests": [test]}


@dataclass(frozen=True)
class Finished:
    code: int
    stdout: str
    stderr: str

    def json(self, code=0):
        assert self.code == code, self.stderr
        return json.loads(self.stdout)


class Command:
    """A running command. Everything that it starts carries its mark."""

    def __init__(self, directory, arguments, env=None, program=IOFLEET, **options):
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
    def stderr(self):
        return self._err.read_text()

    def await_text(self, text):
        def said():
            running = self.process.poll() is None
            found = text in self.stderr
            assert found or running, f"it ended before saying {text!r}:\n{self.stderr}"
            return found

        wait_for(said, repr(text), 200)

    def campaign_id(self):
        self.await_text("Campaign ")
        return self.stderr.split("Campaign ")[1].split()[0]

    def finish(self, timeout_s=250):
        code = self.process.wait(timeout_s)
        assert "Traceback" not in self.stderr, self.stderr
        return Finished(code, self._out.read_text(), self.stderr)

    def family(self):
        """Its living processes. PostgreSQL's children overwrite their environment."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                if process.environ().get(MARK) == self.mark:
                    found += [process, *process.children(recursive=True)]
        return set(found)

    def close(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.kill()
        self.process.wait()


class Server:
    """`iofleet serve` on a data folder of its own."""

    def __init__(self, directory, *arguments):
        self.data_dir = directory / "data"
        serve = ["serve", "--listen=127.0.0.1:0", f"--data-dir={self.data_dir}", *arguments]
        self.command = Command(directory, serve)
        self.command.await_text("Serving at")
        self.url = (self.data_dir / "address").read_text().strip()
        self.admin_token = (self.data_dir / "admin.token").read_text().strip()
        self.api = self.client(self.admin_token)

    @functools.cached_property
    def database_url(self):
        """Through a descriptor, since a socket's path may be only about 100 bytes long."""
        folder = os.open(self.data_dir / "postgres", os.O_RDONLY)
        return f"host=/proc/{os.getpid()}/fd/{folder} user=postgres dbname=postgres"

    def client(self, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=f"{self.url}/api/v1", headers=headers, timeout=90, trust_env=False
        )

    def token(self, role):
        return self.api.post("tokens", json={"role": role}).json()["token"]

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def await_phase(self, campaign_id, *phases):
        def reached():
            progress = self.get(f"campaigns/{campaign_id}/progress")
            assert progress["phase"] in phases or progress["phase"] != "done", progress
            return progress if progress["phase"] in phases else None

        return wait_for(reached, f"the phase {phases}")

    def result(self, campaign_id):
        self.await_phase(campaign_id, "done")
        return self.get(f"campaigns/{campaign_id}")

    def close(self):
        self.api.close()
        self.command.close()


class Lab:
    """One test's corner of a shared orchestrator: a cluster, hosts and files of its own."""

    def __init__(self, server, directory, stack):
        self.server, self.directory, self.stack = server, directory, stack
        self.cluster = f"c{uuid.uuid4().hex[:8]}"
        self.fio_servers, self.disks = {}, {}

    def capped_worker(self, name, **limits):
        """A fio server on a loop disk that serves no more than the limits; and its cap."""
        disk = self.stack.enter_context(loop_disk(self.directory, 64 * 2**20))
        cap = self.stack.enter_context(capped(disk, **limits))
        server = self.stack.enter_context(fio_server(self.directory, cgroup=cap.cgroup))
        self.fio_servers[name], self.disks[name] = server, disk
        target = {"path": disk.path, "writable": True}
        return {"name": name, "server": server.address, "targets": [target]}, cap

    def start(self, *arguments, token=None, embedded=False):
        env = {"IOFLEET_DATA_DIR": str(self.directory / "data")}
        if not embedded:
            env |= {"IOFLEET_URL": self.server.url}
            env |= {"IOFLEET_TOKEN": token or self.server.admin_token}
        command = Command(self.directory, arguments, env)
        self.stack.callback(command.close)
        return command

    def iofleet(self, *arguments, **options):
        return self.start(*arguments, **options).finish()

    def workers_file(self, workers, host="a", **more):
        host = f"{self.cluster}-{host}"
        document = {"host": host, "cluster": self.cluster, "workers": workers, **more}
        return write_json(self.directory / f"{host}.yaml", document)

    def spec_file(self, spec):
        path = self.directory / f"spec-{uuid.uuid4().hex[:6]}.yaml"
        return write_json(path, {"workers": {"cluster": self.cluster}} | spec)

    def start_run(self, spec, workers, *flags, **options):
        """With a built-in agent for `workers`, unless that is None."""
        fleet = [] if workers is None else [f"--workers={self.workers_file(workers)}"]
        return self.start("run", self.spec_file(spec), *fleet, "--json", *flags, **options)

    def run(self, spec, workers, *flags, **options):
        return self.start_run(spec, workers, *flags, **options).finish()

    def agent(self, workers, host="a", **more):
        """A lasting agent. It has registered when this returns."""
        path = self.workers_file(workers, host, **more)
        state = f"--data-dir={self.directory / 'agent'}"
        command = self.start("agent", f"--workers={path}", state, token=self.server.token("agent"))
        wait_for(lambda: any(h["name"] == path.stem for h in self.server.get("hosts")), "the agent")
        return command

    def fleet(self):
        return [w for w in self.server.get("workers") if w["cluster"] == self.cluster]
