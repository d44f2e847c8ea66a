"""The runs that make one step: a run by itself, or with `merge` those that ran together."""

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
# Runs in turn can seem to overlap by this much: each file's times are rounded.
_SEEMING_S = 2.0

Span = tuple[float, float]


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
        return max((end for _, end, _ in self.spans), default=None) if self.started_at else None

    @property
    def drives(self) -> tuple[str, ...]:
        return tuple(sorted({drive for _, run in self.runs for drive in run.drives}))

    @property
    def whole_load(self) -> bool:
        return all(run.whole_load for _, run in self.runs)

    @property
    def span(self) -> Span | None:
        spans = self.spans
        return (min(s for s, _, _ in spans), max(e for _, e, _ in spans)) if spans else None

    @property
    def runtime_s(self) -> float | None:
        return runtime_of(self.parts)

    @property
    def spans(self) -> list[tuple[float, float, str]]:
        """The start, end and file of each run that shows them."""
        return [
            (start, start + runtime_s, source.name)
            for source, run in self.runs
            if (start := _start_of(run)) and (runtime_s := runtime_of(run.parts))
        ]


def _start_of(run: Run) -> float | None:
    return run.started_at or run.local_start


def overlap(one: Span | None, other: Span | None) -> bool:
    """Whether they ran at the same time, beyond what rounded times could make it seem."""
    if not (one and other):
        return False
    shorter_s = min(end - start for start, end in (one, other))
    shared_s = min(one[1], other[1]) - max(one[0], other[0])
    return shared_s > min(_SEEMING_S, max(shorter_s, _CLOCK_S) / 2)


def apart(sources: Sequence[Results]) -> list[RunGroup]:
    return [RunGroup([(source, run)]) for source in sources for run in source.runs]


def merged(sources: Sequence[Results]) -> list[RunGroup]:
    """Each set of runs that ran together is one step."""
    first = sources[0]
    for other in sources[1:]:
        if other.tool != first.tool:
            raise _refusal(first.name, other.name, f"are from {first.tool} and {other.tool}")
    groups = _by_time(apart(sources)) or _by_place(sources)
    for group in groups:
        whole = RunGroup([(source, run) for source, run in group.runs if run.status == "completed"])
        _check_loads(whole)
        _check_overlap(whole)
    return groups


def _by_time(singles: Sequence[RunGroup]) -> list[RunGroup] | None:
    """None unless all show when they ran, and some ran together."""
    starts = [_start_of(each.runs[0][1]) or 0 for each in singles]
    if not all(starts):
        return None
    sets: list[list[int]] = []
    broken = []
    for index in sorted(range(len(singles)), key=starts.__getitem__):
        span = singles[index].span
        if not span or singles[index].runs[0][1].status != "completed":
            broken.append(index)
        elif sets and all(overlap(span, singles[other].span) for other in sets[-1]):
            sets[-1].append(index)
        else:
            sets.append([index])
    # One that broke off may have been too short to overlap, and still belongs to its set.
    for index in broken:
        near = min(sets, key=lambda own: abs(starts[own[0]] - starts[index]), default=None)
        start, end = (near and singles[near[0]].span) or (0, 0)
        if near and abs(starts[index] - start) < max(end - start, _SEEMING_S):
            near.append(index)
        else:
            sets.append([index])
    groups = [RunGroup([singles[index].runs[0] for index in sorted(own)]) for own in sets]
    return groups if len(sets) < len(singles) else None


def _by_place(sources: Sequence[Results]) -> list[RunGroup]:
    """The first runs of all files are one step, their second runs the next, and so on."""
    first = sources[0]
    for other in sources[1:]:
        if len(other.runs) != len(first.runs):
            counts = f"{len(first.runs)} and {len(other.runs)}"
            raise _refusal(first.name, other.name, f"hold {counts} runs")
    return [
        RunGroup(list(zip(sources, runs, strict=True)))
        for runs in zip(*(source.runs for source in sources), strict=True)
    ]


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
        why = f"did not run at the same time (by their clocks, one ended at {ended} and the other "
        why += f"began at {began})"
        raise _refusal(early, late, why)


def _refusal(one: str, other: str, why: str) -> InputError:
    return InputError(
        f"{one} and {other} {why}, so they are not workers of one step; import them without merging"
    )


def runtime_of(parts: Sequence[JobResult]) -> float | None:
    return max((part.runtime_s for part in parts if part.runtime_s), default=None)
