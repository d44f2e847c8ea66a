"""Writes the files that a pipeline asked for."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from iofleet.cli.terminal import say
from iofleet.errors import InputError, IofleetError, NoAnswerError
from iofleet.render.outputs import OUTPUTS, FileFormat, FileName
from iofleet_agent.contract.errors import os_errors


@dataclass(frozen=True)
class Files:
    junit: Path | None = None
    markdown: Path | None = None
    csv: Path | None = None

    def _wanted(self) -> dict[FileName, Path]:
        given: dict[FileName, Path | None] = {
            "junit.xml": self.junit,
            "summary.md": self.markdown,
            "steps.csv": self.csv,
        }
        return {name: path for name, path in given.items() if path}

    @contextlib.contextmanager
    def awaited(self) -> Iterator[None]:
        """However the command ends, killed included, an earlier run's green files are gone."""
        self.check()
        self._write_no_result("The command ended before it had a result.")
        try:
            yield
        except IofleetError as problem:
            self._write_no_result(str(problem))
            raise

    def _write_no_result(self, why: str) -> None:
        for name, path in self._wanted().items():
            # What went to a pipe or to /dev/stdout can't be replaced by the result.
            stream = path.absolute().is_relative_to("/dev") and path.parts[2:3] != ("shm",)
            if not stream and (path.is_file() or not path.exists()):
                with contextlib.suppress(OSError):
                    path.write_text(OUTPUTS[name].of_no_result(why), "utf-8", "replace")

    def check(self) -> None:
        """Before the campaign, so that an hour's run doesn't end on a mistyped path."""
        for path in self._wanted().values():
            if path.is_block_device() or path.is_dir():
                raise InputError(f"can't write {path}: it is no file; name one")
            with os_errors(f"can't write {path}"):
                path.parent.mkdir(parents=True, exist_ok=True)
            if not os.access(path if path.exists() else path.parent, os.W_OK):
                raise InputError(f"can't write {path}: permission denied")

    def write(self, render: Callable[[FileFormat], str]) -> None:
        for name, path in self._wanted().items():
            try:
                path.write_text(render(OUTPUTS[name]), encoding="utf-8", newline="")
            except OSError as problem:
                raise NoAnswerError(f"can't write {path}: {problem.strerror}") from None


def save(output: Path, content: bytes) -> None:
    """The file of -o."""
    if output.is_block_device():
        raise InputError(f"can't write {output}: it is a disk; give -o a file")
    with os_errors(f"can't write {output}", "give -o another"):
        output.write_bytes(content)
    say(f"Wrote {output}")
