"""An exact simulation of fio's rate-limited jobs on a disk that stalls, and of their snapshots."""

import heapq
import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from iofleet.analysis import histograms
from iofleet.analysis.intervals import condensed, counted, join_bunched
from iofleet.analysis.stalls import stalls_of
from iofleet.planning.rates import demand_of
from iofleet_agent.contract.histogram import BUCKETS
from iofleet_agent.contract.messages import Job
from tests.support.models import Interval, Traffic, member, table, worker_run


@dataclass(frozen=True)
class Disk:
    """It serves one I/O after another, `iops` a second. Each then takes `latency_s` to get back."""

    iops: float = 20_000
    latency_s: float = 100e-6
    # When each begins, and how long it lasts.
    stalls: tuple = ()
    # A flush after each I/O takes this long, and the stalls fall on the flushes.
    flush_s: float = 0.0
    # When each begins, how long it lasts, and the IOPS meanwhile.
    slowdowns: tuple = ()

    def iops_at(self, at):
        slower = (iops for start_at, s, iops in self.slowdowns if start_at <= at < start_at + s)
        return next(slower, self.iops)

    def after_stalls(self, at):
        for start_at, length_s in self.stalls:
            at = start_at + length_s if start_at <= at < start_at + length_s else at
        return at


def run_job(disk, rng, seconds, rate, depth, poisson):
    """For each I/O when it was due, issued and reaped; and when the job came round its loop."""
    ios, rounds, flying = [], [], []
    now = due_at = free_at = 0.0

    def reap(fewest):
        nonlocal now
        while flying and (fewest > 0 or flying[0][0] <= now):
            done_at, *times = heapq.heappop(flying)
            now, fewest = max(now, done_at), fewest - 1
            ios.append((*times, now))

    while now < seconds:
        rounds.append(now)
        if due_at > now:
            reap(len(flying))
            now = max(now, due_at)
        start_at = max(now, free_at)
        start_at = start_at if disk.flush_s else disk.after_stalls(start_at)
        free_at = start_at + 1 / disk.iops_at(start_at)
        heapq.heappush(flying, (free_at + disk.latency_s * rng.lognormal(0, 0.2), due_at, now))
        if rate:
            due_at += rng.exponential(1 / rate) if poisson else 1 / rate
        if len(flying) == depth:
            reap(1)
        if disk.flush_s:
            now = disk.after_stalls(now) + disk.flush_s
    reap(len(flying))
    return np.array(ios), np.array([*rounds, now])


def snapshots(jobs, rng, seconds):
    """fio's clock at each, and when it took its counts: once every job had come round."""
    asked_at = 0.9
    while asked_at < seconds:
        taken_at = max(own[min(own.searchsorted(asked_at), len(own) - 1)] for _, own in jobs)
        yield asked_at, taken_at, taken_at + rng.exponential(0.01)
        asked_at = math.floor(taken_at + 0.1) + 0.9


def simulate(disk, rate, *, window, depth=4, jobs=1, poisson=False, seed=0, edges=()):
    """A worker's run, and the true latencies in µs of its counted I/Os from when they were due.

    Without a `rate` it runs as fast as it can.
    """
    rng, seconds = np.random.default_rng(seed), window.end_at + 3
    ran = [run_job(disk, rng, seconds, rate, depth, poisson) for _ in range(jobs)]
    due_at, issued_at, done_at = np.concatenate([ios for ios, _ in ran]).T
    samples, owners = [], np.full(len(done_at), -1)
    for before, after in itertools.pairwise([(0, 0, 0), *snapshots(ran, rng, seconds)]):
        own = (done_at > before[1]) & (done_at <= after[1])
        owners[own] = len(samples)
        latencies_us = (done_at - issued_at)[own] * 1e6
        buckets = np.minimum(histograms.buckets_of(latencies_us), BUCKETS - 1)
        packed = histograms.pack(np.bincount(buckets, minlength=BUCKETS).astype(np.uint64))
        read = Traffic(own.sum(), own.sum() * 4096, latencies_us.sum() * 1000, (packed,))
        samples.append(Interval(before[2], after[2], after[0] - before[0], 0, read, Traffic()))
    options = {"rw": "randread", "bs": 4096, "iodepth": depth, "numjobs": jobs}
    options |= {"rate_iops": rate} if rate else {}
    options |= {"rate_process": "poisson"} if poisson else {}
    options |= {"rw": "write", "fdatasync": 1} if disk.flush_s else {}
    run = run_of(samples, options, window, edges)
    rows = run.stalls.rows(counted(run.intervals, window).span)
    return run, (done_at - due_at)[(owners >= rows.start) & (owners < rows.stop)] * 1e6


def run_of(samples, options, window, edges=()):
    samples, edges = table(samples), sorted([window.start_at, window.end_at, *edges])
    joined = join_bunched(samples)
    stalls = stalls_of(samples, joined, demand_of([Job(["/dev/x"], options)]), edges)
    return replace(worker_run(member(), condensed(joined, edges)), stalls=stalls)
