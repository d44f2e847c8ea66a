"""Which offers are one target, from what a machine says of its devices."""

import pytest

from iofleet.planning import sharing
from iofleet_agent.guard.observations import Observations
from iofleet_agent.guard.places import places
from tests.support.models import member, target

LAYERS = [
    "partition 8:1 sda1 8:0 100 400 sda",
    "partition 8:2 sda2 8:0 500 400 sda",
    "member 253:0 dm-0 8:2 0 400 sda2",
    "member 253:1 dm-1 8:2 0 400 sda2",
]


def offer(node, size=400, boot="a", identity="", **facts):
    machine = Observations({"boot_id": [boot], "layer": LAYERS})
    seen = Observations({"node": [node], "identity": [identity]})
    return target(f"/dev/{node}", places=places(seen, machine, size), **facts)


@pytest.mark.parametrize(
    ("one", "other", "reason"),
    [
        (offer("8:1"), offer("8:2"), None),
        (offer("253:0"), offer("253:1"), None),
        (offer("8:1"), offer("8:1", boot="b"), None),
        (offer("8:1"), offer("8:0", 100, writable=False), None),
        (offer("8:1"), offer("8:0", 1000, writable=False), "offers read-only"),
        (offer("253:0"), offer("8:0", 1000, writable=False), "offers read-only"),
        (offer("8:1", shared=True), offer("8:1", writable=False, shared=True), "offers read-only"),
        (offer("8:1", shared=True), offer("8:1", 200, shared=True), "in part"),
        (offer("8:1", shared=True), offer("8:1"), "set shared: true on each"),
        (offer("253:0", shared=True), offer("253:0", shared=True), None),
        (
            offer("253:7", identity="mpath-36001"),
            offer("8:16", boot="b", identity="naa.6001"),
            "set shared: true on each",
        ),
    ],
)
def test_a_write_is_refused_only_where_it_reaches_another_offer(one, other, reason):
    members = [member(1, targets=[one]), member(2, targets=[other])]
    refusals = list(sharing.refusals(members, {1: [one], 2: []}))
    assert [reason in each for each in refusals] == ([True] if reason else [])
    assert not list(sharing.refusals(members, {1: [], 2: []}))


def test_a_volume_that_a_whole_fleet_shares_is_not_compared_pair_by_pair(monkeypatch):
    lun = offer("8:1", shared=True)
    members = [member(n, host=f"h{n // 8}", targets=[lun]) for n in range(400)]
    reader = member(400, host="h0", targets=[offer("8:1", writable=False)])
    compared, overlaps = [], type(lun).overlaps
    monkeypatch.setattr(type(lun), "overlaps", lambda *two: compared.append(1) or overlaps(*two))
    assert not list(sharing.refusals(members, {each.id: [lun] for each in members}))
    seen = sharing.among(members, [*members, reader])
    refused = [bool(each.facts.targets[0].write_refusal) for each in seen]
    assert refused == [False] * 8 + [True] * 392
    assert len(compared) < 20 * len(members)
