"""IOPS through iofleet against those of bare fio on the same load."""

from __future__ import annotations

import contextlib
import os
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import psycopg
from numpy.typing import NDArray
from scipy import stats

from benchmarks import rig
from benchmarks.figures import show, spread

_LOG_MS = 100
# It ends just before fio's first snapshot, so the samples that count all but match the window.
_WARMUP = "1200ms"
_READ_EVERY_S, _READINGS_PER_LISTING = 0.02, 12

Numbers = NDArray[np.float64]
# For each thread, times and the seconds that it had been on the CPU by then.
Readings = dict[Path, list[tuple[float, float]]]


class Side(NamedTuple):
    """Each with a value for every pair."""

    iops: Numbers
    # Shares of the CPU: that of all its processes, and that of the thread that does the I/O.
    cpu: Numbers
    job_cpu: Numbers


def run(pairs: int = 36, seconds: int = 1, engine: str = "null") -> None:
    """Both run flat out at once on the last CPU, and are compared by I/Os for each CPU-second.

    They take turns every few milliseconds, so a change in the machine's speed meets both alike.
    All of the fio server's time counts, with its snapshots. On the null engine, every cycle shows.

    Where a process happens to lie in memory changes its speed, and a server's jobs all inherit its
    layout. So each pair has a server of its own.
    """
    *others, own = sorted(os.sched_getaffinity(0))
    # All that is started from here inherits this.
    os.sched_setaffinity(0, others or [own])
    test = {"name": "flat-out", "rw": "randread", "ioengine": engine, "iodepth": 1}
    spec = {"warmup": _WARMUP, "duration": f"{seconds}s", "tests": [test]}
    with rig.cluster(1, pairs, writable=False) as cluster:
        first = rig.launch(cluster.server, spec | {"workers": {"port": str(cluster.ports[0])}})
        job_file = _job_file(cluster, rig.steps_of(cluster.server, first)[0]["id"])
        measured = []
        for port, server in zip(cluster.ports, cluster.fio_servers, strict=True):
            server.cpu_affinity([own])
            with _bare(cluster.folder, job_file, own) as bare:
                step, cpu = _step(cluster, spec | {"workers": {"port": str(port)}}, server, bare)
            server.cpu_affinity(others or [own])
            (log,) = cluster.folder.glob("bare_iops.*.log")
            measured.append(_sides(step, cpu, log))
    ours, bare = (Side(*columns) for columns in np.transpose(measured, (1, 2, 0)))
    show("through iofleet", spread(list(ours.iops / ours.cpu / 1e6), "M I/Os a CPU-second"))
    show("bare fio", spread(list(bare.iops / bare.cpu / 1e6), "M I/Os a CPU-second"))
    ratios = ours.iops / bare.iops
    show("ratio, with its 95% interval", _interval(ratios * bare.cpu / ours.cpu))
    show("  of the threads that do the I/O", _interval(ratios * bare.job_cpu / ours.job_cpu))
    for name, side in (("the server", ours), ("bare fio", bare)):
        rest_ms = 1000 * (side.cpu - side.job_cpu)
        show(f"  the rest of {name}", spread(list(rest_ms), "ms a second"))
    # A load that waited for iofleet would lose time on the CPU, which the ratio above can't show.
    show("ratio of their times on the CPU", _interval(ours.cpu / bare.cpu))


def _interval(ratios: Numbers) -> str:
    logs = np.log(ratios)
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval(0.95))
    return f"{np.exp(logs.mean()):.4f} ({low:.4f} to {high:.4f})"


def _step(
    cluster: rig.Cluster, spec: rig.Document, *roots: psutil.Process
) -> tuple[rig.Document, list[Readings]]:
    ended = threading.Event()
    with ThreadPoolExecutor(len(roots)) as pool:
        readers = [pool.submit(_read_cpu, root, ended) for root in roots]
        try:
            (step,) = rig.steps_of(cluster.server, rig.launch(cluster.server, spec))
        finally:
            ended.set()
    return step, [reader.result() for reader in readers]


def _read_cpu(root: psutil.Process, ended: threading.Event) -> Readings:
    """Of all that it starts too, from the scheduler's count in nanoseconds."""
    readings: Readings = defaultdict(list)
    while not ended.is_set():
        files: list[Path] = []
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(OSError):
                files += Path(f"/proc/{process.pid}").glob("task/*/schedstat")
        for _ in range(_READINGS_PER_LISTING):
            for file in files:
                with contextlib.suppress(OSError):
                    cpu_s = int(file.read_text().split()[0]) / 1e9
                    readings[file].append((time.time(), cpu_s))
            ended.wait(_READ_EVERY_S)
    return readings


def _sides(step: rig.Document, cpu: Sequence[Readings], bare_log: Path) -> list[list[float]]:
    """The values of each `Side` during the step's window. Our IOPS are those of its result."""
    start_at = datetime.fromisoformat(step["window_start_at"]).timestamp()
    edges = [start_at, start_at + step["window_s"]]

    def rate(times: Numbers, totals: Numbers) -> float:
        before, after = np.interp(edges, times, totals)
        return float((after - before) / step["window_s"])

    at_ms, iops = np.loadtxt(bare_log, delimiter=",", usecols=(0, 1)).T
    times = at_ms[1:] / 1000
    if not times[0] < edges[0] < edges[1] < times[-1]:
        raise SystemExit(
            "bare fio did not run through the window; run nothing beside the benchmark"
        )
    rates = step["total"]["iops"], rate(times, np.cumsum(iops[1:] * np.diff(at_ms) / 1000))
    shares = [[rate(*np.transpose(thread)) for thread in side.values()] for side in cpu]
    return [[done, sum(own), max(own)] for done, own in zip(rates, shares, strict=True)]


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
