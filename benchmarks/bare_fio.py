"""IOPS through iofleet against those of bare fio on the same load."""

from __future__ import annotations

import json
import os
import subprocess

import numpy as np
import psycopg
from scipy import stats

from benchmarks import rig
from benchmarks.figures import show, spread

_WARMUP_S = 1


def run(pairs: int = 20, seconds: int = 5, engine: str = "null") -> None:
    """fio has the last CPU to itself. On the null engine, every cycle that it loses shows."""
    *others, own = sorted(os.sched_getaffinity(0))
    # All that is started from here inherits this.
    os.sched_setaffinity(0, others)
    test = {"name": "flat-out", "rw": "randread", "ioengine": engine, "iodepth": 1}
    spec = {"warmup": f"{_WARMUP_S}s", "duration": f"{seconds}s", "tests": [test]}
    with rig.cluster(1, 1) as cluster:
        cluster.fio_servers[0].cpu_affinity([own])

        def through_iofleet() -> tuple[float, str]:
            campaign_id = rig.launch(cluster.server, spec)
            (step,) = rig.steps_of(cluster.server, campaign_id)
            return step["total"]["iops"], _job_file(cluster, step["id"])

        job_file = through_iofleet()[1]
        ours, bare = [], []
        for pair in range(pairs):
            # Each goes first in half of the pairs.
            if pair % 2:
                bare.append(_bare_iops(cluster, job_file, own, seconds))
            ours.append(through_iofleet()[0])
            if not pair % 2:
                bare.append(_bare_iops(cluster, job_file, own, seconds))
    logs = np.log(np.divide(ours, bare))
    low, high = np.exp(stats.ttest_1samp(logs, 0).confidence_interval(0.95))
    show("through iofleet", spread([each / 1e6 for each in ours], "M IOPS"))
    show("bare fio", spread([each / 1e6 for each in bare], "M IOPS"))
    show("ratio, with its 95% interval", f"{np.exp(logs.mean()):.4f} ({low:.4f} to {high:.4f})")


def _job_file(cluster: rig.Cluster, step_id: str) -> str:
    with psycopg.connect(cluster.server.database_url) as db:
        query = "SELECT outcome->>'job_file' FROM assignments WHERE step_id = %s"
        [(text,)] = db.execute(query, (step_id,))
    return str(text)


def _bare_iops(cluster: rig.Cluster, job_file: str, cpu: int, seconds: int) -> float:
    """The job file that the agent wrote, but timed by fio itself."""
    timing = f"ramp_time={_WARMUP_S}\nruntime={seconds}\n"
    (cluster.folder / "bare.fio").write_text(f"{job_file.rstrip()}\n{timing}")
    command = ["taskset", "-c", str(cpu), "fio", "--output-format=json", "bare.fio"]
    done = subprocess.run(command, cwd=cluster.folder, check=True, capture_output=True)
    return float(sum(job["read"]["iops"] for job in json.loads(done.stdout)["jobs"]))
