"""The back end's readings and the drives' counters on a step's grid."""

import numpy as np

from iofleet.analysis.back_end_series import (
    ConditionSpan,
    back_end_series,
    back_ends_of,
    counted_drives,
    drive_series,
)
from iofleet_agent.contract.back_ends import BackEndFacts, BackEndState, Pool
from iofleet_agent.contract.hosts import DriveFacts, HostFacts


def systems(**facts):
    return back_ends_of((host, HostFacts(back_end=own)) for host, own in facts.items())


def test_hosts_that_ask_one_system_have_it_once_with_all_their_pools():
    (ceph,) = systems(
        a=BackEndFacts("ceph", problem="no answer"),
        b=BackEndFacts("ceph", "x", "19", [Pool("two", 3)]),
        c=BackEndFacts("ceph", "x", "19", [Pool("one", 2), Pool("two", 3)]),
        d=None,
    )
    assert ceph.hosts == ["a", "b", "c"]
    assert ceph.facts == BackEndFacts("ceph", "x", "19", [Pool("one", 2), Pool("two", 3)])
    assert len(systems(a=BackEndFacts("md", "x"), b=BackEndFacts("md", "y"))) == 2


def test_one_host_stands_in_for_another_and_silence_is_null():
    (ceph,) = systems(a=BackEndFacts("ceph", "x"), b=BackEndFacts("ceph", "x"))
    readings = {
        "a": [
            BackEndState(100, {"degraded": "7 objects"}, {"degraded_objects": 7}),
            BackEndState(104, problem="no answer"),
        ],
        "b": [
            BackEndState(101, {"degraded": "6 objects"}, {"degraded_objects": 6}),
            BackEndState(105, {}, {"degraded_objects": 0}),
        ],
    }
    series = back_end_series(ceph, readings, range(100, 118))
    assert series.degraded_objects == [7, 7, 6, *[0] * 12, None, None, None]
    assert series.answered == [True] * 15 + [False] * 3
    assert series.read_iops == [None] * 18
    assert series.conditions == [ConditionSpan("degraded", 0, 3, "7 objects")]


def test_each_drive_counts_once_and_none_if_some_may_be_missing():
    one, two = DriveFacts("sda", listed=True), DriveFacts("sdb", listed=True)
    hosts = {
        "a": HostFacts("kernel", drives=[one]),
        "b": HostFacts("kernel", drives=[one, two]),
        "c": HostFacts("another", drives=[one]),
        "guest": HostFacts("third", drives=[DriveFacts("vda", listed=False, virtual=True)]),
    }
    assert counted_drives(hosts) == {"a": {"sda"}, "b": {"sdb"}, "c": {"sda"}}
    assert counted_drives(hosts | {"offline": None}) == {}
    assert counted_drives(hosts | {"blind": HostFacts(drives_problem="not found")}) == {}


def test_the_drives_of_a_second_that_a_host_lacks_are_null():
    early = np.array([[9.5, 10.5, 100, 0], [10.5, 11.5, 200, 0], [11.5, 13, 200, 0]])
    short = np.array([[10, 12.5, 10, 4]])
    series = drive_series([early, short], range(10, 13))
    assert (series.read_iops, series.write_iops) == ([160, 210, None], [4, 4, None])
