"""Real block devices for tests: loop disks, mounts and I/O caps. All of them need root."""

import errno
import fcntl
import os
import shutil
import struct
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

CGROUPS = Path("/sys/fs/cgroup")
FIFREEZE, FITHAW = 0xC0045877, 0xC0045878
LOOP_SET_STATUS64, LOOP_GET_STATUS64 = 0x4C04, 0x4C05


def unavailable(reason):
    """Skip the test, except in CI, where a skip would hide that nothing was tried."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_root():
    if os.geteuid() != 0:
        unavailable("this test needs root")


def system_program(name):
    found = shutil.which(name, path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    return found or unavailable(f"this test needs {name}")


def run(program, *arguments):
    done = subprocess.run(
        [system_program(program), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{program} failed: {done.stderr.strip()}")
    return done.stdout.strip()


@dataclass(frozen=True)
class Counters:
    reads: int
    read_bytes: int
    writes: int
    written_bytes: int


@dataclass(frozen=True)
class Disk:
    path: str
    image: Path

    @property
    def sysfs(self):
        return (Path("/sys/class/block") / Path(self.path).name).resolve()

    @property
    def number(self):
        """MAJOR:MINOR."""
        return (self.sysfs / "dev").read_text().strip()

    def counters(self):
        """Completed I/Os. They carry over from the device's last user, so take differences."""
        fields = [int(field) for field in (self.sysfs / "stat").read_text().split()]
        return Counters(fields[0], fields[2] * 512, fields[4], fields[6] * 512)

    @contextmanager
    def vanished(self):
        """It has no sectors meanwhile, like a drive that was pulled. Its data stays."""
        self._limit_size(1)
        try:
            yield
        finally:
            self._limit_size(0)

    def _limit_size(self, size_bytes):
        with Path(self.path).open("rb") as device:
            status = bytearray(232)
            fcntl.ioctl(device, LOOP_GET_STATUS64, status)
            struct.pack_into("Q", status, 32, size_bytes)
            fcntl.ioctl(device, LOOP_SET_STATUS64, status)


@contextmanager
def loop_disk(directory, size_bytes, *, sector_bytes=512, read_only=False):
    """A blank disk, backed by a sparse file in `directory`."""
    require_root()
    if not Path("/dev/loop-control").exists():
        unavailable("this test needs loop devices")
    descriptor, name = tempfile.mkstemp(dir=directory, prefix="disk-", suffix=".img")
    os.ftruncate(descriptor, size_bytes)
    os.close(descriptor)
    # With --partscan, the kernel forgets a test's partitions when the disk is detached.
    options = ["--find", "--show", "--partscan", f"--sector-size={sector_bytes}"]
    try:
        path = _retried("losetup", *options, *(["--read-only"] if read_only else []), name)
        try:
            yield Disk(path, Path(name))
        finally:
            run("losetup", "--detach", path)
    finally:
        Path(name).unlink()


@contextmanager
def attached(backing, *, offset=0, size=0):
    """The path of one more loop device on a file or device."""
    require_root()
    path = _retried(
        "losetup", "--find", "--show", f"--offset={offset}", f"--sizelimit={size}", backing
    )
    try:
        yield path
    finally:
        run("losetup", "--detach", path)
        # The kernel detaches a device when its last user, such as a parallel test, closes it.
        record = Path(f"/sys/block/{Path(path).name}/loop/backing_file")
        deadline = time.monotonic() + 10
        with suppress(OSError):
            while record.read_text().startswith(str(backing)) and time.monotonic() < deadline:
                time.sleep(0.02)


@contextmanager
def mounted(device, directory, *, make=True):
    """Mount a Disk or device path on `directory`, after making an ext4 file system on it."""
    require_root()
    path, directory = getattr(device, "path", device), Path(directory)
    if make:
        # Lazy initialisation would go on writing in the background.
        run("mkfs.ext4", "-q", "-F", "-E", "lazy_itable_init=0,lazy_journal_init=0", path)
    directory.mkdir(parents=True, exist_ok=True)
    run("mount", path, directory)
    try:
        yield directory
    finally:
        _retried("umount", directory)
        # A mount namespace that a parallel test made has a copy of the mount. This ends that too.
        with suppress(OSError):
            directory.rmdir()
            directory.mkdir()


@dataclass(frozen=True)
class StallingDisk:
    path: str
    # The file system that holds its image.
    mount: Path
    number: str
    stalls_s: list = field(default_factory=list)

    @contextmanager
    def stalled(self):
        """No write completes meanwhile."""
        folder, began_at = os.open(self.mount, os.O_RDONLY), time.monotonic()
        fcntl.ioctl(folder, FIFREEZE)
        try:
            yield
        finally:
            fcntl.ioctl(folder, FITHAW)
            self.stalls_s.append(time.monotonic() - began_at)
            os.close(folder)


@contextmanager
def stalling_disk(directory):
    with (
        loop_disk(directory, 32 * 2**20) as lower,
        mounted(lower, tempfile.mkdtemp(dir=directory)) as mount,
        loop_disk(mount, 4 * 2**20) as disk,
    ):
        yield StallingDisk(disk.path, mount, disk.number)


@dataclass(frozen=True)
class Cap:
    """Limits the processes whose ids are written to `cgroup / "cgroup.procs"`."""

    cgroup: Path
    number: str

    def set(self, *, read_iops=None, write_iops=None):
        """Replace both limits. None is no limit."""
        for direction, iops in (("read", read_iops), ("write", write_iops)):
            file, text = self.setting(direction, iops)
            file.write_text(text)

    def setting(self, direction, iops):
        """The file that holds one limit, and what to write to it."""
        if (self.cgroup / "io.max").exists():
            return self.cgroup / "io.max", f"{self.number} {direction[0]}iops={iops or 'max'}"
        return self.cgroup / f"blkio.throttle.{direction}_iops_device", f"{self.number} {iops or 0}"


@contextmanager
def capped(disk, *, read_iops=None, write_iops=None):
    """A cgroup in which `disk` serves no more than the given rates."""
    require_root()
    cap = Cap(_io_controller() / f"iofleet-test-{uuid.uuid4().hex}", disk.number)
    cap.cgroup.mkdir()
    try:
        cap.set(read_iops=read_iops, write_iops=write_iops)
        yield cap
    finally:
        _remove_cgroup(cap.cgroup)


def _io_controller():
    if (CGROUPS / "blkio/blkio.throttle.read_iops_device").exists():
        return CGROUPS / "blkio"
    try:
        (CGROUPS / "cgroup.subtree_control").write_text("+io")
    except OSError as problem:
        unavailable(f"this test needs the blkio or io cgroup controller: {problem}")
    return CGROUPS


def _remove_cgroup(cgroup):
    """Whatever still runs in it, such as a server that outlives the cap, moves to the parent."""
    deadline = time.monotonic() + 20
    while True:
        try:
            for pid in (cgroup / "cgroup.procs").read_text().split():
                (cgroup.parent / "cgroup.procs").write_text(pid)
            cgroup.rmdir()
            return
        except OSError as problem:
            if problem.errno not in (errno.EBUSY, errno.ESRCH) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _retried(program, *arguments):
    """For commands that lose to a parallel test: it took the free device, or looked at a file."""
    deadline = time.monotonic() + 10
    while True:
        try:
            return run(program, *arguments)
        except RuntimeError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)
