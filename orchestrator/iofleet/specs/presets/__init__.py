"""The presets: specs that come with iofleet, one commented YAML file each."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path

_FOLDER = Path(__file__).parent


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def source(name: str) -> bytes:
    """The text of one of `names()`."""
    return (_FOLDER / f"{name}.yaml").read_bytes()


def summary(name: str) -> str:
    """The first paragraph of its opening comment."""
    lines = takewhile(lambda line: line.startswith("# "), source(name).decode().splitlines())
    return " ".join(line[2:] for line in lines)
