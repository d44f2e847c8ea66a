"""One worker and its Executor, for tests of the guard."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.drivers.base import Hooks
from iofleet_agent.executor import Executor
from tests.support.fio import fio_server, require

MIB = 2**20
WRITE = {"rw": "write", "bs": 4096, "ioengine": "psync", "rate_iops": 200}
READ = WRITE | {"rw": "read"}


class Bench:
    def __init__(self, data_dir, server=None):
        self.executor = Executor(data_dir)
        self.server = server
        self.samples = []

    def worker(self, *targets):
        return Worker("vm01", targets, self.server)

    def inspect(self, *targets):
        facts = self.executor.inspect(self.worker(*targets))
        assert facts.problem is None
        return facts.targets

    def inspect_one(self, target):
        return self.inspect(target)[0]

    def perform(self, targets, action, /, *, stop=None, in_touch=lambda: True, id=7, **fields):
        assignment = Assignment(id, "vm01", action, start_by_at=time.time() + 120, **fields)
        hooks = Hooks(time.time, self.samples.append, stop or threading.Event(), in_touch)
        return self.executor.perform(self.worker(*targets), assignment, hooks)

    def fill(self, *targets, allow_writes=True, **more):
        paths = [target.path for target in targets]
        return self.perform(targets, "fill", targets=paths, allow_writes=allow_writes, **more)

    def load(self, *targets, options=WRITE, allow_writes=True, **more):
        jobs = [Job([target.path for target in targets], options)]
        return self.perform(
            targets, "load", jobs=jobs, runtime_s=1, allow_writes=allow_writes, **more
        )


@contextlib.contextmanager
def bench_on(driver, directory, **server_options):
    """`driver` is "local" or "wire"."""
    if driver == "local":
        require("fio")
        yield Bench(directory / "state")
    else:
        with fio_server(directory, **server_options) as server:
            yield Bench(directory / "state", server.address)


def wrapped_fio(directory, prefix="", *, mounts=""):
    """A fio that starts behind `prefix`, in a mount namespace of its own that `mounts` changes."""
    script = directory / "wrapped-fio"
    start = f'{mounts or "true"} && exec {prefix} {require("fio")} "$@"'
    script.write_text(f"#!/bin/sh\nexec unshare --mount sh -c '{start}' sh \"$@\"\n")
    script.chmod(0o755)
    return script


def guest_without(directory, *lacks):
    """A bench whose fio server can't run these programs."""
    hidden = [os.path.realpath(shutil.which(name, path="/usr/bin")) for name in lacks]
    mounts = " && ".join(f"mount --bind /dev/null {each}" for each in hidden)
    fio = wrapped_fio(directory, "env PATH=/usr/bin", mounts=mounts)
    return bench_on("wire", directory, fio=fio)


def offered(path, size_bytes=None, **more):
    return Target(str(path), writable=True, size_bytes=size_bytes, **more)


def doomed(path, size_bytes=None):
    return offered(path, size_bytes, destroy_existing_data=True)


def plant(path, data=b"precious" * 512, offset=0):
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as stream:
        stream.seek(offset)
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())


def forget_time(path):
    """Leaves a scratch file's marker as a crash does, and as the first release wrote it."""
    marker = Path(f"{path}.iofleet")
    marker.write_text(" ".join(marker.read_text().split()[:4]) + "\n")


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@contextlib.contextmanager
def held_open(path):
    """Another process, `sleep`, has the path open."""
    with Path(path).open("rb") as stream:
        holder = subprocess.Popen(["sleep", "300"], stdin=stream)
    try:
        yield holder
    finally:
        holder.kill()
        holder.wait()
