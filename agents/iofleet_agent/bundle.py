"""Packs the agent and its libraries into one file that runs on a bare Python."""

from __future__ import annotations

import io
import marshal
import zipfile
from collections.abc import Iterator
from importlib import metadata, resources
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from typing import Any

from iofleet_agent.contract.errors import InputError, os_errors

# By package, the distribution that holds its licence.
_LIBRARIES = {"yaml": "PyYAML", "webencodings": "webencodings"}
_LEFT_OUT = ("__pycache__", ".pyc", ".so", ".pyd", ".dylib", "cyaml.py")
# It must parse on any Python, to tell an old one so.
_START = b"""\
import sys

if sys.version_info < (3, 9):
    sys.stderr.write("iofleet agent: needs Python 3.9 or later, not %s\\n" % sys.version.split()[0])
    sys.exit(2)

from iofleet_agent.__main__ import start

start()
"""


def pack(*, compiled: bool = False) -> bytes:
    """`compiled` adds bytecode, with which a Python like this one starts it much sooner."""
    files = {"__main__.py": _START}
    for package in ("iofleet_agent", *_LIBRARIES):
        for name, file in _walk(resources.files(package), package):
            files[name] = file.read_bytes()
            if compiled and name.endswith(".py"):
                files[f"{name}c"] = _bytecode(name, file)
        if package in _LIBRARIES and f"{package}/LICENSE" not in files:
            files[f"{package}/LICENSE"] = _licence(_LIBRARIES[package])
    packed = io.BytesIO()
    packed.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(packed, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, files[name], zipfile.ZIP_DEFLATED, 1 if compiled else None)
    return packed.getvalue()


def build(output: Path) -> None:
    """The same packages always give the same bytes, so a copy can be checked by its hash."""
    packed = pack()
    # Renamed into place: an agent that runs from the old file must never see half of the new.
    partial = output.parent / f"{output.name}.partial"
    with os_errors(f"can't write {output}", "choose another -o"):
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is not a regular file; name one, as in -o agent.pyz")
        partial.write_bytes(packed)
        partial.chmod(0o755)
        partial.replace(output)


def _walk(folder: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for entry in folder.iterdir():
        if entry.name.startswith(".") or entry.name.endswith(_LEFT_OUT):
            continue
        if entry.is_dir():
            yield from _walk(entry, f"{prefix}/{entry.name}")
        else:
            yield f"{prefix}/{entry.name}", entry


def _bytecode(name: str, file: Any) -> bytes:
    """From Python's own cache, where that is up to date. The flag 1 spares it any check."""
    code = SourceFileLoader(name, str(file)).get_code(name)
    return MAGIC_NUMBER + (1).to_bytes(4, "little") + bytes(8) + marshal.dumps(code)


def _licence(library: str) -> bytes:
    for file in metadata.files(library) or []:
        if file.name == "LICENSE":
            return file.read_binary()
    raise InputError(f"{library} came without its licence; install it with pip, and build again")
