import pytest

from iofleet_agent.clock import Offset, better, measure


def test_the_quickest_round_trip_gives_the_offset():
    steady = iter([0, 4, 4, 4.2, 5, 7, 7, 8])
    answers = iter([1003.9, 1004.1, 1005.1, 1007.9])
    offset = measure(lambda: next(answers), lambda: next(steady))
    assert (offset.offset_s, offset.error_s) == pytest.approx((1000, 0.1))


@pytest.mark.parametrize(
    ("new", "replaces"),
    [
        pytest.param(Offset(1000.001, 0.002, 30), True, id="as quick"),
        pytest.param(Offset(1000.2, 0.3, 30), False, id="slow"),
        pytest.param(Offset(1000.2, 0.3, 7200), True, id="slow, but the old has drifted"),
        pytest.param(Offset(1060, 0.3, 30), True, id="slow, but the other clock was stepped"),
    ],
)
def test_a_new_offset_replaces_the_old_only_if_it_knows_better(new, replaces):
    assert (better(Offset(1000, 0.001, 0), new) is new) == replaces
