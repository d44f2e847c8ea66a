"""A campaign from result files. No I/O."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from iofleet.errors import InputError
from iofleet.importers.campaigns import run_groups
from iofleet.importers.campaigns.conclusion import conclusion_of
from iofleet.importers.campaigns.layout import layout_of
from iofleet.importers.campaigns.sources import read_sources
from iofleet.importers.campaigns.uploads import Upload, printable
from iofleet.importers.result_files.formats import FORMATS
from iofleet.importers.result_files.model import Results
from iofleet.model import wording
from iofleet.model.campaign import Imported
from iofleet.model.members import listing
from iofleet.model.plan import Shape, StepPlan
from iofleet.model.spec import Spec
from iofleet.model.summary import Conclusion

MAX_STEPS = 5000
_MAX_NAME = 100


@dataclass(frozen=True)
class ImportedStep:
    plan: StepPlan
    shape: Shape
    conclusion: Conclusion
    group: run_groups.RunGroup


@dataclass(frozen=True)
class Assembly:
    spec: Spec
    imported: Imported
    steps: list[ImportedStep]
    notes: list[str]
    # Null if every step is a whole measurement.
    error: str | None


def assemble(uploads: Sequence[Upload], *, merge: bool, name: str | None) -> Assembly:
    sources, notes = read_sources(uploads)
    found = run_groups.merged(sources) if merge else run_groups.apart(sources)
    if not 0 < len(found) <= MAX_STEPS:
        raise InputError(f"the files hold {len(found):,} runs; one import takes 1 to {MAX_STEPS:,}")
    if len(sizes := sorted({len(group.runs) for group in found})) > 1:
        notes.append(
            f"By their times, the steps have from {sizes[0]:,} to {sizes[-1]:,} runs each. If all "
            "clients ran in every step, some files are missing, or their clocks disagree."
        )
    layout = layout_of(found, notes)
    steps = [_step(plan, group) for _, planned in layout for plan, group in planned]
    formats = (" ".join(filter(None, [s.format, s.version])) for s in sources)
    errors = dict.fromkeys(step.conclusion.error for step in steps if step.conclusion.error)
    return Assembly(
        Spec(name or _name(sources), [test for test, _ in layout]),
        Imported(list(dict.fromkeys(map(printable, formats))), [s.name for s in sources]),
        steps,
        list(map(printable, notes)) + _notes_on_percentiles(steps),
        listing(errors, separator="\n") or None,
    )


def _step(plan: StepPlan, group: run_groups.RunGroup) -> ImportedStep:
    conclusion = conclusion_of(group)
    shape = Shape(conclusion.summary.workers.expected, None, group.jobs, group.in_flight, None)
    return ImportedStep(plan, shape, conclusion, group)


def _name(sources: Sequence[Results]) -> str:
    """The file's, or the folder's that holds them all."""
    if len(sources) == 1:
        return posixpath.basename(sources[0].name)[-_MAX_NAME:] or "import"
    folder = posixpath.commonpath([source.name.lstrip("/") for source in sources])
    return posixpath.basename(folder).strip(".")[-_MAX_NAME:] or f"{len(sources):,} imported files"


def _notes_on_percentiles(steps: Sequence[ImportedStep]) -> list[str]:
    completion, lacking = [], []
    for number, step in enumerate(steps, start=1):
        own = step.conclusion.summary.measurement
        if any(f and f.percentiles_of == "completion" for f in vars(own).values()):
            completion.append(number)
        flows = (flow for p in step.group.parts for flow in (p.read, p.write, p.undirected))
        printed = any(flow and flow.latencies for flow in flows)
        unmerged = [own.total] if printed else []
        if any(f and f.latency_us["p99"] is None for f in (*unmerged, own.flush, own.trim)):
            lacking.append(number)

    def of(numbers: list[int]) -> str:
        return "" if len(numbers) == len(steps) else f" of {wording.step_numbers(numbers)}"

    notes = []
    if completion:
        notes.append(
            f"The percentiles{of(completion)} are of completion latency, which leaves out the time "
            "to submit. Mean and max are of total latency."
        )
    if lacking:
        sources = ", ".join(form.histograms for form in FORMATS if form.histograms)
        notes.append(
            f"The totals{of(lacking)} lack percentiles: those of several jobs, devices or "
            f"directions can only be merged from histograms ({sources})."
        )
    return notes
