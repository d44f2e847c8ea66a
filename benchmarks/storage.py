"""What a finished step costs to roll up, to keep and to look at."""

from __future__ import annotations

import time

import psutil
import psycopg

from benchmarks import rig
from benchmarks.figures import show, spread, timed
from harness.browser import logged_in
from harness.product import Server, wait_for

# Whatever grows with a step's length. Their indexes and TOAST count too.
_TABLES = ("assignments", "blocks", "series", "host_samples", "host_blocks")
# A chart is drawn only when it comes into view, so the window is tall enough for all of them.
_WINDOW = {"width": 1280, "height": 4000}
_ALL_DRAWN = """() => document.querySelector(".step-body .chart")
    && [...document.querySelectorAll(".chart")].every((each) => each.querySelector(".main-svg"))"""


def await_rollup(server: Server) -> None:
    with psycopg.connect(server.database_url, autocommit=True) as db:
        unrolled = "SELECT FROM assignments WHERE action = 'load' AND intervals IS NULL"
        wait_for(lambda: not db.execute(unrolled).rowcount, "the roll-up", 3600)


def show_closing(server: Server, orchestrator: psutil.Process) -> None:
    """From when the running step has its last outcome, until it is closed and until rolled up."""
    with psycopg.connect(server.database_url, autocommit=True) as db:

        def wait_while(rows: str) -> None:
            while db.execute(f"SELECT FROM {rows} LIMIT 1").rowcount:
                time.sleep(0.05)

        wait_while("assignments WHERE outcome IS NULL")
        for name, rows in {
            "closing: figures, checks and verdict": "steps WHERE status = 'running'",
            "roll-up, in the background": "blocks",
        }.items():
            began, before_s = time.perf_counter(), rig.cpu_s(orchestrator)
            wait_while(rows)
            took_s, cpu_s = time.perf_counter() - began, rig.cpu_s(orchestrator) - before_s
            peak = f"peak so far {rig.peak_mb(orchestrator):.0f} MB"
            show(name, f"{took_s:.2f} s; the orchestrator's CPU {cpu_s:.2f} s, its {peak}")


def show_size(server: Server) -> None:
    """The database holds one campaign. Space that the roll-up freed for reuse doesn't count."""
    with psycopg.connect(server.database_url, autocommit=True) as db:
        db.execute(f"VACUUM FULL {', '.join(_TABLES)}")
        [(seconds,)] = db.execute("SELECT sum(last_at - first_at) FROM assignments")
        sizes: dict[str, int] = dict(
            db.execute(
                "SELECT name, pg_total_relation_size(name) FROM unnest(%s::text[]) name",
                (list(_TABLES),),
            ).fetchall()
        )
    parts = ", ".join(f"{name} {size / seconds:.0f}" for name, size in sizes.items())
    show("stored for each worker-second", f"{sum(sizes.values()) / seconds:.0f} bytes ({parts})")


def show_page(server: Server, campaign_id: str, step_id: str) -> None:
    paths = [f"/campaigns/{campaign_id}", f"/campaigns/{campaign_id}/steps/{step_id}"]

    def serve() -> None:
        for path in paths:
            server.api.get(f"{server.url}{path}").raise_for_status()

    show("result page with its step, served", spread([timed(serve) for _ in range(5)]))
    with logged_in(server, viewport=_WINDOW) as visit:
        drawn = []
        for _ in range(6):
            visit.page.goto("about:blank")
            began = time.perf_counter()
            visit.page.goto(paths[0], wait_until="commit")
            visit.page.wait_for_function(_ALL_DRAWN)
            drawn.append(time.perf_counter() - began)
    show("until Chromium has drawn it, the first time", f"{drawn[0]:.2f} s")
    show("with Plotly in the browser's cache", spread(drawn[1:]))
