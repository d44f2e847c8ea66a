"""Holds the numbers of a soak's valid steps to the kernel's counters."""

from dataclasses import dataclass
from datetime import datetime

from tests.support.rollups import unpack_intervals
from tests.support.witness import INTERVAL_S, JITTER_S


@dataclass(frozen=True)
class Reading:
    """One worker's figures in one valid step."""

    where: str
    # How far its IOPS are from the rate that was set, and from the kernel's over the window.
    off_rate: float
    off_kernel: float
    complaints: list[str]


def readings(soak, runs):
    return [
        _reading(soak, run, step, worker)
        for run in runs
        for step in run.campaign["steps"]
        if step["verdict"] == "valid"
        for worker in run.cluster.disks
    ]


def _reading(soak, run, step, worker):
    trial, witness, disk = run.trial, soak.witness, run.cluster.disks[worker]
    where = f"{run}, step {step['number']}, {worker}"
    began, opened, ended = (
        datetime.fromisoformat(step[key]).timestamp()
        for key in ("started_at", "window_start_at", "finished_at")
    )
    (own,) = (each for each in step["per_worker"] if each["worker"] == worker)
    figures, counted_s = own["total"], own["counted_s"]
    slack_s = 2 * JITTER_S + witness.lateness_s(began, opened + counted_s + INTERVAL_S)

    def reads(start_at, end_at):
        return witness.reads(disk, trial.block_bytes, start_at, end_at)

    fewest, most = witness.counted_reads(disk, trial.block_bytes, opened, counted_s, slack_s)
    stored, seen_to_end = _stored(soak.service, step["id"], worker)
    fewest_in_all, most_in_all = reads(began, ended)
    totals = [each["total"] for each in step["per_worker"]]
    claims = {
        "counted I/Os": (figures["ios"], fewest - 1, most + 1),
        "IOPS": (figures["iops"], (fewest - 1) / counted_s, (most + 1) / counted_s),
        "counted seconds": (
            counted_s,
            trial.duration_s - INTERVAL_S,
            trial.duration_s + 2 * INTERVAL_S + slack_s,
        ),
        "I/Os in all samples": (stored, seen_to_end * fewest_in_all - 1, most_in_all + 1),
        "bytes per I/O": (figures["bytes_per_s"] / figures["iops"], *_just(trial.block_bytes)),
        **{
            f"the cluster's {name}": (step["total"][name], *_just(sum(t[name] for t in totals)))
            for name in ("ios", "iops", "bytes_per_s")
        },
    }
    complaints = [
        f"{where}: {name} {claimed:.1f}, not {least:.1f} to {greatest:.1f}"
        for name, (claimed, least, greatest) in claims.items()
        if not least <= claimed <= greatest
    ]
    kernel_iops = sum(reads(opened, opened + trial.duration_s)) / 2 / trial.duration_s
    return Reading(
        where,
        abs(figures["iops"] / trial.rate_iops - 1),
        abs(figures["iops"] - kernel_iops) / max(kernel_iops, 1),
        complaints,
    )


def _just(value):
    return value * (1 - 1e-6), value * (1 + 1e-6)


def _stored(service, step_id, worker):
    """The I/Os in its samples, and whether those go to the end of its load."""
    (row,) = service.query(
        """
        SELECT intervals, outcome->>'status' <> 'lost' AS seen_to_end,
               (SELECT sum(read_ios)::int FROM samples WHERE assignment_id = a.id) AS ios
        FROM assignments a JOIN workers w ON w.id = worker_id WHERE step_id = %s AND w.name = %s
        """,
        step_id,
        worker,
    )
    packed = row["intervals"]
    ios = int(unpack_intervals(packed).ios.sum()) if packed else row["ios"]
    return ios, row["seen_to_end"]
