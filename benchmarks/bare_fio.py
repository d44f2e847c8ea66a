"""IOPS through iofleet against those of bare fio on the same load."""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
import psutil
import psycopg
from scipy import stats

from benchmarks import rig
from benchmarks.figures import show, spread

_LOG_MS = 100


def run(pairs: int = 16, seconds: int = 4, engine: str = "null") -> None:
    """Both run flat out at once on the last CPU, and are compared by I/Os for each CPU-second.

    They take turns every few milliseconds, so a change in the machine's speed meets both alike.
    All of the fio server's time counts, with its snapshots. On the null engine, every cycle shows.
    """
    *others, own = sorted(os.sched_getaffinity(0))
    # All that is started from here inherits this.
    os.sched_setaffinity(0, others)
    test = {"name": "flat-out", "rw": "randread", "ioengine": engine, "iodepth": 1}
    spec = {"warmup": "1s", "duration": f"{seconds + 2}s", "tests": [test]}
    with rig.cluster(1, 1, writable=False) as cluster:
        cluster.fio_servers[0].cpu_affinity([own])
        first = rig.launch(cluster.server, spec | {"duration": "2s"})
        job_file = _job_file(cluster, rig.steps_of(cluster.server, first)[0]["id"])
        ios, cpu_s = np.stack(
            [_pair(cluster, spec, job_file, own, seconds) for _ in range(pairs)], 1
        )
    ours, bare = (ios / cpu_s).T
    show("through iofleet", spread(list(ours / 1e6), "M I/Os a CPU-second"))
    show("bare fio", spread(list(bare / 1e6), "M I/Os a CPU-second"))
    show("ratio, with its 95% interval", _interval(ours / bare))
    # A load that waited for iofleet would lose time on the CPU, which the ratio above can't show.
    show("ratio of their times on the CPU", _interval(cpu_s[:, 0] / cpu_s[:, 1]))


def _interval(ratios: Sequence[float]) -> str:
    logs = np.log(ratios)
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval(0.95))
    return f"{np.exp(logs.mean()):.4f} ({low:.4f} to {high:.4f})"


def _pair(
    cluster: rig.Cluster, spec: rig.Document, job_file: str, cpu: int, seconds: int
) -> list[list[float]]:
    """The I/Os of ours and of the bare one, and their CPU time, over the same whole seconds."""
    campaign_id = rig.launch(cluster.server, spec)
    rig.await_phase(cluster.server, campaign_id, "starting", "warming", "measuring")
    with _bare(cluster.folder, job_file, cpu) as bare:
        rig.await_phase(cluster.server, campaign_id, "measuring")
        start_at = math.ceil(time.time())
        before, after = (
            _cpu_at(at, cluster.fio_servers[0], bare) for at in (start_at, start_at + seconds)
        )
        (step,) = rig.steps_of(cluster.server, campaign_id)
    series = cluster.server.get(f"campaigns/{campaign_id}/steps/{step['number']}/series")
    first = start_at - round(datetime.fromisoformat(series["start_at"]).timestamp())
    iops = series["cluster"]["iops"][first : first + seconds]
    if first < 1 or len(series["cluster"]["iops"]) <= first + seconds:
        raise SystemExit("the load ended before it was timed; run nothing beside the benchmark")
    at_ms, rate = np.loadtxt(cluster.folder / "bare_iops.1.log", delimiter=",", usecols=(0, 1)).T
    done = np.cumsum(rate[1:] * np.diff(at_ms) / 1000)
    low, high = np.interp([start_at, start_at + seconds], at_ms[1:] / 1000, done)
    return [[sum(iops), high - low], list(np.subtract(after, before))]


def _cpu_at(at: float, *roots: psutil.Process) -> list[float]:
    """Of each with all that it has started, from the scheduler's count in nanoseconds."""
    families = [(root, *root.children(recursive=True)) for root in roots]
    files = [
        [f for p in own for f in Path(f"/proc/{p.pid}").glob("task/*/schedstat")]
        for own in families
    ]
    time.sleep(max(0, at - time.time()))
    return [sum(int(file.read_text().split()[0]) for file in own) / 1e9 for own in files]


def _job_file(cluster: rig.Cluster, step_id: str) -> str:
    with psycopg.connect(cluster.server.database_url) as db:
        query = "SELECT outcome->>'job_file' FROM assignments WHERE step_id = %s"
        [(text,)] = db.execute(query, (step_id,))
    return str(text)


@contextlib.contextmanager
def _bare(folder: Path, job_file: str, cpu: int) -> Iterator[psutil.Process]:
    """The job file that the agent wrote. An averaged log adds nothing to the path of an I/O."""
    log = f"write_iops_log=bare\nlog_avg_msec={_LOG_MS}\nlog_unix_epoch=1\n"
    (folder / "bare.fio").write_text(f"{job_file.rstrip()}\n{log}")
    command = ["taskset", "-c", str(cpu), "fio", "bare.fio"]
    with psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
