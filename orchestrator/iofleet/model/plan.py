"""What one step is to do."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from iofleet.model.spec import Fault, Group
from iofleet.model.summary import ROUNDS, Summary
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.options import MIXED_PATTERNS, Value

START_TIMEOUT_S = 60
# How long after the window's end the load stays on for a worker that is late.
GRACE_S = 10
# A step's start and stop, for estimates.
OVERHEAD_S = 3


@dataclass(frozen=True)
class StepPlan:
    # The same for every attempt at this step, and for no other step of the campaign.
    key: str
    kind: Literal["measure", "probe", "prepare"]
    test: str
    repeat: int
    params: dict[str, Value]
    # With `round_s` set, the warm-up ends once the load is steady, and this is its bound.
    warmup_s: float = 0.0
    duration_s: float = 0.0
    round_s: float | None = None
    # The params that vary within its test.
    swept: list[str] = field(default_factory=list)
    action: Literal["load", "scan", "fill", "purge", "verify"] = "load"
    groups: list[Group] = field(default_factory=list)
    # Which of its test's combinations of sweep values it is at.
    point: int = 0
    # Where a search stands.
    level: Level | None = None
    checksums: bool = False
    # The result files that an imported step comes from.
    files: list[str] = field(default_factory=list)
    # Those files list every option that was set.
    whole_load: bool = False
    # The back end's conditions that its test is meant to run in.
    conditions: list[str] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    # Its hooks, in their order.
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    # By hook, the hosts that offered it when the campaign was admitted. It runs on no other.
    hook_hosts: dict[str, list[str]] = field(default_factory=dict)
    # Of a read-back: the targets that it leaves out, since a fault took their workers away.
    unread_targets: int = 0
    # Of a fill after trims: the paths that it covers, by worker.
    trimmed: dict[str, list[str]] = field(default_factory=dict)

    @property
    def has_actions(self) -> bool:
        return bool(self.faults or self.before or self.after)

    @property
    def self_timed(self) -> bool:
        """Its generators time their own windows, and hand their figures in at the end."""
        return driver_of(self.params).self_timed

    @property
    def undirected(self) -> bool:
        """Its reads can't be told from its writes."""
        return not driver_of(self.params).histograms and self.params["rw"] in MIXED_PATTERNS

    @property
    def last_start_s(self) -> float:
        return max((group.start_s for group in self.groups), default=0.0)

    @property
    def window_s(self) -> float:
        """In a mixed load, the window is the part in which every group runs."""
        return self.duration_s - self.last_start_s

    @property
    def runtime_s(self) -> int:
        """After this long its jobs end by themselves."""
        starts_s = START_TIMEOUT_S * (2 if self.last_start_s else 1)
        return math.ceil(starts_s + self.warmup_s + self.duration_s + GRACE_S)

    @property
    def expected_s(self) -> float:
        """If the warm-up is automatic, the shortest that it can be."""
        warmup_s = self.warmup_s if self.round_s is None else ROUNDS * self.round_s
        return warmup_s + self.duration_s + OVERHEAD_S


@dataclass(frozen=True)
class Shape:
    """How much of the fleet a step uses. An imported step has null for what its files lack."""

    workers: int
    targets: int | None
    jobs: int | None
    in_flight: int | None
    # How many CPUs its jobs are pinned to; null if they aren't.
    cores: int | None


@dataclass(frozen=True)
class Finished:
    plan: StepPlan
    # Needed only for the steps of a search.
    summary: Summary | None = None
    before_resuming: bool = False


# The completed steps by key, in the order in which they ran.
History = Mapping[str, Finished]


@dataclass(frozen=True)
class Level:
    depth: int  # per job and target
    total_iops: int | None = None  # a cluster-wide rate limit
