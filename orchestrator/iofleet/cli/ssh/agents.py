"""Starts an agent on every host at once, and ends them all."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import math
import resource
import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from iofleet.cli.builtin_agent import agent_token
from iofleet.cli.client import Client
from iofleet.cli.ssh.connection import Connection
from iofleet.cli.ssh.hosts import SshHost
from iofleet.cli.terminal import say
from iofleet.errors import InputError, IofleetError, NoAnswerError, RefusedError
from iofleet.model.members import listing
from iofleet_agent import bundle
from iofleet_agent.contract.ssh_link import Message

# Time to connect, to copy the agent, and for an inspection that runs into its own time-out.
_READY_S = 120
_PATIENT_S = 5
_STOP_S = 15
_FILES_FOR_EACH_HOST = 16


@dataclass(frozen=True)
class SshAgents:
    connections: Sequence[Connection]

    @property
    def host(self) -> str:
        return ",".join(each.host.name for each in self.connections)

    def why_it_ended(self) -> str | None:
        lost = [(each.host.name, each.failure) for each in self.connections if each.failure]
        return "; ".join(_by_reason(lost)) or None


class _Reception:
    """Lets each machine in once, and packs the agent once for all whose Python is alike."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._names: dict[str, str] = {}
        self._pack = functools.cache(bundle.pack)

    def welcome(self, name: str, greeting: Message) -> bytes:
        with self._lock:
            if (first := self._names.setdefault(str(greeting["machine"]), name)) != name:
                raise InputError(f"it is the same machine as {first}; name it once")
            return self._pack(compiled=greeting["bytecode"] == importlib.util.MAGIC_NUMBER.hex())


@contextlib.contextmanager
def ssh_agents(
    client: Client, hosts: Sequence[SshHost], config: Path | None, deadline: float = math.inf
) -> Iterator[SshAgents]:
    """Yields them once all have registered. Otherwise it names every host that has not."""
    if not shutil.which("ssh"):
        raise InputError("this machine has no ssh; install OpenSSH's client")
    _allow_open_files(1024 + _FILES_FOR_EACH_HOST * len(hosts))
    reception, connections = _Reception(), list[Connection]()
    with contextlib.ExitStack() as stack:
        token = stack.enter_context(agent_token(client, "agents over ssh", "a run over ssh"))
        # One for each host: httpx goes through all of a client's connections at every request.
        clients = [
            stack.enter_context(contextlib.closing(Client(client.url, token))) for _ in hosts
        ]
        stack.callback(_end, connections)
        for host, own in zip(hosts, clients, strict=True):
            connections.append(Connection(host, config, own, reception.welcome))
        _await_all(connections, deadline)
        agents = SshAgents(connections)
        try:
            yield agents
        except IofleetError as problem:
            if not (why := agents.why_it_ended()):
                raise
            kind = NoAnswerError if isinstance(problem, NoAnswerError) else RefusedError
            raise kind(f"{problem}; {why}") from None


def _await_all(connections: Sequence[Connection], deadline: float) -> None:
    began, told = time.monotonic(), False
    while waiting := [each for each in connections if not each.settled.is_set()]:
        waited_s = time.monotonic() - began
        if time.monotonic() > deadline:
            raise NoAnswerError(f"--timeout was up before {_names(waiting)} had answered")
        if waited_s > _READY_S:
            for each in waiting:
                each.give_up(waited_s)
            break
        if waited_s > _PATIENT_S and not told:
            told = True
            say(f"Waiting for {_names(waiting)}")
        waiting[0].settled.wait(0.2)
    if any(each.failure for each in connections):
        # A target's problem would be the next refusal, so it is told now.
        unready = [
            (each.host.name, reason)
            for each in connections
            for reason in ([each.failure] if each.failure else each.problems)
        ]
        count = f"{len(dict(unready))} of {len(connections)}"
        raise RefusedError(
            "\n  ".join([f"hosts that are not ready: {count}", *_by_reason(unready)])
        )


def _names(connections: Iterable[Connection]) -> str:
    return listing(each.host.name for each in connections)


def _by_reason(reasons: Iterable[tuple[str, str]]) -> list[str]:
    hosts = defaultdict(list)
    for host, reason in reasons:
        hosts[reason].append(host)
    return [f"{', '.join(names)}: {reason}" for reason, names in hosts.items()]


def _end(connections: Sequence[Connection]) -> None:
    try:
        for each in connections:
            each.ask_to_end()
        deadline = time.monotonic() + _STOP_S
        for each in connections:
            each.wait(max(0, deadline - time.monotonic()))
    finally:
        for each in connections:
            each.cut()


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
