"""Daemon threads. An executor's would hold up the agent's exit behind a frozen server or drive."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable

from iofleet_agent.clock import steady_s


def spawn(action: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=action, args=args, daemon=True)
    thread.start()
    return thread


def join_all(threads: Iterable[threading.Thread], timeout_s: float) -> None:
    deadline_s = steady_s() + timeout_s
    for thread in threads:
        thread.join(max(0, deadline_s - steady_s()))
