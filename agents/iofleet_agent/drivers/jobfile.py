"""The job files that fio is given. Only checked paths and allowed options get into them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from iofleet_agent.config import PATH_PATTERN
from iofleet_agent.contract.drivers import driver_of
from iofleet_agent.contract.errors import InputError
from iofleet_agent.contract.messages import IDLE_FILE, Job
from iofleet_agent.contract.options import (
    DIRECTED_OPTIONS,
    DIRECTIONS,
    MIXED_PATTERNS,
    Value,
    block_sizes,
    by_direction,
    direction_iops,
    direction_shares,
    directions,
    job_line,
    mean_block_bytes,
    pattern_of,
    skipped_bytes,
    trims,
    writes,
)
from iofleet_agent.drivers import io_errors
from iofleet_agent.drivers.checksums import READ_LINES, WRITE_LINES, in_one_pass, load_lines

# fio's limit on the threads of one run.
MAX_THREADS = 4096
# fio cuts a longer line in two without a word.
MAX_LINE = 4000
# From here on, making the threads takes long enough to meet a snapshot. See `_snapshot_delay`.
MANY_THREADS = 128
_DELAY_LEAD_MS, _DELAY_HOLD_MS = 1500, 3500
# How long after the load's whole seconds its snapshots come. See `_snapshot_phase`. The first
# sample is longer by this much, and must stay well short of the 1.5 s that mean a stall.
SNAPSHOT_PHASE_MS = 250
FILL_DEPTH = 8
# Bounds what the last flush of a buffered fill has to do.
FILL_BLOCKS_PER_FLUSH = 64
_RATE_OPTIONS = ("rate", "rate_iops")
_US_PER_S = 10**6

_ALWAYS = (
    "[global]",
    # A job process would go on writing after its parent was killed. A thread can't.
    "thread=1",
    # For every job: fio crashes on one that has `stats=0` without it.
    "group_reporting=1",
    "lat_percentiles=1",
    "clat_percentiles=0",
    "disk_util=0",
    # fio unlinks a file that is shorter than the job needs, and lays out a new one. The first
    # option alone only stops the second half of that. With both it opens the file as it is.
    "allow_file_create=0",
    "create_on_open=1",
    "exitall_on_error=1",
    # Only then does fio take its seeds, for offsets and for data, from the system's randomness.
    "randrepeat=0",
    # By default each write is the same buffer with a few bytes changed, which compresses well.
    "refill_buffers=1",
)
# Of a job that only times the snapshots. The null engine won't do: its jobs share one flag for
# their depth, so this one would make a load on that engine synchronous, or crash it.
_IDLE = ("ioengine=psync", f"filename={IDLE_FILE}", "rw=read", "bs=512", "stats=0")


@dataclass(frozen=True)
class Span:
    """A part of one target to write or read from end to end, in blocks that divide it evenly."""

    path: str
    offset: int
    length: int
    block_bytes: int
    direct: bool


@dataclass(frozen=True)
class Plugin:
    """An ioengine that has its own names for targets."""

    engine: str
    environment: Mapping[str, str]
    # Its own options, which fio only knows after the `ioengine` line.
    lines: list[str]
    # What it calls each target.
    filenames: dict[str, str] = field(default_factory=dict)
    # Or else the options that name each, for an engine that takes one target and no `filename`.
    target_lines: dict[str, list[str]] = field(default_factory=dict)

    def lines_for(self, paths: Sequence[str]) -> list[str]:
        if not self.target_lines:
            return self.lines
        if len(paths) > 1:
            raise InputError(f"a job of ioengine {self.engine} takes one target; give each a job")
        return [*self.lines, *self.target_lines[paths[0]]]


def load_job_file(
    jobs: Sequence[Job],
    runtime_s: int,
    *,
    checksums: bool = False,
    count_errors: bool = False,
    plugin: Plugin | None = None,
    beside: Sequence[Job] = (),
) -> str:
    """Raises InputError if the jobs hold anything that must not reach fio.

    `beside` are the jobs of the worker's other loads.
    """
    if not jobs or runtime_s < 1:
        raise InputError("the load has no jobs or no runtime; give it both")
    # In a load that writes, the readers wait for a check too, so that all begin together.
    careful = is_writing(jobs) and plugin is None
    threads = thread_count(jobs)
    sections = []
    last_wait: list[str] = []
    for number, job in enumerate(jobs):
        options = _checked(job)
        if plugin is None and (driver := driver_of(options)).engine:
            raise InputError(
                f"ioengine {driver.engine} needs a worker with `{driver.key or driver.engine}` in "
                "the workers file"
            )
        if count_errors and checksums and writes(options):
            options = in_one_pass(options)
        lines = [f"[job{number}]", *_filename(job.targets, plugin)]
        if "size" in options:
            size = _usable_bytes(options)
            # fio shares `size` out among a job's files.
            options["size"] = str(size * len(job.targets))
            if careful and options.get("ioengine") != "null":
                end = int(options.get("offset", 0)) + size
                end += int(options.get("offset_increment", 0)) * (thread_count([job]) - 1)
                sections.append(_length_check(number, job.targets, end))
                last_wait = [f"wait_for=length{number}"]
                lines += last_wait
        if threads >= MANY_THREADS:
            lines.append(f"startdelay={_DELAY_LEAD_MS}ms")
        lines += [
            job_line(name, _for_all_directions(options, name))
            for name in options
            if name not in _RATE_OPTIONS
        ]
        lines += _rate_lines(options)
        blocks = block_sizes(options)
        if any(block % min(blocks) for block in blocks):
            # Otherwise fio rounds each size down to a multiple of the smallest.
            lines.append("bs_unaligned=1")
        lines += plugin.lines_for(job.targets) if plugin else []
        if checksums and writes(options):
            writers = [each for each in (*jobs, *beside) if writes(_checked(each))]
            lines += load_lines(options, alone=thread_count(writers) == 1)
        lines += io_errors.LINES if count_errors else ()
        sections.append([*lines, "time_based=1", f"runtime={runtime_s:d}"])
    if threads >= MANY_THREADS:
        sections.append([*_snapshot_delay(), *last_wait])
    # Several jobs count as loaded from a snapshot on, so a later one would gain them nothing.
    elif threads == 1 and plugin is None:
        sections.insert(-1, [*_snapshot_phase(), *last_wait])
    if threads > MAX_THREADS:
        raise InputError(
            f"the load needs {threads:,} jobs on one worker and fio runs at most {MAX_THREADS:,}; "
            "lower numjobs, or use fewer targets"
        )
    return _assemble(sections)


def fill_job_file(
    spans: Sequence[Span], runtime_s: int, *, checksums: bool = False, plugin: Plugin | None = None
) -> str:
    def task(span: Span) -> list[str]:
        lines = WRITE_LINES if checksums else ()
        if plugin:
            # These have no cache to flush, and the NVMe plugin aborts on a flush.
            return ["rw=write", *lines]
        flushes = [] if span.direct else [f"fsync={FILL_BLOCKS_PER_FLUSH}"]
        return ["rw=write", *flushes, "end_fsync=1", *lines]

    return _span_job_file(spans, runtime_s, task, plugin)


def verify_job_file(spans: Sequence[Span], runtime_s: int, plugin: Plugin | None = None) -> str:
    return _span_job_file(spans, runtime_s, lambda span: ["rw=read", *READ_LINES], plugin)


def _span_job_file(
    spans: Sequence[Span],
    runtime_s: int,
    task: Callable[[Span], list[str]],
    plugin: Plugin | None = None,
) -> str:
    """One job for each span, named by `fill_name`. It ends with its span or after `runtime_s`."""
    sections = []
    for number, span in enumerate(spans):
        # A group of its own gives the span a report of its own.
        start = "new_group=1"
        engine = ["ioengine=libaio"]
        if plugin:
            # Its target can't grow, so the length needs no check.
            engine = [f"ioengine={plugin.engine}", *plugin.lines_for([span.path])]
        else:
            sections.append([*_length_check(number, [span.path], span.offset + span.length), start])
            start = f"wait_for=length{number}"
        sections.append(
            [
                f"[{fill_name(number)}]",
                *_filename([span.path], plugin),
                start,
                *task(span),
                f"bs={span.block_bytes:d}",
                f"offset={span.offset:d}",
                f"size={span.length:d}",
                *(
                    ("direct=1", *engine, f"iodepth={FILL_DEPTH}")
                    if span.direct or plugin
                    else ("direct=0", "ioengine=psync")
                ),
                f"runtime={runtime_s:d}",
            ]
        )
    return _assemble(sections)


def fill_name(number: int) -> str:
    return f"fill{number}"


def is_writing(jobs: Sequence[Job]) -> bool:
    return any(writes(_checked(job)) for job in jobs)


def trimmed_paths(jobs: Sequence[Job]) -> set[str]:
    return {path for job in jobs if trims(_checked(job)) for path in job.targets}


def aborts_at_its_end(jobs: Sequence[Job]) -> bool:
    """A mixed job that ends while it waits for its rate goes on to its next file, and aborts."""
    return any(
        len(job.targets) > 1
        and pattern_of(_checked(job)["rw"]) in MIXED_PATTERNS
        and ("rate" in job.options or "rate_iops" in job.options)
        for job in jobs
    )


def thread_count(jobs: Sequence[Job]) -> int:
    return sum(int(_checked(job).get("numjobs", 1)) for job in jobs)


def fixed_block_sizes(jobs: Sequence[Job]) -> dict[str, int]:
    """For each direction in which all I/Os have one size, that size."""
    sizes: dict[str, set[int]] = {}
    for options in map(_checked, jobs):
        for way in directions(options):
            sizes.setdefault(way, set()).update(block_sizes(options, way))
    return {way: min(own) for way, own in sizes.items() if len(own) == 1}


def smallest_block_size(jobs: Sequence[Job]) -> int:
    return min(size for job in jobs for size in block_sizes(_checked(job)))


def _usable_bytes(options: Mapping[str, str]) -> int:
    """The `size` with which no I/O reaches beyond the size that was asked for.

    Where all blocks of a direction are alike, fio only makes sure that each begins within its
    range. That is enough if they all begin at multiples of their size, and the range ends at one.
    """
    size = usable = int(options["size"])
    sizes = {way: block_sizes(options, way) for way in directions(options)}
    if fixed := {way: min(own) for way, own in sizes.items() if len(own) == 1}:
        largest = max(fixed.values())
        usable -= size % largest
        steps = [largest]
        if skip := skipped_bytes(options):
            # As a stride wraps round, fio takes the range's start for a place within it.
            steps += [skip, *(int(options.get(name, 0)) for name in ("offset", "offset_increment"))]
        aligns = by_direction(options.get("blockalign", ""))
        if any(n % own for way, own in fixed.items() for n in (*steps, int(aligns.get(way, 0)))):
            usable -= largest
    block = max(block_sizes(options))
    if usable < block:
        raise InputError(
            f"{size:,} bytes of each target are too few for blocks of {block:,}; use a smaller "
            "bs, or a larger size"
        )
    return usable


def _for_all_directions(options: Mapping[str, str], name: str) -> str:
    """fio would fill a gap with its default, and it reckons with the sizes of unused directions."""
    if name not in DIRECTED_OPTIONS or "," not in options[name]:
        return options[name]
    given, used = by_direction(options[name]), directions(options)
    if lacking := [way for way in used if way not in given]:
        raise InputError(f"{name} has no value for {lacking[0]}s; give it one")
    return ",".join(given[way if way in used else used[0]] for way in DIRECTIONS)


def _checked(job: Job) -> dict[str, str]:
    """The options in their plain form: bytes, numbers and lower case."""
    if "rw" not in job.options or not job.targets:
        raise InputError("a job lacks rw or targets; give it both")
    plain = {name: job_line(name, value).partition("=")[2] for name, value in job.options.items()}
    if "bssplit" in plain:
        plain.pop("bs", None)
    if len(block_sizes(plain)) > 1:
        # fio cuts a block short where its map says that the rest has had its turn.
        plain["norandommap"] = "1"
    return plain


def _filename(paths: Sequence[str], plugin: Plugin | None = None) -> list[str]:
    if plugin and plugin.target_lines:
        return []
    names = [plugin.filenames[path] for path in paths] if plugin else paths
    for path in paths:
        if not plugin and not (path.startswith("/") and re.fullmatch(PATH_PATTERN, path)):
            raise InputError(
                f"the path {path[:200]!r} can't be given to fio; use an absolute path of "
                "letters, digits and _./:+@=-"
            )
    line = "filename=" + ":".join(name.replace(":", "\\:") for name in names)
    if len(line) > MAX_LINE:
        raise InputError(
            f"the paths of one job take {len(line):,} characters and fio reads at most "
            f"{MAX_LINE:,}; use fewer targets for each worker, or shorter paths"
        )
    return [line]


def _assemble(sections: Iterable[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in (_ALWAYS, *sections)) + "\n"


def _snapshot_delay() -> list[str]:
    """A last job that sleeps, and so holds one snapshot up while fio makes the others' threads.

    A snapshot asks all jobs for their CPU time at once. But it asks those that were made meanwhile
    one by one, and waits for the next I/O of each: minutes, with thousands of slow jobs. The hold
    is under the 5 s after which a job that waits for the snapshot fails.
    """
    return [
        "[delay]",
        *_IDLE,
        "size=1024",
        f"thinktime={_DELAY_HOLD_MS}ms",
        "thinktime_blocks=2",
    ]


def _snapshot_phase() -> list[str]:
    """A short, idle job that moves the snapshots to just after the load's whole seconds.

    fio starts their timer 0.1 s before its jobs. So a warm-up would end just after a snapshot, and
    the step would wait most of a second for the next. When a job has found its depth for a latency
    target, fio starts that timer again. It resets the counters of that job alone.
    """
    return [
        "[phase]",
        *_IDLE,
        "size=51200",
        "rate_iops=20",
        "latency_target=3600s",
        # It is looked at after each I/O.
        f"latency_window={SNAPSHOT_PHASE_MS - 10}ms",
    ]


def _length_check(number: int, paths: Sequence[str], end: int) -> list[str]:
    """A job that reads the byte before `end`, for another job of its group to wait for.

    A write beyond the end of a file that shrank would lengthen it. The read fails instead, and
    takes the group with it. `stonewall` would need `exit_what=all`, which is broken before 3.22.
    """
    return [
        f"[length{number}]",
        *_filename(paths),
        "rw=read",
        "ioengine=psync",
        "bs=1",
        f"size={len(paths)}",
        f"offset={end - 1:d}",
        "fadvise_hint=random",
        "invalidate=0",
        "stats=0",
    ]


def _rate_lines(options: Mapping[str, Value]) -> list[str]:
    """In place of `rate` or `rate_iops`, in the terms that every release of fio keeps to."""
    asked = direction_iops(options)
    if not asked:
        return []
    paced = direction_shares(options)
    if options.get("rate_process") == "poisson":
        if len(asked) < len(paced):
            raise InputError("fio crashes on a Poisson rate for one side of a mix; give both one")
        # These gaps go by count. fio would turn a rate in bytes into one by the smallest block.
        name, rates = "rate_iops", {way: _poisson_iops(iops) for way, iops in asked.items()}
    elif "bssplit" in options or "rate" in options:
        # With mixed sizes, `rate_iops` is that many of the smallest block before 3.42, and has gaps
        # of whole microseconds from then on. Bytes mean the same to all.
        name = "rate"
        rates = {way: round(iops * mean_block_bytes(options, way)) for way, iops in asked.items()}
    else:
        name, rates = "rate_iops", {way: round(iops) for way, iops in asked.items()}
    return [f"{name}={','.join(str(rates.get(way, 0)) for way in paced)}"]


def _poisson_iops(asked: float) -> int:
    """fio rounds the mean gap down to whole microseconds, and then each gap that it draws.

    The second loses half a microsecond on average, so the next longer mean is the nearest.
    """
    mean_gap_us = int(_US_PER_S / asked) + 1
    return _US_PER_S // mean_gap_us if mean_gap_us < 1000 else max(1, round(asked))
