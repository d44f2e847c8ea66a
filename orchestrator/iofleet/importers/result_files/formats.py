"""Finds a result file's format from its content, and reads it."""

from __future__ import annotations

import re
from collections.abc import Mapping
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
from iofleet.importers.result_files.model import Results, ToolOutput
from iofleet.importers.result_files.text import UnreadableError, plain_text

# fio can write several formats into one file; the most exact comes first.
FORMATS = (
    fio_json.FORMAT,
    fio_normal.FORMAT,
    fio_terse.FORMAT,
    spdk_perf.FORMAT,
    iometer_csv.FORMAT,
)
TOOLS = " or ".join(", ".join(dict.fromkeys(form.tool for form in FORMATS)).rsplit(", ", 1))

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
    (r"\A\s*(?:\{|\[\s*\{)", 'it looks like JSON, but not fio\'s: it has no "fio version"'),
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
    except UnreadableError as problem:
        raise InputError(f"{source}: {problem}") from None
    if fault := output.exit_fault:
        runs = [r if r.error else replace(r, status="failed", error=fault) for r in results.runs]
        return replace(results, runs=runs)
    return results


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
    return f"its format is unknown; give the output of {TOOLS}"
