"""Reads the files and folders that a command names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from iofleet.errors import InputError
from iofleet.importers.campaigns.uploads import (
    MAX_FILES,
    MAX_IMPORT_BYTES,
    SIDECAR_SUFFIXES,
    Upload,
    is_never_a_result,
    printable,
    sidecars_of,
)
from iofleet_agent.contract.document import to_text

_HEAD_BYTES = 4096
# fio fills its test files with zeros or with random bytes. A terminal's log may hold a NUL too.
_TEST_DATA = re.compile(r"\A\0+\Z|[\x01-\x06]")


def gather(paths: Sequence[Path]) -> list[Upload]:
    uploads: list[Upload] = []
    bytes_left = MAX_IMPORT_BYTES
    unreadable = []
    try:
        wanted = _wanted(paths)
    except OSError as problem:
        raise InputError(f"can't read {problem.filename} ({problem.strerror})") from None
    for path, (name, found) in wanted.items():
        try:
            data = _read(path, name, bytes_left + 1, found=found)
        except OSError as problem:
            unreadable.append(f"can't read {path} ({problem.strerror})")
            continue
        bytes_left -= len(data)
        if bytes_left < 0 or len(uploads) == MAX_FILES:
            raise InputError(
                f"{path}: one import takes up to {MAX_FILES:,} files and "
                f"{MAX_IMPORT_BYTES >> 20} MiB in all; name only the results"
            )
        uploads.append(Upload(printable(name), data, found))
    if unreadable:
        raise InputError("\n".join(unreadable))
    if not uploads:
        raise InputError(f"{paths[0]}: the folder is empty")
    return uploads


def _wanted(paths: Sequence[Path]) -> dict[Path, tuple[str, bool]]:
    """Each file's name, from the folder that holds all paths, and whether a folder brought it."""
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    base = Path(os.path.commonpath([path.parent for path in whole]))
    found: dict[Path, bool] = {}
    for path in whole:
        if path.is_dir():
            found |= {each: found.get(each, True) for each in _walk(path)}
            continue
        beside = map(path.with_name, sidecars_of(path.name).values())
        found |= dict.fromkeys([path, *filter(Path.is_file, beside)], False)
    return {path: (path.relative_to(base).as_posix(), own) for path, own in found.items()}


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """A hidden folder stands for all that is in it."""
    if folder.resolve() in above:
        return
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.name.startswith("."):
            yield from _walk(path, (*above, folder.resolve()))
        elif path.is_file() or path.is_dir() or not path.exists():
            yield path


def _read(path: Path, name: str, most: int, *, found: bool) -> bytes:
    """Of what will be skipped, only enough is sent for that: a folder may hold fio's test files."""
    if found and is_never_a_result(name) and (path.suffix not in SIDECAR_SUFFIXES or path.is_dir()):
        return b""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        unnamed = found and path.suffix not in (".json", ".gz")
        if unnamed and b"\0" in head and _TEST_DATA.search(to_text(head)):
            return head
        return head + file.read(most)
