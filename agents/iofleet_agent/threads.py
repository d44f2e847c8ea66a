"""Daemon threads. An executor's would hold up the agent's exit behind a frozen server or drive."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from iofleet_agent.clock import steady_s

T = TypeVar("T")
R = TypeVar("R")
_MOST_AT_ONCE = 8


def spawn(action: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=action, args=args, daemon=True)
    thread.start()
    return thread


def each_at_once(action: Callable[[T], object], items: Iterable[T], most: int) -> None:
    turns = threading.Semaphore(most)

    def run(item: T) -> None:
        try:
            action(item)
        finally:
            turns.release()

    for thread in [spawn(run, item) for item in items if turns.acquire()]:
        thread.join()


def map_at_once(action: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Several at a time. It raises the first item's exception, once all have ended."""
    results: list[Future[R]] = [Future() for _ in items]

    def attempt(index: int) -> None:
        try:
            results[index].set_result(action(items[index]))
        except Exception as problem:
            results[index].set_exception(problem)

    each_at_once(attempt, range(len(items)), _MOST_AT_ONCE)
    return [each.result() for each in results]


def join_all(threads: Iterable[threading.Thread], timeout_s: float) -> None:
    deadline_s = steady_s() + timeout_s
    for thread in threads:
        thread.join(max(0, deadline_s - steady_s()))
