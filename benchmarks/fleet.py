"""Real agents and fio servers: the total, the agents' cost, and the way to the browser."""

from __future__ import annotations

import contextlib
import math
import time
from datetime import datetime
from typing import Any

import numpy as np

from benchmarks import rig, storage
from benchmarks.figures import show, tail
from tests.support.browser import logged_in
from tests.support.product import paced

# Notes, for each second of the live chart, the first frame after it was drawn with every worker.
_WATCH = """
window.delays = new Map();
const listen = EventSource.prototype.addEventListener;
EventSource.prototype.addEventListener = function (name, handle) {
  listen.call(this, name, (event) => {
    handle(event);
    if (name !== "seconds") return;
    const { origin_at, first, whole } = JSON.parse(event.data);
    requestAnimationFrame(() => setTimeout(() => {
      for (let at = origin_at + first + 1; at <= origin_at + whole; at++)
        if (!delays.has(at)) delays.set(at, Date.now() / 1000 - at);
    }));
  });
};
"""
_PARTS = 6


def run(
    hosts: int = 12,
    workers: int = 8,
    seconds: int = 60,
    rate_iops: int = 20,
    engine: str = "null",
    browser: bool = True,
) -> None:
    """One step of random reads at a set rate for each worker, on files offered read-only.

    The rate is low since a fio that started on a busy machine spins before each I/O.
    """
    with rig.cluster(hosts, workers, writable=False) as cluster, contextlib.ExitStack() as stack:
        server = cluster.server
        page = stack.enter_context(logged_in(server)).page if browser else None
        spec = paced(rate_iops, warmup="10s", duration=f"{seconds}s", ioengine=engine)
        campaign_id = rig.launch(server, spec)
        rig.await_phase(server, campaign_id, "warming", "measuring")
        if page:
            page.add_init_script(_WATCH)
            page.goto(f"/campaigns/{campaign_id}")
        rig.await_phase(server, campaign_id, "measuring")
        began_at = time.time()
        _watch_agents(cluster, campaign_id, workers, seconds - 4)
        if page:
            _show_delays(dict(page.evaluate("[...delays]")), began_at)
        stack.close()
        (step,) = rig.steps_of(server, campaign_id)
        _show_result(step, hosts * workers * rate_iops)
        storage.await_rollup(server)
        storage.show_size(server)
        if browser:
            storage.show_page(server, campaign_id, step["id"])


def _watch_agents(cluster: rig.Cluster, campaign_id: str, workers: int, seconds: float) -> None:
    """On a crowded machine the window is seen late. A part that outlasts it doesn't count."""
    cpu_ms, memory_mb = [], []
    for _ in range(_PARTS):
        before, began = sum(map(rig.cpu_s, cluster.agents)), time.monotonic()
        time.sleep(seconds / _PARTS)
        worker_s = (time.monotonic() - began) * len(cluster.agents) * workers
        used_s = sum(map(rig.cpu_s, cluster.agents)) - before
        if cluster.server.get(f"campaigns/{campaign_id}/progress")["phase"] != "measuring":
            break
        cpu_ms.append(1000 * used_s / worker_s)
        memory_mb.append(max(agent.memory_info().rss for agent in cluster.agents) / 1e6)
    parts = " ".join(f"{each:.2f}" for each in cpu_ms)
    show("agents' CPU for each worker-second", f"{np.mean(cpu_ms):.2f} ms; by sixths {parts}")
    parts = " ".join(f"{each:.1f}" for each in memory_mb)
    peak_mb = max(map(rig.peak_mb, cluster.agents))
    show("the largest agent's memory", f"{peak_mb:.1f} MB at its peak; by sixths {parts}")


def _show_delays(delays: dict[int, float], began_at: float) -> None:
    """A second that is still to be drawn counts with its age."""
    now_at = time.time()
    seconds = range(math.ceil(began_at), math.floor(now_at))
    show(
        "from a second's end to its drawing", tail([delays.get(at, now_at - at) for at in seconds])
    )


def _show_result(step: dict[str, Any], set_iops: int) -> None:
    show("workers that reported", "{reported} of {expected}".format(**step["workers"]))
    iops = step["total"]["iops"]
    show("total", f"{iops:,.1f} IOPS, {100 * (iops / set_iops - 1):+.3f}% of the set rate")
    began, ended = (datetime.fromisoformat(step[name]) for name in ("started_at", "finished_at"))
    show("the whole step", f"{(ended - began).total_seconds():,.1f} s")
