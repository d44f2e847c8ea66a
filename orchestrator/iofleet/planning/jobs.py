"""Turns a step into each worker's fio jobs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from iofleet.errors import RefusedError
from iofleet.planning.members import Member
from iofleet.planning.steps import START_TIMEOUT_S, StepPlan, targets_to_fill
from iofleet.specs.model import Spec
from iofleet_agent.contract.messages import Assignment, Job, TargetFacts
from iofleet_agent.contract.options import Value, block_split
from iofleet_agent.contract.units import format_size


def assignments_for(
    plan: StepPlan, spec: Spec, members: Sequence[Member], now_at: float
) -> dict[int, Assignment]:
    """By worker id. Raises RefusedError if the load doesn't fit a target."""
    work = {}
    for member in members:
        fill = targets_to_fill(spec, member) if plan.kind == "prepare" else []
        if fill or plan.kind != "prepare":
            work[member.id] = Assignment(
                id=0,
                worker=member.facts.name,
                action="fill" if fill else "load",
                allow_writes=spec.allow_writes,
                targets=[target.path for target in fill],
                jobs=[] if fill else [_job(plan, member, each) for each in member.facts.targets],
                runtime_s=plan.runtime_s,
                start_by_at=now_at + START_TIMEOUT_S,
            )
    return work


def block_sizes(params: Mapping[str, Value]) -> list[int]:
    if "bssplit" in params:
        return [size for size, _ in block_split(str(params["bssplit"]))]
    return [int(params["bs"])]


def _job(plan: StepPlan, member: Member, target: TargetFacts) -> Job:
    options = dict(plan.params)
    where = f'test "{plan.test}" on {member.name} {target.path}'
    _check_alignment(options, target, where)
    block = max(block_sizes(options))
    offered = target.size_bytes or 0
    offset = int(options.get("offset", 0))
    span = int(options.get("size", offered - offset))
    if offset + max(span, block) > offered:
        raise RefusedError(
            f"{where}: the load reaches {format_size(offset + max(span, block))}, but the target "
            f"has {format_size(offered)}; lower size, offset or bs"
        )
    # Sequential jobs on the same blocks would serve one another from any cache on the way.
    regions = 1 if str(options["rw"]).startswith("rand") else int(options["numjobs"])
    options["size"] = span // regions // block * block
    if not options["size"]:
        raise RefusedError(
            f"{where}: {format_size(span)} is too small for {regions} job(s) with blocks of "
            f"{format_size(block)}; lower bs or numjobs"
        )
    if regions > 1:
        options["offset_increment"] = options["size"]
    return Job([target.path], options)


def _check_alignment(options: Mapping[str, Value], target: TargetFacts, where: str) -> None:
    sector = target.sector_bytes or 512
    sizes = [("bs", size) for size in block_sizes(options)]
    sizes += [(name, int(options[name])) for name in ("offset", "blockalign") if name in options]
    for name, size in sizes:
        if options["direct"] and size % sector:
            raise RefusedError(
                f"{where}: direct I/O needs whole sectors of {sector} bytes, and {name} is {size}; "
                f"use a multiple of {sector}"
            )
