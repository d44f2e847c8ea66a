"""A port that relays to a real fio server until it is told to send something else."""

import contextlib
import select
import socket
import threading

from iofleet_agent.config import Address
from iofleet_agent.drivers.wire.frames import Decoder, encode


class Turncoat:
    """`babble` takes the protocol's version, and yields the bytes to send."""

    def __init__(self, real, babble):
        self._real, self._babble = real, babble
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.1)
        self.address = Address(*self._listener.getsockname())
        self.turned, self._closing = threading.Event(), threading.Event()
        self.sent_bytes = 0
        self._version = 1
        self._threads = [threading.Thread(target=self._accept)]
        self._threads[0].start()

    def close(self):
        self._closing.set()
        for thread in self._threads:
            thread.join()
        self._listener.close()

    def _accept(self):
        while not self._closing.is_set():
            with contextlib.suppress(TimeoutError):
                thread = threading.Thread(target=self._serve, args=self._listener.accept()[:1])
                thread.start()
                self._threads.append(thread)

    def _serve(self, agent):
        with agent, contextlib.suppress(OSError):
            if self.turned.is_set() or self._relay(agent):
                self._flood(agent)

    def _relay(self, agent):
        """Whole messages only, so that the babble begins between two. True if it was cut short."""
        decoder = Decoder()
        with socket.create_connection((self._real.host, self._real.port)) as fio:
            while not self.turned.is_set() and not self._closing.is_set():
                for source in select.select([agent, fio], [], [], 0.1)[0]:
                    if not (data := source.recv(2**18)):
                        return False
                    if source is agent:
                        fio.sendall(data)
                        continue
                    for message in decoder.feed(data):
                        self._version = message.version
                        agent.sendall(encode(*message))
        return True

    def _flood(self, agent):
        agent.settimeout(0.1)
        for piece in self._babble(self._version):
            unsent = memoryview(piece)
            while unsent:
                if self._closing.is_set():
                    return
                with contextlib.suppress(TimeoutError):
                    sent = agent.send(unsent)
                    unsent, self.sent_bytes = unsent[sent:], self.sent_bytes + sent
