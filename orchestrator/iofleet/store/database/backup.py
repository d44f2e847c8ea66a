"""The whole database in one file, in pg_dump's custom format."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path
from typing import IO

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from iofleet.errors import ConflictError, InputError, UnavailableError
from iofleet.store.database.embedded import client_program
from iofleet.store.database.migrate import migrate
from iofleet.store.database.poolers import connect
from iofleet_agent.contract.errors import os_errors

_MAGIC = b"PGDMP"
# The role of the views' readers is made again at the next start, and given its rights then.
_PORTABLE = ("--no-owner", "--no-privileges")


def back_up(url: str, path: Path) -> None:
    """One consistent moment, also of a database that is in use."""
    if path.exists() and not path.is_file():
        raise InputError(f"can't write {path}: it is no file; give -o another")
    with connect(url) as db:
        if db.execute("SELECT to_regclass('campaigns')").fetchone() == (None,):
            raise InputError("that database holds no iofleet data; check --database-url")
        version = db.info.server_version
    partial = path.with_name(f"{path.name}.partial")
    with os_errors(f"can't write {path}", "give -o another"), contextlib.ExitStack() as stack:
        partial.unlink(missing_ok=True)
        stack.callback(partial.unlink, missing_ok=True)
        partial.touch(mode=0o600)
        with partial.open("wb") as file:
            _run("pg_dump", version, url, ["--format=custom"], stdout=file)
            os.fsync(file.fileno())
        partial.replace(path)


def check_backup(path: Path) -> None:
    with os_errors(path), path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError(f"{path} is no backup; for an exported campaign, `iofleet import`")


def restore(url: str, path: Path) -> None:
    """All or nothing, and only into an empty database."""
    with connect(url) as db:
        if db.execute("SELECT FROM pg_tables WHERE schemaname = 'public' LIMIT 1").rowcount:
            raise ConflictError(
                "that database is not empty; restore into a new one, or a new folder"
            )
        version = db.info.server_version
    _run("pg_restore", version, url, ["--single-transaction", "--", str(path)])
    migrate(url)
    with connect(url) as db:
        # Their consent to write was given for the disks as they were then.
        db.execute(
            """
            UPDATE campaigns SET cancelled_at = coalesce(cancelled_at, epoch_now())
            WHERE status IN ('queued', 'running')
            """
        )


def _run(
    name: str, server_version: int, url: str, arguments: list[str], stdout: IO[bytes] | None = None
) -> None:
    # Anyone on the machine can read a command line.
    settings = conninfo_to_dict(url)
    password = {"PGPASSWORD": str(settings.pop("password"))} if "password" in settings else {}
    database = f"--dbname={make_conninfo('', **settings)}"
    done = subprocess.run(
        [client_program(name, server_version), "--no-password", *_PORTABLE, database, *arguments],
        env=os.environ | password,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=subprocess.PIPE,
    )
    if done.returncode:
        raise UnavailableError(" ".join(done.stderr.decode(errors="replace").split())[:500])
