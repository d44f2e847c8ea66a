import numpy as np
import pytest

from iofleet.api.routes.agents import until_its_turn
from iofleet_agent.contract.messages import EARLY_S, Pace


@pytest.mark.parametrize(("every_s", "late_s"), [(15, -1.5), (15, 3), (5, 0), (2, -0.8), (2, 0.5)])
def test_hosts_that_begin_together_spread_over_the_period_and_keep_to_it(every_s, late_s):
    """`late_s` is how much later than it was told to each report comes."""
    hosts, times = [f"node{number}" for number in range(500)], [np.zeros(500)]
    for _ in range(6):
        paces = map(until_its_turn, hosts, [Pace(every_s)] * len(hosts), times[-1])
        waits = np.array([pace.every_s for pace in paces])
        assert 1 <= waits.min() <= waits.max() <= every_s + EARLY_S
        times.append(times[-1] + waits + late_s)
    fifths, _ = np.histogram(times[-1] % every_s, 5, (0, every_s))
    assert fifths == pytest.approx(100, abs=30)
    assert times[-1] - times[-2] == pytest.approx(every_s)
