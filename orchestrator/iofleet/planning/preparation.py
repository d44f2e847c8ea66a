"""The steps that never count as results: fills, preconditioning, checksums and read-backs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from iofleet.model.members import Member
from iofleet.model.plan import History, StepPlan
from iofleet.model.spec import Spec, plain
from iofleet.planning.drivers import shared_driver
from iofleet.specs.loads import DEFAULTS
from iofleet.specs.timing import MOST_ROUNDS
from iofleet_agent.contract.drivers import RBD
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.contract.options import writes

SCAN = StepPlan("scan", "prepare", "scan for data", 1, {"rw": "read"}, action="scan")
FILL = StepPlan("fill", "prepare", "prepare", 1, {"rw": "write"}, action="fill")
_REFILL = replace(FILL, key="refill")
_PURGE = StepPlan("purge", "prepare", "purge", 1, {"rw": "trim"}, action="purge")
_PASS = replace(FILL, params={"rw": "write", "bs": 128 * 1024})
_READ_BACK = "read back "
# An agent scans a device of this size in a moment, as it begins to write.
_SMALL_BYTES = 64 * 2**20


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
    """What a scan, fill or purge covers."""
    if plan.action == "scan":
        return [target for target in member.facts.targets if target.needs_scan]
    if plan.trimmed:
        return [t for t in member.facts.targets if t.path in plan.trimmed.get(member.name, ())]
    return targets_to_fill(spec, member) if plan.key == FILL.key else member.facts.targets


def after(plan: StepPlan, spec: Spec, member: Member) -> Member:
    """The member once a scan, fill or purge is complete."""
    covered = targets_of(plan, spec, member)

    def changed(target: TargetFacts) -> TargetFacts:
        target = replace(target, needs_scan=False)
        if plan.action == "scan":
            return target
        # What the inspection saw of its contents no longer holds.
        target = replace(target, unwritten_bytes=None, sampled_blocks=0, blank_blocks=0, space=None)
        if plan.action == "fill" and target.kind == "missing":
            kind: Literal["rbd", "file"] = "rbd" if member.facts.driver == RBD else "file"
            return replace(target, kind=kind, ours=True, filled=True)
        return replace(target, filled=plan.action == "fill")

    targets = [changed(each) if each in covered else each for each in member.facts.targets]
    return replace(member, facts=replace(member.facts, targets=targets))


def remaining(spec: Spec, members: Sequence[Member], history: History) -> Iterator[StepPlan]:
    """Whether to fill follows from the targets, since they may change before a campaign resumes."""
    unread = (target for member in members for target in targets_of(SCAN, spec, member))
    if spec.allow_writes and any((target.size_bytes or 0) > _SMALL_BYTES for target in unread):
        yield SCAN
    ahead = [plan for plan in _preconditioning(spec, members) if plan.key not in history]
    unfilled = any(targets_to_fill(spec, member) for member in members)
    if unfilled and not any(plan.action == "fill" for plan in ahead):
        yield FILL
    yield from ahead


def _preconditioning(spec: Spec, members: Sequence[Member]) -> list[StepPlan]:
    if spec.precondition != "snia":
        return [_REFILL] if spec.precondition == "fill" else []
    # A round is as long as one measurement, so that --duration shortens both.
    round_s = spec.tests[0].round_s or spec.tests[0].duration_s
    engine = shared_driver(members).engine or DEFAULTS["ioengine"]
    settle = StepPlan(
        "settle",
        "prepare",
        "settle",
        1,
        {"rw": "randwrite", **DEFAULTS, "ioengine": engine, "iodepth": 32},
        warmup_s=MOST_ROUNDS * round_s,
        duration_s=1,
        round_s=round_s,
    )
    passes = [replace(_PASS, key=f"pass {n}", test=f"pass {n} of 2") for n in (1, 2)]
    return [_PURGE, *passes, settle]


def measured_key(read_back: StepPlan) -> str:
    """The key of the step that a read-back is for."""
    return read_back.key.removeprefix(_READ_BACK)


def with_verification(plans: Iterable[StepPlan], history: History) -> Iterator[StepPlan]:
    """Around a test with `verify: true`, checksums go in before it, and are read after."""
    # Anything may have written to the targets before a campaign was resumed.
    recent = [each.plan for each in history.values() if not each.before_resuming]
    stamped = False
    for plan in recent:
        stamped = _leaves_checksums(plan, stamped)
    yield from _read_back(recent[-1]) if recent else ()
    for plan in plans:
        if plan.checksums and not stamped:
            yield replace(FILL, key=f"stamp {plan.key}", test="write checksums", checksums=True)
        stamped = _leaves_checksums(plan, stamped or plan.checksums)
        yield plan
        yield from _read_back(plan)


def _leaves_checksums(plan: StepPlan, before: bool) -> bool:
    if plan.action == "fill":
        return plan.checksums
    writing = any(writes({"rw": rw}) for name, rw in plan.params.items() if plain(name) == "rw")
    return before and (plan.checksums or not writing)


def _read_back(plan: StepPlan) -> Iterator[StepPlan]:
    if plan.checksums and plan.kind == "measure":
        key = _READ_BACK + plan.key
        yield StepPlan(key, "prepare", "read back", plan.repeat, {"rw": "read"}, action="verify")
