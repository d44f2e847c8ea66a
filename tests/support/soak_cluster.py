"""One of the soak's clusters: two loop disks, a fio server, and agents that can be got at."""

import contextlib
import os
import sys
from pathlib import Path

from harness.product import Command, write_json
from tests.support.disks import loop_disk, run, unavailable
from tests.support.fio import fio_server
from tests.support.soak_relay import Relay

DISK_BYTES = 16 * 2**20
# Under libfaketime 0.9.10 with a true monotonic clock, Python 3.11's time.sleep fails with EINVAL;
# before 3.11 it was this select. Without LD_PRELOAD, fio and the guard keep the true clock.
_AGENT = """
import os, select, sys, time
time.sleep = lambda seconds: select.select([], [], [], seconds)
del os.environ["LD_PRELOAD"]
from iofleet_agent.main import main
sys.exit(main())
"""


def _libfaketime():
    found = sorted(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    return str(found[0]) if found else unavailable("this test needs libfaketime")


class Agent:
    """It has a clock, a small file system and a way to the service, all of its own."""

    def __init__(self, stack, directory, service, offer):
        self.host = offer["host"]
        self._directory = directory / self.host
        self.data_dir = self._directory / "data"
        self.data_dir.mkdir(parents=True)
        run("mount", "-t", "tmpfs", "-o", "size=4m", "soak", self.data_dir)
        stack.callback(run, "umount", "--lazy", self.data_dir)
        self.link = stack.enter_context(contextlib.closing(Relay(service.ports)))
        self._offer = write_json(self._directory / "workers.yaml", offer)
        self._token = service.ask("POST", "tokens", json={"role": "agent"}).json()["token"]
        self._clock = self._directory / "clock"
        self.set_clock(0)
        # Of all its lives.
        self.commands = []
        stack.callback(self._close)
        self.start()

    def start(self):
        env = {
            "IOFLEET_URL": f"http://{self.link.address}",
            "IOFLEET_TOKEN": self._token,
            "LD_PRELOAD": _libfaketime(),
            "FAKETIME_TIMESTAMP_FILE": str(self._clock),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        arguments = ["-c", _AGENT, f"--workers={self._offer}", f"--data-dir={self.data_dir}"]
        self.commands.append(Command(self._directory, arguments, env, program=sys.executable))
        self.process = self.commands[-1].process

    def set_clock(self, ahead_s):
        self.ahead_s = ahead_s
        draft = self._clock.with_suffix(".new")
        draft.write_text(f"{ahead_s:+d}\n")
        draft.replace(self._clock)

    def _close(self):
        for command in self.commands:
            command.close()
            # libfaketime leaves these behind.
            for name in ("faketime_shm", "sem.faketime_sem"):
                Path(f"/dev/shm/{name}_{command.process.pid}").unlink(missing_ok=True)


class Cluster:
    """A worker for each driver, on one host or on two."""

    def __init__(self, stack, directory, service, name, *, two_hosts):
        self.name, self._directory = name, directory
        self.disks = {f"{name}-{kind}": _written_disk(stack, directory) for kind in ("wire", "own")}
        self._servers = stack.enter_context(contextlib.ExitStack())
        self.start_fio()
        relay = Relay(lambda: [self.fio.address.port] * (self.fio.listener.poll() is None))
        self.fio_port = stack.enter_context(contextlib.closing(relay))
        wire, own = ({"name": name, "targets": [disk.path]} for name, disk in self.disks.items())
        wire["server"] = self.fio_port.address
        hosts = {"a": [wire], "b": [own]} if two_hosts else {"a": [wire, own]}
        self.agents = [
            Agent(stack, directory, service, {"host": name + h, "cluster": name, "workers": its})
            for h, its in hosts.items()
        ]

    def start_fio(self):
        self.fio = self._servers.enter_context(fio_server(self._directory))


def _written_disk(stack, directory):
    disk = stack.enter_context(loop_disk(directory, DISK_BYTES))
    with Path(disk.path).open("wb") as device:
        device.write(os.urandom(DISK_BYTES))
        os.fsync(device.fileno())
    return disk
