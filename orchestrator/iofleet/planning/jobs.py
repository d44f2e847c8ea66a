"""Turns a step into each worker's assignment."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from iofleet.errors import RefusedError
from iofleet.model.grouping import grouped
from iofleet.model.members import Member, explain_no_match, matches, with_targets
from iofleet.model.plan import Shape, StepPlan
from iofleet.model.spec import ACTION_SWEEPS, CLUSTER_OPTIONS, Group, Spec, load_of
from iofleet.planning import fio_limits, ranges, sharing
from iofleet.planning.placement import BeyondFleetError, Lane, choose_workers, place
from iofleet.planning.preparation import targets_of
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.messages import Assignment, Job, TargetFacts
from iofleet_agent.contract.options import Value, directed, direction_shares, writes


@dataclass(frozen=True)
class Work:
    worker_id: int
    assignment: Assignment
    group: str | None = None
    # How long after the warm-up it is to begin; at 0 it runs from the first.
    delay_s: float = 0.0


def work_for(plan: StepPlan, spec: Spec, members: Sequence[Member]) -> list[Work]:
    """A worker has one for each of its loads. Raises RefusedError if they don't fit the fleet."""
    blank = Assignment(
        0, "", plan.action, spec.allow_writes, runtime_s=plan.runtime_s, checksums=plan.checksums
    )
    if plan.self_timed:
        blank = replace(blank, warmup_s=round(plan.warmup_s), duration_s=round(plan.duration_s))
    if plan.action != "load":
        block_bytes = int(plan.params["bs"]) if "bs" in plan.params else None
        covered = targets_covered(plan, spec, members)
        return [
            Work(
                member.id,
                replace(blank, worker=member.facts.name, targets=paths, block_bytes=block_bytes),
            )
            for member in members
            if (paths := [target.path for target in covered[member.id]])
        ]
    pinned: dict[str, list[int]] = {}
    try:
        work = [
            Work(
                member.id,
                replace(blank, worker=member.facts.name, jobs=jobs, count_errors=bool(plan.faults)),
                group.name or None,
                group.start_s,
            )
            for group, load, workers in claims(plan, members)
            for member, jobs in _jobs(
                load, workers, pinned if group.shares_workers else {}, exact=plan.level is None
            )
        ]
        return _side_by_side(work, members)
    except RefusedError as refusal:
        refusal.args = (f'test "{plan.test}": {refusal}',)
        raise


def _side_by_side(work: Sequence[Work], members: Sequence[Member]) -> list[Work]:
    """Tells each load of the others on its worker, so that the agent guards for them all."""
    by_worker = grouped(work, lambda each: each.worker_id)
    for member in members:
        jobs = [job for each in by_worker.get(member.id, []) for job in each.assignment.jobs]
        for target in (each for each in member.facts.targets if each.one_writer):
            if sum(target.path in job.targets and writes(job.options) for job in jobs) > 1:
                raise RefusedError(
                    f"{member.name} {target.path}: its feature exclusive-lock would make the "
                    "groups take turns to write; disable it, or let iofleet make the image"
                )

    def told(own: Work) -> Work:
        others = [each for each in by_worker[own.worker_id] if each is not own]
        beside = [job for each in others for job in each.assignment.jobs]
        return replace(own, assignment=replace(own.assignment, beside=beside)) if beside else own

    return [told(each) for each in work]


def targets_covered(
    plan: StepPlan, spec: Spec, members: Sequence[Member]
) -> dict[int, list[TargetFacts]]:
    """By worker id, those of a fill, purge or read-back. One worker does a shared target's."""
    return sharing.once_each(members, {m.id: targets_of(plan, spec, m) for m in members})


def shape_of(work: Sequence[Work], members: Sequence[Member]) -> Shape:
    machines = {member.id: member.facts.machine or member.name for member in members}
    jobs = [(each.worker_id, job) for each in work for job in each.assignment.jobs]
    pinned = {
        (machines[worker_id], cpu)
        for worker_id, job in jobs
        if "cpus_allowed" in job.options
        for cpu in str(job.options["cpus_allowed"]).split(",")
    }
    all_pinned = bool(jobs) and all("cpus_allowed" in job.options for _, job in jobs)
    return Shape(
        workers=len({each.worker_id for each in work}),
        targets=len({(worker_id, path) for worker_id, job in jobs for path in job.targets})
        + sum(len(each.assignment.targets) for each in work),
        jobs=sum(int(job.options["numjobs"]) for _, job in jobs),
        in_flight=sum(int(job.options["numjobs"]) * int(job.options["iodepth"]) for _, job in jobs),
        cores=len(pinned) if all_pinned else None,
    )


def claims(
    plan: StepPlan, members: Sequence[Member]
) -> Iterator[tuple[Group, dict[str, Value], list[Member]]]:
    """Unless the groups share them, a worker belongs to the first group that takes it."""
    free = list(members)
    params = {name: value for name, value in plan.params.items() if name not in ACTION_SWEEPS}
    for group in plan.groups or [Group("", {}, 0.0)]:
        matching = [member for member in free if matches(member, group.workers)]
        if not any(matches(member, group.workers) for member in members):
            raise RefusedError(f"group {group.name}: {explain_no_match(group.workers, members)}")
        if not matching:
            raise RefusedError(
                f"the groups before {group.name} leave it no worker; add workers, or narrow those "
                "groups with workers or worker_count. To run them all at once on the same "
                "workers, set share_workers: true"
            )
        load = load_of(params, group.name)
        workers = choose_workers(load, matching)
        workers = [with_targets(member, group.targets) for member in workers]
        taken = set() if group.shares_workers else {member.id for member in workers}
        free = [member for member in free if member.id not in taken]
        yield group, load, workers


def _jobs(
    load: Mapping[str, Value],
    workers: Sequence[Member],
    pinned: dict[str, list[int]],
    *,
    exact: bool,
) -> Iterator[tuple[Member, list[Job]]]:
    lanes = place(load, workers, pinned)
    options = {name: value for name, value in load.items() if name not in CLUSTER_OPTIONS}
    placed = [member for member in workers if member.id in lanes]
    rates = iter(_rates(load, [lane.jobs for m in placed for lane in lanes[m.id]], exact=exact))
    job = _process if driver_of(load).self_timed else _job
    for member in placed:
        jobs = [job(options | next(rates), lane, member) for lane in lanes[member.id]]
        for name in {"rate", "rate_iops", "total_iops"} & set(load) if exact else ():
            for each in jobs:
                fio_limits.check_rate(each.options, name)
        yield member, jobs


def _rates(
    load: Mapping[str, Value], jobs: Sequence[int], *, exact: bool
) -> list[dict[str, Value]]:
    """`total_iops` as the option of each lane, which has that many `jobs`.

    fio takes a whole rate for each job and direction. A search may miss the total that it aims
    at, since it goes by what it measures.
    """
    if "total_iops" not in load:
        return [{}] * len(jobs)
    directions = {}
    for way, share in direction_shares(load).items():
        left = wanted = int(load["total_iops"]) * share
        rates, jobs_left = [], sum(jobs)
        for count in jobs:
            rates.append(max(1, round(left / jobs_left)))
            left, jobs_left = left - rates[-1] * count, jobs_left - count
        if exact and abs(left) > fio_limits.RATE_ERROR * wanted:
            raise BeyondFleetError(
                f"total_iops {load['total_iops']} can't be shared among {sum(jobs):,} jobs to "
                f"within {fio_limits.RATE_ERROR:.0%}, as fio takes whole rates; raise it or use "
                "fewer jobs",
                "total_iops",
            )
        directions[way] = rates
    return [
        {
            "rate_iops": each[0]
            if len(each) == 1
            else directed(dict(zip(directions, each, strict=True)))
        }
        for each in zip(*directions.values(), strict=True)
    ]


def _process(shared: Mapping[str, Value], lane: Lane, member: Member) -> Job:
    """One self-timed process. It always goes over whole namespaces."""
    for target in lane.targets:
        ranges.check_alignment(shared, target, f"{member.name} {target.path}")
    own: dict[str, Value] = {"numjobs": lane.jobs, "cpus_allowed": ",".join(map(str, lane.cpus))}
    return Job([target.path for target in lane.targets], dict(shared) | own)


def _job(shared: Mapping[str, Value], lane: Lane, member: Member) -> Job:
    options = dict(shared) | {"numjobs": lane.jobs, "iodepth": lane.depth}
    options |= fio_limits.for_timed_flushes(options, member)
    fio_limits.check_flushes(options, lane, member)
    fio_limits.check_trims(options, lane, member)
    fio_limits.check_atomic(options, member)
    fio_limits.check_thinktime(options, lane)
    if lane.cpus:
        options["cpus_allowed"] = ",".join(map(str, lane.cpus))
        options["cpus_allowed_policy"] = "shared" if lane.jobs % len(lane.cpus) else "split"
    for target in lane.targets:
        ranges.check_alignment(options, target, f"{member.name} {target.path}")
    # fio gives all the targets of a job one size.
    smallest = min(lane.targets, key=lambda target: target.size_bytes or 0)
    where = f"{member.name} {smallest.path}"
    options |= ranges.in_bytes(options, smallest.size_bytes or 0, where)
    fio_limits.check_range(options, where)
    return Job([target.path for target in lane.targets], options)
