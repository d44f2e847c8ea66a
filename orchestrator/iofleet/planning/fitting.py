"""Fits a spec's sweeps to the fleet at hand, point by point."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import Member, listing
from iofleet.model.plan import StepPlan
from iofleet.model.spec import ALL, Spec, Test, plain
from iofleet.planning import preflight
from iofleet.planning.drivers import with_engine
from iofleet.planning.jobs import Work, work_for
from iofleet.planning.placement import BeyondFleetError
from iofleet.planning.steps import points

# Beyond this many jobs for each CPU, a sweep would measure the scheduler.
JOBS_PER_CPU = 32
_FAR_TOO_MANY = 10**7
LEFT_OUT = "Left out where it is beyond this fleet"


def fit(spec: Spec, members: Sequence[Member]) -> tuple[Spec, list[str]]:
    """Gives `all` on an axis its number and, under `fit: true`, drops what the fleet can't do."""
    spec = with_engine(spec, members)
    dropped: dict[str, dict[str, None]] = {}
    tests = []
    for test in (replace(each, fitted={}) for each in spec.tests):
        fitted: dict[int, int | None] = {}
        for plan in points(test) if spec.fit or ALL in test.sweeps.get(test.curve_axis, []) else ():
            if plan.params.get(test.curve_axis) == ALL:
                most = replace(plan, params=plan.params | {test.curve_axis: _FAR_TOO_MANY})
                if (found := _beyond(spec, test, most, members)) and found[0] == test.curve_axis:
                    fitted[plan.point] = found[1]
                    plan = replace(plan, params=plan.params | {found[0]: found[1] or ALL})
            while spec.fit and (found := _beyond(spec, test, plan, members)):
                name, most_x = found
                fitted[plan.point] = most_x if name == test.curve_axis else None
                dropped.setdefault(name, {})[wording.option(plain(name), plan.params[name])] = None
                if name != test.curve_axis or most_x in (None, plan.params[name]):
                    break
                plan = replace(plan, params=plan.params | {name: most_x or 0})
        # A test with no point left is refused as it stands.
        tests.append(new if any(points(new := replace(test, fitted=fitted))) else test)
    notes = [f"{LEFT_OUT}: {name} {listing(values, 20)}." for name, values in dropped.items()]
    return replace(spec, tests=tests), notes


def fit_and_check(spec: Spec, members: Sequence[Member]) -> tuple[Spec, list[str]]:
    """Raises if the fleet can't or may not run even the fitted spec."""
    preflight.check_workers(spec, members)
    fitted, notes = fit(spec, members)
    preflight.check_fleet(fitted, members)
    return fitted, notes


def _beyond(
    spec: Spec, test: Test, plan: StepPlan, members: Sequence[Member]
) -> tuple[str, int | None] | None:
    """The sweep whose value is too much here, and the most that it can be if that is known."""
    culprits: tuple[str, ...]
    try:
        crowded = _crowded(work_for(plan, spec, members), members)
        culprits, most = ("concurrency", "numjobs") if crowded else (), None
    except BeyondFleetError as beyond:
        culprits, most = (beyond.option,), beyond.most
    return next(((name, most) for name in test.sweeps if plain(name) in culprits), None)


def _crowded(work: Sequence[Work], members: Sequence[Member]) -> bool:
    jobs: dict[str, int] = {}
    by_worker = grouped(work, lambda each: each.worker_id)
    for member in members:
        machine = member.facts.machine or member.name
        own = [job for each in by_worker.get(member.id, []) for job in each.assignment.jobs]
        jobs[machine] = jobs.get(machine, 0) + sum(int(job.options["numjobs"]) for job in own)
        if member.facts.cpus and jobs[machine] > JOBS_PER_CPU * member.facts.cpus:
            return True
    return False
