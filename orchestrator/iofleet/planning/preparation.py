"""The steps that come before any measurement, and never count as results."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from iofleet.model.members import Member
from iofleet.model.plan import History, StepPlan
from iofleet.model.spec import Spec
from iofleet.specs.loads import DEFAULTS
from iofleet.specs.timing import MOST_ROUNDS
from iofleet_agent.contract.messages import TargetFacts

FILL = StepPlan("fill", "prepare", "prepare", 1, {"rw": "write"}, action="fill")
_REFILL = replace(FILL, key="refill")
_PURGE = StepPlan("purge", "prepare", "purge", 1, {"rw": "trim"}, action="purge")
_PASS = replace(FILL, params={"rw": "write", "bs": 128 * 1024})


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


def targets_of(plan: StepPlan, spec: Spec, member: Member) -> list[TargetFacts]:
    """What a fill or purge covers."""
    return targets_to_fill(spec, member) if plan.key == FILL.key else member.facts.targets


def after(plan: StepPlan, spec: Spec, member: Member) -> Member:
    """The member once a fill or purge is complete."""
    covered = targets_of(plan, spec, member)

    def changed(target: TargetFacts) -> TargetFacts:
        # What the inspection saw of its contents no longer holds.
        target = replace(target, unwritten_bytes=None, sampled_blocks=0, blank_blocks=0, space=None)
        if plan.action == "fill" and target.kind == "missing":
            return replace(target, kind="file", ours=True, filled=True)
        return replace(target, filled=plan.action == "fill")

    targets = [changed(each) if each in covered else each for each in member.facts.targets]
    return replace(member, facts=replace(member.facts, targets=targets))


def remaining(spec: Spec, members: Sequence[Member], history: History) -> Iterator[StepPlan]:
    """Whether to fill follows from the targets, since they may change before a campaign resumes."""
    ahead = [plan for plan in _preconditioning(spec) if plan.key not in history]
    unfilled = any(targets_to_fill(spec, member) for member in members)
    if unfilled and not any(plan.action == "fill" for plan in ahead):
        yield FILL
    yield from ahead


def _preconditioning(spec: Spec) -> list[StepPlan]:
    if spec.precondition != "snia":
        return [_REFILL] if spec.precondition == "fill" else []
    # A round is as long as one measurement, so that --duration shortens both.
    round_s = spec.tests[0].round_s or spec.tests[0].duration_s
    settle = StepPlan(
        "settle",
        "prepare",
        "settle",
        1,
        {"rw": "randwrite", **DEFAULTS, "iodepth": 32},
        warmup_s=MOST_ROUNDS * round_s,
        duration_s=1,
        round_s=round_s,
    )
    passes = [replace(_PASS, key=f"pass {n}", test=f"pass {n} of 2") for n in (1, 2)]
    return [_PURGE, *passes, settle]
