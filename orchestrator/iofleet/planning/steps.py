"""Which step comes next: a pure function of the spec and the steps that are finished."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from iofleet.errors import InputError
from iofleet.planning.members import Member
from iofleet.specs.model import Spec, Test
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.contract.options import MIXED_PATTERNS, Value

MAX_STEPS = 10_000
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
    warmup_s: float = 0.0
    duration_s: float = 0.0
    # The params that vary within its test.
    swept: list[str] = field(default_factory=list)

    @property
    def runtime_s(self) -> int:
        """After this long its jobs end by themselves."""
        return math.ceil(START_TIMEOUT_S + self.warmup_s + self.duration_s + GRACE_S)

    @property
    def expected_s(self) -> float:
        return self.warmup_s + self.duration_s + OVERHEAD_S


FILL = StepPlan("fill", "prepare", "prepare", 1, {"rw": "write"})


def targets_to_fill(spec: Spec, member: Member) -> list[TargetFacts]:
    """Reads of blocks that were never written are answered from memory, so they are written first.

    Our own files need no consent for that; anything else does.
    """
    return [
        target
        for target in member.facts.targets
        if target.writable
        and not target.filled
        and (spec.allow_writes or target.kind == "missing" or target.ours)
    ]


def check_size(spec: Spec) -> None:
    count = sum(math.prod(map(len, test.sweeps.values())) * test.repeats for test in spec.tests)
    if count > MAX_STEPS:
        raise InputError(
            f"the spec makes {count:,} steps, and the limit is {MAX_STEPS:,}; "
            "shorten its lists or lower repeats"
        )


def points(test: Test) -> Iterator[dict[str, Value]]:
    for values in itertools.product(*test.sweeps.values()):
        params = test.options | dict(zip(test.sweeps, values, strict=True))
        if params["rw"] not in MIXED_PATTERNS:
            params.pop("rwmixread", None)
        yield params


def remaining_steps(
    spec: Spec, members: Sequence[Member], done: Collection[str]
) -> Iterator[StepPlan]:
    """The steps still to run, in order. Repeats go round all points, so drift favours none."""
    if FILL.key not in done and any(targets_to_fill(spec, member) for member in members):
        yield FILL
    for repeat in range(1, max(test.repeats for test in spec.tests) + 1):
        for number, test in enumerate(spec.tests):
            for index, params in enumerate(points(test) if repeat <= test.repeats else ()):
                key = f"{number}/{index}/{repeat}"
                if key not in done:
                    swept = [name for name in test.sweeps if name in params]
                    yield StepPlan(
                        key,
                        "measure",
                        test.name,
                        repeat,
                        params,
                        test.warmup_s,
                        test.duration_s,
                        swept,
                    )


def next_step(spec: Spec, members: Sequence[Member], done: Collection[str]) -> StepPlan | None:
    return next(remaining_steps(spec, members, done), None)
