"""Which of fio's jobs ran at the same time, and whether they ran to their end."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from iofleet.analysis.figures import known_sum
from iofleet.importers.result_files import fio_jobs
from iofleet.importers.result_files.fio_jobs import FioReport, ReportedJob, is_set, seconds
from iofleet.importers.result_files.model import JobResult, Results, Run, Status
from iofleet.importers.result_files.text import UnreadableError, label
from iofleet.model.grouping import grouped

# fio prints one for each server that answers.
BANNER = re.compile(r"^hostname=[^,\n]{1,255}, be=", re.MULTILINE)
_SIGNAL = re.compile(r"terminating on signal [0-9]+")
_LOST = re.compile(
    r"failed to connect to \S+|fio: connect: .+|client: host=\S{1,255} disconnected"
    r"|client \S{1,255} timed out|client/server version mismatch|bad server cmd version"
)
_FAILURE = re.compile(
    r"pid=[0-9]{1,10}, (?:err=[0-9]|got signal=).*|client <\S{1,255}>: exited with error.*"
    r"|engine \S{1,255} not loadable|Bad option <.*|fio: failed parsing .*"
    r"|file creation disallowed.*|fio: job startup hung.*|stuck grabbing stat_sem"
    r"|verify failed (?:at|for) .*|verify: bad (?:magic )?header .*|fio: verify type mismatch.*"
    r"|fio: io_u error.*|fio: file:\S{1,255}, func=.*|fio: unrecognized option .*"
    r"|fio: failed (?:opening|to create dir|to load engine).*|you need to specify (?:size|valid).*"
    r"|fio: looks like your file system does not support.*|zero sized block device.*"
    r"|fio: blocksize is larger than .*|fio: \S{1,255} (?:appears mounted|is not a directory).*"
    r"|fio: (?:unable to open|job <.{0,255}> has write bit set).*"
)
# EILSEQ, which fio sets for data that is not what was written.
_VERIFY_ERRNO = 84
# Each of these may end a time-based job early, by design.
_EARLY_ENDS = ("steadystate", "exitall", "io_size", "number_ios", "fill_device", "read_iolog")

EARLY_TOTAL = (
    'a worker is missing: fio wrote "All clients" before the last result, as it does when a '
    "server can't be reached"
)


def complaint(text: str) -> str | None:
    """The first thing that fio said went wrong."""
    match = _FAILURE.search(text) or _LOST.search(text) or _SIGNAL.search(text)
    return label(match[0]) if match else None


def failure(text: str) -> str | None:
    match = _FAILURE.search(text)
    return label(match[0]) if match else None


def results(
    form: str, version: str | None, outputs: Sequence[FioReport], notes: list[str]
) -> Results:
    runs = [run for output in outputs for run in _runs(output, notes)]
    if not any(run.parts for run in runs):
        cause = next(filter(None, (complaint(output.messages) for output in outputs)), None)
        raise UnreadableError("fio reported no jobs" + (f': it said "{cause}"' if cause else ""))
    return Results(form, version, runs, list(dict.fromkeys(notes)))


def _without_results(output: FioReport, notes: list[str]) -> list[Run]:
    if said := complaint(output.messages):
        return [Run(output.title, [], status="failed", error=f'fio said "{said}"')]
    notes.append(f"Skipped, as a run without results: {output.title}.")
    return []


def _runs(output: FioReport, notes: list[str]) -> list[Run]:
    if not output.jobs:
        return _without_results(output, notes)
    jobs = [j for j in output.jobs if j.options.get("ioengine") != "cpuio"]
    stages = _stages([_without_verifying(job, notes) for job in jobs], notes)
    busy = [index for index, stage in enumerate(stages) if any(job.flows for job in stage)]
    signal, lost = _SIGNAL.search(output.messages), _LOST.search(output.messages)
    stopped = f'interrupted: fio said "{label(signal[0])}"' if signal else output.unfinished
    missing = f'a worker is missing: fio said "{label(lost[0])}"' if lost else output.missing
    said = f'fio said "{words}"' if (words := failure(output.messages)) else None
    explained = any(job.errno or not job.flows for job in jobs)
    hosts = {job.host for job in jobs}
    runs = []
    for index, stage in enumerate(stages):
        # What was over before the interruption is whole.
        cut = stopped if not busy or index >= busy[-1] else None
        absent = sorted(host or "" for host in hosts - {job.host for job in stage})
        status, error = _outcome(stage, cut, said, explained)
        if status == "completed" and missing:
            status, error = "incomplete", missing
        if absent:
            notes.append(f'"{stage[0].name}" has no result from {label(", ".join(absent))}.')
        notes.extend(_cautions(stage))
        runs.append(replace(_run(stage, status, error), drives=output.drives))
    return _dated(runs, stages)


def _dated(runs: list[Run], stages: Sequence[Sequence[ReportedJob]]) -> list[Run]:
    """Most reports date only the whole command, by its start or its end."""
    lengths = [max(job.runtime_s for job in stage) for stage in stages]
    end = max((job.local_end or 0 for stage in stages for job in stage), default=0)
    free_at, left_s = 0.0, sum(lengths)
    dated = []
    for run, length in zip(runs, lengths, strict=True):
        start = run.started_at and max(run.started_at, free_at)
        dated.append(replace(run, started_at=start, local_start=end - left_s if end else None))
        free_at, left_s = (start or 0) + length, left_s - length
    return dated


def _without_verifying(job: ReportedJob, notes: list[str]) -> ReportedJob:
    writes_only = fio_jobs.pattern(job) in ("write", "randwrite")
    if writes_only and "verify" in job.options and job.flows.keys() == {"read", "write"}:
        notes.append("Reads that only verified what had been written are left out.")
        return replace(job, flows={"write": job.flows["write"]})
    return job


def _stages(jobs: Sequence[ReportedJob], notes: list[str]) -> list[list[ReportedJob]]:
    walls: list[list[ReportedJob]] = []
    for _, group in sorted(grouped(jobs, lambda job: job.group).items()):
        options = group[0].options
        if walls and is_set(options, "new_group") and not is_set(options, "stonewall"):
            walls[-1].extend(group)
            continue
        if walls and not is_set(options, "stonewall"):
            notes.append(
                "Each reporting group is a step of its own. The file doesn't show whether they "
                "ran at the same time (new_group), so they are not summed."
            )
        walls.append(group)
    return [stage for wall in walls for turn in _turns(wall) for stage in _by_delay(turn)]


def _turns(jobs: Sequence[ReportedJob]) -> list[list[ReportedJob]]:
    """`wait_for` names an earlier job, which must end first."""
    turn_of: dict[str, int] = {}
    for job in jobs:
        turn_of.setdefault(job.name, turn_of.get(job.options.get("wait_for", "\n"), -1) + 1)
    return [turn for _, turn in sorted(grouped(jobs, lambda job: turn_of[job.name]).items())]


def _by_delay(jobs: Sequence[ReportedJob]) -> list[list[ReportedJob]]:
    stages: list[list[ReportedJob]] = []
    end = 0.0
    for job in sorted(jobs, key=_delay_s):
        if not stages or _delay_s(job) > max(end - 0.1, _delay_s(stages[-1][0])):
            stages.append([])
        stages[-1].append(job)
        end = max(end, _delay_s(job) + seconds(job.options, "ramp_time") + job.runtime_s)
    return stages


def _delay_s(job: ReportedJob) -> float:
    return seconds(job.options, "startdelay")


def _job_error(job: ReportedJob) -> str | None:
    if job.errno:
        # Higher numbers differ between systems.
        meaning = f" ({os.strerror(job.errno)})" if job.errno < 35 else ""
        if job.errno == _VERIFY_ERRNO:
            meaning = " (on Linux, data that failed verification)"
        return f"error {job.errno}{meaning}"
    return None if job.flows else "no I/O"


def _outcome(
    jobs: Sequence[ReportedJob], stopped: str | None, said: str | None, explained: bool
) -> tuple[Status, str | None]:
    for job in sorted(jobs, key=lambda job: not job.errno):
        if job.errno or not (job.flows or stopped):
            error = f"{_title(job)} ended with {_job_error(job)}"
            return "failed", f"{error}; {said}" if said else error
    if said and not explained:
        return "failed", said
    if stopped:
        return "incomplete", stopped
    for job in jobs:
        planned = seconds(job.options, "runtime")
        # Some versions don't list a bare time_based; a job short of its size wasn't done either.
        timed = is_set(job.options, "time_based") or _short_of_size(job)
        if not planned or not timed or any(is_set(job.options, name) for name in _EARLY_ENDS):
            continue
        if job.runtime_s < planned * 0.95 - 0.1:
            return "incomplete", (
                f"interrupted: {_title(job)} ran for {job.runtime_s:g} s of {planned:g} s"
            )
    return "completed", None


def _short_of_size(job: ReportedJob) -> bool:
    size = fio_jobs.number(job.options, "size")
    skips = job.options.keys() & {"ramp_time", "filesize", "offset", "zonesize", "zonemode"}
    plain = not skips and ":" not in job.options.get("rw", "")
    return plain and size is not None and job.moved_bytes < 0.8 * size


def _title(job: ReportedJob) -> str:
    return f'job "{job.name}"' + (f" on {job.host}" if job.host else "")


def _cautions(jobs: Sequence[ReportedJob]) -> list[str]:
    notes = []
    times = [job.runtime_s for job in jobs if job.flows]
    if times and min(times) < 0.9 * max(times):
        notes.append(
            f'The jobs of "{jobs[0].name}" ran for {min(times):g} to {max(times):g} s. The sum of '
            "their rates overstates what was sustained."
        )
    for job in jobs:
        notes.extend(job.notes)
        if doubt := fio_jobs.doubt_about_pattern(job):
            notes.append(
                f'rw={label(job.options["rw"])[:40]} of "{job.name}" {doubt}, so it is left out of '
                "the load, and the run is no repeat or baseline of another."
            )
        if job.untimed_flushes:
            notes.append(
                "The writes were flushed, but the file has no times for that, and the latency of "
                "writes leaves it out. From fio 3.5 on, JSON and normal output have them."
            )
        if fio_jobs.depth(job) == 1 and (fio_jobs.count(job.options, "iodepth") or 1) > 1:
            notes.append("A job kept one I/O in flight whatever its iodepth, so its depth is 1.")
    return notes


def _run(jobs: Sequence[ReportedJob], status: Status, error: str | None) -> Run:
    names = list(dict.fromkeys(job.name for job in jobs))
    return Run(
        name=" + ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more",
        parts=[
            JobResult(
                name=job.name,
                host=job.host,
                read=job.flows.get("read"),
                write=job.flows.get("write"),
                undirected=job.flows.get("mixed"),
                flush=job.flush,
                trim=job.flows.get("trim"),
                runtime_s=job.runtime_s or None,
                error=_job_error(job),
            )
            for job in jobs
        ],
        params=fio_jobs.shared_params(jobs),
        jobs=known_sum(job.count for job in jobs),
        in_flight=known_sum(map(fio_jobs.in_flight, jobs)),
        started_at=min((job.started_at for job in jobs if job.started_at), default=None),
        status=status,
        error=error,
        paths=tuple(sorted({label(path) for job in jobs if (path := fio_jobs.path(job))})),
        whole_load=fio_jobs.shows_whole_load(jobs),
        tuning=frozenset(fio_jobs.loads_apart(jobs)),
    )
