"""How soon the command answers."""

from __future__ import annotations

import functools
import subprocess
import tempfile
from pathlib import Path

from benchmarks.figures import show, spread, timed
from harness.product import IOFLEET


def run(times: int = 9) -> None:
    """`iofleet --help`, and `iofleet list`, which starts and stops the whole embedded stack."""
    with tempfile.TemporaryDirectory(prefix="iofleet-bench-") as folder:
        Path(folder).chmod(0o755)
        commands = {
            "iofleet --help": ["--help"],
            "iofleet list, warm": ["list", f"--data-dir={folder}/data"],
        }
        for name, arguments in commands.items():
            call = functools.partial(
                subprocess.run, [IOFLEET, *arguments], check=True, capture_output=True
            )
            # The first makes the database.
            call()
            show(name, spread([timed(call) for _ in range(times)]))
