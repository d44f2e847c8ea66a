"""One host's ssh process: it starts the agent there, and passes its requests on."""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import shlex
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from importlib import resources
from pathlib import Path
from typing import IO, cast

from iofleet.cli.client import Client
from iofleet.cli.ssh import failures
from iofleet.cli.ssh.hosts import SshHost
from iofleet.cli.terminal import say
from iofleet.errors import IofleetError
from iofleet_agent.contract.ssh_link import MAX_LINE_BYTES, Message, Sender, receive

_LOADER = (resources.files("iofleet_agent") / "ssh/loader.py").read_bytes()
_GREETING = b"iofleet-agent-greets "
_ATTEMPTS = 6
_RETURN_S = 4.0
_MOST_REQUESTS = 16
_LONGEST_REQUEST_S = 120.0


class Connection:
    """`welcome` gets the host's name and greeting. It gives the agent's file, or raises."""

    def __init__(
        self,
        host: SshHost,
        config: Path | None,
        client: Client,
        welcome: Callable[[str, Message], bytes],
    ) -> None:
        self.host = host
        # Set once the agent is ready, or never will be.
        self.settled = threading.Event()
        # Why there is no agent, or is none any more.
        self.failure: str | None = None
        # What is wrong with its workers and targets.
        self.problems: list[str] = []
        self._config, self._client, self._welcome = config, client, welcome
        self._login = shlex.join(host.destination.login(config))
        self._said: deque[str] = deque(maxlen=30)
        self._requests = threading.Semaphore(_MOST_REQUESTS)
        self._lock = threading.Lock()
        self._ending = threading.Event()
        self._was_ready = False
        # Not if the agent said why it ended: someone may have stopped it on purpose.
        self._may_return = True
        self._process: subprocess.Popen[bytes] | None = None
        self._sender: Sender | None = None
        self._thread = _spawn(self._attend)

    def give_up(self, waited_s: float) -> None:
        fix = f"see that `{self._login} python3 -V` works without a question"
        if self._sender:
            fix = "look there for a hung disk, or another `iofleet run`"
        self.failure = f"it was not ready after {waited_s:.0f} s; {fix}"

    def ask_to_end(self) -> None:
        with self._lock:
            self._ending.set()
            if self._sender:
                self._sender.send("end")
            else:
                self._signal(signal.SIGTERM)

    def wait(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def cut(self) -> None:
        """The agent sees its input end, and finishes by itself."""
        with self._lock:
            self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        # The group has its ProxyCommand too.
        if self._process and self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, number)

    def _attend(self) -> None:
        try:
            for attempt in range(1, _ATTEMPTS + 1):
                failure = self._connect()
                if self._sender or attempt == _ATTEMPTS or not failures.turned_away([*self._said]):
                    break
                self._ending.wait(random.uniform(0.1, 0.5) * attempt)
            while self._was_ready and self._may_return and not self._ending.is_set():
                # A new agent tells the orchestrator that the old one's loads and faults are over.
                if self.failure is None:
                    self.failure = failure
                    say(f"{self.host.name}: {failure}; connecting again", "yellow")
                self._ending.wait(_RETURN_S * random.uniform(0.5, 1))
                failure = self._connect()
        except OSError as problem:
            failure = f"ssh can't be started ({problem.strerror}); check `ulimit -n` and `ssh -V`"
        except Exception as fault:
            failure = f"iofleet hit a fault of its own: {fault!r}"
        if self._was_ready and not self._ending.is_set():
            say(f"{self.host.name}: {failure}", "yellow")
        self.failure = failure
        self.settled.set()

    def _connect(self) -> str:
        """Returns how it ended."""
        self._said.clear()
        with self._lock:
            if self._ending.is_set():
                return "it was called off"
            self._sender = None
            process = self._process = subprocess.Popen(
                self.host.destination.command(self._config, len(_LOADER)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                # Ctrl-C must not reach it: the campaign has to be cancelled first.
                start_new_session=True,
            )
        to_host, from_host = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        complaints = _spawn(self._note_complaints, process.stderr)
        failure = None
        try:
            with contextlib.suppress(BrokenPipeError):
                os.write(to_host.fileno(), _LOADER)
            if greeting := _greeting(from_host):
                packed = self._welcome(self.host.name, greeting)
                failure = self._converse(self._start(to_host, packed), from_host)
        except IofleetError as problem:
            failure = str(problem)
        except (ValueError, KeyError, TypeError) as problem:
            failure = (
                f"something else writes to its connection ({problem}); silence what the shell's "
                "start-up files leave running"
            )
        finally:
            if self._sender:
                self._sender.close(0)
            else:
                to_host.close()
            from_host.close()
            # What those files leave running may hold the session open.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
            self.cut()
        status = process.wait()
        complaints.join(1)
        if failure or not self._sender:
            return failure or failures.explain(status, [*self._said], self._login)
        return f"its ssh connection ended ({self._said[-1] if self._said else f'status {status}'})"

    def _start(self, to_host: IO[bytes], packed: bytes) -> Sender:
        host = self.host
        with self._lock:
            sender = self._sender = Sender(to_host)
            if self._ending.is_set():
                sender.send("end")
            workers = asdict(host.workers)
            sender.send("start", packed, host=host.name, workers=workers, data_dir=host.data_dir)
        self._said.clear()
        return sender

    def _converse(self, sender: Sender, from_host: IO[bytes]) -> str | None:
        while received := receive(from_host):
            message, body = received
            if message["kind"] == "request":
                self._requests.acquire()
                _spawn(self._pass_on, sender, message, body)
            elif message["kind"] == "ready":
                self.problems = list(map(str, message["problems"]))
                if self._was_ready:
                    say(f"{self.host.name} is back")
                self._was_ready, self.failure = True, None
                self.settled.set()
            elif message["kind"] == "log":
                say(f"{self.host.name}: {message['text']}")
            elif message["kind"] in ("error", "end"):
                self._may_return = False
                why = str(message.get("text", "its agent was told to stop"))
                return why.replace("--target:1: path", "--target")
        return None

    def _pass_on(self, sender: Sender, request: Message, body: bytes) -> None:
        try:
            # A host gets at the agents' routes, and at nothing else that this machine reaches.
            if not re.fullmatch(r"(/[a-z0-9_-]+)+", request["path"]):
                raise ValueError("that is no route of the agents")
            timeout_s = min(_LONGEST_REQUEST_S, request["timeout_s"])
            status, data = self._client.forward(f"agent{request['path']}", body, timeout_s)
            sender.send("answer", data, id=request["id"], status=status)
        except Exception as problem:
            sender.send("answer", id=request.get("id"), error=str(problem) or repr(problem))
        finally:
            self._requests.release()

    def _note_complaints(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(1000):
                if text := line.decode(errors="replace").strip():
                    self._said.append(text)


def _greeting(from_host: IO[bytes]) -> Message | None:
    while line := from_host.readline(MAX_LINE_BYTES):
        if line.startswith(_GREETING):
            return cast(Message, json.loads(line.removeprefix(_GREETING)))
    return None


def _spawn(action: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=action, args=arguments, daemon=True)
    thread.start()
    return thread
