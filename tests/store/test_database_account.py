"""Under root, the embedded PostgreSQL is out of every other account's reach."""

import grp
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import psycopg
import pytest

from iofleet.errors import UnavailableError
from iofleet.store.database import account
from iofleet.store.database.embedded import embedded_postgres
from tests.support.accounts import as_nobody
from tests.support.disks import require_root

NOBODY = pwd.getpwnam("nobody")
PLANT = "CREATE TABLE planted AS SELECT generate_series(1, 1000) AS n"


@pytest.fixture
def data():
    """Below a folder that everyone may enter, as one that an administrator made would be."""
    require_root()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder, "postgres")


def run(url, statement):
    with psycopg.connect(url) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


def doors(data):
    """The server's folder by its name, and by way of its process."""
    pid = int((data / "postmaster.pid").read_text().split()[0])
    return pid, [f"host={host} user=postgres" for host in (data, f"/proc/{pid}/cwd")]


def owners(*folders):
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in paths}


def assert_shut_and_whole(data):
    pid, urls = doors(data)
    for door in urls:
        assert "Permission denied" in as_nobody(run, door, "DELETE FROM planted")
        assert run(door, "SELECT sum(n) FROM planted") == [(500500,)]
    server = psutil.Process(pid)
    assert server.uids().real not in {user.pw_uid for user in pwd.getpwall()}
    assert server.gids().real not in {group.gr_gid for group in grp.getgrall()}


def test_a_new_database_is_shut_to_nobody(data):
    with embedded_postgres(data) as url:
        run(url, PLANT)
        assert_shut_and_whole(data)


def test_a_database_of_nobodys_is_taken_over_whole(data, monkeypatch):
    data.mkdir(mode=0o700)
    os.chown(data, NOBODY.pw_uid, NOBODY.pw_gid)
    with monkeypatch.context() as patch:
        patch.setattr(account, "private_id", lambda data: None)
        with embedded_postgres(data):
            assert as_nobody(run, doors(data)[1][0], PLANT) == "done"
    wal, foreign = data.with_name("wal"), data.with_name("foreign")
    (data / "pg_wal").rename(wal)
    (data / "pg_wal").symlink_to(wal)
    os.lchown(data / "pg_wal", NOBODY.pw_uid, NOBODY.pw_gid)
    foreign.touch()
    (data / "soft").symlink_to(foreign)
    (data / "hard").hardlink_to(foreign)

    with embedded_postgres(data):
        assert_shut_and_whole(data)

    assert owners(foreign) == {(0, 0)}
    assert NOBODY.pw_uid not in {uid for uid, _ in owners(data, wal)}


def test_initdbs_folder_is_shut_to_nobodys_other_processes(data):
    data.mkdir(mode=0o755)
    with account.staging(data, account.private_id(data)) as folder:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        with subprocess.Popen(["cat"], **pipes, **account.as_owner(folder)) as program:
            program.stdin.write(b"started\n")
            program.stdout.readline()
            for door in (folder, f"/proc/{program.pid}/cwd"):
                assert "Permission denied" in as_nobody(Path(door, "planted").touch)


def test_an_interrupted_take_over_is_finished(data):
    (data / "base").mkdir(parents=True)
    shutil.chown(data / "base", "nobody")
    number = account.private_id(data)
    account.take_over(data, number)
    assert owners(data) == {(number, number)}


def test_an_id_that_a_user_has_is_passed_over(data, monkeypatch):
    data.mkdir()
    monkeypatch.setattr(account, "IDS", [NOBODY.pw_uid, account.IDS[-1]])
    assert account.private_id(data) == account.IDS[-1]


def test_a_users_own_database_stays_that_users(data):
    data.mkdir()
    os.chown(data, 1234, 1234)
    assert account.private_id(data) is None


def test_a_folder_with_other_files_is_left_alone(data):
    data.mkdir()
    (data / "notes").write_text("mine")
    with pytest.raises(UnavailableError, match="neither empty nor a"), embedded_postgres(data):
        pass
    assert (data / "notes").read_text() == "mine"
    assert owners(data) == {(0, 0)}


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_the_access_rules_are_not_written_through_a_link(data, link):
    with embedded_postgres(data):
        pass
    (victim := data.with_name("victim")).write_text("precious")
    (data / "pg_hba.conf").unlink()
    link(victim, data / "pg_hba.conf")
    with embedded_postgres(data) as url:
        assert run(url, "SELECT 1") == [(1,)]
    assert (victim.read_text(), victim.stat().st_uid) == ("precious", 0)
