"""What an imported step comes to: its status, figures, checks and verdict."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from iofleet.importers.campaigns.figures import histograms_of, measurement_of
from iofleet.importers.campaigns.run_groups import RunGroup, doubt_about, runtime_of
from iofleet.importers.campaigns.uploads import printable
from iofleet.importers.result_files.model import JobResult, Run
from iofleet.model import wording
from iofleet.model.grouping import grouped
from iofleet.model.members import listing
from iofleet.model.summary import (
    CHECK_NAMES,
    Attendance,
    Breakdown,
    Check,
    Conclusion,
    HostResult,
    Summary,
    WorkerResult,
)

_NEEDS = {
    "reached_drives": "the drives' own counters",
    "prefilled": "a record of what was written to the targets",
    "active_set": "the sizes of the targets and the caches",
    "durable_writes": "the drives' cache settings",
    "steady": "samples of each second",
    "littles_law": "samples of each second",
    "generator_cpu": "the load on the generators' CPUs",
    "ceilings": "the speeds of the links and drives",
    "locality": "the hosts' network counters",
    "balance": "the counters of each worker and drive",
    "integrity": "a read-back of the data",
}
_NO_IO = "it completed no I/O"


def conclusion_of(group: RunGroup) -> Conclusion:
    workers = _workers(group)
    faults = [(source.name, fault) for source, run in group.runs if (fault := _fault(run))]
    results = [worker for worker, _ in workers]
    attendance = Attendance.of(results)
    if faults:
        error = listing((f"{file}: {fault}" for file, fault in faults), separator="\n")
        interrupted = all(run.status == "incomplete" for _, run in group.runs if _fault(run))
        return Conclusion(
            "incomplete" if interrupted else "failed",
            error,
            Summary(attendance, checks=[_unmeasured(group, error)], verdict="invalid"),
            Breakdown([], results),
        )
    by_host: dict[str, list[JobResult]] = {}
    for worker, parts in workers:
        by_host.setdefault(worker.host, []).extend(parts)
    summary = Summary(
        attendance,
        measurement_of(group.parts),
        group.runtime_s,
        histograms=histograms_of(group.parts),
        checks=[_complete(group), *(_skipped(name) for name in CHECK_NAMES if name != "complete")],
        verdict="suspect",
    )
    breakdown = Breakdown(
        [HostResult(host=host, **vars(measurement_of(own))) for host, own in by_host.items()],
        [replace(worker, **vars(measurement_of(parts))) for worker, parts in workers],
    )
    return Conclusion("completed", None, summary, breakdown)


def _fault(run: Run) -> str | None:
    error = run.error or next((part.error for part in run.parts if part.error), None)
    if error or run.status != "completed":
        return printable(error or f"the run is {run.status}")
    measured = measurement_of(run.parts)
    return None if measured.total or measured.trim else _NO_IO


def _workers(group: RunGroup) -> list[tuple[WorkerResult, list[JobResult]]]:
    """Where a file names no machine, the file stands for it."""
    workers = []
    uses: Counter[str] = Counter()
    for source, run in group.runs:
        uses[source.name] += 1
        file = source.name + (f" #{uses[source.name]}" if uses[source.name] > 1 else "")
        by_host = grouped(run.parts, lambda part: part.host and printable(part.host)) or {None: []}
        blamed = any(part.error for part in run.parts)
        for host, parts in by_host.items():
            own = next((printable(part.error) for part in parts if part.error), None)
            name = f"{host} in {file}" if host and group.runs[1:] else host
            result = WorkerResult(
                worker=name or file,
                host=host or file,
                fio_version=source.version if source.tool == "fio" else None,
                error=own if blamed else _fault(run),
                counted_s=runtime_of(parts),
            )
            workers.append((result, parts))
    return workers


def _complete(group: RunGroup) -> Check:
    doubts = dict.fromkeys([doubt_about(group), *(run.doubt for _, run in group.runs)])
    if any(doubts):
        return Check("complete", "warn", " ".join(filter(None, doubts)))
    return Check(
        "complete", "pass", f"Nothing in {listing(group.files)} shows a failure or a stop."
    )


def _unmeasured(group: RunGroup, error: str) -> Check:
    total = measurement_of(group.parts).total
    printed = f" The {wording.iops(total.iops)} IOPS in it are not a measurement." if total else ""
    return Check("complete", "fail", f"{error.rstrip('.')}.{printed}")


def _skipped(name: str) -> Check:
    needs = _NEEDS.get(name, "an agent's evidence")
    return Check(name, "skipped", f"It needs {needs}, which an import does not have.")
