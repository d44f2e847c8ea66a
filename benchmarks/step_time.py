"""What the steps of a sweep take beyond their warm-up and duration, against the stock client."""

from __future__ import annotations

import json
import statistics
import subprocess

import psycopg
from psycopg.rows import dict_row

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
_LAUNCHED_AT = "(SELECT created_at FROM campaigns WHERE id = campaign_id)"
_BEFORE_AT = f"coalesce(lag(finished_at) OVER (ORDER BY number), {_LAUNCHED_AT})"
_PARTS = {
    "from the step before, or the launch": f"started_at - {_BEFORE_AT}",
    "until the last worker is under load": "loaded_at - started_at",
    "from the window's end to the stop": f"stopped_at - window_start_at - {_DURATION_S}",
    "from the stop until it is judged": "finished_at - stopped_at",
}


def run(hosts: int = 1, workers: int = 8, pairs: int = 3, steps: int = 10) -> None:
    """Alternates a sweep over `steps` depths with as many runs of `fio --client`, on the same
    servers. A sweep is timed from its launch to its result, so its inspection counts.
    """
    depths = list(range(1, steps + 1))
    ours, stock, ids = [], [], []
    with rig.cluster(hosts, workers) as cluster:
        # The first campaign makes the files.
        _sweep(cluster, depths[:1])
        for _ in range(pairs):
            ours.append(timed(lambda: ids.append(_sweep(cluster, depths))))
            stock.append(timed(lambda: _stock_sweep(cluster, depths)))
        parts = [part for each in ids for part in _parts(cluster, each)]
    ours, stock = ([t / steps - _WARMUP_S - _DURATION_S for t in own] for own in (ours, stock))
    show("a step of a sweep", spread(ours))
    for name in _PARTS:
        show(f"  {name}", spread([part[name] for part in parts]))
    show("a run of fio --client", spread(stock))
    show("ratio of the medians", f"{statistics.median(ours) / statistics.median(stock):.2f}")


def _sweep(cluster: rig.Cluster, depths: list[int]) -> str:
    spec = paced(
        _RATE_IOPS,
        warmup=f"{_WARMUP_S}s",
        duration=f"{_DURATION_S}s",
        ioengine="null",
        iodepth=depths,
    )
    campaign_id = rig.launch(cluster.server, spec)
    if len(rig.steps_of(cluster.server, campaign_id)) != len(depths):
        raise SystemExit("the sweep did not run a step for each depth")
    return campaign_id


def _parts(cluster: rig.Cluster, campaign_id: str) -> list[dict[str, float]]:
    columns = ", ".join(f'{value} AS "{name}"' for name, value in _PARTS.items())
    query = f"SELECT {columns} FROM steps WHERE campaign_id = %s"
    with psycopg.connect(cluster.server.database_url, row_factory=dict_row) as db:
        return db.execute(query, (campaign_id,)).fetchall()


def _stock_sweep(cluster: rig.Cluster, depths: list[int]) -> None:
    for depth in depths:
        _stock_client(cluster, depth)


def _stock_client(cluster: rig.Cluster, depth: int) -> None:
    (cluster.folder / "job.fio").write_text(f"{_JOB}iodepth={depth}\n")
    (cluster.folder / "servers").write_text("".join(f"127.0.0.1,{p}\n" for p in cluster.ports))
    command = ["fio", "--output-format=json", "--output=stock.json", "--client=servers", "job.fio"]
    subprocess.run(command, cwd=cluster.folder, check=True, capture_output=True)
    text = (cluster.folder / "stock.json").read_text()
    jobs = json.loads(text[text.index("{\n") :])["client_stats"]
    if sum(job["jobname"] == "paced" and job["read"]["total_ios"] > 0 for job in jobs) != len(
        cluster.ports
    ):
        raise SystemExit("the stock client did not hear from every server")
