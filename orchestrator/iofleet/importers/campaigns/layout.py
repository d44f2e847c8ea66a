"""Sorts runs into tests, so that those of one load make a curve and its repeats."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

from iofleet.importers.campaigns import repeats as evidence
from iofleet.importers.campaigns.run_groups import RunGroup
from iofleet.importers.campaigns.uploads import printable
from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet.model.plan import StepPlan
from iofleet.model.spec import Test
from iofleet_agent.contract.options import Value

_DEPTH = ("iodepth", "numjobs")
# Two loads can have the same concurrency, as 1 × 4 and 4 × 1 do. They are not repeats, so each
# number of jobs then gets a curve. The last name is the axis.
_SWEEPS = (["concurrency"], ["numjobs", "concurrency"], ["iodepth", "concurrency"])

_Steps = list[tuple[StepPlan, RunGroup]]


def layout_of(groups: Sequence[RunGroup], notes: list[str]) -> list[tuple[Test, _Steps]]:
    sittings = evidence.sittings(groups)
    families = [
        family
        for alike in grouped(groups, _load).values()
        for together in _by_target(alike, sittings, notes)
        for named in _by_name(together)
        for own in _proven(named, notes)
        for family in _swept(own)
    ]
    place = {id(group): index for index, group in enumerate(groups)}
    families.sort(key=lambda family: min(place[id(group)] for group in family[0]))
    names = _names([family for family, _ in families])
    return [_test(name, *family) for name, family in zip(names, families, strict=True)]


def _load(group: RunGroup) -> Hashable:
    """A run whose file doesn't show its load is like no other."""
    params = group.params
    sized = params.keys() & {"bs", "bssplit"}
    shown = "rw" in params and sized and (group.in_flight or params.get("iodepth"))
    # A run that never began has no place on a curve, and must not break up the others'.
    if not (shown and group.parts):
        return id(group)
    source, _ = group.runs[0]
    # Along a curve, the size and a rate limit may follow the depth.
    following = dict.fromkeys(["size", *(params.keys() & evidence.RATES)], 0)
    return source.tool, tuple(sorted(_without_depth(params | following).items()))


def _by_target(
    groups: list[RunGroup], sittings: Mapping[int, int], notes: list[str]
) -> Iterable[list[RunGroup]]:
    """Runs on other targets are no repeats. Along a curve, files and sizes may follow the jobs."""

    def devices(group: RunGroup) -> Hashable:
        return tuple(path for path in group.paths if path.startswith("/dev/")), group.drives

    def circumstances(group: RunGroup) -> dict[str, Hashable]:
        return evidence.circumstances(group, sittings)

    for own in grouped(groups, _point).values():
        first, *others = map(circumstances, own)
        if differing := [what for what in first if any(o[what] != first[what] for o in others)]:
            notes.append(f"{_listed(own)} are not all repeats: they differ in {differing[0]}.")
            return grouped(groups, lambda group: tuple(circumstances(group).values())).values()
    # More jobs may well drive more devices.
    by_devices = len({group.jobs for group in groups}) == 1
    return grouped(groups, devices).values() if by_devices else [groups]


def _proven(groups: list[RunGroup], notes: list[str]) -> list[list[RunGroup]]:
    """Runs at one point that are not shown to be repeats are a test each."""
    alone = []
    for own in grouped(groups, _point).values():
        if why := evidence.doubt(own):
            notes.append(f"{_listed(own)} are not repeats: {why}.")
            alone += own
    apart = set(map(id, alone))
    rest = [group for group in groups if id(group) not in apart]
    return [[group] for group in alone] + ([rest] if rest else [])


def _listed(groups: Sequence[RunGroup]) -> str:
    files = dict.fromkeys(file for group in groups for file in group.files)
    return f"The {len(groups):,} runs of {wording.load(groups[0].params)} in {listing(files)}"


def _without_depth(params: dict[str, Value]) -> dict[str, Value]:
    return {name: value for name, value in params.items() if name not in _DEPTH}


def _point(group: RunGroup) -> Hashable:
    return *map(group.params.get, _DEPTH), group.jobs, group.in_flight


def _by_name(groups: list[RunGroup]) -> Iterable[list[RunGroup]]:
    """Stages of one file with the same load and different names differ in what it doesn't show."""
    stages = grouped(groups, lambda group: (_point(group), *group.files)).values()
    if all(len({group.name for group in stage}) == 1 for stage in stages):
        return [groups]
    return grouped(groups, lambda group: group.name).values()


def _swept(groups: list[RunGroup]) -> list[tuple[list[RunGroup], list[str]]]:
    """With the sweeps that tell their points apart; if none do, each point is a test."""
    points = grouped(groups, _point).values()
    if len(points) == 1:
        return [(groups, [])]
    same_jobs = len({(group.jobs, group.params.get("numjobs")) for group in groups}) == 1
    for swept in ([["iodepth"]] if same_jobs else []) + list(_SWEEPS):
        places = {tuple(map(_params(own[0], swept).get, swept)) for own in points}
        if len(places) == len(points) and all(map(all, places)):
            return [(groups, swept)]
    return [(own, []) for own in points]


def _params(group: RunGroup, swept: Sequence[str]) -> dict[str, Value]:
    by_concurrency = "concurrency" in swept and group.in_flight
    return group.params | ({"concurrency": group.in_flight or 0} if by_concurrency else {})


def _names(families: Sequence[list[RunGroup]]) -> list[str]:
    """The job's name where that tells the tests apart, or else the load or the file as well."""

    def load(family: list[RunGroup]) -> str:
        return wording.load(_without_depth(family[0].params)).strip()

    def plain(family: list[RunGroup]) -> str:
        return family[0].name if len({group.name for group in family}) == 1 else load(family)

    def target(family: list[RunGroup]) -> tuple[str, ...]:
        return (family[0].paths or family[0].drives)[:1]

    several_targets = len(set(map(target, families))) > 1
    files = Counter(family[0].files[0] for family in families)

    def fuller(family: list[RunGroup]) -> str:
        where = target(family) if several_targets else ()
        if len(family) > 1:
            return " ".join(dict.fromkeys([plain(family), load(family), *where]))
        file = family[0].files[0]
        return " ".join([file, plain(family), *where]) if files[file] > 1 else file

    uses = Counter(map(plain, families))
    names: dict[str, None] = {}
    for family in families:
        name = printable(plain(family) if uses[plain(family)] == 1 else fuller(family)) or "run"
        while name in names:
            name += f" ({len(names) + 1})"
        names[name] = None
    return list(names)


def _test(name: str, groups: list[RunGroup], swept: list[str]) -> tuple[Test, _Steps]:
    points = list(grouped(groups, _point).values())
    points.sort(key=lambda own: [int(_params(own[0], swept)[option]) for option in swept])
    axis = swept[-1] if swept else "iodepth" if "iodepth" in groups[0].params else "concurrency"
    repeats = max(map(len, points))
    loads = [_params(own[0], swept or ([axis] if repeats > 1 else [])) for own in points]
    test = Test(
        name,
        {k: v for k, v in loads[0].items() if all(load.get(k) == v for load in loads)},
        {option: list(dict.fromkeys(load[option] for load in loads)) for option in swept},
        warmup_s=0.0,
        duration_s=groups[0].runtime_s or 0.0,
        repeats=repeats,
        axis=axis if len(groups) > 1 else None,
    )
    steps = []
    for point, (own, params) in enumerate(zip(points, loads, strict=True)):
        for repeat, group in enumerate(sorted(own, key=lambda t: t.span or (0, 0)), start=1):
            plan = StepPlan(
                f"{name}/{point}/{repeat}",
                "measure",
                name,
                repeat,
                params,
                duration_s=group.runtime_s or 0.0,
                swept=swept,
                point=point,
                files=list(dict.fromkeys(group.files)),
                whole_load=group.whole_load,
            )
            steps.append((plan, group))
    return test, steps
