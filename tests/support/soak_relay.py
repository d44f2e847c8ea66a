"""A TCP relay on loopback that can stall, or put garbage in place of its server's answers."""

import contextlib
import random
import socket
import threading
import time

_CHUNK_BYTES = 256 * 1024


class Relay:
    """`backends` gives the ports to try for each new connection, as a load balancer would."""

    def __init__(self, backends):
        self._backends = backends
        self._flowing = threading.Event()
        self._flowing.set()
        self._garbage = None
        self._garbage_bytes = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        _spawn(self._accept)

    def stall(self, seconds):
        """Nothing is lost: a request arrives late, even if its sender has given it up."""
        self._flowing.clear()
        time.sleep(seconds)
        self._flowing.set()

    def garble(self, seconds, seed):
        """Returns how many bytes of garbage were taken."""
        self._garbage, self._garbage_bytes = random.Random(seed).randbytes(_CHUNK_BYTES), 0
        time.sleep(seconds)
        self._garbage = None
        return self._garbage_bytes

    def close(self):
        # It wakes the thread that accepts, as closing would not.
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                _spawn(self._serve, self._listener.accept()[0])

    def _serve(self, client):
        with client:
            self._flowing.wait()
            if (server := self._connect()) is None:
                return
            with server:
                for each in (client, server):
                    each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                requests = _spawn(self._carry, client, server, False)
                self._carry(server, client, True)
                requests.join()

    def _connect(self):
        for port in self._backends():
            with contextlib.suppress(OSError):
                return socket.create_connection(("127.0.0.1", port))
        return None

    def _carry(self, source, sink, answers):
        try:
            while data := source.recv(_CHUNK_BYTES):
                self._flowing.wait()
                while answers and (garbage := self._garbage):
                    self._garbage_bytes += sink.send(garbage)
                sink.sendall(data)
            self._flowing.wait()
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            for each in (source, sink):
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


def _spawn(duty, *arguments):
    thread = threading.Thread(target=duty, args=arguments, daemon=True)
    thread.start()
    return thread
