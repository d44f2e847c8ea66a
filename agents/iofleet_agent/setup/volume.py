"""Our RAID-0 array and the XFS on it: making them, finding them again and taking them down."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from iofleet_agent.config import Target
from iofleet_agent.contract.errors import InputError, IofleetError
from iofleet_agent.guard.local_devices import unexplained_offsets
from iofleet_agent.host.files import names, number, text
from iofleet_agent.host.inventory import Disk
from iofleet_agent.setup.plan import require_overwritable, run, user_of, wait_until

MOUNT_POINT = "/mnt/iofleet"
# Only the file system has this folder. Were it not mounted, no file would be made in its place.
FILES = f"{MOUNT_POINT}/bench"

# The most that one of the guard's samples goes over.
_STRETCH_BYTES = 4 * 2**20
_OUR_FILE = re.compile(r"\d+\.dat(\.iofleet)?")
_UNIT = Path("etc/systemd/system/mnt-iofleet.mount")
_UNIT_TEXT = """\
[Unit]
Description=iofleet's XFS on RAID-0
Before=iofleet-agent.service

[Mount]
What=/dev/disk/by-uuid/{uuid}
Where={point}
Type=xfs
Options=noatime,nofail

[Install]
WantedBy=multi-user.target
"""


@dataclass(frozen=True)
class Volume:
    """What there is of it now. The array and its file system have the same UUID."""

    # The drives whose RAID signature has that UUID.
    members: tuple[Disk, ...] = ()
    # The kernel's name for the array that holds them, which may be inactive.
    array: str | None = None
    running: bool = False
    has_our_xfs: bool = False
    mounted: bool = False

    @property
    def node(self) -> str:
        return f"/dev/{self.array}"


def array_path(uuid: str) -> str:
    return "/dev/disk/by-id/md-uuid-" + ":".join(re.findall(".{8}", uuid.replace("-", "")))


def signatures(path: str) -> list[tuple[str, str]]:
    """Each one's type and UUID."""
    lines = run("wipefs", "--no-act", "--parsable", path).splitlines()
    rows = [line.split(",") for line in lines if line.startswith("0x")]
    return [(row[-1], row[1]) for row in rows]


def wipe(path: str) -> None:
    # Without --force it opens the device exclusively, so the kernel has the last word.
    run("wipefs", "--all", path)


def blank(path: str) -> None:
    """Wipes the device, and zeroes what the guard would still take for somebody's data."""
    wipe(path)
    zeroed: set[int] = set()
    while offsets := set(unexplained_offsets(path)) - zeroed:
        try:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_EXCL), "wb") as device:
                size = device.seek(0, os.SEEK_END)
                for offset in offsets:
                    device.seek(offset)
                    device.write(bytes(min(_STRETCH_BYTES, size - offset)))
                device.flush()
                os.fsync(device.fileno())
        except OSError as problem:
            raise InputError(f"{path} can't be zeroed ({problem.strerror}); check it") from None
        zeroed |= offsets


def find(root: Path, uuid: str, drives: Sequence[Disk]) -> Volume:
    members = tuple(d for d in drives if ("linux_raid_member", uuid) in signatures(d.path))
    holders = sorted({name for disk in members for name in names(disk.folder / "holders")})
    if not holders:
        return Volume(members)
    folder = root / "sys/block" / holders[0]
    others = set(names(folder / "slaves")) - {disk.name for disk in members}
    if len(holders) > 1 or others or not (folder / "md").is_dir():
        raise InputError(
            f"the stack's drives are held by {', '.join(holders)}, which is not the array that "
            "iofleet made; take that down by hand"
        )
    running = bool(number(folder / "size"))
    has_our_xfs = running and ("xfs", uuid) in signatures(f"/dev/{holders[0]}")
    mounted = has_our_xfs and mounted_devices(root) == [text(folder / "dev")]
    return Volume(members, holders[0], running, has_our_xfs, mounted)


def mounted_devices(root: Path) -> list[str]:
    """MAJOR:MINOR of whatever is mounted on our mount point or below it."""
    rows = map(str.split, (text(root / "proc/self/mountinfo") or "").splitlines())
    return [row[2] for row in rows if _is_inside(row[4])]


def require_idle(root: Path, volume: Volume) -> None:
    """What the guard can't see of a file system that is mounted."""
    if pid := volume.mounted and user_of(root, _is_inside):
        raise InputError(f"{MOUNT_POINT} is in use by process {pid}; stop that first")


def foreign_files(volume: Volume) -> list[str]:
    if not volume.mounted:
        return []
    above = [f"{MOUNT_POINT}/{name}" for name in names(Path(MOUNT_POINT))]
    below = [f"{FILES}/{name}" for name in names(Path(FILES)) if not _OUR_FILE.fullmatch(name)]
    return [path for path in above + below if path != FILES]


def make_array(uuid: str, drives: Sequence[Disk], chunk_kib: int) -> None:
    run(
        *("mdadm", "--create", f"/dev/md/iofleet-{uuid[:8]}", "--run", "--level=0"),
        *("--metadata=1.2", "--homehost=any", f"--uuid={uuid}", f"--chunk={chunk_kib}"),
        # mdadm takes an array of one drive for a slip.
        *(["--force"] if len(drives) == 1 else []),
        f"--raid-devices={len(drives)}",
        *(disk.path for disk in drives),
    )
    wait_until(Path(array_path(uuid)).exists, "udev to name the array")
    # Whatever an earlier array held shows through again.
    blank(array_path(uuid))


def make_file_system(root: Path, uuid: str) -> None:
    run("mkfs.xfs", "-q", "-f", "-m", f"uuid={uuid}", array_path(uuid))
    (root / _UNIT).write_text(_UNIT_TEXT.format(uuid=uuid, point=MOUNT_POINT), encoding="utf-8")
    run("systemctl", "enable", "--now", _UNIT.name)
    Path(FILES).mkdir()


def take_down(root: Path, volume: Volume) -> None:
    if volume.mounted:
        run("umount", MOUNT_POINT)
    if volume.running:
        try:
            # Our mount hid any other claim, such as a container's mount.
            require_overwritable([Target(volume.node, writable=True, destroy_existing_data=True)])
        except IofleetError:
            if volume.mounted:
                run("systemctl", "start", _UNIT.name)
            raise
        wipe(volume.node)
    if (root / _UNIT).exists():
        run("systemctl", "disable", "--no-reload", _UNIT.name)
        (root / _UNIT).unlink()
        run("systemctl", "daemon-reload")
        with contextlib.suppress(OSError):
            Path(MOUNT_POINT).rmdir()
    if volume.array:
        run("udevadm", "settle")
        run("mdadm", "--stop", volume.node)
    # No inspection of the members in between: it would wake udev, which would assemble them again.
    for disk in volume.members:
        wipe(disk.path)
    for disk in volume.members:
        blank(disk.path)


def _is_inside(path: str) -> bool:
    return f"{path}/".startswith(f"{MOUNT_POINT}/")
