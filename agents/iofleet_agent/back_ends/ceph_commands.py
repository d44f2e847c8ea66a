"""Runs Ceph's commands, one by one or through a session that stays logged in."""

from __future__ import annotations

import contextlib
import json
import os
import re
import selectors
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from iofleet_agent.clock import steady_s
from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.host.files import text
from iofleet_agent.programs import run_program
from iofleet_agent.threads import spawn

TIMEOUT_S = 20

_FIX = "make `ceph status` work for the agent's user, or set `conf` and `user` under `back_end`"
# By what the error says. To Ceph, a missing keyring is an "object not found".
_FIXES = {
    "access denied": "give its user the capabilities mon 'allow r' and mgr 'allow r'",
    r"errno (2|5|13)\].*error connecting": (
        "check `user` under `back_end`, and that the agent can read a valid keyring for it"
    ),
}
# Some releases write these, which JSON doesn't have.
_NOT_A_NUMBER = re.compile(r'(?<=":)-?(inf|nan)(?=[,}])')
_KEY = re.compile(r"AQ[A-Za-z0-9+/]{20,}=*")
# For the Python that runs `ceph`. It answers as `ceph` does, which spends 0.1 s of CPU on matching
# each command's words, where this spends a millisecond.
_RELAY = """
import json, sys, rados
try:
    cluster = rados.Rados(conffile=sys.argv[1], rados_id=sys.argv[2] or None)
    cluster.conf_parse_env()
    cluster.conf_set("rados_mon_op_timeout", "60")
    cluster.connect()
    for line in sys.stdin:
        manager = json.loads(line)["prefix"].startswith(("pg ", "config show"))
        code, answer, why = (cluster.mgr_command if manager else cluster.mon_command)(line, b"")
        print(f"Error {-code}: {why}" if code else answer.decode(errors="replace"))
except rados.Error as problem:
    sys.exit(f"Error {problem}")
"""


class CephError(IofleetError):
    """A command failed, or gave no answer in time."""

    def __init__(self, message: str) -> None:
        # Ceph quotes a keyring's line that it can't parse.
        super().__init__(_KEY.sub("(a key)", message.replace("\0", "")))


def run(settings: BackEndSettings, program: str, *arguments: str) -> str:
    """`program` is ceph or rbd. It finds its key by itself, so the agent never holds one."""
    command = [program, *arguments]
    try:
        done = run_program(*command, *_login(settings), timeout_s=TIMEOUT_S)
    except OSError as problem:
        raise _absent(program, problem) from None
    except subprocess.TimeoutExpired:
        raise CephError(f"`{' '.join(command)}` gave no answer in {TIMEOUT_S} s") from None
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        raise CephError(f"`{' '.join(command)}` failed: {why}")
    return done.stdout


def ask(settings: BackEndSettings, program: str, *arguments: str) -> Any:
    try:
        return json.loads(run(settings, program, *arguments, "--format=json"))
    except ValueError:
        raise CephError(f"`{program} {' '.join(arguments)}` did not answer in JSON") from None


def _login(settings: BackEndSettings) -> list[str]:
    given = {"conf": settings.conf, "id": settings.user}
    return [f"--{option}={value}" for option, value in given.items() if value]


def _absent(program: str, problem: OSError) -> CephError:
    return CephError(f"`{program}` can't be run ({problem.strerror}); install ceph-common")


class Shell:
    """One process that stays logged in, and takes commands on its input."""

    def __init__(self, settings: BackEndSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        # Whether it is the relay, and not `ceph` itself.
        self.cheap = False

    def ask(self, prefix: str, **arguments: object) -> Any:
        """`arguments` are by Ceph's own names for them, in the order of its command line."""
        process, words = self._started(), " ".join([prefix, *map(str, arguments.values())])
        sent = (
            json.dumps({"prefix": prefix, "format": "json", **arguments}) if self.cheap else words
        )
        assert process.stdin
        last = "it ended without a word"
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(f"{sent}\n".encode())
            for line in _lines(process):
                if line[0] in "{[":
                    with contextlib.suppress(ValueError):
                        return json.loads(_NOT_A_NUMBER.sub("0", line))
                last = line
                if line.startswith("Error "):
                    break
            fix = next((_FIXES[sign] for sign in _FIXES if re.search(sign, last)), _FIX)
            problem = f"failed: {_KEY.sub('(a key)', last)[:300]}; {fix}"
        except TimeoutError:
            problem = f"gave no answer in {TIMEOUT_S} s; {_FIX}"
        self._end()
        raise CephError(f"`ceph {words}` {problem}")

    def close(self) -> None:
        self._closed = True
        self._end()

    def _started(self) -> subprocess.Popen[bytes]:
        if process := self._process:
            return process
        settings, python = self._settings, _python_of_ceph()
        self.cheap = bool(python)
        relay = [*python, "-c", _RELAY, settings.conf or "", settings.user or ""]
        try:
            process = subprocess.Popen(
                relay if python else ["ceph", "--format=json", *_login(settings)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Ceph makes it non-blocking, which in a shared pipe would cut answers short.
                stderr=subprocess.PIPE,
                # With -c, Python would import from the agent's working folder.
                cwd="/",
                env={**os.environ, "PYTHONUNBUFFERED": "1"},
                # It may be a script around the real one.
                start_new_session=True,
            )
        except OSError as problem:
            raise _absent("ceph", problem) from None
        self._process = process
        if self._closed:
            self._end()
            raise CephError("the recording has ended")
        return process

    def _end(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            spawn(process.communicate)


def _python_of_ceph() -> list[str]:
    """Empty if `ceph` is not Ceph's own script, but one that enters a container, say."""
    script = text(Path(shutil.which("ceph") or os.devnull)) or ""
    first = script.partition("\n")[0]
    own = first.startswith("#!") and "python" in first and "\nimport rados\n" in script
    return first[2:].split() if own else []


def _lines(process: subprocess.Popen[bytes]) -> Iterator[str]:
    """Those of its output and its errors that aren't blank, until both end. Raises TimeoutError."""
    deadline_s = steady_s() + TIMEOUT_S
    with selectors.PollSelector() as pipes:
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipes.register(pipe, selectors.EVENT_READ, bytearray())
        while pipes.get_map():
            if (left_s := deadline_s - steady_s()) <= 0:
                raise TimeoutError
            for key, _ in pipes.select(left_s):
                if not (chunk := os.read(key.fd, 2**16)):
                    pipes.unregister(key.fileobj)
                key.data.extend(chunk or b"\n")
                if b"\n" in chunk or not chunk:
                    *whole, key.data[:] = key.data.split(b"\n")
                    yield from filter(
                        None, (each.decode(errors="replace").strip() for each in whole)
                    )
