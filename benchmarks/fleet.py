"""Real agents and fio servers: the total, the agents' cost, and the way to the browser."""

from __future__ import annotations

import contextlib
import json
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

import numpy as np

from benchmarks import rig, storage
from benchmarks.figures import show, tail
from harness.browser import logged_in
from harness.product import Server, paced

# Logs, for each second of the live chart, the first frame after it was drawn with every worker.
# The page itself keeps nothing, since it reloads when the campaign ends.
_WATCH = """
const listen = EventSource.prototype.addEventListener;
EventSource.prototype.addEventListener = function (name, handle) {
  listen.call(this, name, (event) => {
    handle(event);
    if (name !== "seconds") return;
    const { origin_at, first, whole } = JSON.parse(event.data);
    requestAnimationFrame(() => setTimeout(() => {
      console.info(JSON.stringify({ origin_at, first, whole, now_at: Date.now() / 1000 }));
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
        drawings: dict[int, float] = {}
        if page:
            arrivals = stack.enter_context(_following(server, campaign_id))
            page.on(
                "console", lambda said: _note(drawings, said.text) if said.type == "info" else None
            )
            page.add_init_script(_WATCH)
            page.goto(f"/campaigns/{campaign_id}")
            # As on a viewer's own machine, where loading it doesn't wait behind the fleet.
            page.add_script_tag(url="/static/plotly.min.js")
        rig.await_phase(server, campaign_id, "measuring")
        _watch_agents(cluster, campaign_id, workers, seconds - 4)
        (step,) = rig.steps_of(server, campaign_id)
        if page:
            # Playwright hands over the page's log only during a call.
            page.wait_for_timeout(5000)
            _show_delays("its arrival in the feed", arrivals, step)
            _show_delays("its drawing", drawings, step)
        stack.close()
        _show_result(step, hosts * workers * rate_iops)
        storage.await_rollup(server)
        storage.show_size(server)
        if browser:
            storage.show_page(server, campaign_id, step["id"])


def _watch_agents(cluster: rig.Cluster, campaign_id: str, workers: int, seconds: float) -> None:
    """On a crowded machine the window is seen late. A part that outlasts it doesn't count."""
    cpu_ms, yardstick_ms, memory_mb = [], [], []
    for _ in range(_PARTS):
        before, began = sum(map(rig.cpu_s, cluster.agents)), time.monotonic()
        fixed_ms = _yardstick_ms(seconds / _PARTS)
        worker_s = (time.monotonic() - began) * len(cluster.agents) * workers
        used_s = sum(map(rig.cpu_s, cluster.agents)) - before
        if cluster.server.get(f"campaigns/{campaign_id}/progress")["phase"] != "measuring":
            break
        yardstick_ms.append(fixed_ms)
        cpu_ms.append(1000 * used_s / worker_s)
        memory_mb.append(max(agent.memory_info().rss for agent in cluster.agents) / 1e6)
    for name, used_ms in (
        ("agents' CPU for each worker-second", cpu_ms),
        ("a fixed task's CPU meanwhile", yardstick_ms),
    ):
        parts = " ".join(f"{each:.2f}" for each in used_ms)
        show(name, f"{np.mean(used_ms):.2f} ms; by sixths {parts}")
    parts = " ".join(f"{each:.1f}" for each in memory_mb)
    peak_mb = max(map(rig.peak_mb, cluster.agents))
    show("the largest agent's memory", f"{peak_mb:.1f} MB at its peak; by sixths {parts}")


def _yardstick_ms(seconds: float) -> float:
    """Waits, and does the same small task twice a second. Its cost shows the machine's speed."""
    end, before, rounds = time.monotonic() + seconds, time.thread_time(), 0
    while (left_s := end - time.monotonic()) > 0:
        time.sleep(min(left_s, 0.5))
        json.loads(json.dumps({str(number): number for number in range(1500)}))
        rounds += 1
    return 1000 * (time.thread_time() - before) / max(rounds, 1)


@contextlib.contextmanager
def _following(server: Server, campaign_id: str) -> Iterator[dict[int, float]]:
    """How late each second comes to a client of the page's feed that draws nothing."""
    delays: dict[int, float] = {}
    closing = threading.Event()

    def follow() -> None:
        while not closing.is_set():
            with server.api.stream("GET", f"campaigns/{campaign_id}/live") as stream:
                for line in stream.iter_lines():
                    if closing.is_set() or line == "event: done":
                        return
                    if line.startswith("data:"):
                        _note(delays, line.removeprefix("data:"))

    with ThreadPoolExecutor() as pool:
        follower = pool.submit(follow)
        try:
            yield delays
        finally:
            closing.set()
        follower.result()


def _note(delays: dict[int, float], event: str) -> None:
    told = json.loads(event)
    for second in range(told.get("first", 0), told.get("whole", 0)):
        at = told["origin_at"] + second + 1
        delays.setdefault(at, told.get("now_at", time.time()) - at)


def _show_delays(until: str, delays: dict[int, float], step: dict[str, Any]) -> None:
    """Over the window. A second that never came counts with its age at the step's end."""
    opened_at, ended_at = (
        datetime.fromisoformat(step[name]).timestamp()
        for name in ("window_start_at", "finished_at")
    )
    seconds = range(math.ceil(opened_at), math.floor(opened_at + step["window_s"]))
    show(f"a second's end to {until}", tail([delays.get(at, ended_at - at) for at in seconds]))


def _show_result(step: dict[str, Any], set_iops: int) -> None:
    show("workers that reported", "{reported} of {expected}".format(**step["workers"]))
    iops = step["total"]["iops"]
    show("total", f"{iops:,.1f} IOPS, {100 * (iops / set_iops - 1):+.3f}% of the set rate")
    began, ended = (datetime.fromisoformat(step[name]) for name in ("started_at", "finished_at"))
    show("the whole step", f"{(ended - began).total_seconds():,.1f} s")
