import asyncio
import threading

import psycopg

from iofleet.api.batching import Batcher, Gathering


def outcomes(items, together, alone):
    async def ask():
        batcher = Batcher(together, alone, 0)
        return await asyncio.gather(*map(batcher, items), return_exceptions=True)

    return asyncio.run(ask())


def test_requests_that_come_together_share_calls_and_each_gets_its_own_result():
    calls = []

    def together(items):
        calls.append(len(items))
        return [-item for item in items]

    assert outcomes(range(125), together, None) == [-item for item in range(125)]
    assert calls == [50, 50, 25]


def test_requests_that_were_gathered_make_one_batch_each_time():
    calls, gathering = [], Gathering()

    def together(items):
        calls.append(len(items))
        return items

    async def rounds():
        batcher = Batcher(together, None, 0)

        async def request(item):
            # Only the first one's time counts.
            await gathering.join(0.01 + item)
            return await batcher(item)

        return [await asyncio.gather(*map(request, range(count))) for count in (5, 3)]

    assert asyncio.run(rounds()) == [[0, 1, 2, 3, 4], [0, 1, 2]]
    assert calls == [5, 3]


def test_a_bad_item_fails_alone():
    one, bad, other = outcomes([1, 0, 2], lambda items: [2 / n for n in items], lambda n: 2 / n)
    assert (one, type(bad), other) == (2, ZeroDivisionError, 1)


def test_a_database_that_is_away_is_not_asked_again_for_each():
    away = psycopg.OperationalError("no connection")

    calls = []

    def together(items):
        calls.append(len(items))
        raise away

    assert outcomes(range(250), together, lambda item: item) == [away] * 250
    assert calls == [50]


def test_a_crowd_is_served_beside_a_batch_that_waits():
    begun, crowd_served = threading.Event(), threading.Event()

    def together(items):
        if items == ["slow"]:
            begun.set()
            return [crowd_served.wait(30)]
        crowd_served.set()
        return items

    async def ask():
        batcher = Batcher(together, None, 0)
        slow = asyncio.ensure_future(batcher("slow"))
        await asyncio.to_thread(begun.wait)
        return await asyncio.gather(slow, *map(batcher, range(40)))

    assert asyncio.run(ask()) == [True, *range(40)]
