"""Runs a benchmark on an older commit's product, which borrows this checkout's packages."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
# These know the product only by what releases keep, so both sides get the same method. The
# others speak the agents' protocol or read samples, so each commit runs its own.
_OURS_ON_BOTH = ("bare-fio", "step-time", "startup")


def compare(commit: str, arguments: Sequence[str]) -> int:
    """First the old, then this checkout. The exit status of the first that failed, or 0."""
    with tempfile.TemporaryDirectory(prefix="iofleet-against-") as folder:
        old = _checked_out(commit, Path(folder))
        path = os.pathsep.join(str(old / part) for part in ("orchestrator", "agents"))
        home = CHECKOUT if arguments[0] in _OURS_ON_BOTH else old
        before = _run(f"commit {commit}", home, arguments, {"PYTHONPATH": path})
    now = _run("this checkout", CHECKOUT, arguments, {})
    return before or now


def _checked_out(commit: str, folder: Path) -> Path:
    command = ["git", "-C", str(CHECKOUT), "archive", "--end-of-options", commit]
    tree = subprocess.run(command, capture_output=True)
    if tree.returncode:
        raise SystemExit(f"--against {commit}: {tree.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", str(folder)], input=tree.stdout, check=True)
    if not (folder / "benchmarks/__main__.py").exists():
        raise SystemExit(f"--against {commit}: that commit has no benchmarks; name a later one")
    # PostgreSQL runs as another user under root.
    folder.chmod(0o755)
    (folder / ".tools").symlink_to(CHECKOUT / ".tools")
    # As an installation has, or each start of the old product would be charged for it.
    for part in ("orchestrator", "agents"):
        compileall.compile_dir(folder / part, quiet=1)
    return folder


def _run(title: str, home: Path, arguments: Sequence[str], env: dict[str, str]) -> int:
    print(f"== {title}", flush=True)
    command = [sys.executable, "-m", "benchmarks", *arguments]
    with subprocess.Popen(command, cwd=home, env=os.environ | env) as benchmark:
        try:
            return benchmark.wait()
        except KeyboardInterrupt:
            # Ctrl-C has reached it too, but `kill` has not.
            try:
                benchmark.wait(1)
            except subprocess.TimeoutExpired:
                benchmark.terminate()
                benchmark.wait()
            raise
