"""Lets requests that come together share one trip to a thread and to the database.

With hundreds of agents those trips cost more than the work. When all is quiet, nothing is gathered.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import psycopg
from starlette.concurrency import run_in_threadpool

from iofleet.store.database.pool import Connection, Pool, shorten_timeouts

Item = TypeVar("Item")
Result = TypeVar("Result")

# A report takes up to a megabyte while it is worked on.
_MOST_ITEMS = 50
# The larger a batch, the longer the next is gathered, so a small fleet hardly waits.
_GATHER_EACH_S = 0.006
# So many that wait behind a batch are taken beside it, while that one waits for the database.
_CROWD = 30


class _TryAloneError(Exception):
    """The batch failed, perhaps through another's item."""


@dataclass
class _Queue(Generic[Item, Result]):
    waiting: list[tuple[Item, asyncio.Future[Result]]] = field(default_factory=list)
    task: asyncio.Task[None] | None = None
    beside: asyncio.Task[None] | None = None
    answering: bool = False

    def take(self) -> list[tuple[Item, asyncio.Future[Result]]]:
        batch, self.waiting = self.waiting[:_MOST_ITEMS], self.waiting[_MOST_ITEMS:]
        return batch


class Batcher(Generic[Item, Result]):
    """`together` gives a result for each item, or raises having done nothing. All others wait for
    it, so it must not wait long for a lock. `alone` then gives each item its own result or error.
    """

    def __init__(
        self,
        together: Callable[[Sequence[Item]], Sequence[Result]],
        alone: Callable[[Item], Result],
        gather_s: float,
    ) -> None:
        self._together, self._alone, self._gather_s = together, alone, gather_s
        # With TLS there are two servers, each with its own loop.
        self._queues: dict[asyncio.AbstractEventLoop, _Queue[Item, Result]] = {}

    async def __call__(self, item: Item) -> Result:
        loop = asyncio.get_running_loop()
        queue = self._queues.setdefault(loop, _Queue())
        future: asyncio.Future[Result] = loop.create_future()
        queue.waiting.append((item, future))
        queue.task = queue.task or loop.create_task(self._serve(queue))
        if queue.answering and not queue.beside and len(queue.waiting) >= _CROWD:
            queue.beside = loop.create_task(self._serve_crowd(queue))
        with contextlib.suppress(_TryAloneError):
            return await future
        return await self.alone(item)

    async def alone(self, item: Item) -> Result:
        return await run_in_threadpool(self._alone, item)

    async def _serve(self, queue: _Queue[Item, Result]) -> None:
        while queue.waiting:
            batch = queue.take()
            due = asyncio.get_running_loop().time() + min(
                self._gather_s, _GATHER_EACH_S * len(batch)
            )
            queue.answering = True
            await self._answer(batch, queue)
            queue.answering = False
            if 1 < len(batch) < _MOST_ITEMS:
                await asyncio.sleep(due - asyncio.get_running_loop().time())
        queue.task = None

    async def _serve_crowd(self, queue: _Queue[Item, Result]) -> None:
        while len(queue.waiting) >= _CROWD:
            await self._answer(queue.take(), queue)
        queue.beside = None

    async def _answer(
        self, batch: list[tuple[Item, asyncio.Future[Result]]], queue: _Queue[Item, Result]
    ) -> None:
        try:
            results = await run_in_threadpool(self._together, [item for item, _ in batch])
        except Exception as error:
            # With no answer from the database, each alone and all behind would wait as long.
            away = isinstance(error, psycopg.OperationalError) and error.sqlstate is None
            if away:
                batch, queue.waiting = batch + queue.waiting, []
            for _, future in batch:
                if not future.cancelled():
                    future.set_exception(error if away else _TryAloneError())
            return
        for (_, future), result in zip(batch, results, strict=True):
            if not future.cancelled():
                future.set_result(result)


class Gathering:
    """Holds requests back, and lets them go on in the same turn of the loop, and so as one batch.

    Timers of their own would not, even if all were set for the same moment.
    """

    def __init__(self) -> None:
        self._ends: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}

    async def join(self, seconds: float) -> None:
        """The first to come waits that long."""
        loop = asyncio.get_running_loop()
        if loop not in self._ends:
            self._ends[loop] = asyncio.Event()
            loop.call_later(seconds, lambda: self._ends.pop(loop).set())
        await self._ends[loop].wait()


def in_one_transaction(
    pool: Pool, work: Callable[[Connection, Sequence[Item]], Sequence[Result]], gather_s: float
) -> Batcher[Item, Result]:
    def together(items: Sequence[Item]) -> Sequence[Result]:
        with pool.connection() as db:
            shorten_timeouts(db)
            return work(db, items)

    def alone(item: Item) -> Result:
        with pool.connection() as db:
            return work(db, [item])[0]

    return Batcher(together, alone, gather_s)
