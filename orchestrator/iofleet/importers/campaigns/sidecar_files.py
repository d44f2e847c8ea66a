"""What a run's command, exit status and standard error add to its output.

spdk_nvme_perf prints neither its load nor its duration, and prints a whole report even when it
was interrupted or its target died.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

from iofleet.importers.result_files.model import JobResult, Results, Run
from iofleet_agent.contract.options import MIXED_PATTERNS, Value

_SPDK = re.compile(r"(spdk_nvme_perf|(^|[/\s])perf)\s.*(-q|--io-depth)")
_PATTERNS = ("read", "write", "randread", "randwrite", "rw", "randrw")
_IO_ERRORS = re.compile(r"(Read|Write) completed with error.*|starting I/O failed.*")
_UNREACHED = re.compile(r"connect\(\) failed.*|Failed to (attach|initialize SSD).*")
_OTHER_ERRORS = re.compile(r"errors occurred|No valid .* found")


def unreported(sidecars: Mapping[str, str]) -> Results | None:
    """For output that can't be read: a failed run, if its sidecar files show that it was one."""
    if not _SPDK.search(sidecars.get(".cmd", "")) or not _fault(sidecars):
        return None
    return Results("SPDK perf", None, [Run("spdk-perf", [], status="failed")])


def with_sidecars(results: Results, sidecars: Mapping[str, str]) -> Results:
    """`sidecars` holds their text by suffix."""
    if not results.format.startswith("SPDK"):
        fault = _exit_fault(sidecars)
        runs = [
            replace(run, status="failed", error=fault) if fault and not run.error else run
            for run in results.runs
        ]
        return replace(results, runs=runs)
    # One command says nothing about each of several runs in one file.
    command = sidecars.get(".cmd", "") if len(results.runs) == 1 else ""
    runs = [_judged(_loaded(run, command), sidecars) for run in results.runs]
    return replace(results, runs=runs)


def _option(command: str, short: str, long: str) -> str | None:
    found = re.findall(rf"""\s(?:-{short}\s*|--{long}[=\s]\s*)['"]?([^\s'"]+)""", command)
    return found[-1] if found else None


def _number(command: str, short: str, long: str) -> int | None:
    found = re.fullmatch(r"([0-9]{1,9})([kKmM]?)", _option(command, short, long) or "")
    return int(found[1]) << {"": 0, "k": 10, "m": 20}[found[2].lower()] if found else None


def _loaded(run: Run, command: str) -> Run:
    pattern, depth = _option(command, "w", "io-pattern"), _number(command, "q", "io-depth")
    if pattern not in _PATTERNS:
        return run
    theta = _option(command, "F", "zipf")
    given: dict[str, Value | None] = {
        "rw": pattern,
        "bs": _number(command, "o", "io-size"),
        "iodepth": depth,
        "rwmixread": _number(command, "M", "rwmixread") if pattern in MIXED_PATTERNS else None,
        "random_distribution": theta and f"zipf:{theta}",
    }
    return replace(
        run,
        params=run.params | {name: value for name, value in given.items() if value is not None},
        parts=[_directed(part, pattern) for part in run.parts],
        jobs=len(run.parts) or None,
        in_flight=(depth or 0) * len(run.parts) or None,
    )


def _directed(part: JobResult, pattern: str) -> JobResult:
    if pattern in MIXED_PATTERNS or part.undirected is None:
        return part
    if "read" in pattern:
        return replace(part, read=part.undirected, undirected=None)
    return replace(part, write=part.undirected, undirected=None)


def _judged(run: Run, sidecars: Mapping[str, str]) -> Run:
    if fault := _fault(sidecars):
        # Without one target, the others may still have run to the end.
        only_some = run.status != "failed" and not _exit_fault(sidecars)
        only_some &= not _IO_ERRORS.search(sidecars.get(".stderr", ""))
        error = "; ".join(filter(None, [run.error and run.error.rstrip("."), fault]))
        return replace(run, status="incomplete" if only_some else "failed", error=error)
    return run


def _exit_fault(sidecars: Mapping[str, str]) -> str | None:
    status = re.fullmatch(r"\s*(-?[0-9]{1,9})\s*", sidecars.get(".exit", ""))
    return f"it exited with status {status[1]}" if status and int(status[1]) else None


def _fault(sidecars: Mapping[str, str]) -> str | None:
    """A healthy run may print *ERROR* lines as it disconnects, so only known ones count."""
    stderr, exited = sidecars.get(".stderr", ""), _exit_fault(sidecars)
    said = None
    if found := _IO_ERRORS.search(stderr):
        said = f'I/Os failed ("{found[0].strip()[:200]}")'
    elif found := _UNREACHED.search(stderr):
        refused = ": connection refused" if re.search(r"= 111\b", found[0]) else ""
        said = f'a target could not be reached{refused} ("{found[0].strip()[:200]}")'
    elif found := _OTHER_ERRORS.search(stderr):
        said = f'it said "{found[0].strip()[:200]}"'
    elif exited and stderr.strip():
        said = f'it said "{" ".join(stderr.split())[:200]}"'
    return ", and ".join(filter(None, [said, exited])) or None
