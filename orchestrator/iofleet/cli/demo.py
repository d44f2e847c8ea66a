"""`iofleet demo`: a whole fleet on this machine, on scratch files."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from iofleet.cli import embedded, interrupts
from iofleet.cli.builtin_agent import builtin_agent
from iofleet.cli.client import Client
from iofleet.cli.endpoint import data_folder
from iofleet.cli.following import follow, report, submit
from iofleet.cli.terminal import say
from iofleet.errors import InputError, UnavailableError
from iofleet.store.database.processes import signal_on_our_death

HOSTS = {"demo-1": ("vm1", "vm2"), "demo-2": ("vm3", "vm4")}
TARGET_SIZE = "128MiB"
_SERVER_START_S = 30
_MAX_SOCKET_BYTES = 107
_BRIEFLY = {"workers": {"cluster": "demo", "host": list(HOSTS)}, "warmup": "1s", "duration": "3s"}
_ENVELOPE = {"preset": "envelope", "allow_writes": True, **_BRIEFLY}
_READ = {"rw": "randread", "bs": "4k", "ioengine": "psync", "worker_count": 1}
_HONEST_AND_CHEAT = {
    "name": "honest-and-cheat",
    **_BRIEFLY,
    "tests": [
        {"name": "honest", **_READ},
        {"name": "cheat", **_READ, "direct": False, "invalidate": False, "size": "1MiB"},
    ],
}


def demo(folder: Path, address: str | None, *, leave: bool, as_json: bool) -> int:
    fio = shutil.which("fio")
    if fio is None:
        raise UnavailableError("the demo needs fio; install it with the system's package manager")
    say("Starting PostgreSQL, the orchestrator, two agents and four fio servers.")
    with contextlib.ExitStack() as parts:
        url = parts.enter_context(embedded.serve(folder, _listener(address), None))
        client = parts.enter_context(contextlib.closing(embedded.local_client(folder, url)))
        scratch = parts.enter_context(_scratch(folder / "demo"))
        # A fio server runs any command for whoever connects, and only we can enter this folder.
        # The data folder may be open to others, or have too long a path for a socket.
        private = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="iofleet-")))
        for host, names in HOSTS.items():
            sockets = {name: private / f"{name}.sock" for name in names}
            for path in sockets.values():
                parts.enter_context(_fio_server(fio, scratch, path))
            workers = _workers_file(scratch, host, sockets)
            parts.enter_context(builtin_agent(client, scratch, [f"--workers={workers}"]))
        with interrupts.deferred():
            campaign = submit(client, json.dumps(_ENVELOPE).encode(), {})
            if not leave:
                say(f"Watch it in a browser: {_login_link(client, campaign['id'])}")
            envelope = follow(client, campaign["id"])
            code = report(envelope, as_json=as_json)
            if envelope["status"] == "completed" and not interrupts.told_to_stop():
                say("\nNow one read twice: from the disk, and then from the page cache.")
                campaign = submit(client, json.dumps(_HONEST_AND_CHEAT).encode(), {})
                pair = follow(client, campaign["id"])
                if not as_json:
                    report(pair, as_json=False)
        say("These are short runs on small files that share one disk: a tour, not a benchmark.")
        if not leave and not interrupts.told_to_stop():
            say(f"\nOpen the result: {_login_link(client, campaign['id'])}")
            say(f"Serving at {url}, with the token in {folder / embedded.ADMIN_TOKEN_FILE}.")
            where = "" if folder == data_folder(None) else f" --data-dir {folder}"
            say(f"Try `iofleet show {campaign['id']} --step 2{where}`. Ctrl-C stops the demo.")
            interrupts.wait()
        return code


def _login_link(client: Client, campaign_id: str) -> str:
    """The code works once, and as a fragment it reaches no server's log."""
    code = client.request("POST", "login-codes")["code"]
    return f"{client.url}/login?next=/campaigns/{campaign_id}#code={code}"


def _listener(address: str | None) -> socket.socket:
    with contextlib.suppress(InputError):
        return embedded.listen(address or "127.0.0.1:8080")
    return embedded.listen(address or "127.0.0.1:0")


@contextlib.contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    """Removes afterwards only what the demo makes, in case the folder was someone's already."""
    folder.mkdir(exist_ok=True)
    try:
        yield folder
    finally:
        for host, names in HOSTS.items():
            made = [f"{name}.scratch{end}" for name in names for end in ("", ".iofleet")]
            for name in (f"{host}.json", *made):
                (folder / name).unlink(missing_ok=True)
            shutil.rmtree(folder / "agents" / host, ignore_errors=True)


def _workers_file(scratch: Path, host: str, sockets: dict[str, Path]) -> Path:
    workers = [
        {
            "name": name,
            "server": f"sock:{path}",
            "labels": {"role": "vm"},
            "targets": [
                {"path": f"{scratch}/{name}.scratch", "size": TARGET_SIZE, "writable": True}
            ],
        }
        for name, path in sockets.items()
    ]
    path = scratch / f"{host}.json"
    path.write_text(json.dumps({"host": host, "cluster": "demo", "workers": workers}, indent=2))
    return path


@contextlib.contextmanager
def _fio_server(fio: str, folder: Path, path: Path) -> Iterator[None]:
    if len(bytes(path)) > _MAX_SOCKET_BYTES:
        raise InputError(f"{path} is too long for a socket; set TMPDIR to a shorter path")
    server = subprocess.Popen(
        [fio, f"--server=sock:{path}"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=signal_on_our_death(signal.SIGKILL),
    )
    try:
        _await_listening(server, path)
        yield
    finally:
        # Each connection is a process of its own, in the server's group.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _await_listening(server: subprocess.Popen[bytes], path: Path) -> None:
    deadline = time.monotonic() + _SERVER_START_S
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            probe.connect(str(path))
            return
        time.sleep(0.02)
    raise UnavailableError(f"`fio --server` did not start on {path}; try `fio --version`")
