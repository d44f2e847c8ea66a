"""What a campaign would do: the answer to a dry run."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from iofleet.model import wording
from iofleet.model.actions import HostActions, Role
from iofleet.model.members import Member
from iofleet.model.pace import Pace
from iofleet.model.plan import StepPlan
from iofleet.model.spec import Spec
from iofleet.planning.actions import Offers
from iofleet.planning.estimate import time_of
from iofleet.planning.preflight import targets_written, test_writes
from iofleet.planning.preparation import targets_of
from iofleet.planning.steps import remaining_steps
from iofleet_agent.contract.options import Value

_UNTIMED_ACTIONS = "The time leaves out hooks, and any wait for the back end to heal."


@dataclass(frozen=True)
class Admitted:
    spec: Spec
    members: list[Member]
    notes: list[str]
    pace: Pace = field(default_factory=Pace)
    hosts: list[HostActions] = field(default_factory=list)


class PlannedStep(BaseModel):
    kind: Literal["measure", "probe", "prepare"]
    test: str
    repeat: int
    params: dict[str, Value]
    swept: list[str]
    action: str
    warmup_s: float = Field(description="If `round_s` is set, the automatic warm-up's bound.")
    round_s: float | None
    duration_s: float
    range_s: tuple[float, float] = Field(description="How long it takes, until the next begins.")


class PlannedTarget(BaseModel):
    worker: str
    host: str
    path: str
    kind: str
    size_bytes: int | None
    use: Literal["read", "create", "overwrite"]
    filled_first: bool


class PlannedAction(BaseModel):
    name: str
    host: str
    role: Role
    at_s: float | None = Field(description="For a fault: from the window's start.")
    for_s: float | None = Field(description="For a fault: until its undo.")
    has_undo: bool
    affects: list[str] = Field(description="The hosts whose workers it may take away.")
    steps: list[int] = Field(description="Those that run it, counted from 1.")

    @property
    def where(self) -> str:
        others = [host for host in self.affects if host != self.host]
        return f"{self.host} (affects {wording.some(others)})" if others else self.host

    @property
    def when(self) -> str:
        if self.at_s is None:
            return f"{self.role} the load"
        return f"{wording.duration(self.at_s)} into the window"

    @property
    def until(self) -> str:
        if self.for_s is not None:
            return f"{wording.duration(self.for_s)} later"
        return "as the step ends" if self.has_undo else "no undo"


class Preview(BaseModel):
    name: str
    writes: bool = Field(description="Whether any test writes.")
    steps: list[PlannedStep] = Field(description="For a search, a guess at how many it takes.")
    targets: list[PlannedTarget]
    actions: list[PlannedAction] = Field(default=[], description="Its faults and hooks, by host.")
    fill_bytes: int = Field(description="What is written in full first.")
    estimated_s: float = Field(
        description="With fills and the like, and with automatic warm-ups at their shortest."
    )
    range_s: tuple[float, float] = Field(description="The shortest and the longest to expect.")
    time_basis: list[str] = Field(description="What these times rest on, in words.")
    notes: list[str]
    digest: str = Field(default="", description="As `plan`, it holds a launch to this preview.")


def preview_of(admitted: Admitted) -> Preview:
    spec = admitted.spec
    plans = list(remaining_steps(spec, admitted.members, {}))
    fills = [plan for plan in plans if plan.action == "fill"]
    written = targets_written(spec, admitted.members)
    targets, fill_bytes = [], 0
    for member in admitted.members:
        filled = [target for plan in fills for target in targets_of(plan, spec, member)]
        fill_bytes += sum(target.size_bytes or 0 for target in filled)
        for target in member.facts.targets:
            change: Literal["create", "overwrite"]
            change = "create" if target.kind == "missing" else "overwrite"
            targets.append(
                PlannedTarget(
                    **vars(target),
                    worker=member.name,
                    host=member.host,
                    use=change if target in written[member.id] else "read",
                    filled_first=target in filled,
                )
            )
    times = [time_of(plan, spec, admitted.members, admitted.pace) for plan in plans]
    opening_s = admitted.pace.opening_s
    actions = _actions(plans, Offers(admitted.hosts))
    bases = [*(time.basis for time in times), _UNTIMED_ACTIONS if actions else ""]
    preview = Preview(
        name=spec.name,
        writes=any(test_writes(test) for test in spec.tests),
        steps=[
            PlannedStep(**vars(plan), range_s=(time.shortest_s, time.longest_s))
            for plan, time in zip(plans, times, strict=True)
        ],
        targets=targets,
        actions=actions,
        fill_bytes=fill_bytes,
        estimated_s=opening_s + sum(time.likely_s for time in times),
        range_s=(
            opening_s + sum(time.shortest_s for time in times),
            opening_s + sum(time.longest_s for time in times),
        ),
        time_basis=list(dict.fromkeys(filter(None, bases))),
        notes=admitted.notes,
    )
    # The times move with every campaign that ends, while the plan stays the same.
    untimed = preview.model_dump_json(
        exclude={
            "estimated_s": True,
            "range_s": True,
            "time_basis": True,
            "steps": {"__all__": {"range_s"}},
        }
    )
    preview.digest = hashlib.sha256(untimed.encode()).hexdigest()
    return preview


_Run = tuple[str, str, Role, float | None, float | None]


def _actions(plans: Sequence[StepPlan], offers: Offers) -> list[PlannedAction]:
    steps: dict[_Run, list[int]] = {}
    for number, plan in enumerate(plans, start=1):
        for run in _runs(plan):
            steps.setdefault(run, []).append(number)
    return [
        PlannedAction(
            name=name,
            host=host,
            role=role,
            at_s=at_s,
            for_s=for_s,
            has_undo=offers.facts(name, host).has_undo,
            affects=offers.facts(name, host).affects,
            steps=numbers,
        )
        for (name, host, role, at_s, for_s), numbers in steps.items()
    ]


def _runs(plan: StepPlan) -> Iterator[_Run]:
    for name in plan.before:
        yield from ((name, host, "before", None, None) for host in plan.hook_hosts[name])
    for fault in plan.faults:
        yield fault.action, str(fault.host), "fault", fault.at_s, fault.for_s
    for name in plan.after:
        yield from ((name, host, "after", None, None) for host in plan.hook_hosts[name])
