"""Loads, fills and read-backs with fio, from assignment to outcome."""

from __future__ import annotations

import errno
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from iofleet_agent.config import Worker
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import FILL_CHUNK_S, Assignment, Outcome, ReadBack, Sample
from iofleet_agent.drivers import checksums, faults, fill, io_errors, jobfile, supervisor
from iofleet_agent.drivers.base import (
    DriverError,
    Extent,
    Filled,
    Hooks,
    JobStats,
    Launch,
    Runner,
    Snapshot,
)
from iofleet_agent.drivers.jobfile import Plugin
from iofleet_agent.drivers.sampling import Sampler
from iofleet_agent.drivers.supervisor import Ending

# The end of a chunk's time is for draining and flushing.
FILL_OVERRUN_S = 10
FILL_RUNTIME_S = FILL_CHUNK_S - FILL_OVERRUN_S
# fio's runtime leaves out the moments between two passes over a target.
_RUNTIME_SHARE, _RUNTIME_SLACK_S = 0.98, 0.25
_MAX_ERROR_CHARACTERS = 2000

Status = Literal["finished", "stopped", "refused", "failed", "lost"]


def run_load(
    worker: Worker, assignment: Assignment, hooks: Hooks, plugin: Plugin | None = None
) -> Outcome:
    work = _Work(worker, assignment, hooks, plugin)
    try:
        job_file = jobfile.load_job_file(
            assignment.jobs,
            assignment.runtime_s,
            checksums=assignment.checksums,
            count_errors=assignment.count_errors,
            plugin=plugin,
            beside=assignment.beside,
        )
    except InputError as problem:
        return work.outcome("refused", str(problem))
    threads = jobfile.thread_count(assignment.jobs)
    ended_jobs = faults.EndedJobs(threads, assignment.runtime_s)
    empty_ios = faults.EmptyIos(jobfile.smallest_block_size(assignment.jobs))
    block_sizes = jobfile.fixed_block_sizes(assignment.jobs)
    empty_reads = None
    if assignment.count_errors and "read" in block_sizes:
        empty_reads = io_errors.EmptyReads(block_sizes["read"], threads)

    def audit(jobs: Sequence[JobStats]) -> str | None:
        empty = None if empty_reads else empty_ios(jobs)
        return empty or io_errors.never_worked(jobs) or ended_jobs(jobs)

    ending = work.run(
        Launch(
            job_file,
            read_only=not jobfile.is_writing(assignment.jobs),
            may_abort=jobfile.aborts_at_its_end(assignment.jobs),
        ),
        runtime_s=assignment.runtime_s,
        overrun_s=supervisor.OVERRUN_S,
        may_start=lambda: hooks.now() <= assignment.start_by_at,
        audit=audit,
        threads=threads,
        block_sizes=block_sizes,
        empty_reads=empty_reads,
    )
    if ending.kind == "stalled" and work.samples:
        return replace(work.outcome("stopped"), stalled=True)
    has_totals = ending.kind in ("ended", "overran", "stopped") and not ending.aborted
    if has_totals and not empty_reads and (fault := empty_ios.at_the_end(ending.jobs)):
        return replace(work.outcome("failed", f"{work.name} failed: {fault}"), unsound=True)
    if ending.kind not in ("ended", "overran"):
        return replace(work.cut_short(ending), unsound=empty_ios.found)
    # fio's exit status is 0 after a signal from someone else, and after a job that it skipped.
    if not any(job.ios for job in ending.jobs):
        return work.outcome("failed", f"{work.name} ended without any I/O; see fio's messages")
    ran_s = max(job.runtime_ms for job in ending.jobs) / 1000
    if not ending.aborted and ran_s < _RUNTIME_SHARE * assignment.runtime_s - _RUNTIME_SLACK_S:
        cause = f"check that it was not ended from outside. Also, {faults.NO_OFFSETS}"
        if ending.kind == "overran":
            cause = "it took too long to start, so check the load on its machine"
        return work.outcome(
            "failed", f"{work.name} ran for only {ran_s:.1f} of {assignment.runtime_s} s; {cause}"
        )
    return work.outcome("finished")


def run_fill(
    worker: Worker,
    assignment: Assignment,
    extents: Sequence[Extent],
    hooks: Hooks,
    plugin: Plugin | None = None,
) -> Filled:
    """Write every byte of the extents. Out of touch, it waits for FILL_CHUNK_S, then gives up."""
    spans = fill.plan(extents, fill.block_size(assignment.block_bytes))
    outcome = _fill(_Work(worker, assignment, hooks, plugin), spans, assignment.checksums)
    filled = extents if outcome.status == "finished" else ()
    return outcome, {extent.path: extent.size_bytes for extent in filled}


def _fill(work: _Work, spans: Sequence[jobfile.Span], with_checksums: bool) -> Outcome:
    while spans:
        try:
            job_file = jobfile.fill_job_file(
                spans, FILL_RUNTIME_S, checksums=with_checksums, plugin=work.plugin
            )
        except InputError as problem:
            return work.outcome("refused", str(problem))
        ending = work.run_chunk(Launch(job_file, read_only=False))
        if ending.kind not in ("ended", "overran"):
            return work.cut_short(ending)
        try:
            spans = fill.remaining(spans, ending.jobs, work.name)
        except DriverError as problem:
            return work.outcome("failed", str(problem))
    return work.outcome("finished")


def run_verify(
    worker: Worker,
    assignment: Assignment,
    extents: Sequence[Extent],
    hooks: Hooks,
    plugin: Plugin | None = None,
) -> Outcome:
    """Check each extent to its end or its first mismatch, in chunks like those of a fill."""
    work = _Work(worker, assignment, hooks, plugin)
    spans = fill.plan(extents)
    checked_bytes = 0
    mismatches: list[str] = []
    while spans and len(mismatches) < checksums.MOST_MISMATCHES:
        try:
            job_file = jobfile.verify_job_file(spans, FILL_RUNTIME_S, plugin)
        except InputError as problem:
            return work.outcome("refused", str(problem))
        ending = work.run_chunk(Launch(job_file, read_only=True))
        if ending.may_still_run or ending.kind not in ("ended", "overran", "failed"):
            return work.cut_short(ending)
        paths = {jobfile.fill_name(number): span.path for number, span in enumerate(spans)}
        try:
            if damaged := checksums.mismatches(paths, ending.jobs, work.log.lines):
                # A mismatch ends the whole chunk, so the other targets go through it again.
                mismatches += sorted(damaged.values())
                spans = [span for span in spans if span.path not in damaged]
                continue
            if ending.kind == "failed":
                return work.cut_short(ending)
            spans = fill.remaining(spans, ending.jobs, work.name, reading=True)
        except DriverError as problem:
            return work.outcome("failed", str(problem))
        checked_bytes += sum(job.read.bytes for job in ending.jobs if job.name in paths)
    read_back = ReadBack(checked_bytes, mismatches[: checksums.MOST_MISMATCHES])
    return replace(work.outcome("finished"), read_back=read_back)


def runner_with(plugin_of: Callable[[Worker], Plugin]) -> Runner:
    return Runner(
        lambda worker, task, hooks: run_load(worker, task, hooks, plugin_of(worker)),
        lambda worker, task, some, hooks: run_fill(worker, task, some, hooks, plugin_of(worker)),
        lambda worker, task, some, hooks: run_verify(worker, task, some, hooks, plugin_of(worker)),
    )


RUNNER = Runner(run_load, run_fill, run_verify)


def _tripped_by_snapshots(ending: Ending) -> bool:
    """Before 3.42, a job that ends while a snapshot waits 5 s for another one's flush fails."""
    return {job.error for job in ending.jobs if job.error} == {errno.EDEADLK}


class _Work:
    """What the runs of fio for one assignment have in common."""

    def __init__(
        self, worker: Worker, assignment: Assignment, hooks: Hooks, plugin: Plugin | None = None
    ) -> None:
        self._worker = worker
        self._assignment = assignment
        self._hooks = hooks
        self.plugin = plugin
        self.samples = 0
        self._job_file = ""
        self.log = faults.Log()
        self.name = "fio"
        self.begun = False
        self._live = True

    def run_chunk(self, launch: Launch) -> Ending:
        """Waits until the agent is in touch. If it gives up, the chunk is "unstarted"."""
        in_touch = self._hooks.in_touch

        def in_time() -> bool:
            # The deadline is for the first chunk. Being in touch vouches for the others.
            return self.begun or self._hooks.now() <= self._assignment.start_by_at

        while True:
            give_up_at = self._hooks.now() + FILL_CHUNK_S
            while in_time() and not in_touch() and not self._hooks.stop.wait(supervisor.TICK_S):
                if self._hooks.now() > give_up_at:
                    return Ending(
                        "unstarted",
                        "the agent lost touch with the orchestrator and gave up the "
                        f"{'read-back' if launch.read_only else 'fill'}; check the network, and "
                        "run the campaign again",
                    )
            ending = self.run(
                replace(launch, live=self._live),
                runtime_s=FILL_RUNTIME_S,
                overrun_s=FILL_OVERRUN_S,
                may_start=lambda: in_time() and in_touch(),
            )
            if self._live and not ending.may_still_run and _tripped_by_snapshots(ending):
                self._live = False
            elif ending.kind != "unstarted" or not in_time():
                return ending

    def run(
        self,
        launch: Launch,
        *,
        runtime_s: int,
        overrun_s: float,
        may_start: Callable[[], bool],
        audit: supervisor.Audit = lambda jobs: None,
        block_sizes: Mapping[str, int] | None = None,
        threads: int = 1,
        empty_reads: io_errors.EmptyReads | None = None,
    ) -> Ending:
        session = supervisor.session_for(self._worker, self._hooks.ended_late)
        sampler = Sampler(self._assignment.id, block_sizes, self.samples, threads)
        self.name, self._job_file = session.name, launch.job_file
        self.log.fatal = None

        def on_snapshot(snapshot: Snapshot) -> None:
            arrived = snapshot, self._hooks.now()
            for ready in empty_reads.add(*arrived) if empty_reads else [arrived]:
                self._pass_on(sampler.add(*ready))

        ending = supervisor.supervise(
            session,
            replace(launch, environment=self.plugin.environment if self.plugin else {}),
            runtime_s=runtime_s,
            overrun_s=overrun_s,
            may_start=may_start,
            stop=self._hooks.stop,
            on_snapshot=on_snapshot,
            log=self.log,
            audit=audit,
        )
        if empty_reads:
            exact = ending.kind in ("ended", "overran", "stopped") and not ending.aborted
            for ready in empty_reads.finish(exact=exact):
                self._pass_on(sampler.add(*ready))
            if empty_reads.count:
                self.log.add(f"{empty_reads.count:,} reads moved no data, and count as errors\n")
        if said := io_errors.summary(ending.jobs):
            self.log.add(f"{said}\n")
        self._pass_on(sampler.finish())
        if ending.kind == "stalled":
            self._pass_on(sampler.stall(self._hooks.now()))
        self.begun = self.begun or ending.kind != "unstarted"
        return ending

    def cut_short(self, ending: Ending) -> Outcome:
        if ending.kind == "stalled":
            return self.outcome("lost", ending.error)
        if ending.kind in ("stopped", "failed", "lost"):
            return self.outcome(ending.kind, ending.error, may_still_run=ending.may_still_run)
        error = ending.error or (
            f"{self.name} could not be started before the step's start_timeout; check that "
            "the agent and the worker are reachable and not overloaded"
        )
        return self.outcome("failed" if self.begun else "refused", error)

    def outcome(
        self, status: Status, error: str | None = None, *, may_still_run: bool = False
    ) -> Outcome:
        return Outcome(
            assignment=self._assignment.id,
            status=status,
            error=error and faults.clean(error, _MAX_ERROR_CHARACTERS),
            samples=self.samples,
            may_still_run=may_still_run,
            job_file=self._job_file,
            messages=self.log.lines,
        )

    def _pass_on(self, sample: Sample | None) -> None:
        if sample is not None:
            self.samples += 1
            self._hooks.emit(sample)
