"""A spec once it is read: plain bytes, seconds and counts. Campaigns store it in this form."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from iofleet_agent.contract.actions import ActionFacts
from iofleet_agent.contract.options import (
    FLUSH_OPTIONS,
    MIXED_PATTERNS,
    Parser,
    Value,
    directions,
    pattern_of,
    within,
)
from iofleet_agent.contract.units import parse_count

Direction = Literal["total", "read", "write", "trim", "flush"]
Comparison = Literal[">=", "<=", ">", "<"]
Precondition = Literal["none", "fill", "snia"]
Selector = dict[str, list[str]]

# The value of worker_count, target_count or cores that stands for as many as there are.
ALL = "all"
WAIT_FOR_CLEAN_S = 300.0
# As a fault's host, every host that offers its action.
EACH = "each"
# These sweeps tell steps apart in their params, and never reach fio.
ACTION_SWEEPS = BEFORE, FAULT_HOST = "before", "fault_host"
# No action has such a name.
_NO_HOOKS = "(none)"
# The figures that only a step with faults has.
FAULT_METRICS = ("recovery", "healed", "errors", "dip")
# More of these is more load, so IOPS could rise in proportion.
SCALING_AXES = (
    *("concurrency", "iodepth", "numjobs", "cores", "worker_count", "target_count"),
    *("total_iops", "rate_iops", "rate"),
)


@dataclass(frozen=True)
class Bound:
    """A limit on one figure of a step."""

    # As the user wrote it.
    text: str
    direction: Direction
    # iops, bytes_per_s, longest_pause in seconds, or a latency in µs: mean, max, p99.9 and so on.
    # Or one of FAULT_METRICS: recovery and healed in seconds, errors, or dip in percent.
    metric: str
    comparison: Comparison
    limit: float
    # Of a mixed load, the group that it is about.
    group: str | None = None


@dataclass(frozen=True)
class Group:
    """Those workers of a mixed load that run one of its loads."""

    name: str
    workers: Selector
    # After the warm-up.
    start_s: float
    # It leaves its workers to the later groups too.
    shares_workers: bool = False
    # Patterns that select among the campaign's targets; none means all.
    targets: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Fault:
    """An action that is run under load."""

    action: str
    # From the window's start.
    at_s: float
    # Until its undo. None for an action that has none.
    for_s: float | None = None
    # Once the campaign is admitted, every step's fault has its host.
    host: str | None = None
    # Its host is its step's value of the sweep FAULT_HOST.
    swept: bool = False


@dataclass(frozen=True)
class Search:
    limits: list[Bound]
    probe_s: float
    max_depth: int


@dataclass(frozen=True)
class System:
    """What the user declares about the storage, since no agent can see it. None is undeclared."""

    replicas: int | None = None
    # Data and parity blocks in a stripe.
    erasure_coding: tuple[int, int] | None = None
    # It compresses or deduplicates, so its drives may see less than the load.
    data_reduction: bool = False
    # These two are for the whole cluster.
    cache_bytes: int | None = None
    capacity_bytes: int | None = None
    # Rated IOPS, of each drive and of each controller.
    drive_iops: int | None = None
    drive_write_iops: int | None = None
    controller_iops: int | None = None
    controllers: int | None = None
    price: float | None = None
    currency: str = ""


@dataclass(frozen=True)
class Test:
    name: str
    # In a mixed load, a group's options are named GROUP.OPTION.
    options: dict[str, Value]
    # The options that were given as lists, in the order in which they were written.
    sweeps: dict[str, list[Value]]
    # With `round_s` set, the warm-up ends once the load is steady, and this is its bound.
    warmup_s: float
    duration_s: float
    repeats: int = 1
    round_s: float | None = None
    expect: list[Bound] = field(default_factory=list)
    # Without consent to write, it is left out rather than refused.
    optional: bool = False
    # The sweep that its curves run along, if the user chose one.
    axis: str | None = None
    search: Search | None = None
    groups: list[Group] = field(default_factory=list)
    # Its blocks carry checksums, and are read back after each step.
    verify: bool = False
    # The checks whose warnings don't count towards its verdicts, each with the user's reason.
    waive: dict[str, str] = field(default_factory=dict)
    # Those whose failures don't either.
    waive_failures: dict[str, str] = field(default_factory=dict)
    # The back end's conditions that it is meant to run in, such as "degraded".
    conditions: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # Actions for each host that offers them, around each step.
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    # By hook, the hosts that offered it when the campaign was admitted.
    hook_hosts: dict[str, list[str]] = field(default_factory=dict)
    # By point, where the fleet changed it: the value on its axis, or None if it is left out.
    fitted: dict[int, int | None] = field(default_factory=dict)
    # Its ioengine was written out, so a worker's own engine must not replace it.
    names_engine: bool = field(default=False, compare=False)

    @property
    def curve_axis(self) -> str:
        """Repeats without a sweep make a curve of one point, which carries their mean."""
        names = list(self.sweeps or self.options)
        scaling = [name for axis in SCALING_AXES for name in names if plain(name) == axis]
        return self.axis or (scaling[0] if scaling else names[-1])

    @property
    def hooks(self) -> list[str]:
        """Those of any of its steps."""
        swept = (name for label in self.sweeps.get(BEFORE, []) for name in hooks_in(label))
        return list(dict.fromkeys([*self.before, *swept, *self.after]))

    @property
    def actions(self) -> list[str]:
        return list(dict.fromkeys([*(fault.action for fault in self.faults), *self.hooks]))

    def faults_on(self, swept_host: Value | None) -> list[Fault]:
        """Those of a step with that value of FAULT_HOST."""
        return [replace(each, host=str(swept_host)) if each.swept else each for each in self.faults]

    def directions(self, group: str | None = None) -> set[str]:
        """Those of any of its steps, with "flush" if it flushes. Without `group`, of any group."""
        given = {name: [value] for name, value in self.options.items()} | self.sweeps
        found: set[str] = set()
        for name in [group] if group else [each.name for each in self.groups] or [""]:
            own = {k: v for k, v in given.items() if "." not in k}
            own |= {plain(k): v for k, v in given.items() if k.startswith(f"{name}.")}
            ways = directions_among(own)
            flushes = "write" in ways and any(v for k in FLUSH_OPTIONS for v in own.get(k, []))
            found |= ways | ({"flush"} if flushes else set())
        return found

    def values(self, option: str) -> list[Value]:
        """Every value that the option takes in this test, in any of its groups."""
        given = {name: [value] for name, value in self.options.items()} | self.sweeps
        return [v for name, values in given.items() if plain(name) == option for v in values]


@dataclass(frozen=True)
class Spec:
    name: str
    tests: list[Test]
    # A worker is selected if, for each label, it has one of the values.
    workers: Selector = field(default_factory=dict)
    # Patterns that select among the targets that the workers offer; none means all.
    targets: list[str] = field(default_factory=list)
    allow_writes: bool = False
    allow_faults: bool = False
    # By host and name, its actions as they were offered when the campaign was admitted.
    admitted_actions: dict[str, dict[str, ActionFacts]] = field(default_factory=dict)
    precondition: Precondition = "none"
    # Sweep values that are beyond this fleet are left out, rather than refused.
    fit: bool = False
    system: System = System()
    # How many more times an incomplete step is run.
    retries: int = 0
    tags: dict[str, str] = field(default_factory=dict)
    # A campaign's id or name, or a baseline's name.
    baseline: str | None = None
    # In percent, by figure; see tolerances.py.
    tolerances: dict[str, float] = field(default_factory=dict)
    # It was launched from a plan, and may write only what that showed.
    held_to_plan: bool = False
    # For how long a step may wait for a clean back end.
    wait_for_clean_s: float = WAIT_FOR_CLEAN_S


def plain(name: str) -> str:
    """An option's name without its group's."""
    return name.rpartition(".")[2]


def directions_among(values: Mapping[str, Sequence[Value]]) -> set[str]:
    """Those that any combination of the options' values uses."""
    return {
        way
        for rw in values["rw"]
        for reads in values.get("rwmixread", [50])
        for way in directions({"rw": rw, "rwmixread": reads})
    }


def hooks_label(names: Sequence[str]) -> str:
    """One value of the sweep BEFORE."""
    return "+".join(names) or _NO_HOOKS


def hooks_in(label: Value) -> list[str]:
    return [] if label == _NO_HOOKS else str(label).split("+")


def load_of(params: Mapping[str, Value], group: str | None = None) -> dict[str, Value]:
    """The options of one group, or of a test that has none."""
    load = {name: value for name, value in params.items() if "." not in name}
    load |= {plain(name): value for name, value in params.items() if name.startswith(f"{group}.")}
    if "rw" in load and pattern_of(load["rw"]) not in MIXED_PATTERNS:
        load.pop("rwmixread", None)
    return load


def _count_or_all(text: str) -> Value:
    return ALL if text.strip().lower() == ALL else within(parse_count, 1, 10**6)(text)


# These shape the load over the cluster, and never reach fio.
CLUSTER_OPTIONS: Mapping[str, Parser] = {
    "worker_count": _count_or_all,
    "target_count": _count_or_all,
    "cores": _count_or_all,
    "concurrency": within(parse_count, 1, 10**7),
    "total_iops": within(parse_count, 1, 10**10),
}
