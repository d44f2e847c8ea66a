"""A step with a fault, from its stored samples to its figures, its curve and its gate."""

from types import SimpleNamespace

import pytest

from iofleet.engine.results import campaign_document
from iofleet_agent.contract import histogram
from tests.engine import test_lifecycle
from tests.engine.test_actions import degraded_until, lab  # noqa: F401
from tests.engine.test_lifecycle import cluster  # noqa: F401

pytestmark = pytest.mark.xdist_group("lifecycle")


def run(lab, expect, top="", slow_s=0):  # noqa: F811
    """Both workers do half as much for `slow_s` after each fault."""
    test = f"rw: randread, faults: [{{at: 10s, action: stop, for: 4s}}], expect: {{{expect}}}"
    text = f"{{allow_faults: true, warmup: 1s, duration: 30s, {top} tests: [{{{test}}}]}}"
    campaign_id = lab.submit(text)
    for _ in range(200):
        starts = [at for command, _, _, at in lab.log if command == "do"]
        lab.a.iops = lab.b.iops = 50 if starts and lab.now_at < starts[-1] + slow_s - 0.5 else 100
        lab.second()
        if (result := campaign_document(lab.db, campaign_id)).finished_at:
            return result
    raise AssertionError(lab.log)


def test_the_periods_have_their_own_latencies_and_repeats_their_intervals(lab, monkeypatch):  # noqa: F811
    def pack(counts, _bucket):
        return histogram.pack(counts, histogram.bucket_of(10**5 if counts == [100] else 10**7))

    monkeypatch.setattr(test_lifecycle, "histogram", SimpleNamespace(pack=pack))
    result = run(lab, "recovery: <= 9s, dip: <= 40%, errors: <= 0", "repeats: 2,", slow_s=9)
    (fault,) = result.steps[0].events
    assert (fault.text, fault.host, fault.offset_s, fault.undone_s) == ("stop", "node", 10, 4)
    assert (fault.dip_pct, fault.recovery_s, fault.healed_s, fault.errors) == (50, 9, None, 0)
    periods = fault.before, fault.during, fault.after
    assert [(p.from_s, p.to_s, p.iops) for p in periods] == [
        (0, 10, 200),
        (10, 19, 100),
        (19, 30, 200),
    ]
    for name in ("p50", "max"):
        assert [p.latency_us[name] for p in periods] == pytest.approx([100, 1e4, 100], rel=0.01)
    (pooled,) = result.curves[0].points[0].faults
    assert (pooled.recovery_s, pooled.ci95["recovery_s"]) == (9, (9, 9))
    assert [each.outcome for each in result.gate.expectations] == ["pass", "fail", "pass"] * 2


@pytest.mark.parametrize(("degraded_s", "outcome"), [(6, "pass"), (1000, "fail")])
def test_a_back_end_that_is_seen_not_to_heal_fails_its_bound(lab, degraded_s, outcome):  # noqa: F811
    degraded_until(lab, degraded_s)
    result = run(lab, "healed: <= 25s", "wait_for_clean: 15s,")
    (held,) = result.gate.expectations
    assert held.outcome == outcome
    if outcome == "pass":
        assert held.measured == pytest.approx(4 + degraded_s, abs=1)
    else:
        # It was watched for the rest of the window, and through the wait for a clean back end.
        assert held.measured is None
        assert 20 + 15 <= held.at_least < 45
