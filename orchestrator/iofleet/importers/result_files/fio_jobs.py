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
from iofleet_agent.contract.options import SPEC_OPTIONS, Value

ALL_CLIENTS = "All clients"
SNAPSHOTS_NOTE = "The file holds cumulative status reports; only each job's last one counts."
# Jobs that stop together differ by less; status reports are further apart.
_GROWTH_S = 0.3
_SYNCHRONOUS = {"sync", "psync", "pvsync", "pvsync2", "mmap", "splice", "ftruncate", "falloc"}
_COPIED = (
    *("direct", "sync", "fsync", "fdatasync", "rate_iops", "bssplit", "random_distribution"),
    *("percentage_random", "buffer_compress_percentage", "dedupe_percentage", "thinktime"),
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
    has_syncs: bool = False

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
    name = job.options.get("rw", "").partition(":")[0].replace("readwrite", "rw")
    return name if name.removeprefix("rand") in _DIRECTIONS else None


def block_size(options: Mapping[str, str]) -> int | None:
    """That of reads and writes alike, if they have just one."""
    sizes = set(options.get("bs", "").lower().split(",")[:2]) - {""}
    if "bssplit" in options or "bsrange" in options or len(sizes) != 1:
        return None
    return number({**options, "bs": sizes.pop()}, "bs") or None


def path(job: ReportedJob) -> str:
    return "/".join(filter(None, map(job.options.get, ("directory", "filename"))))


def depth(job: ReportedJob) -> int | None:
    if job.options.get("ioengine") in _SYNCHRONOUS or job.never_queued:
        return 1
    return count(job.options, "iodepth") or job.depth


def in_flight(job: ReportedJob) -> int | None:
    """None if the figures need more: a group's entry shows only its first job's options."""
    each = depth(job)
    if not each or not job.count:
        return None
    needed = sum(flow.iops * (flow.mean_us or 0) / 1e6 for flow in job.flows.values())
    return each * job.count if needed <= each * job.count * 1.25 else None


def _agreed_block_size(job: ReportedJob) -> int | None:
    size = block_size(job.options)
    rates = [(flow.iops, flow.bytes_per_s) for flow in job.flows.values() if flow.bytes_per_s]
    if size:
        # Old versions round both rates down to whole I/Os and KiB.
        agrees = (abs(rate / size - iops) <= 0.02 * iops + 3 for iops, rate in rates)
        return size if all(agrees) else None
    if not rates or job.options.keys() & {"bs", "bssplit", "bsrange"}:
        return None
    guess = 2 ** round(rates[0][1] / max(rates[0][0], 1) * 1.4).bit_length() // 2
    exact = (iops >= 50 and -0.1 <= rate / guess - iops <= 1.1 + iops / 1e4 for iops, rate in rates)
    return guess if guess and all(exact) else None


def _params(job: ReportedJob) -> dict[str, Value]:
    found: dict[str, Value | None] = {"bs": _agreed_block_size(job), "iodepth": depth(job)}
    name = pattern(job)
    if name and job.flows.keys() - {"mixed"} <= _DIRECTIONS[name.removeprefix("rand")]:
        found["rw"] = name
        if name.endswith("rw"):
            found["rwmixread"] = count(job.options, "rwmixread")
    if re.fullmatch(r"[\w.-]{1,40}", engine := job.options.get("ioengine", "")):
        found["ioengine"] = engine
    for option in job.options.keys() & _COPIED:
        # What a spec couldn't say still makes another load.
        found[option] = label(job.options[option])
        plain = number(job.options, option)
        with suppress(ValueError):
            found[option] = SPEC_OPTIONS[option](str(plain or job.options[option] or 1))
    for option in job.options.keys() & {"size", "rate"}:
        found[option] = number(job.options, option) or label(job.options[option])
    return {option: value for option, value in sorted(found.items()) if value is not None}


def shared_params(jobs: Sequence[ReportedJob]) -> dict[str, Value]:
    """What holds for every job. `numjobs` is the number of jobs on each host."""
    first, *others = (_params(job) for job in jobs)
    params = {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}
    hosts = grouped(jobs, lambda job: job.host).values()
    counts = {sum(job.count or 0 for job in own) for own in hosts}
    if all(job.count for job in jobs) and len(counts) == 1:
        params["numjobs"] = counts.pop()
    return params
