"""What `iofleet run` and an agent say to each other through an ssh connection's own streams.

A message is a line of JSON, and then as many bytes as its `size` says.

to the agent    start (host, workers, data_dir)   answer (id, status or error)   end   ping
from the agent  request (id, path, timeout_s)   ready (problems)   log, error (text)   end   ping
"""

from __future__ import annotations

import contextlib
import json
import queue
import threading
from typing import IO, Any

PING_EVERY_S = 5.0
# An agent that hears nothing for so long ends. sshd may take hours to notice a dead peer.
SILENCE_S = 30.0
MAX_LINE_BYTES = 1024 * 1024
MAX_BODY_BYTES = 64 * 1024 * 1024

Message = dict[str, Any]


def receive(stream: IO[bytes]) -> tuple[Message, bytes] | None:
    """None once the stream has ended. Raises ValueError for what is no message."""
    line = stream.readline(MAX_LINE_BYTES)
    if not line.endswith(b"\n") and len(line) < MAX_LINE_BYTES:
        return None
    try:
        message = json.loads(line)
        size = message["size"]
        if not (isinstance(message["kind"], str) and 0 <= size <= MAX_BODY_BYTES):
            raise ValueError
        body = stream.read(size)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ValueError(f"{line[:80].decode(errors='replace').strip()!r} is no message") from None
    return (message, body) if len(body) == size else None


def encode(kind: str, body: bytes = b"", **fields: object) -> bytes:
    return json.dumps({"kind": kind, "size": len(body), **fields}).encode() + b"\n" + body


class Sender:
    """Writes on a thread of its own, so that a dead connection holds up nobody."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, args=(stream,), daemon=True)
        self._thread.start()

    def send(self, kind: str, body: bytes = b"", **fields: object) -> None:
        self._queue.put(encode(kind, body, **fields))

    def close(self, timeout_s: float) -> None:
        """Closes the stream, after what was sent."""
        self._queue.put(None)
        self._thread.join(timeout_s)

    def _write(self, stream: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stream:
            while True:
                try:
                    data = self._queue.get(timeout=PING_EVERY_S)
                except queue.Empty:
                    data = encode("ping")
                if data is None:
                    return
                stream.write(data)
                stream.flush()
