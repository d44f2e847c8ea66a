"""Reads the kernel's small files. Whatever can't be read is None."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

_CHUNK_BYTES = 65536


def content(path: Path | str) -> bytes | None:
    """Without a file object, which would cost several times as much as the read."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return None
    try:
        return b"".join(iter(lambda: os.read(descriptor, _CHUNK_BYTES), b""))
    except OSError:
        return None
    finally:
        os.close(descriptor)


def text(path: Path) -> str | None:
    # A drive's strings may be padded with NULs, which PostgreSQL can't store.
    return (content(path) or b"").replace(b"\0", b"").decode(errors="replace").strip() or None


def number(path: Path) -> int | None:
    """The kernel writes -1 for what it doesn't know."""
    said = text(path) or ""
    return int(said) if said.isdecimal() else None


def chosen(path: Path) -> str | None:
    """Of a file that may list its choices, as in "none [mq-deadline]"."""
    said = text(path)
    marked = re.search(r"\[(.+)\]", said or "")
    return marked[1] if marked else said


def names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 (a Path for each process is slow)
    except OSError:
        return []


def kibibytes(table: bytes | None, key: bytes) -> int | None:
    """In bytes, from a line such as "MemTotal:  4096 kB"."""
    fields = (table or b"").partition(key + b":")[2].split(None, 1)
    return int(fields[0]) * 1024 if fields and fields[0].isdigit() else None


class OpenFiles:
    """Files of at most a page that are read again and again, and so are kept open."""

    def __init__(self) -> None:
        self._descriptors: dict[str, int] = {}

    def read(self, path: str) -> bytes | None:
        try:
            if path not in self._descriptors:
                self._descriptors[path] = os.open(path, os.O_RDONLY)
            return os.pread(self._descriptors[path], 4096, 0)
        except OSError:
            # A device that comes back has a new file under the old name.
            with contextlib.suppress(KeyError):
                os.close(self._descriptors.pop(path))
            return None

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
