"""One connection to a fio server. No call on it waits for longer than it is told to."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import random
import select
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

from iofleet_agent.config import Address
from iofleet_agent.drivers.base import DriverError, SilenceError
from iofleet_agent.drivers.wire import payloads
from iofleet_agent.drivers.wire.frames import Decoder, Message, Opcode, WireError, encode
from iofleet_agent.threads import spawn

_SLICE_S = 0.2
_SEND_TIMEOUT_S = 2.0
# A snapshot has about 280 KB. It is read in pieces that stay in the CPU's cache.
_BUFFERED_BYTES = 512 * 1024
_READ_BYTES = 64 * 1024
# fio writes each fragment by itself. Waking for every one would cost more than decoding them.
_GATHER_S = 0.01
# Linux's 40 ms, and a tick of its coarsest clock. See `keep_acknowledgements_prompt`.
_DIALOGUE_S = 0.05
# No fio speaks this version, so every server answers it with an error in its own.
_NO_VERSION = 1
# Only root can dial from these. Linux's NAT maps them to one another.
_RESERVED_PORTS = range(600, 1024)


class AbandonedError(Exception):
    """The caller lost interest while we waited."""


class Deadline:
    """A time limit for several waits on one server, which `wanted` can cut short."""

    def __init__(
        self, address: Address, limit_s: float, wanted: Callable[[], bool] = lambda: True
    ) -> None:
        self._address = address
        self._limit_s = limit_s
        self._deadline = time.monotonic() + limit_s
        self._wanted = wanted

    def next_wait_s(self) -> float:
        if not self._wanted():
            raise AbandonedError
        left_s = self._deadline - time.monotonic()
        if left_s <= 0:
            check = (
                "`fio --server` has the socket and is not stopped"
                if self._address.is_socket
                else "its machine is running, that no firewall drops the port and that "
                "`fio --server` has it"
            )
            raise SilenceError(
                f"fio at {self._address} did not answer within {self._limit_s:g} s; "
                f"check that {check}"
            )
        return min(left_s, _SLICE_S)


class Connection:
    def __init__(self, address: Address, version: int, deadline: Deadline) -> None:
        self.address = address
        self.version = version
        # The server has closed its end.
        self.ended = False
        # Each snapshot comes with all of the job's options again.
        self._decoder = Decoder(ignored={Opcode.JOB_OPT.value})
        self._socket = (_connect_unix if address.is_socket else _connect_tcp)(address, deadline)
        self._readable = select.poll()
        self._readable.register(self._socket, select.POLLIN)

    def keep_acknowledgements_prompt(self) -> None:
        """Call it before a first write that the server may not read to its end.

        If that follows a handshake that was held back within 40 ms, Linux delays what it
        acknowledges. A server that rejects a job would then hang up with its reason still unsent.
        """
        with contextlib.suppress(AttributeError, OSError):
            if self._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT):
                time.sleep(_DIALOGUE_S)

    def send(self, *messages: tuple[Opcode, bytes]) -> None:
        """One write for all: an idle server sleeps for a second whenever it finds nothing."""
        data = b"".join(encode(self.version, *message) for message in messages)
        # A server that rejects one message hangs up on the rest. Reading then tells why.
        with contextlib.suppress(OSError):
            self._socket.sendall(data)

    def receive(self, timeout_s: float) -> list[Message]:
        """The messages that what has arrived completes. Raises WireError."""
        if not self._readable.poll(timeout_s * 1000):
            return []
        time.sleep(_GATHER_S)
        messages: list[Message] = []
        for _ in range(_BUFFERED_BYTES // _READ_BYTES):
            try:
                # Not `recv`, which would poll again first.
                data = os.read(self._socket.fileno(), _READ_BYTES)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            self.ended = not data
            messages += self._decoder.feed(data)
            if len(data) < _READ_BYTES:
                break
        return messages

    def first(self, opcode: Opcode, deadline: Deadline) -> Message:
        while not self.ended:
            for message in self.receive(deadline.next_wait_s()):
                if message.opcode == opcode:
                    return message
        raise SilenceError(
            f"fio at {self.address} hung up without an answer; check that the port belongs to "
            "`fio --server`, and restart that"
        )

    def close(self) -> None:
        self._socket.close()

    def abandon(self, linger_s: float, ended: Callable[[], None]) -> None:
        """Leave a QUIT for a server that may wake up, and go on reading in the background.

        Closing at once could lose the QUIT, and a server that is blocked on sending never sees it.
        `ended` is called once the server has read it.
        """
        self.send((Opcode.QUIT, b""))
        spawn(self._drain, linger_s, ended)

    def _drain(self, linger_s: float, ended: Callable[[], None]) -> None:
        deadline = time.monotonic() + linger_s
        with self._socket, contextlib.suppress(OSError):
            # The server reads the QUIT, then the end of the stream, and hangs up. One that is
            # killed with the QUIT unread resets the connection instead.
            self._socket.shutdown(socket.SHUT_WR)
            while time.monotonic() < deadline:
                if self._readable.poll(1000) and not self._socket.recv(_BUFFERED_BYTES):
                    ended()
                    return
                time.sleep(0.05)


def open_connection(address: Address, deadline: Deadline) -> Connection:
    """A connection in the server's own protocol version, if that is one we have the layout of."""
    with naming(address), contextlib.closing(Connection(address, _NO_VERSION, deadline)) as probe:
        # Without a payload: unread bytes would turn the server's close into a reset.
        probe.send((Opcode.PROBE, b""))
        version = probe.first(Opcode.TEXT, deadline).version
    known = payloads.layouts()
    if version not in known:
        oldest, newest = known[min(known)].releases[0], known[max(known)].releases[-1]
        raise DriverError(
            f"fio at {address} speaks protocol version {version}, which this agent does not know; "
            f"install a fio release from {oldest} to {newest} there, upgrade the agent, or run an "
            "agent on that machine"
        )
    return Connection(address, version, deadline)


@contextlib.contextmanager
def naming(address: Address) -> Iterator[None]:
    """A WireError within it becomes a DriverError that names the server."""
    try:
        yield
    except WireError as problem:
        fix = "check that the port belongs to an unmodified `fio --server`"
        raise DriverError(f"fio at {address} {problem}; {fix}") from None


def _connect_unix(address: Address, deadline: Deadline) -> socket.socket:
    try:
        return _dial(socket.AF_UNIX, address.host, deadline)
    except PermissionError as problem:
        raise DriverError(
            f"can't connect to fio at {address} ({problem.strerror}); run the agent as the "
            "account that owns the socket's folder"
        ) from None
    except OSError as problem:
        raise _unreachable(address, problem.strerror or str(problem)) from None


def _connect_tcp(address: Address, deadline: Deadline) -> socket.socket:
    try:
        candidates = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as problem:
        raise DriverError(
            f"can't find the host of fio at {address} ({problem}); check the workers file"
        ) from None
    reason = ""
    for family, _, _, _, target in candidates:
        dial = functools.partial(_dial, family, target, deadline)
        try:
            try:
                return dial(0)
            except ConnectionRefusedError:
                if os.geteuid() != 0:
                    raise
                # The provisioned firewall tells root from this host's other accounts by the port.
                return _from_reserved_port(dial)
        except OSError as problem:
            reason = problem.strerror or str(problem)
    raise _unreachable(address, reason)


def _from_reserved_port(dial: Callable[[int], socket.socket]) -> socket.socket:
    for port in random.sample(_RESERVED_PORTS, len(_RESERVED_PORTS)):
        try:
            return dial(port)
        except PermissionError:  # Root without its capabilities, as in a container.
            break
        except OSError as problem:
            if problem.errno not in (errno.EADDRINUSE, errno.EADDRNOTAVAIL):
                raise
    raise OSError(errno.ECONNREFUSED, os.strerror(errno.ECONNREFUSED))


def _dial(
    family: int, target: str | tuple[Any, ...], deadline: Deadline, from_port: int = 0
) -> socket.socket:
    with contextlib.ExitStack() as unless_connected:
        peer = unless_connected.enter_context(socket.socket(family))
        if family != socket.AF_UNIX:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # Room for a whole snapshot, so that one waking takes it.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFERED_BYTES)
            _arrive_with_the_request(peer)
        if from_port:
            # They are few, and one can serve a connection to each server.
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            peer.bind(("", from_port))
        peer.setblocking(False)
        # fio's backlog is 4. Where TCP tries again by itself, a Unix socket refuses at once.
        while (code := peer.connect_ex(target)) == errno.EAGAIN:
            time.sleep(min(deadline.next_wait_s(), _GATHER_S))
        if code == errno.EINPROGRESS:
            writable = select.poll()
            writable.register(peer, select.POLLOUT)
            while not writable.poll(deadline.next_wait_s() * 1000):
                pass
            code = peer.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if code:
            raise OSError(code, os.strerror(code))
        peer.settimeout(_SEND_TIMEOUT_S)
        unless_connected.pop_all()
        return peer


def _arrive_with_the_request(peer: socket.socket) -> None:
    """A server that finds a new connection empty sleeps for a second before it looks again.

    On a client, this Linux option holds the handshake's last packet back for the first write, or
    for 0.2 s. So the server learns of the connection and the request at once.
    """
    with contextlib.suppress(AttributeError, OSError):
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 1)


def _unreachable(address: Address, reason: str) -> SilenceError:
    return SilenceError(
        f"can't connect to fio at {address} ({reason}); start `fio --server` there, or correct "
        "the address in the workers file"
    )
