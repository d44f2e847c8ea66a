"""Finds a result file's format from its content, and reads it."""

from __future__ import annotations

import re
from typing import Protocol

from iofleet.errors import InputError
from iofleet.importers.result_files import (
    fio_json,
    fio_normal,
    fio_runs,
    fio_terse,
    iometer_csv,
    spdk_perf,
)
from iofleet.importers.result_files.model import Results
from iofleet.importers.result_files.text import UnreadableError, plain_text


class Format(Protocol):
    def recognises(self, text: str) -> bool: ...
    def read(self, text: str) -> Results: ...


# fio can write several formats into one file; the most exact comes first.
FORMATS: tuple[Format, ...] = (fio_json, fio_normal, fio_terse, spdk_perf, iometer_csv)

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


def read_results(data: bytes, source: str, command: str = "") -> Results:
    """`source` names the file in errors. `command` is what printed it, if that is known."""
    try:
        text = plain_text(data)
        for form in FORMATS:
            if form.recognises(text):
                return spdk_perf.read(text, command) if form is spdk_perf else form.read(text)
        raise UnreadableError(_what_else(text))
    except UnreadableError as problem:
        raise InputError(f"{source}: {problem}") from None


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
    return (
        "its format is unknown; iofleet reads fio's JSON, terse and normal output, "
        "SPDK perf output and Iometer result CSV"
    )
