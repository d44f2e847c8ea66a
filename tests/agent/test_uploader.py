import contextlib

import pytest

from iofleet_agent.contract.messages import Flow, Sample
from iofleet_agent.http_client import HttpClient
from iofleet_agent.spool import Spool
from iofleet_agent.uploader import LINGER_S, Uploader
from tests.support.mock_orchestrator import TOKEN, MockOrchestrator


class EnoughError(Exception):
    pass


def test_it_gathers_for_as_long_as_it_was_last_told_and_passes_over_damage(tmp_path, caplog):
    paces, waits = [{"every_s": 5}, {"every_s": 1e9}, None], []

    class Watched(Spool):
        def wait(self, linger_s, *, for_one_each=False):
            waits.append((linger_s - LINGER_S, for_one_each))
            if not paces:
                raise EnoughError
            mock.pace = paces.pop(0)
            for flow in (Flow(1, 1, 1, "x"), None):
                self.add_sample(Sample(1, len(waits), 0, 1, 1, 0, flow, None))

    with (
        MockOrchestrator() as mock,
        contextlib.closing(HttpClient(lambda: mock.url, TOKEN)) as client,
        pytest.raises(EnoughError),
    ):
        Uploader("h", Watched(tmp_path), client).run()
    assert [(round(more_s), each) for more_s, each in waits] == [(0, 1), (4, 0), (0, 1), (0, 1)]
    assert mock.sequences(1) == [1, 2, 3]
    assert "a sample is damaged" in caplog.text
