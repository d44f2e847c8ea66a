"""The client against peers that are not a healthy fio."""

import contextlib
import itertools
import select
import socket
import struct
import threading

import pytest

from iofleet_agent.config import Address
from iofleet_agent.drivers.base import DriverError
from iofleet_agent.drivers.wire.client import exchange, probe
from iofleet_agent.drivers.wire.connection import Connection, Deadline
from iofleet_agent.drivers.wire.frames import Decoder, Opcode, encode


def text(version, words=b"hello"):
    return encode(version, Opcode.TEXT, struct.pack("<II16x", 3, len(words)) + words)


@contextlib.contextmanager
def peer(*scripts):
    """Plays one script of byte strings to each connection. Yields its address and what it heard."""
    heard = []

    def serve():
        for script in scripts:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                for piece in script:
                    connection.sendall(piece)
                while data := connection.recv(65536):
                    heard.append(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield Address(*listener.getsockname()), heard
        thread.join(30)


@pytest.mark.parametrize(
    ("scripts", "complaint"),
    [
        ([[b"SSH-2.0-OpenSSH_9.2p1 Debian\r\n"]], "SSH-2.0.*not fio's protocol"),
        ([itertools.repeat(bytes(4096))], "not fio's protocol"),
        ([[text(200)]], "protocol version 200.*from 3.19 to 3.43"),
        ([[text(97)], [encode(97, Opcode.PROBE, bytes(100))]], "100 bytes, where 112"),
    ],
)
def test_a_stranger_is_refused_by_name(scripts, complaint):
    with peer(*scripts) as (address, _), pytest.raises(DriverError, match=complaint) as caught:
        probe(address, 30)
    assert str(address) in str(caught.value)


@pytest.mark.parametrize("script", [[], itertools.repeat(encode(97, 9) * 100)])
def test_silence_and_endless_chatter_time_out(script):
    with peer(script) as (address, _), pytest.raises(DriverError, match=r"within 0\.3 s"):
        probe(address, 0.3)


def test_a_closed_port_is_named_with_the_fix():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(DriverError, match=r"Connection refused.*start `fio --server`"):
            probe(Address(*unheard.getsockname()), 30)


def test_a_server_finds_the_request_in_a_new_connection_and_so_does_not_sleep():
    def comes_with_its_request():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(30)
            address = Address(*listener.getsockname())
            with contextlib.closing(Connection(address, 97, Deadline(address, 30))) as connection:
                if select.select([listener], [], [], 0.01)[0]:
                    return False
                connection.send((Opcode.RUN, b""))
                with listener.accept()[0] as accepted:
                    return accepted.recv(100) == encode(97, Opcode.RUN)

    # The kernel waits only 0.2 s for the request, which a busy machine may miss.
    assert any(comes_with_its_request() for _ in range(20))


def test_a_flood_of_text_is_cut_off():
    flood = [text(97, b"x" * 100_000)] * 11
    with peer([text(97)], flood) as (address, _), pytest.raises(DriverError, match="1 MiB"):
        exchange(address, "[job]", [], 30)


def test_a_request_for_a_file_ends_the_job_and_is_not_served():
    request = encode(97, Opcode.SENDFILE, b"secret.txt\0")
    with (
        peer([text(97)], [request]) as (address, heard),
        pytest.raises(DriverError, match="never serves"),
    ):
        exchange(address, "[job]", [], 30)
    sent = [message.opcode for message in Decoder().feed(b"".join(heard))]
    assert sent == [Opcode.PROBE, Opcode.JOBLINE, Opcode.JOB, Opcode.RUN, Opcode.QUIT]
