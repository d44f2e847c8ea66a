"""The agent's end of an ssh connection. `iofleet run` passes requests on, and adds the token."""

from __future__ import annotations

import contextlib
import itertools
import logging
import queue
import time
from collections.abc import Callable
from typing import IO

from iofleet_agent.client import Client, UnansweredError
from iofleet_agent.clock import steady_s
from iofleet_agent.contract.ssh_link import SILENCE_S, Message, Sender, receive
from iofleet_agent.threads import spawn

_GONE: Message = {"error": "the ssh connection has ended"}


class Link(Client):
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        super().__init__()
        self.sender = Sender(outgoing)
        self.lost = False
        self._incoming = incoming
        self._heard_s = steady_s()
        self._ids = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[tuple[Message, bytes]]] = {}

    @property
    def url(self) -> str:
        return "the orchestrator"

    def listen(self, end: Callable[[], None]) -> None:
        """Calls `end` when told to, or when the connection closes or falls silent."""
        spawn(self._read, end)
        spawn(self._watch, end)

    def _exchange(self, path: str, body: bytes | None, timeout_s: float) -> tuple[int, bytes]:
        number = next(self._ids)
        answers = self._waiting[number] = queue.SimpleQueue()
        try:
            if self.lost:
                raise UnansweredError(_GONE["error"])
            self.sender.send("request", body or b"", id=number, path=path, timeout_s=timeout_s)
            answer, data = answers.get(timeout=timeout_s)
        except queue.Empty:
            raise UnansweredError("timed out") from None
        finally:
            del self._waiting[number]
        if "error" in answer:
            raise UnansweredError(answer["error"])
        return answer["status"], data

    def _read(self, end: Callable[[], None]) -> None:
        with contextlib.suppress(OSError, ValueError):
            while received := receive(self._incoming):
                self._heard_s, message = steady_s(), received[0]
                if message["kind"] == "end":
                    end()
                elif message["kind"] == "answer" and (answers := self._waiting.get(message["id"])):
                    answers.put(received)
        self._lose(end)

    def _watch(self, end: Callable[[], None]) -> None:
        while (left_s := self._heard_s + SILENCE_S - steady_s()) > 0:
            time.sleep(left_s)
        self._lose(end)

    def _lose(self, end: Callable[[], None]) -> None:
        self.lost = True
        for answers in self._waiting.copy().values():
            answers.put((_GONE, b""))
        end()


class LogHandler(logging.Handler):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link

    def emit(self, record: logging.LogRecord) -> None:
        self._link.sender.send("log", text=self.format(record))
