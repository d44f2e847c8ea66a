"""What a campaign would do: the answer to a dry run."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from iofleet.model.members import Member
from iofleet.model.pace import Pace
from iofleet.model.spec import Spec
from iofleet.planning.estimate import time_of
from iofleet.planning.preflight import targets_written, test_writes
from iofleet.planning.preparation import targets_of
from iofleet.planning.steps import remaining_steps
from iofleet_agent.contract.options import Value


@dataclass(frozen=True)
class Admitted:
    spec: Spec
    members: list[Member]
    notes: list[str]
    pace: Pace = field(default_factory=Pace)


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


class Preview(BaseModel):
    name: str
    writes: bool = Field(description="Whether any test writes.")
    steps: list[PlannedStep] = Field(description="For a search, a guess at how many it takes.")
    targets: list[PlannedTarget]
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
    preview = Preview(
        name=spec.name,
        writes=any(test_writes(test) for test in spec.tests),
        steps=[
            PlannedStep(**vars(plan), range_s=(time.shortest_s, time.longest_s))
            for plan, time in zip(plans, times, strict=True)
        ],
        targets=targets,
        fill_bytes=fill_bytes,
        estimated_s=opening_s + sum(time.likely_s for time in times),
        range_s=(
            opening_s + sum(time.shortest_s for time in times),
            opening_s + sum(time.longest_s for time in times),
        ),
        time_basis=list(dict.fromkeys(time.basis for time in times if time.basis)),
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
