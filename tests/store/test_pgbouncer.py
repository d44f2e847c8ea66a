"""Behind a real PgBouncer, iofleet works or says at its start why it can't."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from harness.product import Command, Server, measured, paced, wait_for
from iofleet.errors import UnavailableError
from iofleet.store.database.embedded import embedded_postgres
from iofleet.store.database.migrate import migrate
from tests.support.disks import system_program
from tests.support.lab import Lab, scratch_worker


@pytest.fixture(scope="module")
def postgres():
    """PgBouncer refuses root too, and shares the account of the server and its folder."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o711)
        with embedded_postgres(Path(folder, "postgres")) as url:
            yield Path(folder, "postgres"), url


@pytest.fixture
def pooled(postgres, stack, tmp_path):
    """Gives a new database's own connection string, and that of an alias for it in PgBouncer."""
    data, url = postgres

    def start(*settings):
        name = f"d{uuid.uuid4().hex[:8]}"
        run(url, f"CREATE DATABASE {name}")
        stack.callback(run, url, f"DROP DATABASE {name} WITH (FORCE)")
        owner = data.stat()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.chown(folder, owner.st_uid, owner.st_gid)
        lines = ["[databases]", f"alias = host={data} dbname={name} user=postgres", "[pgbouncer]"]
        lines += [f"unix_socket_dir = {folder}", "auth_type = any", *settings]
        (folder / "ini").write_text("\n".join(lines) + "\n")
        os.chown(folder / "ini", owner.st_uid, owner.st_gid)
        account = {"user": owner.st_uid, "group": owner.st_gid} if os.geteuid() == 0 else {}
        program = system_program("pgbouncer")
        pooler = Command(tmp_path, [folder / "ini"], None, program, **account)
        stack.callback(pooler.close)
        pooler.await_text("process up")
        return make_conninfo(url, dbname=name), f"host={folder} port=6432 dbname=alias user=any"

    return start


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.long
def test_a_campaign_and_a_backup_in_session_mode(pooled, stack, tmp_path):
    direct, url = pooled("pool_mode = session")
    server = stack.enter_context(contextlib.closing(Server(tmp_path, f"--database-url={url}")))
    lab = Lab(server, tmp_path, stack)

    campaign = lab.run(paced(warmup="0s"), [scratch_worker(tmp_path, "w")]).json()
    backup = Command(tmp_path, ["backup", "-o", "dump", f"--database-url={url}"]).finish()

    assert [step["status"] for step in measured(campaign)] == ["completed"]
    assert backup.code == 0, backup.stderr
    wait_for(lambda: not run(direct, "SELECT 1 FROM blocks"), "the background job's roll-up")
    assert "Traceback" not in server.command.stderr
    limits = "SELECT 1 FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase"
    assert run(direct, f"{limits} WHERE datname = current_database()")


def test_the_migration_lock_does_not_stay_with_the_pooler(pooled):
    direct, url = pooled("server_reset_query = DEALLOCATE ALL")
    migrate(url)
    assert run(direct, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory'") == []


@pytest.mark.parametrize(
    ("settings", "idle", "fix"),
    [
        (["pool_mode = transaction"], 1, "set pool_mode=session"),
        (["pool_mode = transaction", "default_pool_size = 1"], 1, "set pool_mode=session"),
        (["pool_mode = transaction", "server_round_robin = 1"], 2, "set pool_mode=session"),
        (["pool_mode = transaction", "server_round_robin = 1"], 3, "set pool_mode=session"),
        (["pool_mode = statement"], 0, "set pool_mode=session"),
        (["server_reset_query ="], 0, "server_reset_query to DISCARD ALL"),
    ],
)
def test_shared_sessions_are_refused_before_any_change(pooled, settings, idle, fix):
    direct, url = pooled(*settings)
    with contextlib.ExitStack() as clients:
        for _ in range(idle):
            clients.enter_context(psycopg.connect(url)).execute("SELECT")

    with pytest.raises(UnavailableError, match=fix):
        migrate(url)

    assert run(direct, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'") == []
