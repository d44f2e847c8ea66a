"""Short questions to a fio server. Each raises DriverError if it gets no usable answer."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from iofleet_agent.config import Address
from iofleet_agent.drivers.base import JobStats, Snapshot, Text
from iofleet_agent.drivers.wire import payloads
from iofleet_agent.drivers.wire.connection import Deadline, naming, open_connection
from iofleet_agent.drivers.wire.frames import Opcode, WireError
from iofleet_agent.drivers.wire.payloads import ServerInfo
from iofleet_agent.drivers.wire.session import WireSession

MAX_TEXT_CHARACTERS = 1024 * 1024


@dataclass(frozen=True)
class Transcript:
    # The final statistics, in the order of the job file.
    jobs: Sequence[JobStats]
    # What fio printed, line by line.
    messages: list[str]


def probe(address: Address, timeout_s: float) -> ServerInfo:
    deadline = Deadline(address, timeout_s)
    with naming(address), contextlib.closing(open_connection(address, deadline)) as connection:
        connection.send((Opcode.PROBE, payloads.PROBE_REQUEST))
        reply = connection.first(Opcode.PROBE, deadline)
        return payloads.read_probe(reply.version, reply.payload)


def exchange(
    address: Address,
    job_text: str | None,
    args: Sequence[str],
    timeout_s: float,
    keep: contextlib.ExitStack | None = None,
) -> Transcript:
    """Run a short job to its end, or with None just `fio ARGS`. A rejected job is an error.

    With `keep`, the connection stays open until that is closed.
    """
    deadline = Deadline(address, timeout_s)
    session = WireSession(address)
    # The format silences fio's greetings.
    session.submit(job_text, ["--output-format=json", *args], deadline)
    jobs: Sequence[JobStats] = ()
    text = ""
    ended = False
    with naming(address), contextlib.ExitStack() as stack:
        stack.callback(session.close)
        while not ended:
            for event in session.read(deadline.next_wait_s()):
                if isinstance(event, Snapshot):
                    jobs = event.jobs
                elif isinstance(event, Text):
                    text += event.text
                else:
                    ended = True
            if len(text) > MAX_TEXT_CHARACTERS:
                raise WireError("printed more than 1 MiB of text")
            ended |= job_text is None and Opcode.START in session.conversation.heard
        if keep is not None:
            keep.push(stack.pop_all())
    return Transcript(jobs, text.splitlines())
