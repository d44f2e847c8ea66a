from iofleet_agent.drivers.base import JobStats, Totals
from iofleet_agent.drivers.sampling import Ramp


def verdicts(starts_ms, moments_ms):
    """fio counts the runtime of a job that has not begun from the zero of its clock."""
    ramp = Ramp(len(starts_ms))
    for at in moments_ms:
        thread_ms = sum(at - start if start <= at else at for start in starts_ms)
        totals = Totals(ios=at, issued=at)
        ramp.add([JobStats("job", runtime_ms=at - starts_ms[0], thread_ms=thread_ms, read=totals)])
        yield ramp.ramping


def test_a_lone_job_has_no_ramp():
    assert list(verdicts([100], [1000])) == [False]


def test_the_interval_in_which_the_last_job_begins_is_ramping():
    assert list(verdicts([100, 200], [1000, 2000])) == [True, False]
    assert list(verdicts([100, 200, 1100], [1000, 2000, 3000])) == [True, True, False]


def test_snapshots_that_come_together_prove_nothing():
    assert list(verdicts([100, 1100], [1000, 1010])) == [True, True]
