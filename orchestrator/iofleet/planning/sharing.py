"""What several workers have in common: a target under any of its names, or a file system."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from iofleet.model.members import Member, listing
from iofleet_agent.contract.messages import TargetFacts, read_only_refusal
from iofleet_agent.contract.units import format_size

Offer = tuple[Member, TargetFacts]


class _Offers:
    """Looked up by the names of their places, since a fleet may have thousands."""

    def __init__(self, members: Iterable[Member] = ()) -> None:
        self._by_name: dict[str, list[Offer]] = defaultdict(list)
        self._alike: dict[Hashable, list[str]] = defaultdict(list)
        for member in members:
            for target in member.facts.targets:
                self.add(member, target)

    def add(self, member: Member, target: TargetFacts) -> None:
        """Thousands may offer one volume alike. Whoever looks needs only the first of them that is
        not its own, or not its host's.
        """
        hosts = self._alike[*target.places, target.writable, target.shared, target.filled]
        first_of_another_host = len(set(hosts)) == 1 and member.host not in hosts
        if len(hosts) >= 2 and not first_of_another_host:
            return
        hosts.append(member.host)
        for place in target.places:
            self._by_name[place.name].append((member, target))

    def overlapping(self, member: Member, target: TargetFacts) -> Iterator[Offer]:
        for place in target.places:
            for owner, other in self._by_name[place.name]:
                if (owner.id, other.path) != (member.id, target.path) and target.overlaps(other):
                    yield owner, other


def among(members: Sequence[Member], fleet: Sequence[Member]) -> list[Member]:
    """The members with what only the fleet shows: who else filled a target, or wants it kept."""
    offered, selected = _Offers(fleet), _Offers(members)

    def seen_by_all(member: Member, target: TargetFacts) -> TargetFacts:
        if not target.writable:
            return target
        for owner, other in offered.overlapping(member, target):
            # Its own agent has newer facts on the offers of the same host.
            if not other.writable and owner.host != member.host:
                refusal = read_only_refusal(target, f"{owner.host}/{owner.facts.name}", other)
                return replace(target, write_refusal=refusal)
        twins = (other for _, other in selected.overlapping(member, target))
        filled = target.filled or any(other.filled and _same(target, other) for other in twins)
        return replace(target, filled=filled)

    return [
        replace(m, facts=replace(m.facts, targets=[seen_by_all(m, t) for t in m.facts.targets]))
        for m in members
    ]


def once_each(
    members: Sequence[Member], targets: Mapping[int, Sequence[TargetFacts]]
) -> dict[int, list[TargetFacts]]:
    """`targets`, by worker id, with each shared one left to the first worker that has it."""
    taken = _Offers()
    kept: dict[int, list[TargetFacts]] = {member.id: [] for member in members}
    for member in members:
        for target in targets[member.id]:
            if not any(_same(target, other) for _, other in taken.overlapping(member, target)):
                taken.add(member, target)
                kept[member.id].append(target)
    return kept


def refusals(
    members: Sequence[Member], written: Mapping[int, Sequence[TargetFacts]]
) -> Iterator[str]:
    offers = _Offers(members)
    for member in members:
        for target in written[member.id]:
            for owner, other in offers.overlapping(member, target):
                if reason := _conflict(target, owner, other):
                    yield f"{member.name}: {reason}"
                    break
    yield from _lack_of_space(members, once_each(members, written))


def _same(one: TargetFacts, other: TargetFacts) -> bool:
    return any(place.exact and place in other.places for place in one.places)


def _conflict(target: TargetFacts, owner: Member, other: TargetFacts) -> str | None:
    if not other.writable:
        return read_only_refusal(target, owner.name, other)
    if not _same(target, other):
        return (
            f"{target.path} overlaps {other.path} of {owner.name} in part; remove one, or offer "
            "the same bytes in both with shared: true"
        )
    if not (target.shared and other.shared):
        return (
            f"{target.path} is the same target as {other.path} of {owner.name}; give each worker "
            "its own, or if they are to write to it together, set shared: true on each offer"
        )
    return None


def _lack_of_space(
    members: Sequence[Member], written: Mapping[int, Sequence[TargetFacts]]
) -> Iterator[str]:
    files = defaultdict(list)
    for member in members:
        for target in written[member.id]:
            if target.space:
                files[target.space.file_system].append(
                    (f"{member.name} {target.path}", target.space)
                )
    for together in files.values():
        needed = sum(space.needed_bytes for _, space in together)
        least = min((space for _, space in together), key=lambda space: space.free_bytes)
        if not least.holds(needed):
            yield (
                f"there is no room for {listing(name for name, _ in together)}: they need "
                f"{format_size(needed)} more of one file system and a little to spare, and "
                f"{format_size(least.free_bytes)} is free; lower size: or make room"
            )
