"""Every SQL query of the Grafana dashboards, with many campaigns stored."""

from __future__ import annotations

import statistics
from collections import defaultdict

import psycopg

from benchmarks import rig, storage
from benchmarks.figures import show
from harness.grafana import BOARDS, Grafana, clone_campaign
from harness.product import Server
from harness.simulated_fleet import simulated_fleet
from iofleet.store.database import readers


def run(campaigns: int = 1000) -> None:
    """Copies of one campaign: a sweep of four steps on 96 simulated workers."""
    test = {"name": "sweep", "rw": "randread", "iodepth": [1, 4, 16, 64]}
    spec = {"warmup": "1s", "duration": "5s", "tests": [test]}
    with rig.orchestrator() as server:
        token = server.token("agent")
        with simulated_fleet(server.url, token, "sim", hosts=12, workers=8, drives=8):
            campaign_id = rig.launch(server, spec)
            rig.steps_of(server, campaign_id)
            storage.await_rollup(server)
        with psycopg.connect(server.database_url, autocommit=True) as db:
            # Within the 1,000 days that the oldest copy may be old, however many there are.
            clone_campaign(db, campaign_id, "copy", campaigns - 1, days_apart=1000 / campaigns)
            db.execute("VACUUM ANALYZE")
        show_queries(server, campaign_id)


def show_queries(server: Server, campaign_id: str) -> None:
    seconds = defaultdict(list)
    with psycopg.connect(server.database_url, autocommit=True) as db:
        db.execute(f"SET ROLE {readers.ROLE}")
        for uid in [*BOARDS] * 3:
            for name, took in Grafana(db).open(uid, campaign=campaign_id).seconds.items():
                seconds[f"{uid.removeprefix('iofleet-')}: {name}"].append(took)
    medians = sorted((statistics.median(took), name) for name, took in seconds.items())
    show("dashboard queries", f"{len(medians)}; the slowest, as medians of three:")
    for took, name in reversed(medians[-4:]):
        show(f"  {name}", f"{took:.3f} s")
