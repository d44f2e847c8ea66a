"""Finds the orchestrator for a command, or starts the embedded one on a data folder.

The first process locks the folder and records its address there. Later ones become its clients,
and hold a shared lock that keeps a short-lived owner up until they are done.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from iofleet.cli.client import Client
from iofleet.cli.endpoint import Endpoint
from iofleet.cli.terminal import say
from iofleet.errors import ConflictError, InputError, UnavailableError
from iofleet.server import interpreter
from iofleet.server.settings import AGENT_TOKEN_VARIABLE, Settings
from iofleet_agent.contract.data_dir import ADDRESS_FILE, AGENT_TOKEN_FILE
from iofleet_agent.contract.errors import os_errors

if TYPE_CHECKING:
    from iofleet.server.orchestrator import Orchestrator

ADMIN_TOKEN_FILE = "admin.token"
DATABASE_FOLDER = "postgres"
_OWNER_START_S = 150
_WEBHOOKS_S = 8


@contextlib.contextmanager
def connect(endpoint: Endpoint) -> Iterator[Client]:
    with contextlib.ExitStack() as stack:
        if endpoint.url:
            client = Client(endpoint.url, os.environ.get("IOFLEET_TOKEN", "").strip())
        else:
            folder = endpoint.data_dir
            clients = stack.enter_context(lock_file(folder, "clients.lock"))
            fcntl.flock(clients, fcntl.LOCK_SH)
            url = _owner_address(folder, stack.enter_context(lock_file(folder, "lock")))
            if url is None:
                fcntl.flock(clients, fcntl.LOCK_UN)
                listener, settings = listen("127.0.0.1:0"), Settings(continue_old=False)
                url = stack.enter_context(_stack(folder, listener, None, settings))
                stack.callback(_await_clients, clients)
            client = local_client(folder, url)
        yield stack.enter_context(contextlib.closing(client))


@contextlib.contextmanager
def serve(
    folder: Path,
    listener: socket.socket,
    database_url: str | None,
    settings: Settings | None = None,
) -> Iterator[str]:
    """Runs an orchestrator that continues old campaigns, and yields its address."""
    with listener, lock_file(folder, "lock") as owner:
        running = _owner_address(folder, owner)
        if running is not None:
            raise ConflictError(
                f"{folder} is in use by the iofleet at {running}; stop that, or use another "
                "--data-dir"
            )
        with _stack(folder, listener, database_url, settings or Settings()) as url:
            yield url


@contextlib.contextmanager
def database(folder: Path, database_url: str | None) -> Iterator[str]:
    """A connection string, with no orchestrator started."""
    from iofleet.store.database.embedded import embedded_postgres, running_postgres

    if database_url:
        yield database_url
        return
    with lock_file(folder, "clients.lock") as clients, lock_file(folder, "lock") as owner:
        fcntl.flock(clients, fcntl.LOCK_SH)
        postgres = running_postgres if _owner_address(folder, owner) else embedded_postgres
        with postgres(folder / DATABASE_FOLDER) as url:
            yield url


def local_client(folder: Path, url: str) -> Client:
    return Client(url, (folder / ADMIN_TOKEN_FILE).read_text().strip())


def listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    if not host or not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise InputError(f'--listen "{address}" is not an address; write 127.0.0.1:8080')
    host = host.strip("[]")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, int(port)), family=family, backlog=1024)
    except OSError as problem:
        reason = os.strerror(problem.errno) if problem.errno and problem.errno > 0 else problem
        raise InputError(f"can't listen on {address}: {reason}; give another --listen") from None
    # Inherited by each connection. Without it a response waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def lock_file(folder: Path, name: str) -> IO[str]:
    with os_errors(f"can't use {folder}", "give another --data-dir"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return (folder / name).open("a")


def try_lock(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _owner_address(folder: Path, owner: IO[str]) -> str | None:
    """The address of the process that owns the folder, or None once we own it ourselves."""
    deadline = time.monotonic() + _OWNER_START_S
    while not try_lock(owner):
        # The owner locks the file too, which tells its address from that of a killed one.
        with contextlib.suppress(FileNotFoundError), (folder / ADDRESS_FILE).open() as address:
            if not try_lock(address, fcntl.LOCK_SH):
                return address.read().strip()
        if time.monotonic() > deadline:
            raise UnavailableError(f"{folder} is locked by an iofleet that doesn't start; stop it")
        time.sleep(0.05)
    return None


@contextlib.contextmanager
def _stack(
    folder: Path, listener: socket.socket, database_url: str | None, settings: Settings
) -> Iterator[str]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(listener)
        # Imported here, since a client of another process has no use for them.
        with interpreter.loading():
            from iofleet.server.orchestrator import orchestrator
            from iofleet.store.database.disk_space import DiskSpace, naming_a_full_disk
            from iofleet.store.database.embedded import embedded_postgres

        disk_space = DiskSpace(None if database_url else folder / DATABASE_FOLDER)
        with naming_a_full_disk(folder, disk_space):
            database_url = database_url or stack.enter_context(
                embedded_postgres(folder / DATABASE_FOLDER)
            )
            running = stack.enter_context(
                orchestrator(database_url, listener, settings, disk_space)
            )
            _provide_tokens(running, folder)
            address = stack.enter_context(
                _write_private(folder / ADDRESS_FILE, running.local_url).open()
            )
        fcntl.flock(address, fcntl.LOCK_EX)
        stack.callback((folder / ADDRESS_FILE).unlink, missing_ok=True)
        if not settings.continue_old:
            stack.callback(_await_webhooks, running)
        yield running.url


def _await_webhooks(running: Orchestrator) -> None:
    import psycopg

    from iofleet.engine.webhooks import await_deliveries

    # The command's exit code is its campaign's, whatever happens here.
    with contextlib.suppress(KeyboardInterrupt, psycopg.Error):
        if await_deliveries(running.pool, running.since_at, _WEBHOOKS_S):
            say("A webhook has not answered; the next iofleet on this folder will try it again.")


def _provide_tokens(running: Orchestrator, folder: Path) -> None:
    """Whoever can read the folder can read its database, so a token there gives nothing away."""
    from iofleet.store.tokens import Role, adopt_agent_token, create_token, find_token

    if given := os.environ.get(AGENT_TOKEN_VARIABLE, "").strip():
        with running.pool.connection() as db:
            adopt_agent_token(db, given, AGENT_TOKEN_VARIABLE)
    files: dict[Role, str] = {"admin": ADMIN_TOKEN_FILE, "agent": AGENT_TOKEN_FILE}
    for role, name in files.items():
        path = folder / name
        with running.pool.connection() as db:
            if not (path.exists() and find_token(db, path.read_text(errors="replace").strip())):
                _write_private(path, create_token(db, role, name)[1])


def _write_private(path: Path, line: str) -> Path:
    staged = path.with_name(f"{path.name}.new")
    staged.unlink(missing_ok=True)
    staged.touch(mode=0o600)
    staged.write_text(f"{line}\n")
    return staged.replace(path)


def _await_clients(clients: IO[str]) -> None:
    if not try_lock(clients):
        say("Other commands are using this one's orchestrator; it stays up until they end.")
        with contextlib.suppress(KeyboardInterrupt):
            fcntl.flock(clients, fcntl.LOCK_EX)
