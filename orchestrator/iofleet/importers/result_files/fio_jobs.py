"""One job in any of fio's output formats: its figures, and its load as far as they agree."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from iofleet.importers import fio_values
from iofleet.importers.result_files.model import IoFigures
from iofleet.importers.result_files.text import label
from iofleet.model.grouping import grouped
from iofleet_agent.contract.options import DIRECTIONS, SPEC_OPTIONS, Value, directed

ALL_CLIENTS = "All clients"
SNAPSHOTS_NOTE = "The file holds cumulative status reports; only each job's last one counts."
# Jobs that stop together differ by less; status reports are further apart.
_GROWTH_S = 0.3
_SYNCHRONOUS = {"sync", "psync", "pvsync", "pvsync2", "mmap", "splice", "ftruncate", "falloc"}
_COPIED = (
    *("direct", "sync", "fsync", "fdatasync", "random_distribution", "percentage_random"),
    *("buffer_compress_percentage", "dedupe_percentage", "thinktime", "thinktime_blocks"),
    *("rate_process", "rw_sequencer"),
)
# Besides `bs`, which is held to the figures.
_DIRECTED = ("bssplit", "blockalign", "rate", "rate_iops")
_IN_PARAMS = {*_COPIED, *_DIRECTED, "rw", "rwmixread", "bs", "iodepth", "ioengine", "size"}
# These say where, when and how long a job runs, and what it reports.
_NO_LOAD = re.compile(
    r"name|description|filename|directory|numjobs|runtime|time_based|ramp_time|startdelay"
    r"|stonewall|new_group|wait_for|exitall|group_reporting|randseed|kb_base|unlink|disk_util"
    r"|write_\w+_log|log_\w+|per_job_logs|\w*percentile\w*|hostname|port"
)
_DIRECTIONS = {"read": {"read"}, "write": {"write"}, "trim": {"trim"}, "rw": {"read", "write"}}
_DIRECTIONS["trimwrite"] = {"trim", "write"}


@dataclass(frozen=True)
class ReportedJob:
    """One entry of a report: a job, or under `group_reporting` a whole group."""

    name: str
    group: int
    errno: int
    # By "read", "write", "trim" or "mixed"; only directions that did I/O.
    flows: Mapping[str, IoFigures]
    runtime_s: float
    host: str | None = None
    # Under fio's main option names. Empty where the format shows none.
    options: Mapping[str, str] = field(default_factory=dict)
    # How many jobs the entry sums.
    count: int | None = None
    # fio's own record of the depth, and whether it ever had two I/Os in flight.
    depth: int | None = None
    never_queued: bool = False
    started_at: float | None = None
    pid: int | None = None
    flush: IoFigures | None = None
    # It flushed, and the report has no figures for that.
    untimed_flushes: bool = False
    # `options` holds all that were set.
    all_options: bool = False
    local_end: float | None = None
    # What a reader of its figures should know.
    notes: tuple[str, ...] = ()

    @property
    def moved_bytes(self) -> float:
        return sum(flow.bytes_per_s or 0 for flow in self.flows.values()) * self.runtime_s

    @property
    def timed(self) -> bool:
        return any(flow.mean_us or flow.latencies for flow in self.flows.values())


@dataclass(frozen=True)
class FioReport:
    """The final report of one fio command."""

    jobs: Sequence[ReportedJob]
    # What fio printed around it.
    messages: str = ""
    # Why it is known to be less than whole, beyond what the messages say.
    missing: str | None = None
    unfinished: str | None = None
    drives: tuple[str, ...] = ()
    # For a command without results: what to call it.
    title: str = "fio"


def advanced(earlier: ReportedJob, later: ReportedJob) -> bool:
    """Whether `later` looks like the same job further on. No latency is recorded in a ramp."""
    if later.timed and not earlier.timed:
        return True
    grew = later.moved_bytes > earlier.moved_bytes * 1.001
    return grew and later.runtime_s > earlier.runtime_s + _GROWTH_S


def continues(
    earlier: Sequence[ReportedJob], later: Sequence[ReportedJob], streaming: bool
) -> bool:
    """Whether two reports are of one run, for formats that don't say when it began."""
    if [(j.name, j.group) for j in earlier] != [(j.name, j.group) for j in later]:
        return False
    pairs = list(zip(earlier, later, strict=True))
    if not any(a.timed for a in earlier) and any(b.timed for b in later):
        return True
    if any(b.runtime_s < a.runtime_s or b.moved_bytes < a.moved_bytes * 0.99 for a, b in pairs):
        return False
    # The final report follows the last periodic one by less than an interval.
    return streaming or any(advanced(a, b) for a, b in pairs)


def main_names(options: Mapping[str, object]) -> dict[str, str]:
    """Of two options that set one thing, the later wins."""
    named: dict[str, str] = {}
    for name, value in options.items():
        text = str(value).strip()
        if name == "rwmixwrite" and (share := count({name: text}, name)) is not None:
            name, text = "rwmixread", str(100 - share)
        elif name == "buffered":
            name, text = "direct", "1" if text == "0" else "0"
        named[fio_values.canonical(name)] = text
    return named


def is_set(options: Mapping[str, str], name: str) -> bool:
    """A flag without a value is on."""
    return options.get(name, "0") != "0"


def number(options: Mapping[str, str], name: str) -> int | None:
    """None if it is not shown, or fio would not read it in full."""
    with suppress(ValueError):
        kb_base = 1000 if options.get("kb_base") == "1000" else 1024
        return fio_values.number(options.get(name, ""), kb_base)
    return None


def count(options: Mapping[str, str], name: str) -> int | None:
    value = number(options, name)
    return value if value is not None and value < 10**9 else None


def seconds(options: Mapping[str, str], name: str) -> float:
    """As it was meant: fio ends a run of "5min" after 5 µs, and that is no measurement."""
    meant = re.sub(r"(?<=[0-9])(s|m)(?:ec|in)$", r"\1", options.get(name, "").lower())
    with suppress(ValueError):
        return fio_values.microseconds(meant) / 10**6
    return 0.0


def pattern(job: ReportedJob) -> str | None:
    name = job.options.get("rw", "").lower().partition(":")[0].replace("readwrite", "rw")
    return name if name.removeprefix("rand") in _DIRECTIONS else None


def is_load(option: str) -> bool:
    return not _NO_LOAD.fullmatch(option)


def tuning(job: ReportedJob) -> set[tuple[str, str]]:
    return {(k, v) for k, v in job.options.items() if is_load(k) and k not in _IN_PARAMS}


def _by_direction(options: Mapping[str, str], name: str) -> dict[str, str]:
    """As fio reads READ,WRITE,TRIM: the last holds for those after it, and a gap sets nothing."""
    parts = options.get(name, "").split(",")
    parts += parts[-1:] * len(DIRECTIONS)
    return {way: part.strip() for way, part in zip(DIRECTIONS, parts, strict=False) if part.strip()}


def block_size(options: Mapping[str, str], direction: str) -> int | None:
    """If that direction has just one. "mixed" has one if reads and writes have the same."""
    if "bs" not in options or options.keys() & {"bssplit", "bsrange", "bs_is_seq_rand"}:
        return None
    written = _by_direction(options, "bs")
    ways = DIRECTIONS[:2] if direction == "mixed" else [direction]
    sizes = {number({**options, "bs": written.get(way, "4096")}, "bs") for way in ways}
    return sizes.pop() or None if len(sizes) == 1 else None


def path(job: ReportedJob) -> str:
    return "/".join(filter(None, map(job.options.get, ("directory", "filename"))))


def depth(job: ReportedJob) -> int | None:
    if job.options.get("ioengine") in _SYNCHRONOUS or job.never_queued:
        return 1
    return count(job.options, "iodepth") or job.depth


def in_flight(job: ReportedJob) -> int | None:
    """None if the figures need more: a group's entry shows only its last job's options."""
    each = depth(job)
    if not each or not job.count:
        return None
    needed = sum(flow.iops * (flow.mean_us or 0) / 1e6 for flow in job.flows.values())
    return each * job.count if needed <= each * job.count * 1.25 else None


def contradicts_options(job: ReportedJob) -> bool:
    """Whether jobs that all had the options shown could not have given these figures."""
    caps = _by_direction(job.options, "rate_iops")
    return any(
        (cap := number({"cap": caps.get(way, "")}, "cap"))
        and job.runtime_s >= 1
        and flow.iops > 1.25 * cap * (job.count or 1) + 2
        for way, flow in job.flows.items()
    ) or (pattern(job) is not None and not _has_its_pattern(job) and "verify" not in job.options)


def _has_its_pattern(job: ReportedJob) -> bool:
    name = pattern(job)
    return bool(name and job.flows.keys() - {"mixed"} <= _DIRECTIONS[name.removeprefix("rand")])


def doubt_about_pattern(job: ReportedJob) -> str | None:
    """Why the `rw` that it shows is not taken for its load."""
    if "rw" not in job.options or _has_its_pattern(job):
        return None
    return "doesn't fit its figures" if pattern(job) else "is none of fio's patterns"


def _directions(job: ReportedJob) -> list[str]:
    name = pattern(job) if _has_its_pattern(job) else None
    used = _DIRECTIONS[name.removeprefix("rand")] if name else job.flows.keys() - {"mixed"}
    return [way for way in DIRECTIONS if way in used] or list(DIRECTIONS[:2])


def _one_value(values: Mapping[str, Value | None]) -> Value | None:
    """In a spec's stored form: plain if it is the same in all of the directions."""
    if len(set(values.values())) == 1:
        return next(iter(values.values()))
    return directed({way: value for way, value in values.items() if value is not None})


def _agreed_block_size(job: ReportedJob, direction: str) -> int | None:
    shown = direction if direction in job.flows or "mixed" not in job.flows else "mixed"
    flow = job.flows.get(shown)
    size = block_size(job.options, shown)
    if not flow or not flow.bytes_per_s:
        return size
    iops, rate = flow.iops, flow.bytes_per_s
    if size:
        # Old versions round both rates down to whole I/Os and KiB.
        return size if abs(rate / size - iops) <= 0.02 * iops + 3 else None
    if job.options.keys() & {"bs", "bssplit", "bsrange"}:
        return None
    guess = 2 ** round(rate / max(iops, 1) * 1.4).bit_length() // 2
    exact = guess and iops >= 50 and -0.1 <= rate / guess - iops <= 1.1 + iops / 1e4
    return guess if exact else None


def _value(options: Mapping[str, str], name: str, written: str) -> Value:
    """What a spec couldn't say still makes another load."""
    plain = number({**options, name: written}, name)
    with suppress(ValueError):
        return SPEC_OPTIONS[name](str(plain or written or 1))
    return label(written) if plain is None else plain


def _params(job: ReportedJob) -> dict[str, Value]:
    options, ways = job.options, _directions(job)
    sizes = {way: _agreed_block_size(job, way) for way in ways}
    found: dict[str, Value | None] = {"iodepth": depth(job)}
    found["bs"] = _one_value(sizes) if all(sizes.values()) else None
    if _has_its_pattern(job) and (name := pattern(job)):
        stride = options["rw"].partition(":")[2]
        found["rw"] = _value(options, "rw", f"{name}:{stride}") if stride else name
        if name.endswith("rw"):
            found["rwmixread"] = count(options, "rwmixread")
    if re.fullmatch(r"[\w.-]{1,40}", engine := options.get("ioengine", "")):
        found["ioengine"] = engine
    for option in options.keys() & {*_COPIED, "size"}:
        found[option] = _value(options, option, options[option])
    for option in options.keys() & _DIRECTED:
        given = {way: v for way, v in _by_direction(options, option).items() if v != "0"}
        found[option] = _one_value(
            {way: _value(options, option, given[way]) if way in given else None for way in ways}
        )
    return {option: value for option, value in sorted(found.items()) if value is not None}


def shows_whole_load(jobs: Sequence[ReportedJob]) -> bool:
    first, *others = (_params(job) | {"size": 0} for job in jobs)
    shown = all(job.all_options for job in jobs) and "rw" in first
    return shown and all(other == first for other in others)


def loads_apart(jobs: Sequence[ReportedJob]) -> set[tuple[str, str]]:
    """The jobs' options that `shared_params` leaves out."""
    shared = shared_params(jobs)
    own = {(k, str(v)) for job in jobs for k, v in _params(job).items() if k not in shared}
    return own.union(*map(tuning, jobs))


def shared_params(jobs: Sequence[ReportedJob]) -> dict[str, Value]:
    """What holds for every job. `numjobs` is the number of jobs on each host."""
    first, *others = (_params(job) for job in jobs)
    params = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    hosts = grouped(jobs, lambda job: job.host).values()
    counts = {sum(job.count or 0 for job in own) for own in hosts}
    if all(job.count for job in jobs) and len(counts) == 1:
        params["numjobs"] = counts.pop()
    return params
