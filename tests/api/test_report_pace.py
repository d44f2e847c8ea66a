import asyncio
import types

import numpy as np
import pytest

from iofleet.api.routes import agents
from iofleet_agent.contract.messages import EARLY_S, Orders, Pace, Poll


@pytest.mark.parametrize(("every_s", "late_s"), [(15, -1.5), (15, 3), (5, 0), (2, -0.8), (2, 0.5)])
def test_hosts_that_begin_together_spread_over_the_period_and_keep_to_it(every_s, late_s):
    """`late_s` is how much later than it was told to each report comes."""
    hosts, times = [f"node{number}" for number in range(500)], [np.zeros(500)]
    for _ in range(6):
        paces = map(agents.until_its_turn, hosts, [Pace(every_s)] * len(hosts), times[-1])
        waits = np.array([pace.every_s for pace in paces])
        assert 1 <= waits.min() <= waits.max() <= every_s + EARLY_S
        times.append(times[-1] + waits + late_s)
    fifths, _ = np.histogram(times[-1] % every_s, 5, (0, every_s))
    assert fifths == pytest.approx(100, abs=30)
    assert times[-1] - times[-2] == pytest.approx(every_s)


@pytest.mark.parametrize(("hosts", "in_turn"), [(200, 0), (300, 100)])
def test_a_crowd_hears_of_a_stop_in_turn(monkeypatch, hosts, in_turn):
    waits = []

    async def polls_of_all():
        together = asyncio.Barrier(hosts)

        async def read(_request):
            await together.wait()
            return Orders([], [1])

        monkeypatch.setattr(agents, "in_one_transaction", lambda *_: read)
        polls = agents.Polls(None, None)
        asked = (polls.orders(1, Poll(f"node{n}", "", [1], [])) for n in range(hosts))
        return await asyncio.gather(*asked)

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(agents, "time", types.SimpleNamespace(monotonic=lambda: 100.0))
    monkeypatch.setattr(agents.asyncio, "sleep", sleep)
    assert asyncio.run(polls_of_all()) == [Orders([], [1])] * hosts
    assert waits == pytest.approx([0.004 * n for n in range(in_turn)])
