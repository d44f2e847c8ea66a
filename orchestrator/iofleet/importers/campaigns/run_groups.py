"""The runs that make one step: a run by itself, or with `merge` one from each file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from iofleet.analysis.figures import known_sum
from iofleet.errors import InputError
from iofleet.importers.result_files.model import JobResult, Results, Run
from iofleet.model import wording
from iofleet_agent.contract.options import Value

# Files give their times to the second.
_CLOCK_S = 1.0
_TOGETHER = 0.9


@dataclass(frozen=True)
class RunGroup:
    runs: list[tuple[Results, Run]]

    @property
    def name(self) -> str:
        return self.runs[0][1].name

    @property
    def files(self) -> list[str]:
        return [source.name for source, _ in self.runs]

    @property
    def parts(self) -> list[JobResult]:
        return [part for _, run in self.runs for part in run.parts]

    @property
    def params(self) -> dict[str, Value]:
        """Those that all of its files show."""
        first, *others = (run.params for _, run in self.runs)
        return {k: v for k, v in first.items() if all(other.get(k) == v for other in others)}

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(sorted({path for _, run in self.runs for path in run.paths}))

    @property
    def jobs(self) -> int | None:
        return known_sum(run.jobs for _, run in self.runs)

    @property
    def in_flight(self) -> int | None:
        return known_sum(run.in_flight for _, run in self.runs)

    @property
    def started_at(self) -> float | None:
        return min((run.started_at for _, run in self.runs if run.started_at), default=None)

    @property
    def finished_at(self) -> float | None:
        return max((end for _, end, _ in self.spans), default=None)

    @property
    def runtime_s(self) -> float | None:
        return runtime_of(self.parts)

    @property
    def spans(self) -> list[tuple[float, float, str]]:
        """The start, end and file of each run that shows them."""
        return [
            (run.started_at, run.started_at + runtime_s, source.name)
            for source, run in self.runs
            if run.started_at and (runtime_s := runtime_of(run.parts))
        ]


def apart(sources: Sequence[Results]) -> list[RunGroup]:
    return [RunGroup([(source, run)]) for source in sources for run in source.runs]


def merged(sources: Sequence[Results]) -> list[RunGroup]:
    """The first runs of all files are one step, their second runs the next, and so on."""
    first = sources[0]
    for other in sources[1:]:
        if other.tool != first.tool:
            raise _refusal(first.name, other.name, f"are from {first.tool} and {other.tool}")
        if len(other.runs) != len(first.runs):
            counts = f"{len(first.runs)} and {len(other.runs)}"
            raise _refusal(first.name, other.name, f"hold {counts} runs")
    groups = [
        RunGroup(list(zip(sources, runs, strict=True)))
        for runs in zip(*(source.runs for source in sources), strict=True)
    ]
    for group in groups:
        whole = RunGroup([(source, run) for source, run in group.runs if run.status == "completed"])
        _check_loads(whole)
        _check_overlap(whole)
    return groups


def doubt_about(group: RunGroup) -> str | None:
    """Why the sum of its files' rates may be more than the storage ever served."""
    if len(group.runs) == 1:
        return None
    if len(group.spans) < len(group.runs):
        return "Not all of the files show when they ran, so nothing shows that they overlapped."
    starts, ends, _ = zip(*group.spans, strict=True)
    together_s, longest_s = min(ends) - max(starts), max(e - s for s, e, _ in group.spans)
    if together_s + _CLOCK_S >= _TOGETHER * longest_s:
        return None
    return (
        f"By their own clocks, the files ran together for only {wording.duration(together_s)} of "
        f"{wording.duration(longest_s)}, so the sum of their rates may be too high."
    )


def _check_loads(group: RunGroup) -> None:
    """Workers may have targets of different sizes."""
    seen: dict[str, tuple[Value, str]] = {}
    for source, run in group.runs:
        for name, value in run.params.items():
            known, file = seen.setdefault(name, (value, source.name))
            if known != value and name != "size":
                values = " and ".join(wording.option(name, each) for each in (known, value))
                raise _refusal(file, source.name, f"ran different loads ({name} is {values})")
    # Between files of one format, an option that only one shows was set in only that one.
    firsts: dict[str, tuple[Results, Run]] = {}
    for source, run in group.runs:
        first, its = firsts.setdefault(source.format, (source, run))
        odd = sorted((run.params.keys() ^ its.params.keys()) - {"size"})
        if run.params and its.params and odd:
            raise _refusal(first.name, source.name, f"ran different loads (only one sets {odd[0]})")


def _check_overlap(group: RunGroup) -> None:
    if len(group.spans) < 2:
        return
    start, _, late = max(group.spans)
    _, end, early = min(group.spans, key=lambda span: span[1])
    if start >= end:
        ended, began = (f"{datetime.fromtimestamp(at, UTC):%F %T}" for at in (end, start))
        why = f"did not run at the same time (one ended at {ended}, the other began at {began} UTC)"
        raise _refusal(early, late, why)


def _refusal(one: str, other: str, why: str) -> InputError:
    return InputError(
        f"{one} and {other} {why}, so they are not workers of one step; import them without merging"
    )


def runtime_of(parts: Sequence[JobResult]) -> float | None:
    return max((part.runtime_s for part in parts if part.runtime_s), default=None)
