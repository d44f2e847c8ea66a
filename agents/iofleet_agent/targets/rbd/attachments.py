"""Which image a device or file of this machine lies on, by what the kernel says."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from time import sleep

from iofleet_agent.config import BackEndSettings
from iofleet_agent.host.files import content, names, number, text
from iofleet_agent.targets.rbd.image import Image

_SECTOR = 512
_TRIES, _PAUSE_S = 5, 0.1


@dataclass(frozen=True)
class Attachment:
    image: Image
    # The image's, as its client sees it.
    size_bytes: int
    # Where in the image the device or file begins.
    offset: int = 0
    # Only krbd tells these.
    fsid: str | None = None
    image_id: str | None = None


def of_device(root: Path, device: str, login: BackEndSettings) -> Attachment | None:
    """`device` is MAJOR:MINOR, and `root` is / but in tests."""
    folder, offset = (root / "sys/dev/block" / device).resolve(), 0
    if (folder / "partition").exists():
        folder, offset = folder.parent, (number(folder / "start") or 0) * _SECTOR
    size = (number(folder / "size") or 0) * _SECTOR
    found = None
    if re.fullmatch(r"rbd[0-9]+", folder.name):
        found = _of_krbd(root / "sys/bus/rbd/devices" / folder.name[3:], size, login)
    elif re.fullmatch(r"nbd[0-9]+", folder.name):
        found = _of_nbd(_command(root, text(folder / "pid") or ""), size, login)
    elif backing := text(folder / "loop/backing_file"):
        # The kernel says so for good once rbd-fuse has missed a file for a moment.
        backing = backing.removesuffix(" (deleted)")
        offset += number(folder / "loop/offset") or 0
        below = text(root / "sys/class/block" / backing.removeprefix("/dev/") / "dev")
        is_device = backing.startswith("/dev/") and below
        found = of_device(root, below or "", login) if is_device else of_file(root, backing, login)
    return found and replace(found, offset=found.offset + offset)


def of_file(root: Path, path: str, login: BackEndSettings) -> Attachment | None:
    """rbd-fuse shows each image of one pool as a file."""
    folder, _, name = path.rpartition("/")
    mounts = (line.split() for line in (text(root / "proc/self/mounts") or "").splitlines())
    if [row[2] for row in mounts if row[1] == folder][-1:] != ["fuse.rbd-fuse"]:
        return None
    # One that was given a relative mount point can't be told from the others.
    command = next((each for each in _commands(root, "rbd-fuse") if folder in each), None)
    pool = login.pool if command is None else _option(command, "-p", "--poolname") or "rbd"
    if pool is None or _names_another_conf(command or [], login):
        return None
    if (size := _size_of(root / path.lstrip("/"))) is None:
        return None
    namespace = _option(command or [], "-s", "--namespace") or ""
    return Attachment(Image(login, pool, name, namespace), size)


def _size_of(file: Path) -> int | None:
    """rbd-fuse misses its files while it lists the pool's images anew."""
    for _ in range(_TRIES):
        try:
            return file.stat().st_size
        except OSError:
            sleep(_PAUSE_S)
    return None


def _of_krbd(folder: Path, size: int, login: BackEndSettings) -> Attachment | None:
    pool, name = text(folder / "pool"), text(folder / "name")
    # A snapshot has other bytes than its image.
    if not (pool and name) or text(folder / "current_snap") != "-":
        return None
    image = Image(login, pool, name, text(folder / "pool_ns") or "")
    return Attachment(image, size, 0, text(folder / "cluster_fsid"), text(folder / "image_id"))


def _of_nbd(command: Sequence[str], size: int, login: BackEndSettings) -> Attachment | None:
    if not command or Path(command[0]).name != "rbd-nbd" or _names_another_conf(command, login):
        return None
    words = list(_operands(command[1:]))
    if len(words) != 2 or words[0] not in ("map", "attach") or "@" in words[1]:
        return None
    *within, name = words[1].split("/")
    pool, namespace = [*(within or [login.pool or "rbd"]), ""][:2]
    return Attachment(Image(login, pool, name, namespace), size)


def _operands(arguments: Sequence[str]) -> Iterator[str]:
    """An unknown flag swallows the word after it, and the command is then not understood."""
    flags = ("--read-only", "--exclusive", "--try-netlink", "--quiesce", "--notrim", "--force")
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            yield word
        elif "=" not in word and word not in (*flags, "--show-cookie", "-f", "-d"):
            next(words, None)


def _names_another_conf(command: Sequence[str], login: BackEndSettings) -> bool:
    """It may be another cluster's, where the same name is another image."""
    conf = _option(command, "-c", "--conf", "--configfile")
    ours = login.conf or os.environ.get("CEPH_CONF", "/etc/ceph/ceph.conf")
    if cluster := _option(command, "--cluster"):
        conf = conf or f"/etc/ceph/{cluster}.conf"
    return conf is not None and os.path.realpath(conf) != os.path.realpath(ours)


def _option(command: Sequence[str], *spellings: str) -> str | None:
    for word, following in zip(command, [*command[1:], ""]):
        name, equals, value = word.partition("=")
        if name in spellings:
            return value if equals else following
    return None


def _commands(root: Path, program: str) -> Iterator[list[str]]:
    for pid in filter(str.isdecimal, names(root / "proc")):
        if text(root / "proc" / pid / "comm") == program:
            yield _command(root, pid)


def _command(root: Path, pid: str) -> list[str]:
    words = (content(root / "proc" / pid / "cmdline") or b"").split(b"\0") if pid else []
    return [os.fsdecode(word).rstrip("/") for word in words if word]
