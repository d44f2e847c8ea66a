"""MD RAID, in a made-up sysfs."""

import pytest

from iofleet_agent.back_ends.md import Md
from iofleet_agent.config import BackEndSettings
from iofleet_agent.contract.back_ends import Pool
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.host.drives import choose_with_back_end
from tests.agent.test_host_drives import worker
from tests.support.kernel_tree import KernelTree

GUEST = {"server": "s:1", "machine": "theirs"}


@pytest.fixture
def tree(tmp_path):
    tree = KernelTree(tmp_path)
    for letter in "abcd":
        tree.disk(f"sd{letter}")
    return tree


def array(tree, name, level, members, **files):
    idle = {"degraded": 0, "sync_action": "idle", "sync_speed": "none", "array_state": "clean"}
    files = idle | {"level": level, "raid_disks": len(members.split())} | files
    tree.disk(name, {f"md/{key}": value for key, value in files.items()}, slaves=members.split())


def md(tree, pool=None):
    return Md(BackEndSettings("md", pool=pool), tree.root, lambda: 1.0)


@pytest.mark.parametrize(
    ("level", "layout", "replicas", "erasure_coding"),
    [
        ("raid0", 0, 1, None),
        ("raid1", 0, 4, None),
        ("raid10", 0x102, 2, None),
        ("raid10", 0x10301, 3, None),
        ("raid5", 2, None, [3, 1]),
        ("raid6", 2, None, [2, 2]),
    ],
)
def test_copies_come_from_the_level(tree, level, layout, replicas, erasure_coding):
    array(tree, "md0", level, "sda sdb sdc sdd", layout=layout)
    tree.partition("md0", "md0p1")
    tree.disk("dm-0", slaves=["md0p1"])
    facts = md(tree).describe([worker(tree, "dm-0")]).facts
    assert facts.pools == [Pool("md0", replicas, erasure_coding, ["/dm-0"])]
    assert facts.settings["md0 level"] == level


@pytest.mark.parametrize(
    ("files", "expected", "bytes_per_s"),
    [
        ({}, {}, 0),
        ({"degraded": 1}, {"degraded": "md0 lacks 1 of its 2 drives"}, 0),
        ({"sync_action": "resync", "sync_speed": 2}, {"recovering": "md0 runs a resync"}, 2048),
        ({"sync_action": "check", "sync_speed": 2}, {"scrubbing": "md0 runs a check"}, 0),
        ({"array_state": "broken"}, {"unhealthy": "md0 is broken"}, 0),
    ],
)
def test_only_the_targets_array_gives_conditions(tree, files, expected, bytes_per_s):
    array(tree, "md0", "raid1", "sda sdb", **files)
    array(tree, "md1", "raid1", "sdc sdd", degraded=1)
    back_end = md(tree)
    back_end.describe([worker(tree, "md0")])
    state = back_end.read(after_load=False)
    assert (state.conditions, state.figures["recovery_bytes_per_s"]) == (expected, bytes_per_s)


def test_spares_and_failed_members_are_not_counted(tree):
    idle = {"dev-sdc/slot": "none", "dev-sdd/state": "faulty"}
    array(tree, "md0", "raid1", "sda sdb sdc sdd", raid_disks=2, **idle)
    workers = [worker(tree, "md0")]
    choice, _ = choose_with_back_end(tree.root, None, workers, md(tree).describe(workers))
    assert [drive.name for drive in choice.drives] == ["sda", "sdb"]


def test_an_array_of_arrays_has_their_conditions_and_unknown_copies(tree):
    array(tree, "md0", "raid1", "sda sdb")
    array(tree, "md1", "raid1", "sdc sdd", degraded=1)
    array(tree, "md2", "raid0", "md0 md1")
    back_end = md(tree)
    assert back_end.describe([worker(tree, "md2")]).facts.pools == [Pool("md2", targets=["/md2"])]
    assert back_end.read(after_load=False).conditions == {"degraded": "md1 lacks 1 of its 2 drives"}


def test_a_guest_s_array_is_the_named_one_or_not_known(tree):
    array(tree, "md0", "raid1", "sda sdb")
    array(tree, "md1", "raid0", "sdc sdd")
    guests = [worker(tree, "vdb", **GUEST)]
    assert md(tree).describe(guests).facts.default_pool is None
    found = md(tree, "md1").describe(guests)
    assert (found.facts.default_pool, list(found.devices)) == ("md1", ["md1"])


@pytest.mark.parametrize(("pool", "error"), [(None, "no MD array"), ("md9", "no array md9")])
def test_a_missing_array_is_named(tree, pool, error):
    with pytest.raises(IofleetError, match=error):
        md(tree, pool).describe([worker(tree, "sda")])


def test_a_target_beside_an_array_is_not_taken_to_lie_on_it(tree):
    array(tree, "md0", "raid1", "sda sdb", degraded=1)
    workers = [worker(tree, "sdc")]
    with pytest.raises(IofleetError, match="no target lies on an MD array"):
        md(tree).describe(workers)
