"""Whether a fleet can and may run a spec. All refusals before the load are decided here."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from iofleet.errors import InputError, PlanChangedError, RefusedError, WorkersNotReadyError
from iofleet.model.members import Member, listing
from iofleet.model.spec import Spec, Test
from iofleet.planning import drivers, sharing
from iofleet.planning.jobs import Work, claims, work_for
from iofleet.planning.preparation import targets_to_fill
from iofleet.planning.steps import points
from iofleet_agent.contract.messages import TargetFacts
from iofleet_agent.contract.options import writes

_CONSENT = "add --allow-writes, or allow_writes: true"


def test_writes(test: Test) -> bool:
    return test.verify or any(writes({"rw": rw}) for rw in test.values("rw"))


def apply_consent(spec: Spec) -> tuple[Spec, list[str]]:
    """The spec without the optional tests that lack consent, and a note on what was left out."""
    if spec.precondition != "none" and not spec.allow_writes:
        raise InputError(
            f"preconditioning overwrites the targets; if you mean that, {_CONSENT}",
            field="allow_writes",
        )
    barred = [] if spec.allow_writes else [test for test in spec.tests if test_writes(test)]
    for test in barred:
        if not test.optional or len(barred) == len(spec.tests):
            raise InputError(
                f'test "{test.name}" overwrites its targets; if you mean that, {_CONSENT}',
                field="allow_writes",
            )
    if not barred:
        return spec, []
    names = ", ".join(test.name for test in barred)
    kept = [test for test in spec.tests if test not in barred]
    return replace(spec, tests=kept), [f"Left out the tests that write ({names}); {_CONSENT}."]


def targets_written(spec: Spec, members: Sequence[Member]) -> dict[int, list[TargetFacts]]:
    """By worker id. A worker that only ever reads in a mixed load need not offer its targets."""
    writing = [test for test in spec.tests if test_writes(test)]
    if spec.precondition != "none" or any(test.verify or not test.groups for test in writing):
        return {member.id: member.facts.targets for member in members}
    paths = {member.id: {t.path for t in targets_to_fill(spec, member)} for member in members}
    for plan in (plan for test in writing for plan in points(test)):
        # A point that the fleet can't run is refused, or left out, elsewhere.
        with contextlib.suppress(RefusedError):
            for _, load, workers in claims(plan, members):
                for worker in workers if writes(load) else ():
                    paths[worker.id] |= {target.path for target in worker.facts.targets}
    return {m.id: [t for t in m.facts.targets if t.path in paths[m.id]] for m in members}


def check_workers(spec: Spec, members: Sequence[Member]) -> None:
    down = [f"{m.name}: {m.facts.problem}" for m in members if m.facts.problem]
    if down:
        raise WorkersNotReadyError(listing(down, separator="\n"))
    drivers.check_spec(spec, members)
    written = targets_written(spec, members)
    refusals = [f"{m.name}: {why}" for m in members for why in _refusals(spec, m, written[m.id])]
    if refusals := refusals or list(sharing.refusals(members, written)):
        raise RefusedError(listing(refusals, separator="\n"))


def check_fleet(spec: Spec, members: Sequence[Member]) -> None:
    check_workers(spec, members)
    for test in spec.tests:
        for plan in points(test):
            _check_flush_bounds(test, work_for(plan, spec, members))


def _check_flush_bounds(test: Test, work: Sequence[Work]) -> None:
    bounds = [*test.expect, *(test.search.limits if test.search else [])]
    groups = {bound.group for bound in bounds if bound.direction == "flush"}
    for each in (each for each in work if groups & {None, each.group}):
        if any(job.options.get("disable_clat") for job in each.assignment.jobs):
            raise RefusedError(
                f'test "{test.name}" bounds its flushes, but the fio of {each.assignment.worker} '
                "can't time them with libaio at a depth above 1; use numjobs with iodepth 1, or "
                "fio 3.41"
            )


def check_unchanged(before: Sequence[Member], now: Sequence[Member]) -> None:
    """A campaign that resumes on other targets would join unlike steps into one curve."""
    for old, new in zip(before, now, strict=True):
        for was, target in zip(old.facts.targets, new.facts.targets, strict=True):
            # An image that the campaign made had no identity when it was inspected.
            made = target.ours and was.identity is None
            if was.size_bytes != target.size_bytes or not (made or was.identity == target.identity):
                raise RefusedError(
                    f"{new.name}: {target.path} has another size or serial than in the finished "
                    "steps; start a new campaign"
                )


def check_as_planned(spec: Spec, planned: Sequence[Member], now: Sequence[Member]) -> None:
    """A campaign may write less than its plan showed, but nothing else."""
    shown, written = targets_written(spec, planned), targets_written(spec, now)
    # The same name at another address is another machine.
    servers = {member.id: member.facts.server for member in planned}
    changes = [
        f"{member.name}: {target.path} would be "
        + ("created" if target.kind == "missing" else "overwritten")
        for member in now
        for target in written[member.id]
        if member.facts.server != servers[member.id]
        or not any(same_write(was, target) for was in shown[member.id])
    ]
    if changes:
        raise PlanChangedError(
            f"the targets have changed since the plan was shown ({listing(changes)}); "
            'look at the new plan with "Run again", and launch that'
        )


def same_write(was: TargetFacts, now: TargetFacts) -> bool:
    if (was.path, was.size_bytes) != (now.path, now.size_bytes):
        return False
    # A campaign that was ahead in the queue may have made the file.
    if was.kind == "missing":
        return now.kind == "missing" or now.ours
    return (was.kind, was.identity, was.ours) == (now.kind, now.identity, now.ours)


def _refusals(spec: Spec, member: Member, written: Sequence[TargetFacts]) -> Iterator[str]:
    engines = {str(engine) for test in spec.tests for engine in test.values("ioengine")}
    if member.facts.engines and member.facts.driver.engine is None:
        for engine in sorted(engines - set(member.facts.engines)):
            yield f"its fio lacks the engine {engine}; set another ioengine, or install it"
    direct = any(True in test.values("direct") for test in spec.tests)
    for target in member.facts.targets:
        reason = target.problem or (_write_refusal(target) if target in written else None)
        if not reason and direct and target.direct is False:
            reason = (
                "its file system has no O_DIRECT, so a load would measure memory; "
                "move it to another one, or set direct: false"
            )
        if not reason and spec.precondition == "snia" and target.discards is False:
            reason = "it can't discard, so it can't be purged; use precondition: fill"
        if reason:
            yield reason if target.path in reason else f"{target.path}: {reason}"


def _write_refusal(target: TargetFacts) -> str | None:
    if not target.writable:
        return (
            "it is not offered for writing; set writable: true in the workers file "
            "(with --ssh or a host list, --allow-writes), or leave it out with `targets` in the "
            "spec"
        )
    return target.write_refusal
