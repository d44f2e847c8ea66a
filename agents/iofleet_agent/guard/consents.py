"""Holds an assignment to what the host's owner offered and the campaign allows. No I/O here."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from iofleet_agent.config import Target, Worker
from iofleet_agent.contract.errors import IofleetError
from iofleet_agent.contract.messages import Assignment, Job
from iofleet_agent.contract.options import job_line
from iofleet_agent.guard.inspection import TargetState


class RefusalError(IofleetError):
    """The assignment must not be carried out."""


def refuse(reasons: Iterable[str | None]) -> None:
    """Raises with all of them, if there are any."""
    if given := dict.fromkeys(filter(None, reasons)):
        raise RefusalError(". ".join(given))


def select(worker: Worker, paths: Iterable[str]) -> list[Target]:
    offered = {target.path: target for target in worker.targets}
    wanted = list(dict.fromkeys(paths))
    for path in wanted:
        if path not in offered:
            raise RefusalError(
                f"{path[:200]!r} is not a target of {worker.name}; only the host's workers file "
                "can add one"
            )
    return [offered[path] for path in wanted]


def select_writable(worker: Worker, paths: Iterable[str]) -> list[Target]:
    targets = select(worker, paths)
    if paths := [target.path for target in targets if not target.writable]:
        raise RefusalError(
            f"{', '.join(paths)} is not offered for writing; if its data may be destroyed, set "
            "writable: true in the host's workers file"
        )
    return targets


def require_consent(assignment: Assignment, overwritten: Sequence[str]) -> None:
    if overwritten and not assignment.allow_writes:
        raise RefusalError(
            f"this would overwrite {', '.join(overwritten)}, and the campaign does not allow "
            "writes; run it with --allow-writes, or set allow_writes: true"
        )


def require_within(job: Job, state: TargetState) -> None:
    """What lies beyond a target's `size` was not offered, and a file must not grow."""
    path, usable = state.facts.path, state.facts.size_bytes or 0
    if state.whole_bytes < usable:
        raise RefusalError(f"{path} has not been made at its size yet; start the campaign again")

    def option(name: str, default: int) -> int:
        if name not in job.options:
            return default
        return int(job_line(name, job.options[name]).partition("=")[2])

    start = option("offset", 0) + option("offset_increment", 0) * (option("numjobs", 1) - 1)
    end = start + option("size", max(1, state.whole_bytes - start))
    if end > usable:
        raise RefusalError(
            f"the load would write up to byte {end:,} of {path}, of which {usable:,} are offered; "
            "lower the test's size or offset"
        )
