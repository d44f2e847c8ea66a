import asyncio

from iofleet.api.routes import agents
from iofleet_agent.contract.messages import Pace, Report


def test_a_pace_begins_unevenly_each_time(monkeypatch):
    async def store(sent):
        return Pace(5) if sent[1].block == "large" else None

    async def answers(*blocks):
        return [await reports.take(1, Report("h", block)) for block in blocks]

    monkeypatch.setattr(agents, "in_one_transaction", lambda *_: store)
    monkeypatch.setattr(agents, "_GATHER_PACED_S", 0.001)
    reports = agents.Reports(None)
    first, second, small, again = asyncio.run(answers("large", "large", "small", "large"))
    assert (second, small) == (Pace(5), None)
    assert 1 <= first.every_s < 5
    assert 1 <= again.every_s < 5
