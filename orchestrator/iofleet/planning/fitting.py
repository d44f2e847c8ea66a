"""Fits a spec's sweeps to the fleet at hand."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from iofleet import wording
from iofleet.planning.jobs import Work, work_for
from iofleet.planning.members import Member, listing
from iofleet.planning.placement import BeyondFleetError
from iofleet.planning.plan import StepPlan
from iofleet.planning.steps import points
from iofleet.specs.model import ALL, Spec, Test, plain
from iofleet_agent.contract.options import Value

# Beyond this many jobs for each CPU, a sweep would measure the scheduler.
JOBS_PER_CPU = 32
_FAR_TOO_MANY = 10**6


def fit(spec: Spec, members: Sequence[Member]) -> tuple[Spec, list[str]]:
    """Gives `all` in a sweep its number and, under `fit: true`, drops what the fleet can't do."""
    tests = []
    dropped: dict[str, dict[str, None]] = {}
    for test in spec.tests:
        for name, values in test.sweeps.items():
            kept: dict[Value, None] = {}
            for value in values:
                beyond = _beyond(
                    spec, test, members, name, _FAR_TOO_MANY if value == ALL else value
                )
                if beyond and value != ALL and spec.fit:
                    dropped.setdefault(name, {})[wording.option(plain(name), value)] = None
                if beyond is None or not (spec.fit or value == ALL):
                    kept[value] = None
                elif beyond.most:
                    kept[beyond.most] = None
            test = replace(test, sweeps=test.sweeps | {name: list(kept) or values})
        tests.append(test)
    notes = [
        f"Left out as beyond this fleet: {name} {listing(values, 20)}."
        for name, values in dropped.items()
    ]
    return replace(spec, tests=tests), notes


def _beyond(
    spec: Spec, test: Test, members: Sequence[Member], name: str, value: Value
) -> BeyondFleetError | None:
    """Why this value of a sweep is too much, with the other sweeps at their first."""
    if not spec.fit and value != _FAR_TOO_MANY:
        return None
    plan: StepPlan = next(points(replace(test, sweeps=test.sweeps | {name: [value]})))
    try:
        work = work_for(plan, spec, members)
    except BeyondFleetError as beyond:
        return beyond if beyond.option == plain(name) else None
    if plain(name) in ("concurrency", "numjobs") and _crowded(work, members):
        return BeyondFleetError("", name)
    return None


def _crowded(work: dict[int, Work], members: Sequence[Member]) -> bool:
    jobs: dict[str, int] = {}
    for member in members:
        machine = member.facts.machine or member.name
        own = work[member.id].assignment.jobs if member.id in work else []
        jobs[machine] = jobs.get(machine, 0) + sum(int(job.options["numjobs"]) for job in own)
        if member.facts.cpus and jobs[machine] > JOBS_PER_CPU * member.facts.cpus:
            return True
    return False
