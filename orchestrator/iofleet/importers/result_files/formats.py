"""Finds a result file's format from its content, and reads it.

Not every interruption shows. Iometer's CSV has no sign of one, nor has fio's terse or normal output
once the signal's message is gone.
"""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from iofleet.errors import InputError
from iofleet.importers.result_files import (
    fio_json,
    fio_normal,
    fio_runs,
    fio_terse,
    iometer_csv,
    spdk_perf,
)
from iofleet.importers.result_files.model import ResultFormat, Results, Run, ToolOutput
from iofleet.importers.result_files.text import UnreadableError, plain_text
from iofleet.model import wording

# fio can write several formats into one file; the most exact comes first.
FORMATS = (
    fio_json.FORMAT,
    fio_normal.FORMAT,
    fio_terse.FORMAT,
    spdk_perf.FORMAT,
    iometer_csv.FORMAT,
)
READABLE = "iofleet reads " + "; ".join(form.reads for form in FORMATS if form.reads)

_NOT_RESULTS = (
    (
        r"^'(?:TEST SETUP|ACCESS SPECIFICATIONS|MANAGER LIST) =",
        "it is an Iometer configuration, not results; use iofleet convert",
    ),
    (
        r"\A\s*(?:[0-9]{1,20}, ?){3}[0-9]",
        "it is a fio log (write_lat_log, write_hist_log or the like), not a report; "
        "import the output of fio --output-format=json+",
    ),
    (
        r"^[ \t]{0,16}(?:\[global\]|(?:rw|readwrite|bs|blocksize|ioengine|iodepth|runtime) ?=\S*$)",
        "it is a fio job file, not results; use iofleet run or iofleet convert",
    ),
    (r"^tests:", "it is a spec, not results; use iofleet run"),
    (r"\A\s*\{\s*(?:\"[a-z ]{0,12}\"?\s*)?\Z", "its JSON is cut short; copy the whole file"),
    (r"\Aversion https://git-lfs", "it is a Git LFS pointer; fetch the file with git lfs pull"),
    (r"\A\s*(?:\{|\[\s*\{)", f'it is JSON without a "fio version". {READABLE}'),
)


def read_results(data: bytes, source: str, sidecars: Mapping[str, str] | None = None) -> Results:
    """`source` names the file in errors. `sidecars` holds their text by suffix."""
    beside = {suffix.lstrip("."): text for suffix, text in (sidecars or {}).items()}
    try:
        output = ToolOutput(plain_text(data), **beside)
        form = next((form for form in FORMATS if form.recognises(output)), None)
        if form is None:
            raise UnreadableError(_what_else(output.text))
        results = form.read(output)
        results = replace(results, notes=[*results.notes, *_others(output, form, results)])
    except UnreadableError as problem:
        raise InputError(f"{source}: {problem}") from None
    if fault := output.exit_fault:
        runs = [r if r.error else replace(r, status="failed", error=fault) for r in results.runs]
        return replace(results, runs=runs)
    return results


def _others(output: ToolOutput, chosen: ResultFormat, results: Results) -> list[str]:
    """Names the runs that the file holds only in another format."""

    def rates(run: Run) -> list[tuple[str, float]]:
        return [
            (part.name, sum(flow.iops for flow in (part.read, part.write, part.undirected) if flow))
            for part in run.parts
        ]

    known: dict[str, list[float]] = {}
    for name, iops in (rate for run in results.runs for rate in rates(run)):
        known.setdefault(name, []).append(iops)

    def is_known(name: str, iops: float) -> bool:
        return any(math.isclose(iops, k, rel_tol=0.01, abs_tol=2) for k in known.get(name, []))

    notes = []
    for form in FORMATS[FORMATS.index(chosen) + 1 :]:
        with suppress(UnreadableError):
            other = form.read(output) if form.recognises(output) else Results("", None, [])
            runs = [r for r in other.runs if r.parts and not any(is_known(*e) for e in rates(r))]
            if runs:
                names = wording.some([f'"{run.name}"' for run in runs])
                notes.append(
                    f"Skipped, as {other.format} output in a file of {results.format}: {names}. "
                    "Give each format a file of its own."
                )
    return notes


def _what_else(text: str) -> str:
    if not text.strip():
        return "it is empty; the tool may have failed before it wrote anything"
    if said := fio_runs.complaint(text):
        return f'it holds no results: fio said "{said}"'
    if re.search(r"^(?:<\S{1,255}> )?Starting [0-9]+ (?:process|thread)", text, re.MULTILINE):
        return "fio started, but the file ends before its results; it was killed or is running"
    for pattern, cause in _NOT_RESULTS:
        if re.search(pattern, text[:100_000], re.MULTILINE):
            return cause
    return f"its format is unknown. {READABLE}"
