"""Thousands of simulated workers: the lag, the API's latency and the orchestrator's memory."""

from __future__ import annotations

import contextlib
import functools
import gc
import multiprocessing
import resource
import time
from collections import defaultdict
from multiprocessing.connection import Connection

import numpy as np
import psutil
import psycopg
from numpy.typing import NDArray

from benchmarks import rig, storage
from benchmarks.figures import show, tail, timed
from harness.product import Server
from harness.simulated_fleet import simulated_fleet

_PARTS = 5
# It stops watching this long before the window ends, which it learnt of late.
_EARLY_S = 6
_LAG = """
SELECT epoch_now() - min(last_at) FROM assignments WHERE action = 'load' AND outcome IS NULL
"""


def run(hosts: int = 250, workers: int = 8, seconds: int = 600) -> None:
    """Simulated agents post a 70/30 mix's histograms of each second, while a client reads."""
    test = {"name": "mix", "rw": "randrw", "rwmixread": 70, "iodepth": 32}
    spec = {"warmup": "15s", "duration": f"{seconds}s", "tests": [test], "allow_writes": True}
    # Each host has three connections.
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with rig.orchestrator() as server:
        orchestrator = psutil.Process(server.command.process.pid)
        pipe, theirs = multiprocessing.Pipe()
        arguments = (server.url, server.token("agent"), hosts, workers, theirs)
        fleet = multiprocessing.get_context("spawn").Process(
            target=_simulate, args=arguments, daemon=True
        )
        fleet.start()
        pipe.recv()
        campaign_id = rig.launch(server, spec)
        rig.await_phase(server, campaign_id, "measuring")
        pipe.send("forget the reports so far")
        parts = {"orchestrator": orchestrator, "simulator": psutil.Process(fleet.pid)}
        before_s, began = _cpus_s(server, parts), time.monotonic()
        reads = _watch(server, campaign_id, seconds - _EARLY_S)
        busy = (_cpus_s(server, parts) - before_s) / (time.monotonic() - began)
        pipe.send("hand in their times")
        reports = pipe.recv()
        show("POST agent/report", tail(np.concatenate(reports).tolist()))
        fifths = zip(*(np.array_split(own, _PARTS) for own in reports), strict=True)
        p99_ms = (1000 * np.percentile(own, 99) for own in map(np.concatenate, fifths) if own.size)
        show("  its p99", f"by fifths {' '.join(f'{each:,.0f}' for each in p99_ms)} ms")
        for name, took in reads.items():
            show(f"GET {name}", tail(took))
        for name, cpus in zip([*parts, "PostgreSQL"], busy, strict=True):
            each_us = 1e6 * cpus / (hosts * workers)
            show(f"{name} in the step", f"{cpus:.2f} CPUs, {each_us:.0f} µs a worker-second")
        show("orchestrator's peak in the step", f"{rig.peak_mb(orchestrator):.0f} MB")
        storage.show_closing(server, orchestrator)
        (step,) = rig.steps_of(server, campaign_id)
        show("workers that reported", "{reported} of {expected}".format(**step["workers"]))
        pipe.send("leave")
        fleet.join()


def _cpus_s(server: Server, parts: dict[str, psutil.Process]) -> NDArray[np.float64]:
    """So far, of each part and last of the database, with those of its processes that ended."""
    database = psutil.Process(
        int((server.data_dir / "postgres/postmaster.pid").read_text().split()[0])
    )
    database_s = sum(database.cpu_times()[:4])
    for child in database.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            database_s += rig.cpu_s(child)
    return np.array([*map(rig.cpu_s, parts.values()), database_s])


def _simulate(url: str, token: str, hosts: int, workers: int, pipe: Connection) -> None:
    """In a process of its own, so that its threads don't delay the client that reads."""
    # It shares the CPUs with what is measured.
    gc.set_threshold(200_000)
    with simulated_fleet(url, token, "sim", hosts=hosts, workers=workers, drives=8) as fleet:
        pipe.send("registered")
        pipe.recv()
        for host in fleet:
            host.report_s.clear()
        pipe.recv()
        pipe.send([list(host.report_s) for host in fleet])
        pipe.recv()


def _watch(server: Server, campaign_id: str, seconds: float) -> dict[str, list[float]]:
    """It asks for the progress as often as a waiting `iofleet run` does, and for a listing too."""
    paths = {"progress": f"campaigns/{campaign_id}/progress", "campaigns": "campaigns"}
    reads, lags = defaultdict(list), []
    before = psutil.cpu_times()
    until = time.monotonic() + seconds
    with psycopg.connect(server.database_url, autocommit=True) as db:
        while time.monotonic() < until:
            for name, path in paths.items():
                reads[name].append(timed(functools.partial(server.get, path)))
            lags += [lag_s for (lag_s,) in db.execute(_LAG) if lag_s is not None]
            time.sleep(0.3)
    parts = " ".join(f"{part.mean():.2f}" for part in np.array_split(lags, _PARTS))
    show("age of the stalest worker's newest sample", f"by fifths {parts} s; max {max(lags):.2f} s")
    spent = dict(zip(before._fields, np.subtract(psutil.cpu_times(), before), strict=True))
    shares = (f"{n} {spent[n] / sum(spent.values()):.0%}" for n in ("idle", "iowait", "steal"))
    show("the machine", ", ".join(shares))
    return reads
