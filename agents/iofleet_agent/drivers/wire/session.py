"""The wire driver: one job on a stock `fio --server`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from iofleet_agent.config import Address
from iofleet_agent.drivers.base import DriverError, Event, JobStats, Launch, SilenceError, Snapshot
from iofleet_agent.drivers.wire import payloads
from iofleet_agent.drivers.wire.connection import (
    AbandonedError,
    Connection,
    Deadline,
    naming,
    open_connection,
)
from iofleet_agent.drivers.wire.frames import Message, Opcode, WireError

HANDSHAKE_S = 15.0
LINGER_S = 600.0
# Each report takes up to 100 KB once decoded.
MAX_REPORTS = 1024


def most_reports(job_file: str) -> int:
    """In one snapshot. With group reporting, a section gives one; the rest is slack."""
    lines = job_file.splitlines()
    if "group_reporting=1" not in lines:
        return MAX_REPORTS
    return min(MAX_REPORTS, 4 * sum(line.startswith("[") for line in lines))


class Conversation:
    """Turns a server's messages into events. It does no I/O."""

    def __init__(self, version: int, reports: int = MAX_REPORTS) -> None:
        self._version = version
        self._reports = reports
        self._layout = payloads.layouts()[version]
        self._batch: list[JobStats] = []
        self._last_words = ""
        # How many messages of each opcode came.
        self.heard: Counter[int] = Counter()

    def hear(self, message: Message) -> Event | None:
        version, opcode, payload = message
        if version != self._version:
            raise WireError(f"changed from protocol version {self._version} to {version}")
        self.heard[opcode] += 1
        if opcode == Opcode.TS:
            if len(self._batch) >= self._reports:
                raise WireError(f"reported on more than {self._reports:,} jobs at once")
            self._batch.append(payloads.read_stats(self._layout, payload))
        elif opcode == Opcode.GS and self._batch:
            batch, self._batch = self._batch, []
            return Snapshot(batch)
        elif opcode == Opcode.TEXT:
            said = payloads.read_text(payload)
            self._last_words = (self._last_words + said.text)[-500:]
            return said
        elif opcode == Opcode.STOP:
            return payloads.read_stop(payload)
        elif opcode == Opcode.SENDFILE:
            raise WireError("asked for a file from this machine, which the agent never serves")
        return None

    def rejection(self) -> str | None:
        """Once the server has hung up: its reason, if it did so instead of running the job."""
        # With a START it acknowledges the command line, then the job file.
        if self.heard[Opcode.START] < 2 and (self.heard[Opcode.QUIT] or self._last_words):
            lines = [line.strip() for line in self._last_words.splitlines()]
            return " / ".join(filter(None, lines)) or "no reason given"
        return None


class WireSession:
    def __init__(self, address: Address, ended_late: Callable[[], None] = lambda: None) -> None:
        """`ended_late` is called if the job is seen to end after `close` could not tell."""
        self._ended_late = ended_late
        self.name = f"fio at {address}"
        self._address = address
        self._over = False
        self._connection: Connection
        self.conversation: Conversation

    def start(self, launch: Launch, wanted: Callable[[], bool]) -> bool:
        try:
            self.submit(
                launch.job_file, launch.arguments, Deadline(self._address, HANDSHAKE_S, wanted)
            )
        except AbandonedError:
            return False
        return True

    def submit(self, job_file: str | None, arguments: Sequence[str], deadline: Deadline) -> None:
        messages = [(Opcode.JOBLINE, payloads.jobline(arguments))]
        if job_file is not None:
            messages += [(Opcode.JOB, payloads.job(job_file)), (Opcode.RUN, b"")]
        self._connection = open_connection(self._address, deadline)
        if job_file is not None:
            self._connection.keep_acknowledgements_prompt()
        try:
            deadline.next_wait_s()
        except (AbandonedError, DriverError):
            self._connection.close()
            raise
        self.conversation = Conversation(self._connection.version, most_reports(job_file or ""))
        self._over = job_file is None
        self._connection.send(*messages)

    def read(self, timeout_s: float) -> list[Event]:
        if self._connection.ended:
            raise self._hung_up()
        with naming(self._address):
            heard = [self.conversation.hear(each) for each in self._connection.receive(timeout_s)]
        return [event for event in heard if event is not None]

    def interrupt(self) -> None:
        # The server takes them in order, and answers a probe even while its job is stuck.
        self._connection.send((Opcode.QUIT, b""), (Opcode.PROBE, payloads.PROBE_REQUEST))

    def took_interrupt(self) -> bool:
        return Opcode.PROBE in self.conversation.heard

    def close(self) -> bool:
        over = self._over or Opcode.STOP in self.conversation.heard
        if over or self._connection.ended:
            self._connection.close()
        else:
            self._connection.abandon(LINGER_S, self._ended_late)
        return over

    def _hung_up(self) -> DriverError:
        reason = self.conversation.rejection()
        if reason is not None:
            self._over = True
            return DriverError(
                f"{self.name} rejected the job ({reason}); change the option, or install a fio "
                "there that supports it"
            )
        return SilenceError(
            f"{self.name} hung up before the job's end (killed, or its machine restarted?); "
            "check that `fio --server` runs there"
        )
