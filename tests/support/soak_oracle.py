"""Holds the numbers of a soak's valid steps to the kernel's counters.

A worker's IOPS must be within 3% of the kernel's count for the very time that was counted. One that
is not is logged with its samples, as a PROBLEM, or as EXPLAINED if it has one of the `CAUSES`.
"""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from harness.product import wait_for
from iofleet.analysis.table import OWN_S
from tests.support.rollups import unpack_intervals
from tests.support.soak_cluster import DISK_BYTES, SPDK_IOPS
from tests.support.witness import INTERVAL_S

TOLERANCE = 0.03
CAUSES = {
    "few I/Os": "an I/O at each end may fall either side of it",
    "gap": "the soak's own readings are too far apart to tell",
    "burst": "its rate is right for a span as long, and at most 0.1 s earlier",
    # These two make the figure wrong: this one by at most 0.5% in 60 s.
    "late sample": "its count is right, but by fio's clock its time is up to 0.3 s out",
    "unseen": "the result says that it went missing with the step's fault, but its load went on",
}
# To the orchestrator, they look just like a fault that took the host or its guest down.
_BLINDING = ("agent_given_up", "agent_killed", "fio_garbage")
_EDGE_IOS, _CLOSE = 2, 0.01
_ROLLUP_S = 300
# A sample is timed as it arrives, which is about this long after fio took it.
_ON_THE_WAY_S = np.arange(0, 0.105, 0.005)
# A sample that is later than this is joined to the next, so it must not bear on a rate.
_LATEST_S = 0.3


@dataclass(frozen=True)
class Reading:
    """One worker's figures in one valid step."""

    where: str
    # How far its IOPS are from the kernel's, over the very time that it counted.
    off_kernel: float | None
    complaints: list[str] = field(default_factory=list)
    # Why it is off by more than TOLERANCE, where that is known: one of CAUSES, and the whole story.
    cause: str | None = None
    explanation: str | None = None


def readings(soak, run):
    found = []
    for step in run.campaign["steps"]:
        where = f"{run}, step {step['number']}"
        if step["verdict"] == "valid" and step["total"] and step["kind"] != "prepare":
            found.append(Reading(where, None, _complaints(where, _of_cluster(run, step))))
            found += [_of_worker(soak, run, step, worker) for worker in run.cluster.disks]
        elif step["kind"] == "prepare" and step["status"] == "completed" and run.trial.fills:
            found.append(Reading(where, None, _complaints(where, _of_fill(soak, run, step))))
    return found


def _at(step, key):
    return datetime.fromisoformat(step[key]).timestamp()


def _complaints(where, claims):
    return [
        f"{where}: {name} {claimed:.1f}, not {least:.1f} to {greatest:.1f}"
        for name, (claimed, least, greatest) in claims.items()
        if not least <= claimed <= greatest
    ]


def _just(value):
    return value * (1 - 1e-6), value * (1 + 1e-6)


def _of_cluster(run, step):
    totals = [each["total"] for each in step["per_worker"]]
    claims = {
        f"the cluster's {name}": (step["total"][name], *_just(sum(t[name] for t in totals)))
        for name in ("ios", "iops", "bytes_per_s")
    }
    if run.cluster.kind == "spdk":
        claims["the stand-in's IOPS"] = (step["total"]["iops"], *_just(SPDK_IOPS))
    return claims


def _of_fill(soak, run, step):
    """Of a shared device, one worker's fill is enough."""
    span = _at(step, "started_at"), _at(step, "finished_at")
    written = sum(soak.witness.written_bytes(disk, *span) for disk in run.cluster.disks.values())
    targets = 1 if run.cluster.kind == "shared" else len(run.cluster.disks)
    return {"bytes that the fill wrote": (written, targets * DISK_BYTES, np.inf)}


def _of_worker(soak, run, step, worker):
    where = f"{run}, step {step['number']}, {worker}"
    (own,) = (each for each in step["per_worker"] if each["worker"] == worker)
    figures, counted_s, block_bytes = own["total"], own["counted_s"], step["params"]["bs"]
    ways = [way for way in ("read", "write") if step[way]]
    intervals, seen_to_end = _stored(soak.service, step["id"], worker)
    opened_at = _at(step, "window_start_at")
    closed_at = opened_at + step["window_s"]
    # A worker that went missing with the step's fault counts as idle for the rest of the window.
    absent_s = max(closed_at - intervals.end_at[-1], 0) if own["lost"] else 0
    if (rows := _counted_rows(intervals, opened_at, counted_s - absent_s, figures["ios"])) is None:
        return Reading(where, None, [f"{where}: no run of its samples has its I/Os and time"])
    start_at, end_at = intervals.start_at[rows][0], intervals.end_at[rows][-1] + absent_s
    # A sample at one end may have been slow to arrive, which its counted time leaves out.
    misdated_s = end_at - start_at - counted_s

    def kernel(start_at, end_at):
        disk = run.cluster.disks[worker]
        return np.sum([soak.witness.ios(disk, w, block_bytes, start_at, end_at) for w in ways], 0)

    claims = {
        "IOPS times counted seconds": (figures["iops"] * counted_s, *_just(figures["ios"])),
        "window's seconds before its count": (start_at - opened_at, -np.inf, INTERVAL_S),
        "window's seconds after its count": (closed_at - end_at, -np.inf, 0.001),
        "bytes per I/O": (figures["bytes_per_s"] / figures["iops"], *_just(block_bytes)),
    }
    # Around a load, the guard reads a writable target in blocks of many sizes.
    if run.cluster.kind == "read-only" or (ways == ["write"] and run.cluster.kind != "directory"):
        fewest, _, most = kernel(_at(step, "started_at"), _at(step, "finished_at"))
        least = fewest - 1 if seen_to_end and not own["lost"] else 0
        claims["I/Os in all samples"] = (intervals.ios.sum(), least, most + 1)
    complaints, cause, explanation = _complaints(where, claims), None, None
    span = start_at + min(misdated_s, 0), end_at - max(misdated_s, 0)
    likely = kernel(*span)[1]
    off = abs(figures["ios"] - likely) / max(likely, 1)
    if off > TOLERANCE:
        own_s = intervals.table[rows, OWN_S].sum() + absent_s
        said = f"{where}: {figures['ios']} I/Os in {counted_s:.2f} s ({own_s:.2f} s by fio's clock)"
        said += f", the kernel {likely:.1f}: {off:.1%} off"
        waived = [c["name"] for c in step["checks"] if c["outcome"] == "warn" and c.get("waived")]
        said += f" (waived: {', '.join(waived) or 'nothing'})"
        evidence = _evidence(intervals, rows, kernel)
        unseen = absent_s and run.trial.fault in _BLINDING
        if cause := "unseen" if unseen else _cause(figures["ios"], kernel, *span, own_s):
            explanation = f"{said}; {cause}: {CAUSES[cause]}{evidence}"
        else:
            complaints.append(said + evidence)
    return Reading(where, off, complaints, cause, explanation)


def _cause(ios, kernel, start_at, end_at, own_s):
    """One of CAUSES. It must account for the whole difference, not just bring it under 3%."""

    def agrees(start_at, end_at, within):
        counts = (kernel(start_at - by_s, end_at - by_s)[1] for by_s in _ON_THE_WAY_S)
        return any(abs(ios - count) <= max(within, _CLOSE * count) for count in counts)

    fewest, likely, most = kernel(start_at, end_at)
    if abs(ios - likely) <= _EDGE_IOS:
        return "few I/Os"
    if most - fewest > 2 * TOLERANCE * likely + _EDGE_IOS and fewest <= ios <= most:
        return "gap"
    if agrees(start_at, end_at, 1):
        return "burst"
    first_late_s = own_s - (end_at - start_at)
    if abs(first_late_s) <= _LATEST_S and agrees(
        start_at - max(first_late_s, 0), end_at + min(first_late_s, 0), _EDGE_IOS
    ):
        return "late sample"
    return None


def _evidence(intervals, rows, kernel):
    """Each sample beside the kernel's count. Those in brackets were not counted."""
    lines = []
    for row in range(max(rows.start - 2, 0), min(rows.stop + 2, len(intervals))):
        start_at, end_at = intervals.start_at[row], intervals.end_at[row]
        fewest, likely, most = kernel(start_at, end_at)
        line = (
            f"{end_at - start_at:.3f} s, by fio's clock {intervals.table[row, OWN_S]:.3f}: "
            f"{intervals.ios[row]:.0f} I/Os, the kernel {likely:.1f} ({fewest:.0f} to {most:.0f})"
        )
        lines.append(line if rows.start <= row < rows.stop else f"[{line}]")
    return "".join(f"\n{'':13}{line}" for line in lines)


def _counted_rows(intervals, opened_at, counted_s, ios):
    """The run of its samples that has those I/Os, and that length but for a late one at an end."""
    off_s = abs(intervals.end_at[None, :] - intervals.start_at[:, None] - counted_s)
    runs = [
        (off_s[first, last] > 1e-5, intervals.start_at[first] < opened_at, first, last)
        for first, last in np.argwhere(off_s <= _LATEST_S).tolist()
        if intervals.ios[first : last + 1].sum() == ios
    ]
    if not runs:
        return None
    *_, first, last = min(runs)
    return slice(first, last + 1)


def _stored(service, step_id, worker):
    """Its samples, and whether those go to the end of its load."""
    query = """
        SELECT intervals, outcome->>'status' <> 'lost' AS seen_to_end
        FROM assignments a JOIN workers w ON w.id = worker_id
        WHERE step_id = %s AND w.name = %s AND intervals IS NOT NULL
    """
    (row,) = wait_for(lambda: service.query(query, step_id, worker), "the roll-up", _ROLLUP_S)
    return unpack_intervals(row["intervals"]), row["seen_to_end"]
