"""Planning follows a driver's row, whichever driver it is."""

import json
from dataclasses import replace

import pytest

from iofleet.errors import RefusedError
from iofleet.model.members import Member
from iofleet.planning.fitting import fit_and_check
from iofleet.specs.parser import parse_spec
from iofleet_agent.contract.capabilities import Driver
from iofleet_agent.contract.drivers import DRIVERS
from iofleet_agent.contract.messages import Core, TargetFacts, WorkerFacts
from iofleet_agent.drivers.table import RUNNERS

ABLE = Driver("the new tool", engine="new", key="new")
SHARING = {"share_workers": True, "groups": {"a": {"rw": "read"}, "b": {"rw": "write"}}}


def fitted(monkeypatch, driver, spec, test):
    monkeypatch.setitem(DRIVERS, "new", driver)
    target = TargetFacts("/dev/a", True, "block", 2**30, filled=True)
    facts = WorkerFacts("w", None, {}, [target], cores=[Core(0, 0, False)], spdk="new")
    source = json.dumps({"allow_writes": True, "tests": [{"rw": "randrw", **test}], **spec})
    members = [Member(1, "w", "h", "lab", facts)]
    return fit_and_check(parse_spec(source.encode(), "spec.yaml"), members)[0]


def test_every_row_has_the_code_that_runs_it():
    assert RUNNERS.keys() == DRIVERS.keys()


@pytest.mark.parametrize(
    ("lacks", "spec", "test", "refusal"),
    [
        ({"actions": ()}, {"precondition": "fill"}, {}, "can't fill"),
        ({"actions": ("fill",)}, {"precondition": "snia"}, {}, "can't purge"),
        ({"actions": ("fill",)}, {}, {"verify": True}, "can't do verify"),
        ({"self_timed": True}, {}, {"warmup": "auto"}, "can't do warmup: auto"),
        ({"histograms": False}, {}, {"expect": {"read.iops": ">= 1"}}, "can't do an expectation"),
        ({"shares_targets": False}, {}, SHARING, "can't do share_workers"),
        ({"always": {"sync": False}}, {}, {"sync": True}, "can't do sync"),
        ({"takes": ("rw",)}, {}, {"rate_iops": 100}, "can't do .*rate_iops"),
    ],
)
def test_a_spec_is_refused_only_for_what_the_row_lacks(monkeypatch, lacks, spec, test, refusal):
    assert set(fitted(monkeypatch, ABLE, spec, test).tests[0].values("ioengine")) == {"new"}
    with pytest.raises(RefusedError, match=f"the new tool {refusal}"):
        fitted(monkeypatch, replace(ABLE, **lacks), spec, test)
