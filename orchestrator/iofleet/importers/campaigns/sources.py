"""Which of the files are results, and what they say. No I/O."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from iofleet.errors import InputError
from iofleet.importers.campaigns.uploads import Upload, is_never_a_result, printable, sidecars_of
from iofleet.importers.result_files.fio_runs import complaint
from iofleet.importers.result_files.formats import FORMATS, READABLE, read_results
from iofleet.importers.result_files.model import Results
from iofleet.model import wording
from iofleet.model.members import listing
from iofleet_agent.contract.document import to_text

_SAMPLE_BYTES = 1024 * 1024


def read_sources(uploads: Sequence[Upload]) -> tuple[list[Results], list[str]]:
    """The results, and notes on them and on the files that were left out."""
    by_name = {upload.name: upload for upload in uploads}
    attached = {name for upload in uploads for name in sidecars_of(upload.name).values()}
    sources: dict[bytes, Results] = {}
    skipped, copies, broken = [], [], []
    noted: dict[str, list[str]] = {}
    for upload in uploads:
        if upload.name in attached:
            continue
        sidecars = {
            suffix: to_text(by_name[name].data[:_SAMPLE_BYTES])
            for suffix, name in sidecars_of(upload.name).items()
            if name in by_name
        }
        try:
            results = _read(upload, sidecars)
        except InputError as problem:
            broken.append(str(problem))
            continue
        if results is None:
            skipped.append(upload.name)
            continue
        taken = any(other.name == upload.name for other in sources.values())
        name = f"{upload.name} ({len(sources) + 1})" if taken else upload.name
        source = replace(results, name=name)
        if (first := sources.setdefault(_fingerprint(upload, results), source)) is not source:
            copies.append(f"{upload.name} (the same as {first.name})")
            continue
        beside = f"The {', '.join(sidecars)} beside the output counted as evidence too."
        for note in [*results.notes, *([beside] if sidecars else [])]:
            noted.setdefault(printable(note), []).append(source.name)
    if broken:
        heading = [f"{len(broken):,} files can't be read:"] if broken[1:] else []
        raise InputError("\n".join(heading + broken))
    if not sources:
        raise InputError(
            f"no result among {wording.count(len(uploads), 'file')}"
            + (f" ({listing(skipped)})" if skipped else "")
            + f". {READABLE}. Job files and .icf files are for "
            "`iofleet convert` and `iofleet run`"
        )
    notes = [
        note if len(names) == len(sources) else f"{listing(names)}: {note}"
        for note, names in noted.items()
    ]
    notes += [f"Counted only once: {listing(copies)}."] if copies else []
    notes += [f"Skipped, as not results: {listing(skipped)}."] if skipped else []
    return list(sources.values()), notes


def _read(upload: Upload, sidecars: dict[str, str]) -> Results | None:
    if upload.found and is_never_a_result(upload.name):
        return None
    try:
        return read_results(upload.data, upload.name, sidecars)
    except InputError:
        if upload.found and not _is_damaged(upload):
            return None
        raise


def _is_damaged(upload: Upload) -> bool:
    """Whether a file that can't be read was meant to be a result. To skip one hides a run."""
    text = to_text(upload.data[:_SAMPLE_BYTES])
    if complaint(text) or any(re.search(form.traces, text, re.MULTILINE) for form in FORMATS):
        return True
    if upload.name.lower().endswith(".json"):
        try:
            json.loads(to_text(upload.data))
        except (ValueError, RecursionError):
            return True
    outputs = (".out", ".stdout", ".terse")
    return upload.name.lower().endswith(outputs if text.strip() else (*outputs, ".txt", ".csv"))


def _fingerprint(upload: Upload, results: Results) -> bytes:
    """Of what it says, so that a copy under another name or with other line ends is found."""
    runs = [replace(run, name="") for run in results.runs]
    # Different runs that never began may say the same.
    name = "" if any(run.parts for run in runs) else upload.name
    return hashlib.sha256(ascii((name, runs)).encode()).digest()
