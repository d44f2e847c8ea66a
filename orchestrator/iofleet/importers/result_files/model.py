"""What a result file says, in one form for every tool. Whatever the file lacks is None."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from iofleet.model.figures import LatencyKind
from iofleet_agent.contract.options import Value

Status = Literal["completed", "incomplete", "failed"]


@dataclass(frozen=True)
class Distribution:
    """How the latencies of some I/Os are spread. Only `counts` can be merged with others'."""

    # "completion" leaves out the time to submit, as fio's default percentiles do.
    kind: LatencyKind
    # The percentiles that the file prints, such as {"p99": 6389.76}.
    printed_us: dict[str, float] = field(default_factory=dict)
    # I/Os by the latency in µs that the tool reports for their bucket.
    counts: dict[float, int] | None = None

    @classmethod
    def of(
        cls, kind: LatencyKind, pairs: Iterable[tuple[float, float]], counts: dict[float, int]
    ) -> Distribution | None:
        """From percents and µs. fio pads them with zeros, as it does what it didn't measure."""
        printed = {f"p{share:.10g}": round(us, 6) for share, us in pairs if 0 < share <= 100 and us}
        return cls(kind, printed, counts or None) if printed or counts else None


@dataclass(frozen=True)
class IoFigures:
    """The I/Os of one job or device, in one direction or, if the tool doesn't say, in both."""

    iops: float
    ios: int | None = None
    bytes_per_s: float | None = None
    # Of the total latency.
    mean_us: float | None = None
    max_us: float | None = None
    latencies: Distribution | None = None


@dataclass(frozen=True)
class JobResult:
    """One job, device or worker. No I/O is in two parts: totals and subtotals are left out."""

    name: str
    # The machine that it ran on, where the file names one. Parts of one host are one worker.
    host: str | None = None
    read: IoFigures | None = None
    write: IoFigures | None = None
    # Where the tool doesn't tell reads from writes.
    undirected: IoFigures | None = None
    runtime_s: float | None = None
    error: str | None = None
    flush: IoFigures | None = None
    trim: IoFigures | None = None


@dataclass(frozen=True)
class Run:
    """Parts that ran at the same time. It becomes one step."""

    name: str
    parts: list[JobResult]
    # The load under a spec's option names, in plain bytes; only what the file shows of all parts.
    params: dict[str, Value] = field(default_factory=dict)
    # Jobs, and I/Os in flight, over all parts.
    jobs: int | None = None
    in_flight: int | None = None
    started_at: float | None = None
    # "incomplete": it was interrupted, or workers are missing. `error` names the cause.
    status: Status = "completed"
    error: str | None = None
    # The devices, files or folders that it ran on, where the file names them.
    paths: tuple[str, ...] = ()
    # Why the file would look the same if the run had not been completed.
    doubt: str | None = None
    # The drives that the tool saw it use.
    drives: tuple[str, ...] = ()
    # When it began by its machine's clock, in a time zone that the file doesn't name.
    local_start: float | None = None
    # The file lists every option that was set, so what `params` lacks was left at its default.
    whole_load: bool = False
    # Options that may bear on the figures and are not in `params`.
    tuning: frozenset[tuple[str, str]] = frozenset()


@dataclass(frozen=True)
class Results:
    """One file."""

    # Such as "fio json+" or "Iometer CSV".
    format: str
    version: str | None
    # One after another; never to be summed.
    runs: list[Run]
    # What a reader of the figures should know, in whole sentences.
    notes: list[str] = field(default_factory=list)
    # The file's, which no other file of its import has.
    name: str = ""

    @property
    def tool(self) -> str:
        return self.format.split()[0]


@dataclass(frozen=True)
class ToolOutput:
    """A file's text, and that of its sidecar files: NAME.cmd, NAME.exit and NAME.stderr."""

    text: str
    cmd: str = ""
    exit: str = ""
    stderr: str = ""

    @property
    def exit_fault(self) -> str | None:
        status = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*", self.exit)
        return f"it exited with status {status[1]}" if status and int(status[1]) else None


@dataclass(frozen=True)
class ResultFormat:
    tool: str
    recognises: Callable[[ToolOutput], bool]
    # Raises UnreadableError.
    read: Callable[[ToolOutput], Results]
    # A pattern that even a damaged file shows. Such a file is refused, and never skipped.
    traces: str
    # What makes the tool print histograms, for the advice to do so.
    histograms: str | None = None
    # How messages list it among what can be read. The first of a tool's formats speaks for all.
    reads: str | None = None
