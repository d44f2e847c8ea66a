"""The account that the embedded PostgreSQL runs as under root, which it refuses to be.

Whoever has that account owns the database, so it is a number that no user or group has. The
system's user database is not changed.
"""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from iofleet.errors import UnavailableError

# Above what useradd and systemd's dynamic users are given, below the 65532 that container images
# favour, and within the 65,536 ids of a user namespace.
IDS = range(65520, 65532)
_STAGING = "initdb-"


def private_id(data: Path) -> int | None:
    """The user and group id for `data`. None if it stays with its owner."""
    if os.geteuid() != 0:
        return None
    owner = data.stat().st_uid
    # A user's own data folder must go on working for that user.
    if owner != 0 and (owner == data.parent.stat().st_uid or not _is_ours(owner)):
        return None
    for number in IDS:
        if not _has(pwd.getpwuid, number) and not _has(grp.getgrgid, number):
            return number
    raise UnavailableError(
        f"the embedded PostgreSQL needs an unused id from {IDS[0]} to {IDS[-1]}; run iofleet as "
        "an ordinary user, or use --database-url"
    )


def as_owner(folder: Path) -> dict[str, Any]:
    """Popen's arguments for a program that works in `folder`."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    status = folder.stat()
    return {"cwd": folder, "user": status.st_uid, "group": status.st_gid, "extra_groups": []}


@contextlib.contextmanager
def staging(data: Path, number: int) -> Iterator[Path]:
    """A folder for initdb, whose contents then move up into `data`.

    initdb alone insists on a user with a name, so it runs as nobody. That account's other processes
    have no path to the folder, and can't trace it or use its /proc entries, as its group differs.
    """
    if any(not path.name.startswith(_STAGING) for path in data.iterdir()):
        raise UnavailableError(f"{data} is neither empty nor a database; move it away")
    _shut(data)
    for interrupted in data.iterdir():
        shutil.rmtree(interrupted, ignore_errors=True)
    folder = Path(tempfile.mkdtemp(prefix=_STAGING, dir=data))
    os.chown(folder, _nobody(), number)
    yield folder
    for path in sorted(folder.iterdir(), key=lambda path: path.name == "PG_VERSION"):
        path.rename(data / path.name)
    folder.rmdir()


def take_over(data: Path, number: int) -> None:
    """The folder itself is given last, so that the next start finishes an interrupted call."""
    if (data.stat().st_uid, data.stat().st_gid) == (number, number):
        return
    _shut(data)
    try:
        # These may be links to other disks. No other link is followed.
        for top in (data, data / "pg_wal", *data.glob("pg_tblspc/*")):
            if top == data or (top.is_symlink() and _is_ours(top.stat().st_uid)):
                _give(top.resolve(), number)
    except OSError as problem:
        raise UnavailableError(
            f"can't give {problem.filename} to the embedded PostgreSQL's id, {number}: "
            f"{problem.strerror}; mend that, or use another --data-dir"
        ) from None
    os.chown(data, number, number)


def _give(top: Path, number: int) -> None:
    """Only what was the server's, since a hard link may lead to anyone's file."""
    for _, folders, files, descriptor in os.fwalk(top):
        for name in (".", *folders, *files):
            if _is_ours(os.stat(name, dir_fd=descriptor, follow_symlinks=False).st_uid):
                os.chown(name, number, number, dir_fd=descriptor, follow_symlinks=False)


def _shut(data: Path) -> None:
    os.chown(data, 0, 0)
    data.chmod(0o700)


def _is_ours(uid: int) -> bool:
    return uid in IDS or uid == _nobody()


def _nobody() -> int:
    return pwd.getpwnam("nobody").pw_uid


def _has(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True
