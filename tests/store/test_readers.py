"""The role that Grafana logs in as, on a real PostgreSQL."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors
from psycopg.conninfo import make_conninfo

from iofleet.errors import InputError, UnavailableError
from iofleet.store.database.embedded import LISTEN_VARIABLE, embedded_postgres
from iofleet.store.database.migrate import migrate
from iofleet.store.database.readers import PASSWORD_VARIABLE, ROLE

pytestmark = pytest.mark.xdist_group("readers")

PASSWORD = "it's $ecret\\ %s é"


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    """The embedded server's own connection string, and that of its port for Grafana."""
    with contextlib.ExitStack() as stack:
        # Bound but not listening: PostgreSQL can share the port, and no other test is given it.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(LISTEN_VARIABLE, f"127.0.0.1:{port}")
            patch.setenv(PASSWORD_VARIABLE, PASSWORD)
            url = stack.enter_context(embedded_postgres(tmp_path_factory.mktemp("readers") / "pg"))
            migrate(url)
        yield url, make_conninfo(url, host="127.0.0.1", user=ROLE, password=PASSWORD)


def run(url, *statements):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = [db.execute(statement) for statement in statements][-1]
        return cursor.fetchall() if cursor.description else None


def test_the_port_admits_only_the_role_with_its_password(postgres):
    _, reader = postgres
    assert run(reader, "SHOW statement_timeout") == [("10s",)]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        run(make_conninfo(reader, password="wrong"), "SELECT")
    with pytest.raises(psycopg.OperationalError, match=r"no pg_hba\.conf entry"):
        run(make_conninfo(reader, user="postgres"), "SELECT")


@pytest.mark.parametrize(
    ("params", "label"),
    [
        ('{"rw": "write", "bs": 4096, "iodepth": 1, "fdatasync": 1}', "write 4k qd1 fdatasync=1"),
        ('{"rw": "write", "fsync": 0}', "write"),
        ('{"log.rw": "write", "log.fsync": 8}', "log.fsync=8"),
    ],
)
def test_the_label_of_a_load_shows_its_flushing(postgres, params, label):
    assert run(postgres[0], f"SELECT reporting._load('{params}', '[]')") == [(label,)]


def test_it_reads_every_view_and_no_table(postgres):
    url, reader = postgres
    relations = run(
        url,
        """
        SELECT table_schema, table_name FROM information_schema.tables
        WHERE table_schema NOT IN ('pg_catalog', 'information_schema')
        """,
    )
    assert {("public", "tokens"), ("reporting", "steps")} <= set(relations)
    with psycopg.connect(reader, autocommit=True) as db:
        for schema, name in relations:
            refused = pytest.raises(errors.InsufficientPrivilege)
            with contextlib.nullcontext() if schema == "reporting" else refused:
                db.execute(f"SELECT * FROM {schema}.{name}")


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE reporting.campaigns SET name = ''",
        "DELETE FROM reporting.events",
        "UPDATE tokens SET role = 'admin'",
        "CREATE TABLE public.mine ()",
        "CREATE VIEW reporting.mine AS SELECT",
    ],
)
def test_it_cannot_write_even_in_a_read_write_transaction(postgres, statement):
    with pytest.raises(errors.InsufficientPrivilege):
        run(postgres[1], "SET default_transaction_read_only = off", statement)


def test_a_start_without_the_password_keeps_the_login_and_grants_new_views(postgres, monkeypatch):
    url, reader = postgres
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    run(url, "CREATE VIEW reporting.later AS SELECT 1 AS one")
    migrate(url)
    assert run(reader, "SELECT one FROM reporting.later") == [(1,)]


def test_orchestrators_may_start_at_once_and_a_plain_owner_needs_no_roles(postgres, monkeypatch):
    url, reader = postgres
    run(url, "CREATE ROLE plain LOGIN", "CREATE DATABASE own OWNER plain")
    plain = make_conninfo(url, user="plain", dbname="own")
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    migrate(plain)
    assert run(make_conninfo(plain, user=ROLE), "SELECT * FROM reporting.steps") == []

    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    with pytest.raises(UnavailableError, match="user plain may not create or alter the role"):
        migrate(plain)
    with ThreadPoolExecutor() as threads:
        list(threads.map(migrate, [url, make_conninfo(url, dbname="own")] * 3))
    assert run(reader, "SELECT 1") == [(1,)]


@pytest.mark.parametrize(
    ("listen", "complaint"),
    [
        ("5433", "is not an address"),
        ("127.0.0.1:70000", "is not an address"),
        ("127.0.0.1:5433", "needs a password"),
    ],
)
def test_a_port_needs_an_address_and_a_password(tmp_path, monkeypatch, listen, complaint):
    monkeypatch.setenv(LISTEN_VARIABLE, listen)
    monkeypatch.delenv(PASSWORD_VARIABLE, raising=False)
    with pytest.raises(InputError, match=complaint), embedded_postgres(tmp_path / "pg"):
        pass
