"""Spreads a load over workers, targets and cores."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from iofleet.errors import RefusedError
from iofleet.model.grouping import grouped
from iofleet.model.members import Member
from iofleet.model.spec import ALL
from iofleet.specs.loads import one_at_a_time
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import Core, TargetFacts
from iofleet_agent.contract.options import Value, writes

T = TypeVar("T")

MAX_JOBS = 2048
MAX_DEPTH = 65536


class BeyondFleetError(RefusedError):
    """The load asks for more of something than this fleet has. `most` is what it does have."""

    def __init__(self, message: str, option: str, most: int | None = None) -> None:
        super().__init__(message)
        self.option = option
        self.most = most


@dataclass(frozen=True)
class Lane:
    """`jobs` jobs of `depth` each, going round `targets`. No other lane has those targets."""

    targets: list[TargetFacts]
    jobs: int
    depth: int
    cpus: tuple[int, ...] = ()


def _interleaved(rows: Iterable[Sequence[T]]) -> list[T]:
    return [item for column in itertools.zip_longest(*rows) for item in column if item is not None]


def _by_host(members: Sequence[Member]) -> list[list[Member]]:
    return list(grouped(members, lambda member: member.node).values())


def _first(items: Sequence[T], load: Mapping[str, Value], option: str, noun: str) -> list[T]:
    wanted = load.get(option, ALL)
    if wanted != ALL and int(wanted) > len(items):
        raise BeyondFleetError(
            f"{option} is {wanted}, but there are only {len(items)} {noun}; lower it, or write all",
            option,
            len(items),
        )
    return list(items if wanted == ALL else items[: int(wanted)])


def choose_workers(load: Mapping[str, Value], members: Sequence[Member]) -> list[Member]:
    """Any leading part of this order is spread evenly over the hosts."""
    return _first(_interleaved(_by_host(members)), load, "worker_count", "workers")


def place(
    load: Mapping[str, Value], workers: Sequence[Member], taken: dict[str, list[int]] | None = None
) -> dict[int, list[Lane]]:
    """By worker id; a worker that gets no share is left out. `workers` are in the order chosen.

    `taken` has, by machine, the CPUs that other loads were pinned to. It gains those of this one.
    """
    slots = _interleaved(
        _interleaved([(member, target) for target in member.facts.targets] for member in host)
        for host in _by_host(workers)
    )
    slots = _first(slots, load, "target_count", "targets")
    lanes: dict[int, list[Lane]] = {member.id: [] for member, _ in slots}
    if "concurrency" not in load:
        for member, target in slots:
            lanes[member.id].append(Lane([target], int(load["numjobs"]), int(load["iodepth"])))
    elif (in_flight := int(load["concurrency"])) >= len(slots) or not driver_of(load).goes_round:
        for (member, target), share in zip(slots, split(in_flight, len(slots)), strict=True):
            lanes[member.id] += [_lane(load, [target], share)] if share else []
    else:
        # Fewer I/Os than targets: each job goes round all of its worker's, so none is left idle.
        for worker_id, share in zip(list(lanes), split(in_flight, len(lanes)), strict=True):
            targets = [target for member, target in slots if member.id == worker_id]
            lanes[worker_id] = [_lane(load, targets, share)] if share else []
    taken = {} if taken is None else taken
    for member in workers:
        if lanes.get(member.id):
            busy = taken.setdefault(member.facts.machine or member.name, [])
            if driver_of(load).self_timed:
                lanes[member.id] = _by_node(load, member, lanes[member.id], busy)
            elif "cores" in load:
                lanes[member.id] = _pinned(load, member, lanes[member.id], busy)
            _check_limits(load, member, lanes[member.id])
    return {worker_id: placed for worker_id, placed in lanes.items() if placed}


def split(whole: int, parts: int) -> list[int]:
    """Shares that differ by one at most, and add up exactly."""
    return [whole // parts + (index < whole % parts) for index in range(parts)]


def _lane(load: Mapping[str, Value], targets: list[TargetFacts], in_flight: int) -> Lane:
    if one_at_a_time(load):
        return Lane(targets, in_flight, 1)
    return Lane(targets, 1, in_flight)


def _check_limits(load: Mapping[str, Value], member: Member, lanes: Sequence[Lane]) -> None:
    jobs, depth = sum(lane.jobs for lane in lanes), max(lane.depth for lane in lanes)
    option = "concurrency" if "concurrency" in load else "numjobs" if jobs > MAX_JOBS else "iodepth"
    for lane in lanes:
        if lane.jobs > 1 and writes(load) and lane.targets[0].one_writer:
            raise BeyondFleetError(
                f"{member.name} {lane.targets[0].path}: its feature exclusive-lock would make "
                f"{lane.jobs:,} jobs take turns to write; use iodepth in place of numjobs, disable "
                "the feature, or let iofleet make the image",
                "numjobs",
                1,
            )
    if jobs > MAX_JOBS or depth > MAX_DEPTH:
        raise BeyondFleetError(
            f"{member.name} would need {jobs:,} jobs of depth {depth:,}, and a worker runs at most "
            f"{MAX_JOBS:,} of {MAX_DEPTH:,}; lower {option}, or add workers",
            option,
        )


def _pinned(
    load: Mapping[str, Value], member: Member, lanes: list[Lane], busy: list[int]
) -> list[Lane]:
    """`busy` holds the CPUs that other workers on the same machine were given, and gains ours."""
    if not member.facts.cores:
        raise RefusedError(f"the CPUs of {member.name} are not known, so cores can't be set")
    count = len(_first(member.facts.cores, load, "cores", f"CPUs on {member.name}"))
    nodes = [lane.targets[0].numa_node for lane in lanes]
    cores = _choose_cores(member.facts.cores, nodes, count, busy)
    busy += [core.cpu for core in cores]
    pairs = _pair(nodes, cores)
    cpus = [tuple(core.cpu for index, core in pairs if index == n) for n in range(len(lanes))]
    if "concurrency" in load:
        return [replace(lane, cpus=own) for lane, own in zip(lanes, cpus, strict=True)]
    # Each pair of a core and a target has the full depth. One job serves all the targets of a
    # core, since jobs that take turns on it would waste it.
    pinned: dict[object, Lane] = {}
    for index, (lane, own) in enumerate(zip(lanes, cpus, strict=True)):
        shared = len(own) == 1 and not one_at_a_time(load)
        if shared and own in pinned:
            other = pinned[own]
            pinned[own] = Lane(
                other.targets + lane.targets, lane.jobs, other.depth + lane.depth, own
            )
        else:
            pinned[own if shared else index] = replace(lane, jobs=lane.jobs * len(own), cpus=own)
    return list(pinned.values())


def _by_node(
    load: Mapping[str, Value], member: Member, lanes: list[Lane], busy: list[int]
) -> list[Lane]:
    """A lane for each self-timed process. Its jobs are its pairs of a core and a target."""
    offered, targets = member.facts.cores, [lane.targets[0] for lane in lanes]
    if not offered:
        raise RefusedError(f"the CPUs of {member.name} are not known, so none can be chosen")
    count = min(len(targets), sum(not core.sibling for core in offered))
    if "cores" in load:
        count = len(_first(offered, load, "cores", f"CPUs on {member.name}"))
    chosen = _choose_cores(offered, [target.numa_node for target in targets], count, busy)
    busy += [core.cpu for core in chosen]
    cpus = {core.node: [each.cpu for each in chosen if each.node == core.node] for core in chosen}
    drives = {node: [target for target in targets if target.numa_node == node] for node in cpus}

    def burden(node: int) -> float:
        return len(drives[node]) / len(cpus[node])

    # No drive is left out for lack of a core on its node, and no core for lack of a drive.
    for target in targets:
        if target.numa_node not in cpus:
            drives[min(cpus, key=burden)].append(target)
    for node in [node for node in cpus if not drives[node]]:
        for cpu in cpus.pop(node):
            cpus[max(cpus, key=burden)].append(cpu)
    return [
        Lane(drives[node], max(len(own), len(drives[node])), lanes[0].depth, tuple(sorted(own)))
        for node, own in sorted(cpus.items())
    ]


def _choose_cores(
    cores: Sequence[Core], nodes: Sequence[int | None], count: int, busy: Sequence[int]
) -> list[Core]:
    """Each next core comes from the node whose drives have the fewest, whole cores first."""
    chosen: list[Core] = []
    free = list(cores)

    def rank(core: Core) -> tuple[float, ...]:
        drives = sum(node in (core.node, None) for node in nodes)
        served = sum(each.node == core.node for each in chosen) / drives if drives else 0
        return (not drives, busy.count(core.cpu), core.sibling, served, -drives)

    for _ in range(count):
        chosen.append(min(free, key=rank))
        free.remove(chosen[-1])
    return chosen


def _pair(nodes: Sequence[int | None], cores: Sequence[Core]) -> list[tuple[int, Core]]:
    """Gives every lane a core and every core a lane, on one NUMA node wherever that can be."""
    pairs: list[tuple[int, Core]] = []

    def cost(index: int, core: Core) -> tuple[bool, int]:
        far = nodes[index] not in (core.node, None)
        return far, sum(index == other or core == used for other, used in pairs)

    for index in range(len(nodes)):
        pairs.append(min(((index, core) for core in cores), key=lambda pair: cost(*pair)))
    for core in cores:
        if all(core != used for _, used in pairs):
            pairs.append(min(((n, core) for n in range(len(nodes))), key=lambda pair: cost(*pair)))
    return pairs
