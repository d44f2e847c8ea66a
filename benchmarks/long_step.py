"""Closing, rolling up and showing a long step, whose samples are simulated."""

from __future__ import annotations

from pathlib import Path

import psutil
import psycopg

from benchmarks import dashboards, rig, storage
from benchmarks.figures import show
from harness.replay import replayed
from harness.simulated_fleet import simulated_fleet


def run(hosts: int = 12, workers: int = 8, hours: float = 1, pages: bool = True) -> None:
    """Simulated agents post all of a 70/30 mix's seconds at once, through the API."""
    seconds = round(3600 * hours)
    test = {"name": "mix", "rw": "randrw", "rwmixread": 70, "iodepth": 32}
    spec = {"warmup": "10s", "duration": f"{seconds}s", "tests": [test], "allow_writes": True}
    with (
        rig.orchestrator() as server,
        simulated_fleet(
            server.url, server.token("agent"), "sim", hosts=hosts, workers=workers, drives=8
        ) as fleet,
        psycopg.connect(server.database_url, autocommit=True) as db,
    ):
        with replayed(server, fleet, spec, seconds) as campaign_id:
            # Over a real hour, the database would long since have written the samples out.
            db.execute("CHECKPOINT")
            # All hosts at full speed take more memory than a real step's reports do.
            orchestrator = psutil.Process(server.command.process.pid)
            show("the orchestrator's peak in the replay", f"{rig.peak_mb(orchestrator):.0f} MB")
            Path(f"/proc/{orchestrator.pid}/clear_refs").write_text("5")
        storage.show_closing(server, orchestrator)
        (step,) = rig.steps_of(server, campaign_id)
        skipped = [check["name"] for check in step["checks"] if check["outcome"] == "skipped"]
        show("the step", f"{step['window_s']:,.0f} s, {step['verdict']}; skipped {skipped}")
        storage.show_size(server)
        if pages:
            storage.show_page(server, campaign_id, step["id"])
            dashboards.show_queries(server, campaign_id)
