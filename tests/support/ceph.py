"""A real Ceph cluster of three OSDs, in a network namespace of its own. It needs root."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.product import CHECKOUT, IOFLEET, Command, wait_for
from tests.support.disks import require_root, system_program

SCRIPTS = CHECKOUT / "harness/ceph_bed"


def _output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout.strip()


@dataclass(frozen=True)
class Bed:
    """Its pool is `rbd`. Every program that talks to it must run inside its namespace."""

    folder: Path

    @property
    def back_end(self):
        """Its entry in a workers file."""
        return {"kind": "ceph", "conf": str(self.folder / "ceph.conf")}

    @property
    def drives(self):
        return sorted(map(str, self.folder.glob("dev/osd*")))

    def run(self, *command):
        return _output(self.folder / "in", *command, timeout=120)

    def ceph(self, *arguments):
        return json.loads(self.run("ceph", "--format=json", *arguments) or "null")

    def start(self, directory, *arguments, env=None):
        """An iofleet command, with a data folder under `directory`. Close it."""
        env = {"IOFLEET_DATA_DIR": str(directory / "data")} | (env or {})
        return Command(directory, [IOFLEET, *arguments], env, program=str(self.folder / "in"))

    def attach(self, image, name=None, pool="rbd"):
        """The path of a loop device over the image, by way of rbd-fuse."""
        return _output(self.folder / "rbd-attach", pool, image, name or image)

    def kill_osd(self, number):
        os.kill(int((self.folder / f"run/osd.{number}.pid").read_text()), signal.SIGKILL)

    def start_osd(self, number):
        _output(self.folder / "osd-start", number)

    def await_clean(self):
        def clean():
            status = self.ceph("status")
            states = [each["state_name"] for each in status["pgmap"]["pgs_by_state"]]
            osds = status["osdmap"]
            return states == ["active+clean"] and osds["num_up_osds"] == osds["num_osds"]

        wait_for(clean, "a clean cluster", 180)

    def await_state(self, state):
        """Until some placement group is in it."""

        def reached():
            found = self.ceph("status")["pgmap"]["pgs_by_state"]
            return any(state in each["state_name"].split("+") for each in found)

        wait_for(reached, f"a placement group that is {state}", 180)

    @contextmanager
    def degraded(self, number=2):
        """One OSD is down. Afterwards the cluster is clean again."""
        self.kill_osd(number)
        try:
            self.await_state("undersized")
            yield
        finally:
            self.start_osd(number)
            self.await_clean()

    @contextmanager
    def recovering(self, number=2, objects=600):
        """One OSD catches up, at a few objects a second, until the block is left."""
        slowly = {"osd_recovery_sleep": "1", "osd_recovery_max_active": "1"}
        for name, value in slowly.items():
            self.ceph("config", "set", "osd", name, value)
        bench = ["rados", "-p", "rbd", "bench", 100, "write", "-b", 4096, "--no-cleanup"]
        self.kill_osd(number)
        try:
            try:
                self.await_state("undersized")
                self.run(*bench, "--max-objects", objects)
            finally:
                self.start_osd(number)
            self.await_state("recovering")
            yield
        finally:
            for name in slowly:
                self.ceph("config", "rm", "osd", name)
            self.await_clean()

    def scrub(self, pool="rbd", groups=None):
        """Asks for a deep scrub of the pool's fullest placement groups, or of all of them."""
        listed = self.ceph("pg", "ls-by-pool", pool)["pg_stats"]
        chosen = sorted(listed, key=lambda pg: -pg["stat_sum"]["num_bytes"])[:groups]
        if groups is None:
            self.run("ceph", "osd", "pool", "deep-scrub", pool)
        else:
            for pg in chosen:
                self.run("ceph", "pg", "deep-scrub", pg["pgid"])
        return [pg["pgid"] for pg in chosen]

    @contextmanager
    def scrubs_allowed(self):
        """Afterwards none is running."""
        flags = ("noscrub", "nodeep-scrub")
        for flag in flags:
            self.ceph("osd", "unset", flag)
        try:
            yield
        finally:
            for flag in flags:
                self.ceph("osd", "set", flag)
            self.await_clean()

    def add_pool(self, name, size=1):
        """A pool for RBD images, with that many copies. `back_end` then needs its `pool`."""
        self.ceph("osd", "pool", "create", name, "8")
        self.ceph("osd", "pool", "set", name, "size", str(size), "--yes-i-really-mean-it")
        self.run("rbd", "pool", "init", name)
        self.await_clean()


@contextmanager
def ceph_bed(osd_size="2G", copies=3):
    require_root()
    system_program("ceph-osd")
    # pytest's folders have paths that are too long for the daemons' sockets.
    folder = Path(tempfile.mkdtemp(prefix="ceph-"))
    try:
        settings = {"OSD_SIZE": osd_size, "POOL_SIZE": str(copies)}
        _output(SCRIPTS / "up", folder, env=os.environ | settings)
        yield Bed(folder)
    finally:
        _output(SCRIPTS / "down", folder)
