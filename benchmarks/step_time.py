"""What a step takes beyond its warm-up and duration, against the stock client."""

from __future__ import annotations

import json
import statistics
import subprocess
from datetime import datetime

from benchmarks import rig
from benchmarks.figures import show, spread, timed
from harness.product import paced

_WARMUP_S, _DURATION_S, _RATE_IOPS = 1, 4, 100
_JOB = f"""[paced]
ioengine=null
size=8m
rw=randread
rate_iops={_RATE_IOPS}
time_based
ramp_time={_WARMUP_S}
runtime={_DURATION_S}
"""


def run(hosts: int = 1, workers: int = 8, pairs: int = 7) -> None:
    """Alternates a step and `fio --client` on the same servers."""
    with rig.cluster(hosts, workers) as cluster:
        ours, stock = [], []
        for _ in range(pairs):
            ours.append(_step_s(cluster) - _WARMUP_S - _DURATION_S)
            stock.append(timed(lambda: _stock_client(cluster)) - _WARMUP_S - _DURATION_S)
    show("a step, from its start until it is judged", spread(ours))
    show("fio --client, from its start until it exits", spread(stock))
    show("ratio of the medians", f"{statistics.median(ours) / statistics.median(stock):.2f}")


def _step_s(cluster: rig.Cluster) -> float:
    spec = paced(_RATE_IOPS, warmup=f"{_WARMUP_S}s", duration=f"{_DURATION_S}s", ioengine="null")
    (step,) = rig.steps_of(cluster.server, rig.launch(cluster.server, spec))
    began, ended = (datetime.fromisoformat(step[name]) for name in ("started_at", "finished_at"))
    return (ended - began).total_seconds()


def _stock_client(cluster: rig.Cluster) -> None:
    (cluster.folder / "job.fio").write_text(_JOB)
    (cluster.folder / "servers").write_text("".join(f"127.0.0.1,{p}\n" for p in cluster.ports))
    command = ["fio", "--output-format=json", "--output=stock.json", "--client=servers", "job.fio"]
    subprocess.run(command, cwd=cluster.folder, check=True, capture_output=True)
    text = (cluster.folder / "stock.json").read_text()
    jobs = json.loads(text[text.index("{\n") :])["client_stats"]
    if sum(job["jobname"] == "paced" and job["read"]["total_ios"] > 0 for job in jobs) != len(
        cluster.ports
    ):
        raise SystemExit("the stock client did not hear from every server")
