"""An agent that lives as long as one command."""

from __future__ import annotations

import contextlib
import json
import math
import os
import select
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from iofleet.cli.client import Client
from iofleet.errors import IofleetError, NoAnswerError, RefusedError

_STOP_S = 15


@dataclass(frozen=True)
class BuiltinAgent:
    host: str
    process: subprocess.Popen[bytes]

    def why_it_ended(self) -> str | None:
        return None if self.process.poll() is None else _why_it_ended(self.process)


@contextlib.contextmanager
def builtin_agent(
    client: Client, data_dir: Path, arguments: Sequence[str], deadline: float = math.inf
) -> Iterator[BuiltinAgent]:
    """Yields it once it has registered.

    It is a process of its own, so that our work never delays the timing of its samples.
    """
    command = [sys.executable, "-P", "-m", "iofleet_agent", "--transient", *arguments]
    with contextlib.ExitStack() as stack:
        token = stack.enter_context(agent_token(client, "built-in agent", "--workers"))
        agent = subprocess.Popen(
            [*command, f"--url={client.url}", f"--data-dir={data_dir}"],
            env=os.environ | {"IOFLEET_TOKEN": token},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A buffer would hide a line from select.
            bufsize=0,
            # Ctrl-C must not reach it: the campaign has to be cancelled first.
            start_new_session=True,
        )
        stack.enter_context(agent)
        stack.callback(_end, agent)
        output = cast(IO[bytes], agent.stdout)
        while not select.select([output], [], [], 0.2)[0]:
            if time.monotonic() > deadline:
                raise NoAnswerError("--timeout was up before the campaign could start")
        said = json.loads(output.readline() or "{}")
        if "host" not in said:
            raise RefusedError(said.get("error") or _why_it_ended(agent))
        try:
            yield BuiltinAgent(said["host"], agent)
        except IofleetError as problem:
            if agent.poll() is None:
                raise
            kind = NoAnswerError if isinstance(problem, NoAnswerError) else RefusedError
            raise kind(f"{problem}; {_why_it_ended(agent)}") from None


@contextlib.contextmanager
def agent_token(client: Client, name: str, flag: str) -> Iterator[str]:
    try:
        token = client.request("POST", "tokens", json={"role": "agent", "name": name})
    except RefusedError as problem:
        raise RefusedError(f"{flag} needs to make a token for its agent: {problem}") from None
    try:
        yield token["token"]
    finally:
        _revoke(client, token["id"])


def _why_it_ended(agent: subprocess.Popen[bytes]) -> str:
    code, output = agent.wait(), cast(IO[bytes], agent.stdout)
    if select.select([output], [], [], 0)[0] and (line := output.readline()):
        return f"the built-in agent ended: {json.loads(line)['error']}"
    how = f"was killed by signal {-code}" if code < 0 else f"ended with exit status {code}"
    return f"the built-in agent {how}"


def _end(agent: subprocess.Popen[bytes]) -> None:
    agent.terminate()
    try:
        agent.wait(_STOP_S)
    except subprocess.TimeoutExpired:
        agent.kill()


def _revoke(client: Client, token_id: int) -> None:
    # If the orchestrator is away, nobody holds the token any more either.
    with contextlib.suppress(IofleetError):
        client.request("DELETE", "tokens", str(token_id))
