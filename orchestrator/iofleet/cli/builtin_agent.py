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
from pathlib import Path
from typing import IO, cast

from iofleet.cli.client import Client
from iofleet.errors import IofleetError, NoAnswerError, RefusedError

_FAREWELL_S = 15


@contextlib.contextmanager
def builtin_agent(
    client: Client, data_dir: Path, arguments: Sequence[str], deadline: float = math.inf
) -> Iterator[str]:
    """Yields its host's name once it has registered.

    It is a process of its own, so that our work never delays the timing of its samples.
    """
    request = {"role": "agent", "name": "built-in agent"}
    try:
        token = client.request("POST", "tokens", json=request)
    except RefusedError as problem:
        raise RefusedError(f"--workers needs to make a token for its agent: {problem}") from None
    command = [sys.executable, "-P", "-m", "iofleet_agent", "--transient", *arguments]
    with contextlib.ExitStack() as stack:
        stack.callback(_revoke, client, token["id"])
        agent = subprocess.Popen(
            [*command, f"--url={client.url}", f"--data-dir={data_dir}"],
            env=os.environ | {"IOFLEET_TOKEN": token["token"]},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # Ctrl-C must not reach it: the campaign has to be cancelled first.
            start_new_session=True,
        )
        stack.enter_context(agent)
        stack.callback(_end, agent)
        output = cast(IO[bytes], agent.stdout)
        while not select.select([output], [], [], 0.2)[0]:
            if time.monotonic() > deadline:
                raise NoAnswerError("--timeout was up before the campaign could start")
        announcement = output.readline()
        if not announcement:
            raise RefusedError("the built-in agent did not start, and nothing was run")
        yield json.loads(announcement)["host"]


def _end(agent: subprocess.Popen[bytes]) -> None:
    agent.terminate()
    try:
        agent.wait(_FAREWELL_S)
    except subprocess.TimeoutExpired:
        agent.kill()


def _revoke(client: Client, token_id: int) -> None:
    # If the orchestrator is away, nobody holds the token any more either.
    with contextlib.suppress(IofleetError):
        client.request("DELETE", "tokens", str(token_id))
