"""One of the soak's clusters: its targets, a fio server, and agents that can be got at."""

import contextlib
import itertools
import os
import sys
from pathlib import Path

from harness.product import Command, write_json
from tests.support.disks import Cap, Disk, attached, capped, loop_disk, mounted, run, unavailable
from tests.support.fio import fio_server
from tests.support.soak_relay import Relay
from tests.support.spdk import WRITABLE, perf_worker, stand_in, tcp_target

DISK_BYTES = 8 * 2**20
# Clusters take these in turn.
KINDS = ("read-only", "device", "directory", "shared", "spdk", "device", "read-only", "directory")
# Above any set rate. It gives a search something to find, and keeps its probes cheap.
CAP_IOPS = 400
# What the stand-in for spdk_nvme_perf says.
SPDK_IOPS = 400965.08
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

    def __init__(self, stack, directory, service, offer, cgroup=None):
        self.host, self._cgroup = offer["host"], cgroup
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
        if self._cgroup:
            (self._cgroup / "cgroup.procs").write_text(str(self.process.pid))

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
    """A worker for each of fio's drivers, on one host or on two; or else one for SPDK.

    Each fio worker has a disk with counters of its own, even where two are the same bytes.
    """

    def __init__(self, stack, directory, service, name, kind, *, two_hosts):
        self.name, self.kind, self.writable = name, kind, kind != "read-only"
        self._directory = directory / name
        self._directory.mkdir()
        # It exists from the hook's beginning to its undo.
        self.mark = self._directory / "mark"
        names = [] if kind == "spdk" else [f"{name}-wire", f"{name}-own"]
        self.disks, workers = {}, []
        for worker in names:
            self.disks[worker], target = self._target(stack, worker)
            workers.append({"name": worker, "targets": [target]})
        self._writes = [disk.counters().writes for disk in self.disks.values()]
        self._cgroup = stack.enter_context(capped(self.disks[names[0]])).cgroup if names else None
        self.caps = [Cap(self._cgroup, disk.number) for disk in self.disks.values()]
        for cap in self.caps:
            cap.set(read_iops=CAP_IOPS, write_iops=CAP_IOPS)
        self._servers = stack.enter_context(contextlib.ExitStack())
        self.start_fio()
        relay = Relay(lambda: [self.fio.address.port] * (self.fio.listener.poll() is None))
        self.fio_port = stack.enter_context(contextlib.closing(relay))
        if names:
            workers[0]["server"] = self.fio_port.address
        else:
            program = stand_in(self._directory, any_pairs=True, paced=True)
            target = tcp_target(int(name[1:]), **WRITABLE)
            workers = [perf_worker(program, [target], f"{name}-spdk")]
        # Workers that share a device on one machine must belong to one agent.
        apart = two_hosts and kind not in ("shared", "spdk")
        hosts = [workers[:1], workers[1:]] if apart else [workers]
        offers = [
            {"host": name + letter, "cluster": name, "workers": own}
            for letter, own in zip("ab", hosts, strict=False)
        ]
        offers[0]["actions"] = self._actions()
        self.agents = [Agent(stack, directory, service, each, self._cgroup) for each in offers]

    def start_fio(self):
        """At real-time priority until it listens.

        As it starts, fio times ten sleeps, and ever after it spins for as long as the worst took
        before each paced I/O. On a busy machine that would take a third of the soak's CPU.
        """
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        try:
            self.fio = self._servers.enter_context(fio_server(self._directory, cgroup=self._cgroup))
        finally:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        os.sched_setscheduler(self.fio.listener.pid, os.SCHED_OTHER, os.sched_param(0))

    @contextlib.contextmanager
    def stalled(self, dice):
        cap = dice.choice(self.caps)
        cap.set(read_iops=1, write_iops=1)
        yield
        cap.set(read_iops=CAP_IOPS, write_iops=CAP_IOPS)

    def was_wronged(self):
        """Whether a disk that is offered read-only has been written."""
        writes = [disk.counters().writes for disk in self.disks.values()]
        return not self.writable and writes != self._writes

    def _target(self, stack, worker):
        if self.kind == "directory":
            disk = stack.enter_context(loop_disk(self._directory, 4 * DISK_BYTES))
            # A journal's writes would pass for the load's.
            run("mkfs.ext4", "-qF", "-b4096", "-O^has_journal", "-Elazy_itable_init=0", disk.path)
            folder = stack.enter_context(mounted(disk, self._directory / worker, make=False))
            return disk, {"directory": folder, "size": DISK_BYTES, "writable": True}
        if self.kind == "shared" and self.disks:
            (first,) = self.disks.values()
            disk = Disk(stack.enter_context(attached(first.image)), first.image)
        else:
            disk = _written_disk(stack, self._directory)
        more = WRITABLE | {"shared": self.kind == "shared"} if self.writable else {}
        return disk, {"path": disk.path, **more}

    def _actions(self):
        def limit(iops):
            settings = [cap.setting(way, iops) for cap in self.caps for way in ("read", "write")]
            return [
                "sh",
                "-c",
                "; ".join(f"echo {text} > {file}" for file, text in settings) or ":",
            ]

        return {
            "mark": {"do": ["touch", self.mark], "undo": ["rm", "-f", self.mark]},
            "throttle": {"do": limit(20), "undo": limit(CAP_IOPS)},
        }


def clusters_of_disks(stack, directory, service, count):
    return [
        Cluster(stack, directory, service, f"c{n}", kind, two_hosts=n % 5 < 2)
        for n, kind in zip(range(count), itertools.cycle(KINDS))
    ]


def _written_disk(stack, directory):
    disk = stack.enter_context(loop_disk(directory, DISK_BYTES))
    with Path(disk.path).open("wb") as device:
        device.write(os.urandom(DISK_BYTES))
        os.fsync(device.fileno())
    return disk
